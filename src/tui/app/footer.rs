//! The bottom line: the keys that matter most just now, or a notice in their place.

use ratatui::text::Span;

use super::detail::Tab;
use super::{App, Overlay};
use crate::task::{Reason, Status};
use crate::tui::board::is_missing;
use crate::tui::keys::{Action, hint_line};
use crate::tui::lines::{self, Text};
use crate::tui::view::{Look, verdict};

const NOTICE_ROWS: usize = 5;

type Hints = Vec<(Action, &'static str)>;

impl App {
    pub(super) fn footer(&self, width: usize, look: &Look) -> Vec<Text> {
        let theme = look.theme;
        if let Some(Overlay::Find(_)) = self.overlay {
            let label = if self.opened { " search:" } else { " filter:" };
            return vec![Span::styled(label, theme.key).into()];
        }
        if self.overlay.is_some() && self.notice.is_none() {
            return vec![Text::default()];
        }
        if let Some(notice) = &self.notice {
            let style = match notice.until {
                Some(_) => theme.good,
                None => theme.warning,
            };
            let mut rows = lines::paragraphs(&notice.text, style, 1, width.saturating_sub(1));
            rows.truncate(NOTICE_ROWS);
            return rows;
        }
        let named = |hints: Hints| -> Vec<_> {
            let named = hints
                .into_iter()
                .map(|(action, what)| (look.keys.name(action), what));
            named.collect()
        };
        let leave = match self.opened {
            true => (Action::Back, "back"),
            false if width >= 110 && self.banner.is_none() => (Action::Quit, "quit (loops go on)"),
            false => (Action::Quit, "quit"),
        };
        let search = (width >= 110).then_some((Action::Actions, "actions"));
        let right = search.into_iter().chain([(Action::Help, "help"), leave]);
        let right = hint_line(&named(right.collect()), theme);
        let mut hints = named(self.hints());
        while !hints.is_empty() && hint_line(&hints, theme).width() + right.width() >= width {
            hints.pop();
        }
        vec![lines::spread(hint_line(&hints, theme), right, width)]
    }

    /// The most useful first.
    fn hints(&self) -> Hints {
        use Action::*;
        if !self.opened && !self.board.marked.is_empty() {
            return vec![
                (Approve, "approve"),
                (Kill, "kill"),
                (Resume, "resume"),
                (Mark, "mark"),
                (Back, "unmark all"),
            ];
        }
        let Some(row) = self.board.selected() else {
            return vec![(New, "new task")];
        };
        if is_missing(row) {
            return vec![(Discard, "forget"), (New, "new")];
        }
        let mut hints = match (self.opened, self.tab) {
            (false, _) => vec![(New, "new"), (Open, "open"), (Diff, "diff")],
            _ if self.is_searching() => {
                vec![
                    (NextMatch, "next match"),
                    (PreviousMatch, "previous"),
                    (Back, "end the search"),
                ]
            }
            (_, Tab::Findings) => vec![
                (Open, "go to line"),
                (Dismiss, "dismiss"),
                (FollowUp, "make a task"),
            ],
            (_, Tab::Criteria) => vec![(Open, "go to line"), (Dismiss, "dismiss")],
            (_, Tab::Log) => vec![
                (Earlier, "earlier step"),
                (Prompt, "prompt"),
                (Find, "search"),
                (Bottom, "follow"),
            ],
            _ => Vec::new(),
        };
        let task = self.detail.as_ref().map(|detail| &detail.task);
        if task.is_some_and(|it| it.check_rescuable().is_ok() && it.fitting_remedy().is_some()) {
            hints.push((Rescue, "rescue"));
        }
        hints.extend(match row.status {
            _ if row.has_hand_edits => vec![(Resume, "review the edits")],
            Status::Attention(Reason::Question) => {
                vec![(Tell, "answer"), (EditTask, "edit"), (Discard, "discard")]
            }
            Status::Queued => vec![(Resume, "start now"), (EditTask, "edit"), (Kill, "kill")],
            Status::Running => vec![(Tell, "message"), (Kill, "kill"), (Log, "log")],
            Status::Discarded => vec![(Undo, "restore")],
            Status::Ready => vec![(Approve, "approve"), (Reject, "reject")],
            Status::Attention(Reason::Plan) => {
                vec![(Approve, "approve"), (Edit, "edit"), (Reject, "reject")]
            }
            Status::Attention(reason) if reason.follows_from_review() => {
                vec![
                    (MoreRounds, "more rounds"),
                    (Tell, "decide"),
                    (Reject, "reject"),
                    (Rerun, "re-run"),
                    (Approve, "approve"),
                ]
            }
            Status::Attention(Reason::Gate) => vec![
                (Log, "log"),
                (Resume, "resume"),
                (Reject, "reject"),
                (TakeOver, "take over"),
                (Discard, "discard"),
            ],
            Status::Merged if row.is_pushed => vec![(NextWaiting, "next waiting")],
            Status::Merged => vec![(Undo, "undo"), (NextWaiting, "next waiting")],
            status if status.is_busy() => vec![(Kill, "kill"), (Log, "log")],
            status if status.is_resumable() => {
                vec![(Resume, "resume"), (Rerun, "re-run"), (Discard, "discard")]
            }
            _ => Vec::new(),
        });
        if task.is_some_and(|it| it.attempt.is_some() && !it.status.has_ended()) {
            hints.push((Choose, "attempts"));
        }
        if row.status == Status::Ready
            && task.is_some_and(|it| !verdict::proposed_lessons(it).is_empty())
        {
            hints.push((Lessons, "lessons"));
        }
        hints.extend(match (self.opened, self.tab) {
            (false, _) => vec![
                (NextTab, "tabs"),
                (Find, "filter"),
                (NextWaiting, "next waiting"),
                (Rerun, "re-run"),
                (Mark, "mark"),
                (Sort, "sort"),
            ],
            (_, Tab::Diff) => vec![
                (Comment, "comment"),
                (Ask, "ask"),
                (Panel, "details"),
                (NextHunk, "hunk"),
                (NextFile, "file"),
                (Evidence, "evidence"),
                (NextFinding, "finding"),
                (Find, "search"),
                (Split, "split"),
                (Scope, "scope"),
                (NextWaiting, "next waiting"),
            ],
            (_, Tab::Task | Tab::Log) => vec![(NextTab, "tabs"), (Shell, "shell")],
            _ => vec![
                (NextTab, "tabs"),
                (Earlier, "earlier round"),
                (Diff, "diff"),
                (Rerun, "re-run"),
            ],
        });
        let mut seen = std::collections::HashSet::new();
        seen.extend((self.tab == Tab::Log).then_some(Log as usize));
        hints.retain(|(action, _)| seen.insert(*action as usize));
        hints
    }
}
