//! Keys that change only what is on screen.

use super::detail::{OpenDiff, Tab};
use super::{App, KeyResult};
use crate::task::{Reason, Status};
use crate::tui::diff::Motion;
use crate::tui::keys::Action;
use crate::tui::log::LogView;
use crate::tui::view::findings::{grade, place_in};

const FAR: isize = isize::MAX / 2;

/// How many rows a movement key goes.
pub fn distance(action: Action, page: isize) -> Option<isize> {
    Some(match action {
        Action::Down => 1,
        Action::Up => -1,
        Action::HalfDown => page / 2,
        Action::HalfUp => -page / 2,
        Action::PageDown => page,
        Action::PageUp => -page,
        Action::Bottom => FAR,
        Action::Top => -FAR,
        _ => return None,
    })
}

fn diff_motion(action: Action) -> Option<Motion> {
    Some(match action {
        Action::Down => Motion::Down,
        Action::Up => Motion::Up,
        Action::HalfDown => Motion::HalfPageDown,
        Action::HalfUp => Motion::HalfPageUp,
        Action::PageDown => Motion::PageDown,
        Action::PageUp => Motion::PageUp,
        Action::Top => Motion::Top,
        Action::Bottom => Motion::Bottom,
        Action::Left => Motion::Left,
        Action::Right => Motion::Right,
        Action::NextHunk => Motion::NextHunk,
        Action::PreviousHunk => Motion::PreviousHunk,
        Action::NextFile => Motion::NextFile,
        Action::PreviousFile => Motion::PreviousFile,
        Action::NextFinding => Motion::NextFinding,
        Action::PreviousFinding => Motion::PreviousFinding,
        Action::NextMatch => Motion::NextMatch,
        Action::PreviousMatch => Motion::PreviousMatch,
        Action::Open => Motion::Toggle,
        Action::Split => Motion::ToggleSplit,
        Action::Wrap => Motion::ToggleWrap,
        Action::Files => Motion::ToggleFiles,
        _ => return None,
    })
}

impl App {
    pub(super) fn page(&self) -> isize {
        let rows = match self.opened || self.overlay.is_some() {
            true => self.areas.table.height + self.areas.detail.height.saturating_sub(2),
            false => self.areas.table.height.saturating_sub(1),
        };
        rows.max(4) as isize
    }

    pub(super) fn diff(&mut self) -> Result<&mut OpenDiff, String> {
        let diff = self.detail()?.diff.as_mut();
        diff.ok_or_else(|| "There is no change to show yet".to_owned())
    }

    fn log(&mut self) -> Result<&mut LogView, String> {
        let log = self.detail()?.log.as_mut();
        log.ok_or_else(|| "No step has started yet".to_owned())
    }

    pub(super) fn navigate(&mut self, action: Action) -> KeyResult {
        if let (true, Tab::Diff, Some(command)) = (self.opened, self.tab, diff_motion(action)) {
            return self.diff()?.view.apply(command);
        }
        match (distance(action, self.page()), self.opened) {
            (Some(rows), true) => return self.scroll(rows),
            (Some(rows), false) => self.board.step(rows),
            (None, _) => return self.go(action),
        }
        Ok(())
    }

