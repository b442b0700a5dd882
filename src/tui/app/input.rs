//! Sends each key, paste and click to whatever is in front.

use crossterm::event::{
    Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};

use super::actions::Actions;
use super::detail::Tab;
use super::{App, Effect, KeyResult, Overlay};
use crate::tui::form::Input;
use crate::tui::keys::{Action, Context};
use crate::tui::theme;
use crate::tui::view::Pane;

const WHEEL: isize = 3;

impl App {
    pub(super) fn input(&mut self, event: Event) -> KeyResult {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => {
                (self.notice, self.approve_when_loaded) = (None, false);
                if std::mem::take(&mut self.lands_on_pause) {
                    use Action::*;
                    let action = self.settings.keys.action(&self.contexts(), key);
                    if !matches!(action, Some(NextTask | PreviousTask | NextWaiting)) {
                        let why = "Another key came right after it, as if you were typing, so nothing was landed";
                        self.overlay = Some(Overlay::Refusal(why.to_owned()));
                        return Ok(());
                    }
                    self.presence.typed = 0;
                    self.approve(false)?;
                }
                let is_in_field = match &self.overlay {
                    Some(Overlay::Dialog(dialog)) => !dialog.form.is_question(),
                    overlay => matches!(overlay, Some(Overlay::Find(_) | Overlay::Actions(_))),
                };
                self.presence.typed = match is_in_field {
                    true => 0,
                    false => self.presence.typed + u32::from(matches!(key.code, KeyCode::Char(_))),
                };
                self.key(key)
            }
            Event::Paste(text) => {
                self.lands_on_pause = false;
                self.paste(&text)
            }
            Event::Mouse(mouse) => self.mouse(mouse),
            _ => Ok(()),
        }
    }

    fn contexts(&self) -> Vec<Context> {
        let own: &[Context] = match (&self.overlay, self.tab) {
            (Some(Overlay::Dialog(dialog)), _) if dialog.form.is_question() => {
                return vec![Context::Question, Context::Form];
            }
            (
                Some(
                    Overlay::Dialog(_)
                    | Overlay::Find(_)
                    | Overlay::Refusal(_)
                    | Overlay::Actions(_),
                ),
                _,
            ) => {
                return vec![Context::Form];
            }
            (Some(_), _) => return vec![Context::Everywhere],
            (None, Tab::Log) if !self.opened => &[Context::List, Context::Log],
            _ if !self.opened => &[Context::List],
            (None, Tab::Diff) => &[Context::Diff],
            (None, Tab::Log) => &[Context::Log],
            _ => &[],
        };
        let search = self.is_searching().then_some(Context::Search);
        let shared = [Context::Task, Context::Everywhere];
        search
            .into_iter()
            .chain(own.iter().copied())
            .chain(shared)
            .collect()
    }

    fn key(&mut self, key: KeyEvent) -> KeyResult {
        let keys = &self.settings.keys;
        if keys.action(&[Context::Everywhere], key) == Some(Action::Suspend)
            && !key.modifiers.is_empty()
        {
            return self.act(Action::Suspend);
        }
        let action = keys.action(&self.contexts(), key);
        let typing = matches!(
            self.overlay,
            Some(Overlay::Dialog(_) | Overlay::Find(_) | Overlay::Refusal(_) | Overlay::Actions(_))
        );
        if action.is_none() && !typing && key.modifiers.contains(KeyModifiers::ALT) {
            // Esc and a key in quick succession arrive as Alt and that key.
            self.key(KeyCode::Esc.into())?;
            return self.key(KeyEvent::new(key.code, key.modifiers - KeyModifiers::ALT));
        }
        let elsewhere = [Context::Diff, Context::Log, Context::List, Context::Search];
        let elsewhere = (elsewhere.into_iter()).find_map(|it| Some((it, keys.action(&[it], key)?)));
        let page = self.page();
        match (&mut self.overlay, action) {
            (Some(Overlay::Dialog(_)), _) => self.dialog_key(action, key),
            (Some(Overlay::Find(_)), _) => self.find_key(action, key),
            (Some(Overlay::Actions(_)), _) => self.actions_key(action, key),
            (Some(Overlay::Help(_)), Some(Action::Actions | Action::Find)) => {
                self.overlay = None;
                self.act(Action::Actions)
            }
            (Some(Overlay::Refusal(_)), _) => {
                self.overlay
                    .take_if(|_| matches!(action, Some(Action::Send | Action::Cancel)));
                Ok(())
            }
            // The line below the page offers this key.
            (Some(Overlay::Outcomes(..)), _)
                if keys.action(&[Context::Task], key) == Some(Action::Undo) =>
            {
                self.overlay = None;
                self.undo()
            }
            (
                Some(Overlay::Help(pane) | Overlay::Stats(_, pane) | Overlay::Outcomes(.., pane)),
                Some(action),
            ) => {
                match super::navigate::distance(action, page) {
                    Some(rows) => pane.scroll(rows),
                    None => self.overlay = None,
                }
                Ok(())
            }
            (None, Some(action)) => self.act(action).or_else(|why| self.refuse(action, why)),
            (None, None) => elsewhere.map_or(Ok(()), |(context, action)| {
                let why = format!("That key works {}", context.place());
                self.refuse(action, why)
            }),
            (Some(_), None) => Ok(()),
        }
    }

    /// After some keys, people type on without looking up.
    fn refuse(&mut self, action: Action, why: String) -> KeyResult {
        use Action::*;
        if !matches!(
            action,
            Comment
                | Reject
                | Rerun
                | MoreRounds
                | Dismiss
                | Find
                | Tell
                | Ask
                | EditTask
                | FollowUp
                | CommitMessage
        ) {
            return Err(why);
        }
        self.overlay = Some(Overlay::Refusal(why));
        Ok(())
    }

    pub(super) fn act(&mut self, action: Action) -> KeyResult {
        match action {
            Action::New => return self.new_task(),
            Action::Approve => return self.approve(false),
            Action::Lessons => return self.approve(true),
            Action::Undo => return self.undo(),
            Action::Reject => return self.reject(),
            Action::Discard => return self.discard(),
            Action::Comment => return self.comment(false),
            Action::Ask => return self.comment(true),
            Action::Tell => return self.message(),
            Action::TakeOver => return self.take_over(),
            Action::EditTask => return self.edit_task(),
            Action::FollowUp => return self.follow_up(),
            Action::CommitMessage => return self.commit_message(),
            Action::Actions => self.overlay = Some(Overlay::Actions(Actions::new(self.contexts()))),
            Action::AllRepos if self.repositories.here.is_none() => {
                return Err("These are all your repositories, and you are in none".to_owned());
            }
            Action::AllRepos => return self.quit(true),
            Action::Rerun => return self.rerun(),
            Action::Kill => return self.kill(),
            Action::Resume => return self.resume(false),
            Action::MoreRounds => return self.resume(true),
            Action::Rescue => return self.rescue(),
            Action::Choose => return self.choose(),
            Action::Dismiss => return self.dismiss(),
            Action::Edit => return self.edit(),
            Action::Shell => return self.shell(),
            Action::Find => return self.start_find(),
            Action::Help => self.overlay = Some(Overlay::Help(Pane::default())),
            Action::Stats => self.effects.push(Effect::Stats),
            Action::NextTheme => self.next_theme(),
            Action::Repaint => self.effects.push(Effect::Repaint),
            Action::Suspend => self.effects.push(Effect::Suspend),
            Action::Quit => return self.quit(false),
            movement => return self.navigate(movement),
        }
        Ok(())
    }

    fn next_theme(&mut self) {
        let later = theme::names().skip_while(|name| *name != self.settings.theme_name);
        if let Some(name) = later.skip(1).chain(theme::names()).next() {
            self.effects.push(Effect::Theme(name.to_owned()));
            self.tell(format!(
                "To keep this theme, set theme = \"{name}\" under [ui]"
            ));
        }
    }

    fn start_find(&mut self) -> KeyResult {
        let mut input = Input::new(1, "");
        match (self.opened, self.tab) {
            (false, _) => input.set(self.board.filter()),
            (true, Tab::Diff | Tab::Log) => {}
            _ => return Err("Search works in the diff and in the log".to_owned()),
        }
        self.overlay = Some(Overlay::Find(input));
        Ok(())
    }

    /// A filter applies as it is typed, and a search when it is sent.
    fn find_key(&mut self, action: Option<Action>, key: KeyEvent) -> KeyResult {
        let Some(Overlay::Find(input)) = &mut self.overlay else {
            return Ok(());
        };
        match action {
            None => input.key(key),
            Some(Action::Cancel) => input.set(""),
            Some(_) => {}
        }
        let text = input.text();
        if !self.opened {
            self.board.set_filter(&text);
        }
        if matches!(action, Some(Action::Send | Action::Cancel)) {
            self.overlay = None;
            if self.opened {
                return self.search(&text);
            }
        }
        Ok(())
    }

    fn paste(&mut self, text: &str) -> KeyResult {
        let input = match &mut self.overlay {
            Some(Overlay::Dialog(dialog)) => dialog.form.focused_input(),
            Some(Overlay::Find(input)) => Some(input),
            Some(Overlay::Actions(list)) => Some(&mut list.input),
            _ => None,
        };
        input.ok_or("There is no field to paste into")?.paste(text);
        if let (Some(Overlay::Find(input)), false) = (&self.overlay, self.opened) {
            self.board.set_filter(&input.text());
        }
        Ok(())
    }

    fn mouse(&mut self, mouse: MouseEvent) -> KeyResult {
        let at = (mouse.column, mouse.row).into();
        let wheel = match mouse.kind {
            MouseEventKind::ScrollDown => WHEEL,
            MouseEventKind::ScrollUp => -WHEEL,
            _ => 0,
        };
        let click = mouse.kind == MouseEventKind::Down(MouseButton::Left);
        let tab = self.areas.tabs.iter().find(|(_, area)| area.contains(at));
        match (&mut self.overlay, tab) {
            (
                Some(Overlay::Help(pane) | Overlay::Stats(_, pane) | Overlay::Outcomes(.., pane)),
                _,
            ) => pane.scroll(wheel),
            (Some(_), _) => {}
            (None, Some((tab, _))) if click => self.tab = *tab,
            _ if self.areas.table.contains(at) => {
                // The first line is the heading.
                let line = usize::from(mouse.row - self.areas.table.y).checked_sub(1);
                let row = line.map(|line| self.board.top + line);
                match row.filter(|&row| click && row < self.board.shown().len()) {
                    Some(row) if Some(row) == self.board.position() => {
                        return self.navigate(Action::Open);
                    }
                    Some(row) => self.board.select_at(row),
                    None => self.board.step(wheel.signum()),
                }
            }
            _ if self.areas.detail.contains(at) => {
                self.opened |= click;
                let (tab, panel) = (self.tab, self.shows_panel);
                let detail = self.detail()?;
                let pane = &mut detail.panes[tab as usize];
                let clicked = click.then(|| pane.click(mouse.column, mouse.row)).flatten();
                match (
                    tab,
                    clicked.and_then(|item| item.place.clone()),
                    &mut detail.diff,
                ) {
                    (Tab::Diff, Some((file, line)), Some(diff)) if panel => {
                        return diff.view.jump(&file, Some(line));
                    }
                    (Tab::Diff, _, _) if panel && pane.contains(at) => pane.scroll(wheel),
                    (Tab::Diff, _, Some(diff)) => drop(diff.view.mouse(mouse)),
                    _ if wheel != 0 => return self.scroll(wheel),
                    _ => {}
                }
            }
            _ => {}
        }
        Ok(())
    }
}
