//! Whether a person is there: what is news to them, and when their keys are only typing.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::{App, Effect, KeyResult};
use crate::task::LastLook;

/// After this long with no key, what happens is news, as if the dashboard had been closed.
const AWAY: SignedDuration = SignedDuration::from_mins(10);

#[derive(Default)]
pub struct Presence {
    /// When the keys last paused, and what had been spent then. Absent while the person is away.
    here: Option<(Timestamp, HashMap<String, LastLook>)>,
    /// A task has changed since the looks were last stored.
    pub has_changes: bool,
    hides_news: bool,
    /// Finding it reads many folders, so the first frame does not wait for it.
    pub zone: Option<jiff::tz::TimeZone>,
    /// The characters that have come outside any field since the keys last paused.
    pub typed: u32,
}

impl App {
    pub fn looks(&self) -> HashMap<String, LastLook> {
        self.board.looks_at(self.now)
    }

    /// The line that sums up what happened while the person was away.
    pub(super) fn news(&self) -> Option<String> {
        let (news, since) = (!self.presence.hides_news).then(|| self.board.news())?;
        news.in_words(since, self.now, self.presence.zone.as_ref())
    }

    pub(super) fn dismiss_news(&mut self) {
        (self.board.looks, self.presence.hides_news) = (self.looks(), true);
    }

    /// Call it before a message is taken.
    pub(super) fn note_absence(&mut self) {
        let is_over = |(at, _): &mut (Timestamp, _)| self.now.duration_since(*at) > AWAY;
        if let Some((_, looks)) = self.presence.here.take_if(is_over) {
            (self.board.looks, self.presence.hides_news) = (looks, false);
        }
    }

    /// What happens to the selected task before a person's eyes is no news.
    pub(super) fn note_presence(&mut self, is_input: bool) {
        if is_input && self.presence.here.is_none() {
            // A line that came up later would move the list under their keys.
            self.presence.hides_news |= self.news().is_none();
            self.presence.here = Some((self.now, self.looks()));
        }
        if self.presence.here.is_some() {
            self.board.see_selected();
        }
    }

    pub(super) fn paused(&mut self) -> KeyResult {
        self.presence.typed = 0;
        self.presence.here = Some((self.now, self.looks()));
        if std::mem::take(&mut self.presence.has_changes) {
            self.effects.push(Effect::Looked(self.looks()));
        }
        // They may have edited a worktree in another window.
        self.checked.clear();
        match std::mem::take(&mut self.lands_on_pause) {
            true => self.approve(false),
            false => Ok(()),
        }
    }
}
