//! How many colours a terminal has, and the nearest one that it can show.

use std::env;

use ratatui::style::Color;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    NoColour,
    /// The 256 numbered colours.
    Indexed,
    Full,
}

impl Depth {
    pub fn of_this_terminal() -> Self {
        let value = |name| env::var(name).unwrap_or_default();
        if !value("NO_COLOR").is_empty() {
            Self::NoColour
        } else if matches!(value("COLORTERM").as_str(), "truecolor" | "24bit") {
            Self::Full
        } else {
            Self::Indexed
        }
    }

    pub(super) fn reduce(self, colour: Color) -> Color {
        match (self, colour) {
            (Self::NoColour, _) => Color::Reset,
            (Self::Indexed, Color::Rgb(r, g, b)) => Color::Indexed(nearest_indexed([r, g, b])),
            _ => colour,
        }
    }
}

/// The closer of the best match in the 6x6x6 cube and the best on the ramp of 24 greys.
fn nearest_indexed(rgb: [u8; 3]) -> u8 {
    const LEVELS: [u8; 6] = [0, 95, 135, 175, 215, 255];
    let steps = rgb.map(|value| match value {
        ..48 => 0,
        48..115 => 1,
        _ => (value - 35) / 40,
    });
    let mean = rgb.iter().map(|&value| value / 3).sum::<u8>();
    let grey = (mean.saturating_sub(3) / 10).min(23);
    let distance = |other: [u8; 3]| -> u32 {
        let pairs = rgb.into_iter().zip(other);
        pairs.map(|(a, b)| u32::from(a.abs_diff(b)).pow(2)).sum()
    };
    if distance(steps.map(|step| LEVELS[usize::from(step)])) <= distance([8 + 10 * grey; 3]) {
        16 + 36 * steps[0] + 6 * steps[1] + steps[2]
    } else {
        232 + grey
    }
}
