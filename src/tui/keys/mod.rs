//! The key table with the user's `[keys]` laid over it.

mod table;

use std::collections::BTreeMap;

use crokey::KeyCombination;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::text::Span;

use super::lines::Text;
use super::theme::Theme;
use crate::intake::shape::nearest;
use table::TABLE;
pub use table::{Action, Binding, Context};

/// The actions that the first release lacked. A config from then may have given their keys to others.
const LATE: [Action; 11] = {
    use Action::*;
    [
        Rescue,
        Choose,
        Tell,
        EditTask,
        TakeOver,
        FollowUp,
        CommitMessage,
        Fold,
        AllRepos,
        Actions,
        Ask,
    ]
};

/// For each action, its keys as written and as they arrive.
#[derive(Clone, Debug, PartialEq)]
pub struct Keys(Vec<Vec<(String, KeyCombination)>>);

impl Default for Keys {
    fn default() -> Self {
        let keys = |written: &str| {
            written
                .split(' ')
                .filter_map(|key| parse(key).ok())
                .collect()
        };
        Self(TABLE.iter().map(|binding| keys(binding.keys)).collect())
    }
}

/// crokey ignores case, and here `R` is not `r`.
fn parse(written: &str) -> Result<(String, KeyCombination), String> {
    let mut letters = written.chars();
    let key = match (letters.next(), letters.next()) {
        (Some(letter), None) => Some(KeyEvent::from(KeyCode::Char(letter)).into()),
        _ => crokey::parse(written).ok(),
    };
    match key.filter(|key| key.is_ansi_compatible()) {
        Some(key) => Ok((written.to_owned(), key)),
        None => Err(format!(
            "{written:?} is not a key such as \"x\", \"ctrl-x\" or \"f2\""
        )),
    }
}

/// Contexts that are in force together, and where neither is meant to hide the other.
fn clash(a: Context, b: Context) -> bool {
    use Context::{Everywhere, List, Task};
    a == b
        || [a, b]
            .iter()
            .all(|it| matches!(it, Everywhere | Task | List))
}

impl Keys {
    pub fn with(rebound: &BTreeMap<String, Vec<String>>) -> Result<Self, String> {
        let mut keys = Self::default();
        for (name, written) in rebound {
            let Some(at) = TABLE.iter().position(|binding| binding.name == name) else {
                let near = nearest(name, TABLE.iter().map(|binding| binding.name));
                let hint = near.map(|near| format!(" (did you mean {near:?}?)"));
                return Err(format!(
                    "no action is called {name:?}{}",
                    hint.unwrap_or_default()
                ));
            };
            keys.0[at] = (written.iter().map(|key| parse(key))).collect::<Result<_, _>>()?;
        }
        for late in LATE {
            let is_own = |it: &&table::Binding| rebound.contains_key(it.name);
            let taken = TABLE.iter().filter(is_own);
            let taken = Vec::from_iter(taken.flat_map(|it| keys.0[it.action as usize].clone()));
            if !is_own(&&TABLE[late as usize]) {
                keys.0[late as usize].retain(|(_, key)| taken.iter().all(|(_, it)| it != key));
            }
        }
        for (at, binding) in TABLE.iter().enumerate() {
            let rivals = TABLE[..at]
                .iter()
                .filter(|it| clash(it.context, binding.context));
            for rival in rivals {
                let mut own = keys.0[at].iter();
                if let Some((key, _)) = own.find(|(_, key)| keys.binds(rival.action, *key)) {
                    let (first, second) = (rival.name, binding.name);
                    return Err(format!("{key:?} is the key of both {first} and {second}"));
                }
            }
        }
        Ok(keys)
    }

    fn binds(&self, action: Action, key: KeyCombination) -> bool {
        self.0[action as usize].iter().any(|(_, own)| *own == key)
    }

    /// What a key does in the first of `contexts` that binds it.
    pub fn action(&self, contexts: &[Context], mut event: KeyEvent) -> Option<Action> {
        // Some terminals report the Shift that typed a symbol, and some do not.
        if matches!(event.code, KeyCode::Char(c) if !c.is_ascii_alphabetic()) {
            event.modifiers.remove(KeyModifiers::SHIFT);
        }
        let within = |context| TABLE.iter().filter(move |it| it.context == context);
        let mut actions = contexts
            .iter()
            .copied()
            .flat_map(within)
            .map(|it| it.action);
        actions.find(|action| self.binds(*action, event.into()))
    }

    /// The action's first key.
    pub fn name(&self, action: Action) -> String {
        let first = self.0[action as usize].first();
        first.map_or("(no key)", |(written, _)| written).to_owned()
    }

    /// Each action in the order of the help, with its keys.
    pub fn described(&self) -> impl Iterator<Item = (&'static Binding, String)> {
        TABLE.iter().zip(&self.0).map(|(binding, keys)| {
            let written: Vec<_> = keys.iter().map(|(written, _)| written.as_str()).collect();
            (binding, written.join(" "))
        })
    }
}

/// " a approve  r reject ".
pub fn hint_line(hints: &[(String, &str)], theme: &Theme) -> Text {
    let spans = hints.iter().flat_map(|(key, what)| {
        [
            Span::styled(format!(" {key}"), theme.key),
            Span::styled(format!(" {what} "), theme.muted),
        ]
    });
    spans.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, key: &str) -> Result<Keys, String> {
        Keys::with(&[(name.to_owned(), vec![key.to_owned()])].into())
    }

    #[test]
    fn every_default_key_parses_and_none_clash() {
        let keys = Keys::with(&BTreeMap::new()).unwrap();
        for (binding, keys) in TABLE.iter().zip(&keys.0) {
            assert_eq!(
                keys.len(),
                binding.keys.split(' ').count(),
                "{}",
                binding.name
            );
        }
    }

    #[test]
    fn a_rebound_action_loses_its_old_key() {
        let keys = with("approve", "A").unwrap();
        let press = |letter| keys.action(&[Context::Task], KeyCode::Char(letter).into());
        assert_eq!((press('A'), press('a')), (Some(Action::Approve), None));
    }

    #[test]
    fn a_users_binding_beats_every_later_default() {
        for late in LATE {
            let key = TABLE[late as usize].keys;
            let keys = with("stats", key).unwrap();
            let pressed = KeyCode::Char(key.chars().next().unwrap()).into();
            let contexts = [TABLE[late as usize].context, Context::Everywhere];
            assert_eq!(
                keys.action(&contexts, pressed),
                Some(Action::Stats),
                "{key}"
            );
        }
    }

    #[test]
    fn a_broken_table_says_what_is_wrong() {
        assert!(with("aprove", "A").unwrap_err().contains("\"approve\"?"));
        assert!(
            with("approve", "ctl-a")
                .unwrap_err()
                .contains("is not a key")
        );
        assert!(
            with("approve", "j")
                .unwrap_err()
                .contains("both approve and down")
        );
    }

    #[test]
    fn the_manual_lists_exactly_this_table() {
        let manual = include_str!("../../../docs/dashboard.md");
        for group in TABLE.chunk_by(|a, b| a.group == b.group) {
            let mut table = format!(
                "### {}\n\n| Key | Action | Does |\n|---|---|---|\n",
                group[0].group
            );
            for binding in group {
                let keys = binding.keys.replace(' ', "` `");
                table += &format!("| `{keys}` | `{}` | {} |\n", binding.name, binding.about);
            }
            assert!(
                manual.contains(&format!("{table}\n")),
                "docs/dashboard.md needs:\n{table}"
            );
        }
    }
}
