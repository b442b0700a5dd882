//! The top line: where we are, how the tasks stand, and what they have cost today.

use ratatui::text::Span;

use super::Look;
use crate::task::{Row, Status};
use crate::text::{dollars, one_line};
use crate::tui::board::{is_missing, wants_person};
use crate::tui::lines::{self, Text};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Header {
    pub repository: String,
    pub branch: Option<String>,
    pub spent_today: Option<f64>,
    pub day_limit: Option<f64>,
    /// "3 behind origin/main".
    pub behind: Option<String>,
    pub unpushed: usize,
    pub forecast_is_partial: bool,
}

impl Header {
    pub fn line(&self, rows: &[Row], width: usize, look: &Look) -> Text {
        let theme = look.theme;
        let count = |test: fn(&Row) -> bool| rows.iter().filter(|row| test(row)).count();
        let stopped =
            count(|row| wants_person(row) && row.status != Status::Ready || row.has_hand_edits);
        let need = if stopped == 1 {
            "needs you"
        } else {
            "need you"
        };
        let ready = count(|row| row.status == Status::Ready && !row.has_hand_edits);
        let running = count(|row| matches!(row.status, Status::Running | Status::Merging));
        let busy = count(|row| row.status.is_busy());
        let merged = count(|row| row.status == Status::Merged);
        let totals = [
            (stopped, need, theme.warning),
            (count(is_missing), "missing", theme.warning),
            (ready, "ready", theme.good),
            (running, "running", theme.busy),
            (busy - running, "queued", theme.muted),
            (self.unpushed, "to push", theme.warning),
            (merged, "merged", theme.muted),
        ];

        let spend = self.spend(look);
        let mut line = Text::from(vec![
            Span::styled(" loopdeck ", theme.badge),
            " ".into(),
            Span::styled(
                crate::text::truncate(&one_line(&self.repository), width / 6),
                theme.strong,
            ),
        ]);
        if let Some(branch) = self.branch.as_ref().filter(|_| width >= 100) {
            let branch = crate::text::truncate(&one_line(branch), width / 6);
            line.push_span(Span::styled(format!(" on {branch}"), theme.muted));
        }
        let gap = if width >= 100 { "    " } else { "  " };
        let totals = totals.into_iter().filter(|(number, ..)| *number > 0);
        let mut totals: Vec<_> = totals
            .map(|(n, what, style)| (format!("{n} {what}"), style))
            .collect();
        if self.forecast_is_partial {
            totals.insert(
                totals.len().min(2),
                ("forecast incomplete".into(), theme.warning),
            );
        }
        totals.splice(
            ..0,
            self.behind.iter().map(|it| (one_line(it), theme.warning)),
        );
        for (text, style) in totals {
            let total = Span::styled(format!("{gap}{text}"), style);
            if line.width() + total.width() + spend.width() + 2 < width {
                line.push_span(total);
            }
        }
        lines::spread(line, spend, width).style(theme.bar)
    }

    fn spend(&self, look: &Look) -> Span<'static> {
        match (self.spent_today, self.day_limit) {
            (spent, Some(limit)) => {
                let spent = spent.unwrap_or(0.0);
                let text = format!("{} of {} today ", dollars(spent), dollars(limit));
                match spent >= limit * 0.8 {
                    true => Span::styled(text, look.theme.warning),
                    false => text.into(),
                }
            }
            (Some(spent), None) => format!("{} today ", dollars(spent)).into(),
            (None, None) => Span::default(),
        }
    }

    pub fn window_title(&self, rows: &[Row]) -> String {
        match rows.iter().filter(|row| wants_person(row)).count() {
            0 => format!("loopdeck: {}", self.repository),
            waiting => format!("({waiting}) loopdeck: {}", self.repository),
        }
    }
}
