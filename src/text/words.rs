//! Numbers and long text in the words that people read.

use std::time::Duration;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

/// "1 round", "3 rounds".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// "a, b, c and 4 more".
pub fn listed(names: &[String]) -> String {
    const SHOWN: usize = 5;
    let shown = truncate(&names[..names.len().min(SHOWN)].join(", "), 200);
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// "$1.20"; a cost too small for that is "<$0.01", not zero.
pub fn dollars(usd: f64) -> String {
    match usd > 0.0 && usd < 0.005 {
        true => "<$0.01".to_owned(),
        false => format!("${usd:.2}"),
    }
}

/// "45s", "12m", "3h", "2d".
pub fn short_duration(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3_600 => format!("{}m", seconds / 60),
        seconds @ ..86_400 => format!("{}h", seconds / 3_600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// At most `columns` wide, ending in "…" when something was cut.
pub fn truncate(text: &str, columns: usize) -> String {
    let (mut width, mut fits) = (0, 0);
    for (start, grapheme) in text.grapheme_indices(true) {
        width += grapheme.width();
        if width > columns {
            return format!("{}{}", &text[..fits], if columns > 0 { "…" } else { "" });
        }
        if width < columns {
            fits = start + grapheme.len();
        }
    }
    text.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn truncation_counts_columns() {
        assert_eq!(truncate("abcd", 4), "abcd");
        assert_eq!(truncate("abcde", 4), "abc…");
        assert_eq!(truncate("重试上传", 4), "重…");
        assert_eq!(truncate("a", 0), "");
    }
}