    fn go(&mut self, action: Action) -> KeyResult {
        let by = match action {
            Action::PreviousTab | Action::PreviousTask | Action::Earlier => -1,
            _ => 1,
        };
        match action {
            Action::NextTab | Action::PreviousTab => self.tab = self.tab.step(by),
            Action::NextTask | Action::PreviousTask => self.board.step_from_place(by),
            Action::Earlier | Action::Later if self.tab == Tab::Log => {
                self.detail()?.step_step(by)?
            }
            Action::Earlier | Action::Later => self.detail()?.step_round(by)?,
            Action::NextWaiting if self.board.select_next_waiting() => {}
            Action::NextWaiting => return Err("No other task needs you".to_owned()),
            Action::Open => return self.open(),
            Action::Back => return self.back(),
            Action::Diff => {
                self.detail()?.diff.take_if(|diff| diff.outdated);
                (self.tab, self.opened) = (Tab::Diff, true);
            }
            Action::Log => {
                self.detail()?;
                (self.tab, self.opened) = (Tab::Log, true);
            }
            Action::Mark => {
                let id = self.detail()?.task.id().to_owned();
                if !self.board.marked.remove(&id) {
                    self.board.marked.insert(id);
                }
                self.board.step(1);
            }
            Action::MarkAll => self.board.mark_all(),
            Action::Fold => self.board.toggle_fold(),
            Action::Sort => self.board.next_sort(),
            Action::Scope => self.detail()?.next_scope(),
            Action::Panel => self.panel = Some(!self.shows_panel),
            Action::Evidence => return self.next_evidence(),
            Action::NextMatch => self.log()?.next_match(true),
            Action::PreviousMatch => self.log()?.next_match(false),
            Action::Prompt => {
                let detail = self.detail()?;
                if detail.step().is_none_or(|step| step.agent.is_none()) {
                    return Err("Only an agent's step has a prompt".to_owned());
                }
                detail.prompt = !detail.prompt;
                detail.hold_step();
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn scroll(&mut self, rows: isize) -> KeyResult {
        let tab = self.tab;
        match (tab, rows) {
            (Tab::Log, FAR) => {
                self.log()?.follow();
                let detail = self.detail()?;
                if !detail.prompt && detail.step().is_some_and(|step| step.ended_at.is_none()) {
                    detail.follow_steps();
                }
            }
            (Tab::Log, _) => {
                match rows == -FAR {
                    true => self.log()?.go_to_start(),
                    false => self.log()?.scroll(rows),
                }
                if rows < 0 {
                    self.detail()?.hold_step();
                }
            }
            _ => self.detail()?.panes[tab as usize].scroll(rows),
        }
        Ok(())
    }

    /// From the list, opens the task; from a finding or a criterion, goes to its line.
    fn open(&mut self) -> KeyResult {
        let (tab, opened) = (self.tab, self.opened);
        let detail = self.detail()?;
        match tab {
            Tab::Rounds if detail.task.status == Status::Attention(Reason::Plan) => {
                self.tab = Tab::Task;
            }
            _ if !opened => {}
            Tab::Findings | Tab::Criteria => {
                let item = detail.panes[tab as usize].item();
                let place = item.and_then(|item| item.place.clone());
                let (file, line) = place.ok_or("The reviewer named no place for this")?;
                detail.choose_reviewed_round();
                self.tab = Tab::Diff;
                self.open_diff();
                return self.diff()?.view.jump(&file, Some(line));
            }
            Tab::Rounds => self.tab = Tab::Diff,
            Tab::Diff | Tab::Log | Tab::Task => {}
        }
        self.opened = true;
        Ok(())
    }

    fn back(&mut self) -> KeyResult {
        if self.is_searching() {
            return self.search("");
        } else if self.opened {
            self.opened = false;
            // A diff needs the whole screen, and loading one for each row passed would be slow.
            if self.tab == Tab::Diff {
                self.tab = Tab::Rounds;
            }
        } else if !self.board.marked.is_empty() {
            self.board.marked.clear();
        } else if self.board.filter().is_empty() {
            self.dismiss_news();
        } else {
            self.board.set_filter("");
        }
        Ok(())
    }

    pub(super) fn is_searching(&self) -> bool {
        let detail = self.detail.as_ref().filter(|_| self.opened);
        detail.is_some_and(|detail| match self.tab {
            Tab::Diff => detail.diff.as_ref().is_some_and(|diff| diff.searching),
            Tab::Log => detail.log.as_ref().is_some_and(LogView::is_searching),
            _ => false,
        })
    }

    pub(super) fn search(&mut self, text: &str) -> KeyResult {
        if self.tab == Tab::Log {
            self.log()?.search(text);
            self.detail()?.hold_step();
            return Ok(());
        }
        let diff = self.diff()?;
        diff.searching = !text.is_empty();
        diff.view.search(text)
    }

    fn next_evidence(&mut self) -> KeyResult {
        let detail = self.detail()?;
        let places = detail.task.criteria.iter().filter_map(|criterion| {
            let evidence = grade(detail.round(), criterion)?.evidence.as_deref()?;
            let said = format!("{} {}: {evidence}", criterion.id, criterion.text);
            Some((said, place_in(evidence)?))
        });
        let places: Vec<_> = places.collect();
        let diff = self.diff()?;
        let next = diff.evidence.checked_rem(places.len());
        let (said, (file, line)) =
            &places[next.ok_or("No criterion has a place as its evidence")?];
        diff.evidence += 1;
        diff.view.jump(file, Some(*line))?;
        self.tell(said);
        Ok(())
    }
}
