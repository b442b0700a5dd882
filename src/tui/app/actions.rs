//! The list of actions: type a few letters of one, and Enter does it.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::{App, KeyResult, Overlay};
use crate::tui::form::Input;
use crate::tui::keys::{Action, Binding, Context, Keys, hint_line};
use crate::tui::lines::{self, Text, fit};
use crate::tui::view::Look;

const WIDTH: u16 = 72;
const ROWS: usize = 14;

pub struct Actions {
    pub input: Input,
    /// Those that were in force when it was opened.
    contexts: Vec<Context>,
    chosen: usize,
    top: usize,
}

impl Actions {
    pub fn new(contexts: Vec<Context>) -> Self {
        Self {
            input: Input::new(1, "What do you want to do?"),
            contexts,
            chosen: 0,
            top: 0,
        }
    }

    /// One that is named so comes before one that only says so.
    fn matching(&self, keys: &Keys) -> Vec<&'static Binding> {
        let typed = self.input.text().to_lowercase();
        let fits = |it: &&Binding| {
            let text = format!("{} {} {}", it.name, it.about, it.group).to_lowercase();
            self.contexts.contains(&it.context)
                && it.action != Action::Actions
                && typed.split_whitespace().all(|word| text.contains(word))
        };
        let mut found = Vec::from_iter(keys.described().map(|it| it.0).filter(fits));
        found.sort_by_key(|it| {
            (
                it.name != typed,
                !it.name.replace('_', " ").starts_with(&typed),
            )
        });
        found
    }

    pub fn draw(&mut self, buf: &mut Buffer, look: &Look) {
        let (theme, keys) = (look.theme, look.keys);
        let hints = [
            (keys.name(Action::Send), "do it"),
            ("↑↓".to_owned(), "choose"),
            (keys.name(Action::Cancel), "close"),
        ];
        let area = lines::popup(
            "Actions",
            hint_line(&hints, theme),
            (WIDTH, ROWS + 2),
            buf,
            theme,
        );
        let (found, height) = (
            self.matching(keys),
            usize::from(area.height).saturating_sub(2),
        );
        self.chosen = self.chosen.min(found.len().saturating_sub(1));
        self.top = lines::reveal(self.top, self.chosen..self.chosen + 1, height, found.len());
        let mut rows = vec![Text::default(); 2];
        for (at, binding) in found.iter().enumerate().skip(self.top) {
            let mut row = fit(Span::styled(keys.name(binding.action), theme.key), 9);
            row.extend(fit(Span::raw(binding.about), 43).spans);
            row.push_span(Span::styled(binding.name, theme.muted));
            let row = fit(row, area.width.into());
            rows.push(if at == self.chosen {
                row.style(theme.selected)
            } else {
                row
            });
        }
        rows.extend(
            found
                .is_empty()
                .then(|| Text::styled("No action here has those words.", theme.muted)),
        );
        lines::draw(&rows, area, buf);
        self.input.draw(
            true,
            Rect {
                height: area.height.min(1),
                ..area
            },
            buf,
            theme,
        );
    }
}

impl App {
    pub(super) fn actions_key(&mut self, action: Option<Action>, key: KeyEvent) -> KeyResult {
        let Some(Overlay::Actions(list)) = &mut self.overlay else {
            return Ok(());
        };
        match (action, key.code) {
            (Some(Action::Cancel), _) => self.overlay = None,
            (Some(Action::Send), _) => {
                if let Some(binding) = list.matching(&self.settings.keys).get(list.chosen) {
                    self.overlay = None;
                    return self.act(binding.action);
                }
            }
            (Some(Action::NextField), _) | (_, KeyCode::Down) => list.chosen += 1,
            (Some(Action::PreviousField), _) | (_, KeyCode::Up) => {
                list.chosen = list.chosen.saturating_sub(1);
            }
            (Some(_), _) => {}
            (None, _) => {
                list.input.key(key);
                list.chosen = 0;
            }
        }
        Ok(())
    }
}
