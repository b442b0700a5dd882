//! State in, styled text out. Nothing here changes a task.

pub mod about;
pub mod findings;
mod header;
pub mod pages;
pub mod rounds;
mod sheet;
pub mod table;
pub mod verdict;

use std::time::Duration;

use jiff::Timestamp;
use ratatui::style::Style;
use ratatui::text::Span;

use super::board::is_thrashing;
use super::keys::Keys;
use super::lines::Text;
use super::theme::{Theme, glyph};
use crate::review::chart::Sign;
use crate::review::{FindingStatus, Severity};
use crate::task::{GateResult, Reason, Row, Status};
pub use header::Header;
pub use sheet::{Item, Pane, Sheet};

/// How often the screen moves while a task runs.
pub const TICK: Duration = Duration::from_millis(200);

/// What every view needs besides its subject.
pub struct Look<'a> {
    pub theme: &'a Theme,
    pub keys: &'a Keys,
    pub now: Timestamp,
}

impl Look<'_> {
    pub fn since(&self, then: Timestamp) -> Duration {
        self.now.duration_since(then).try_into().unwrap_or_default()
    }

    pub fn spinner(&self) -> &'static str {
        let ticks = self.since(Timestamp::UNIX_EPOCH).as_millis() / TICK.as_millis();
        glyph::SPINNER[ticks as usize % glyph::SPINNER.len()]
    }

    /// "one · two · three".
    pub fn joined(&self, parts: Vec<Span<'static>>) -> Text {
        let dot = || Span::styled(format!(" {} ", glyph::SMALL_DOT), self.theme.muted);
        let spans = parts.into_iter().flat_map(|part| [dot(), part]);
        spans.skip(1).collect()
    }
}

pub fn state_style(row: &Row, theme: &Theme) -> Style {
    match is_thrashing(row) {
        true => theme.bad.bold(),
        false if row.has_hand_edits => theme.warning.bold(),
        false => status_style(row.status, theme),
    }
}

fn status_style(status: Status, theme: &Theme) -> Style {
    match status {
        Status::Ready => theme.good.bold(),
        Status::Attention(Reason::Thrash | Reason::Error | Reason::Damaged) => theme.bad.bold(),
        Status::Running | Status::Merging => theme.busy,
        status if status.needs_person() => theme.warning.bold(),
        _ => theme.muted,
    }
}

fn severity_style(severity: Severity, theme: &Theme) -> Style {
    match severity {
        Severity::Critical => theme.bad,
        Severity::ShouldFix => theme.warning,
        Severity::Nit => theme.muted,
        Severity::Question => theme.accent,
    }
}

fn finding_sign(sign: Sign, theme: &Theme) -> Span<'static> {
    let style = match sign {
        Sign::Reported(FindingStatus::New) => theme.new,
        Sign::Reported(FindingStatus::Carried) => theme.carried,
        Sign::Reported(FindingStatus::Returned) => theme.returned,
        Sign::Resolved => theme.good,
        Sign::Unconfirmed => theme.warning,
        Sign::Reported(_) | Sign::Absent => theme.muted,
    };
    Span::styled(sign.glyph(), style)
}

fn gate_sign(gate: Option<GateResult>, theme: &Theme) -> Span<'static> {
    match gate {
        Some(GateResult::Passed) => Span::styled(glyph::TICK, theme.good),
        Some(GateResult::PassedOnRetry) => Span::styled(glyph::RETURNED, theme.warning),
        Some(GateResult::Failed) => Span::styled(glyph::CROSS, theme.bad),
        Some(GateResult::None) => Span::styled("–", theme.warning),
        None => Span::styled(glyph::SMALL_DOT, theme.muted),
    }
}
