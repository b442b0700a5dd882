//! Cron schedules.

use std::str::FromStr;

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Deserialize;

/// Five cron fields, or a nickname such as `@daily`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Schedule(Cron);

impl Schedule {
    /// The first scheduled time that is later than `time`, by the clocks of `zone`.
    pub fn next_after(&self, time: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let start = Timestamp::from_second(time.as_second()).ok()?;
        let start = start.to_zoned_datetime(zone.clone());
        let next = self.0.find_next_occurrence(&start, false).ok()?;
        Some(next.timestamp())
    }
}

impl FromStr for Schedule {
    type Err = String;

    fn from_str(line: &str) -> Result<Self, String> {
        let wrong = |why: &str| {
            format!(
                "\"{line}\" is not a cron schedule ({why}); write minute, hour, day, month and \
                 weekday, as in \"0 3 * * *\", or a name such as \"@daily\""
            )
        };
        // As in Vixie cron, either day will do only if neither field starts with a star.
        let mut days = line.split_whitespace().skip(2).step_by(2);
        let parser = CronParser::builder()
            .dom_and_dow(days.any(|field| field.starts_with('*')))
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .build();
        let cron = parser
            .parse(line.trim())
            .map_err(|error| wrong(error.to_string().trim_end_matches('.')))?;
        let schedule = Self(cron);
        match schedule.next_after(Timestamp::UNIX_EPOCH, &TimeZone::UTC) {
            Some(_) => Ok(schedule),
            None => Err(wrong("that day never comes")),
        }
    }
}

impl TryFrom<String> for Schedule {
    type Error = String;

    fn try_from(line: String) -> Result<Self, String> {
        line.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(line: &str, after: &str, zone: &TimeZone) -> String {
        let schedule: Schedule = line.parse().unwrap();
        let next = schedule.next_after(after.parse().unwrap(), zone);
        next.unwrap().to_string()
    }

    #[test]
    fn the_next_time_is_always_later() {
        for (line, after, expected) in [
            (
                "0 3 * * *",
                "2030-01-01T02:59:59.9Z",
                "2030-01-01T03:00:00Z",
            ),
            (
                "0 3 * * *",
                "2030-01-01T03:00:00.5Z",
                "2030-01-02T03:00:00Z",
            ),
            (
                "*/15 * * * *",
                "2030-01-01T03:01:00Z",
                "2030-01-01T03:15:00Z",
            ),
            (
                "0 9 * * mon",
                "2030-01-01T00:00:00Z",
                "2030-01-07T09:00:00Z",
            ),
            (
                "0 3 */2 * mon",
                "2030-01-08T00:00:00Z",
                "2030-01-21T03:00:00Z",
            ),
            (
                "0 3 13 * mon",
                "2030-01-08T00:00:00Z",
                "2030-01-13T03:00:00Z",
            ),
            ("@daily", "2030-01-01T00:00:00Z", "2030-01-02T00:00:00Z"),
        ] {
            assert_eq!(next(line, after, &TimeZone::UTC), expected, "{line}");
        }
    }

    #[test]
    fn a_change_of_the_clocks_neither_skips_nor_repeats_a_night() {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let spring = next("30 2 * * *", "2030-03-30T12:00:00Z", &zone);
        assert!(spring.starts_with("2030-03-31"), "{spring}");
        let autumn = next("30 2 * * *", "2030-10-26T12:00:00Z", &zone);
        assert!(next("30 2 * * *", &autumn, &zone).starts_with("2030-10-28"));
    }

    #[test]
    fn wrong_lines_are_refused() {
        for line in [
            "",
            "nightly",
            "61 * * * *",
            "* * * *",
            "0 0 3 * * *",
            "0 0 30 2 *",
        ] {
            let error = line.parse::<Schedule>().unwrap_err();
            assert!(error.contains("is not a cron schedule"), "{error}");
        }
    }
}
