//! The symbols of the dashboard, and what each becomes in ASCII-only mode.

pub const CURSOR: &str = "▌";
pub const TICK: &str = "✓";
pub const CROSS: &str = "✗";
pub const DOT: &str = "●";
pub const RING: &str = "○";
pub const SMALL_DOT: &str = "·";
pub const RETURNED: &str = "↺";
pub const WARNING: &str = "▲";
pub const MARK: &str = "◆";
pub const NEWS: &str = "*";
pub const FOLDED: &str = "▸";
pub const UNFOLDED: &str = "▾";
pub const SPINNER: [&str; 8] = ["⠋", "⠙", "⠸", "⢰", "⣠", "⣄", "⡆", "⠇"];
pub const SPARKS: [&str; 8] = ["▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];

/// Any symbol may be drawn; one that is not listed here becomes `?`.
pub(super) fn in_ascii(symbol: &str) -> char {
    match symbol.chars().next().unwrap_or(' ') {
        '─' | '╌' | '┄' | '–' | '—' | '−' | '▃' | '▄' | '⠸' | '⡆' => '-',
        '│' | '┃' | '▏' | '▎' | '┆' | '┊' | '⠋' | '⣠' => '|',
        '╱' | '⠙' | '⣄' => '/',
        '↪' | '↳' | '⢰' | '⠇' => '\\',
        '━' | '═' | '▅' | '▆' | '▒' | '‖' => '=',
        '\u{2500}'..='\u{257f}' | '✓' => '+',
        '▌' | '▸' | '▶' | '›' | '→' | '»' => '>',
        '‹' | '←' | '«' => '<',
        '▾' | '▼' | '↓' | '↘' => 'v',
        '↑' | '↗' => '^',
        '▲' | '⚠' => '!',
        '✗' | '×' | '■' => 'x',
        '●' | '◆' | '•' | '★' | '✎' => '*',
        '○' | '◇' | '◌' => 'o',
        '·' | '░' | '▂' | '⋯' | '⋮' => '.',
        '…' | '≈' | '↕' => '~',
        '↺' | '▚' => '%',
        '▁' => '_',
        '▇' | '█' => '#',
        '‘' | '’' => '\'',
        '“' | '”' => '"',
        _ => '?',
    }
}
