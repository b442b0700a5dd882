//! Lengths of time as people write them.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

use crate::text::one_line;

/// Keeps every deadline far from overflow.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// Reads "90s", "20m", "1h 30m", "2 days" and the like. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let plain = text.trim().to_lowercase();
    let duration = match plain.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => with_units(&plain),
    };
    duration.filter(|duration| *duration <= LONGEST).ok_or_else(|| {
        let text = one_line(text);
        format!("\"{text}\" is not a length of time up to a year; write it like \"90s\", \"20m\" or \"1h 30m\"")
    })
}

fn with_units(text: &str) -> Option<Duration> {
    let span: Span = text.parse().ok()?;
    let duration = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    duration.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::parse_duration;

    #[test]
    fn usual_spellings_are_read() {
        for (text, millis) in [
            ("0", 0),
            ("1.5", 1500),
            ("250ms", 250),
            ("90s", 90_000),
            (" 20M ", 1_200_000),
            ("1h30m", 5_400_000),
            ("1.5h", 5_400_000),
            ("2 days", 172_800_000),
        ] {
            assert_eq!(parse_duration(text).unwrap().as_millis(), millis, "{text}");
        }
    }

    #[test]
    fn nonsense_is_refused() {
        for text in [
            "", "soon", "-5m", "-1", "nan", "inf", "1e30", "400d", "5 m ago",
        ] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
