//! A task that builds on another: it starts from that one's work, and never lands without it.

use jiff::Timestamp;

use super::*;
use crate::ids::TaskId;

impl Status {
    /// Its head has passed its loop, so another task can start from it.
    pub fn has_clean_head(self) -> bool {
        matches!(self, Self::Ready | Self::Merging | Self::PrOpen)
    }
}

impl Task {
    /// The task that it is stacked on, unless a person has started it without.
    pub fn parent(&self) -> Option<&TaskId> {
        self.spec
            .on
            .as_ref()
            .filter(|_| !self.state.ignores_dependencies)
    }

    /// The tasks that the base must hold before it lands.
    pub fn needs(&self) -> impl Iterator<Item = &TaskId> {
        let after = self
            .spec
            .after
            .iter()
            .filter(|_| !self.state.ignores_dependencies);
        after.chain(self.parent())
    }

    pub(super) fn follow_parent(&mut self, at: Timestamp) {
        let was_undone = self.was_undone;
        self.requeue(at);
        (self.is_following, self.was_undone) = (true, was_undone);
    }

    /// The review stands, since the task's own change is the same, and so do its cautions.
    pub(super) fn carry_cautions(&mut self, to: &Commit) {
        let of_head =
            |(commit, _): &&(_, String)| self.head.as_ref().is_some_and(|it| it.id == *commit);
        let cautions = self.commit_cautions.iter().filter(of_head);
        let cautions = Vec::from_iter(cautions.map(|(_, text)| (to.id.clone(), text.clone())));
        self.commit_cautions.extend(cautions);
    }
}
