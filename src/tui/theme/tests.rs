use std::fs;

use ratatui::layout::Rect;
use ratatui::style::Color;

use super::*;

fn users(text: &str) -> Result<Theme> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("mine.toml"), text).unwrap();
    Theme::load("mine", Some(folder.path()), Depth::Full, false)
}

#[test]
fn every_built_in_theme_loads_and_marks_thrash() {
    for name in names() {
        for depth in [Depth::Full, Depth::Indexed, Depth::NoColour] {
            let theme = Theme::load(name, None, depth, false).unwrap();
            assert_ne!(theme.alarm, theme.text, "{name}");
        }
    }
}

#[test]
fn a_users_palette_recolours_the_styles_that_it_inherits() {
    let theme = users("extends = 'dark'\n[palette]\nred = '#010203'").unwrap();
    assert_eq!(theme.bad.fg, Some(Color::Rgb(1, 2, 3)));
}

#[test]
fn a_broken_theme_says_what_is_wrong() {
    for (text, expected) in [
        ("\n[styles", "line 2"),
        ("[styles]\nbadd = 'red'", "no style called \"badd\""),
        ("[styles]\nbad = 'bold rde'", "\"rde\" is not a colour"),
        ("extends = 'mine'", "is none of terminal"),
    ] {
        let message = format!("{:#}", users(text).unwrap_err());
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_frame_is_reduced_to_what_the_terminal_shows() {
    let finished = |depth| {
        let mut frame = Buffer::empty(Rect::new(0, 0, 3, 1));
        frame.set_string(0, 0, "✓─é", Style::new().fg(Color::Rgb(255, 0, 0)));
        Theme::standard(depth, true).finish(&mut frame);
        let text: String = frame.content.iter().map(|cell| cell.symbol()).collect();
        (text, frame.content[0].fg)
    };
    assert_eq!(
        finished(Depth::Indexed),
        ("+-?".into(), Color::Indexed(196))
    );
    assert_eq!(finished(Depth::NoColour).1, Color::Reset);
}
