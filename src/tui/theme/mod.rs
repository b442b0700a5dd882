//! Every colour on screen comes from a [`Theme`]. Widgets draw in full colour and Unicode, and
//! [`Theme::finish`] then reduces the frame to what the terminal can show.

mod colour;
mod file;
pub mod glyph;
#[cfg(test)]
mod tests;

use std::path::Path;

use color_eyre::eyre::Result;
use ratatui::buffer::Buffer;
use ratatui::style::Style;

pub use colour::Depth;
pub use file::names;

const DEFAULT: &str = "terminal";

/// Declares each style once, as a field and as a key of a theme file's `[styles]`.
macro_rules! theme {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub struct Theme {
            $($(#[$doc])* pub $name: Style,)*
            depth: Depth,
            ascii: bool,
        }

        impl Theme {
            fn unstyled(depth: Depth, ascii: bool) -> Self {
                Self { $($name: Style::new(),)* depth, ascii }
            }

            fn style_mut(&mut self, name: &str) -> Option<&mut Style> {
                match name {
                    $(stringify!($name) => Some(&mut self.$name),)*
                    _ => None,
                }
            }
        }
    };
}

theme! {
    /// Ordinary text, and the background of the whole screen.
    text,
    strong,
    muted,
    accent,
    border,
    border_focused,
    /// The name in the header, and the current tab.
    badge,
    /// A band across the screen, such as the header.
    bar,
    /// Laid over the row or line under the cursor.
    selected,
    /// A key's name in a hint.
    key,
    good,
    warning,
    bad,
    /// Work in progress.
    busy,
    /// Thrash: must be plain from across the room.
    alarm,
    /// A search hit.
    matched,
    new,
    carried,
    returned,
    diff_file,
    diff_hunk,
    diff_line_number,
    /// The three kinds of line, and changed words, are laid over the syntax colours.
    diff_context,
    diff_added,
    diff_removed,
    diff_added_word,
    diff_removed_word,
    /// The sign and line number of a changed line.
    diff_added_gutter,
    diff_removed_gutter,
    syntax_keyword,
    syntax_string,
    syntax_comment,
    syntax_number,
    syntax_function,
    syntax_type,
}

impl Theme {
    /// The theme `name`: the user's `<folder>/<name>.toml` if there is one, or else a built-in one.
    pub fn load(name: &str, folder: Option<&Path>, depth: Depth, ascii: bool) -> Result<Self> {
        let mut theme = Self::unstyled(depth, ascii);
        match depth {
            Depth::NoColour => file::apply("mono", None, &mut theme)?,
            Depth::Indexed | Depth::Full => file::apply(name, folder, &mut theme)?,
        }
        Ok(theme)
    }

    /// The terminal's own colours.
    pub fn standard(depth: Depth, ascii: bool) -> Self {
        Self::load(DEFAULT, None, depth, ascii).unwrap_or_else(|_| Self::unstyled(depth, ascii))
    }

    /// Reduces a drawn frame, a log's own colours included, to what the terminal can show.
    pub fn finish(&self, frame: &mut Buffer) {
        if self.depth == Depth::Full && !self.ascii {
            return;
        }
        for cell in &mut frame.content {
            cell.fg = self.depth.reduce(cell.fg);
            cell.bg = self.depth.reduce(cell.bg);
            if self.ascii && !cell.symbol().is_ascii() {
                cell.set_char(glyph::in_ascii(cell.symbol()));
            }
        }
    }
}

impl Default for Theme {
    fn default() -> Self {
        Self::standard(Depth::Full, false)
    }
}
