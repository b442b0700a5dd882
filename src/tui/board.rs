//! Every task's row, in the order shown. The selection is a task, never a position, so a re-sort
//! cannot put another task under a key.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;

use crate::deck::{Activity, split_id};
use crate::ids::TaskId;
use crate::task::{LastLook, News, Pause, Reason, Row, Status, StepKind};
use crate::text::truncate;

const LONGEST_TITLE: usize = 400;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sort {
    #[default]
    Need,
    Newest,
    Name,
    Cost,
}

impl Sort {
    pub fn name(self) -> &'static str {
        match self {
            Self::Need => "need",
            Self::Newest => "newest",
            Self::Name => "name",
            Self::Cost => "cost",
        }
    }

    fn compare(self, a: &Row, b: &Row) -> Ordering {
        let cost = |row: &Row| row.usage.cost_usd.unwrap_or(-1.0);
        let first = match self {
            Self::Need if a.status.has_ended() && b.status.has_ended() => {
                b.updated_at.cmp(&a.updated_at)
            }
            Self::Need => {
                let priority = |row: &Row| {
                    if row.status == Status::Queued {
                        row.priority
                    } else {
                        0
                    }
                };
                let key = |row: &Row| (urgency(row), Reverse(priority(row)), row.added_at);
                key(a).cmp(&key(b))
            }
            Self::Newest => b.added_at.cmp(&a.added_at),
            Self::Name => Ordering::Equal,
            Self::Cost => cost(b).total_cmp(&cost(a)),
        };
        first.then_with(|| a.id.cmp(&b.id))
    }
}

fn urgency(row: &Row) -> u8 {
    match row.status {
        Status::Ready => 1,
        Status::Attention(Reason::Missing) => 4,
        _ if wants_person(row) => 0,
        Status::Running | Status::Merging => 2,
        status if status.is_busy() => 3,
        status if status.has_ended() => 5,
        _ => 4,
    }
}

/// Still spending, and getting nowhere.
pub fn is_thrashing(row: &Row) -> bool {
    row.status == Status::Running && row.trend.kind.is_thrash() && row.remedy.is_none()
}

pub fn wants_person(row: &Row) -> bool {
    row.status.needs_person() && !is_missing(row) || is_thrashing(row)
}

/// It stands for a repository, not a task.
pub fn is_missing(row: &Row) -> bool {
    row.status == Status::Attention(Reason::Missing)
}

/// A runner is at work on it. A landing that waits for its turn has none.
pub fn is_moving(row: &Row) -> bool {
    row.status == Status::Running || row.status == Status::Merging && row.runner.is_some()
}

/// At most 11 columns.
pub fn state_word(row: &Row) -> &'static str {
    match row.status {
        _ if is_thrashing(row) => "thrashing",
        _ if row.has_hand_edits => "edited",
        Status::Merging if !is_moving(row) => "approved",
        Status::Running if row.waits_for_worker => "waiting",
        Status::Running => match row.step {
            None | Some(StepKind::Setup) => "setting up",
            Some(StepKind::Plan) => "planning",
            Some(StepKind::Implement) => "writing",
            Some(StepKind::Gate | StepKind::BaseGate) => "gating",
            Some(StepKind::Review) => "reviewing",
            Some(StepKind::Verify) => "verifying",
            Some(StepKind::Prove) => "proving",
            Some(StepKind::Fix) => "fixing",
            Some(StepKind::Resolve) => "resolving",
            Some(StepKind::Arbitrate) => "arbitrating",
            Some(StepKind::Land) => "merging",
        },
        Status::Attention(Reason::Cap) => "at its cap",
        Status::Attention(Reason::Thrash) => "thrashed",
        Status::Attention(Reason::Gate) => "gate red",
        Status::Attention(Reason::BaseGate) => "base red",
        Status::Attention(Reason::MergeGate) => "merge red",
        Status::Attention(Reason::Setup) => "setup error",
        Status::Attention(Reason::Agent) => "agent error",
        Status::Attention(Reason::UnreadableReview) => "unreadable",
        Status::Attention(Reason::Worker) => "no worker",
        Status::Attention(Reason::Plan) => "plan ready",
        Status::Attention(Reason::SingleRound) => "not clean",
        Status::Attention(reason) => reason.name(),
        Status::Parked(Pause::Budget) => "over budget",
        Status::Parked(Pause::RateLimit) => "rate limit",
        status => status.name(),
    }
}

#[derive(Debug, Default)]
pub struct Board {
    rows: Vec<Row>,
    /// The indices of the rows that pass the filter.
    shown: Vec<usize>,
    selected: Option<TaskId>,
    /// The order when the selected task was decided, which has since moved it.
    order_before: Option<Vec<TaskId>>,
    filter: String,
    sort: Sort,
    pub is_unfolded: bool,
    /// By repository, when its tasks were last looked at before this visit.
    pub looks: HashMap<String, LastLook>,
    /// The state of each task that has been selected during this visit.
    seen: HashMap<TaskId, Timestamp>,
    pub marked: BTreeSet<TaskId>,
    pub activity: HashMap<TaskId, Activity>,
    /// The branches and tasks that each task is forecast to conflict with.
    pub conflicts: BTreeMap<TaskId, Vec<String>>,
    /// The first row on screen, and how many there is room for.
    pub top: usize,
    pub height: usize,
}

impl Board {
    pub fn replace(&mut self, rows: Vec<Row>) {
        self.rows = rows;
        self.rows.iter_mut().for_each(shorten);
        self.arrange();
    }

    /// Takes in changed tasks; `None` is one that has gone.
    pub fn update(&mut self, changes: Vec<(TaskId, Option<Row>)>) {
        for (id, mut row) in changes {
            row.iter_mut().for_each(shorten);
            let at = self.rows.iter().position(|row| row.id == id);
            if at.map(|at| &self.rows[at].log) != row.as_ref().map(|row| &row.log) {
                self.activity.remove(&id);
            }
            match (at, row) {
                (Some(at), Some(mut row)) => {
                    if self.rows[at].has_hand_edits && self.rows[at].head == row.head {
                        row.mark_edited();
                    }
                    self.rows[at] = row;
                }
                (Some(at), None) => drop(self.rows.remove(at)),
                (None, row) => self.rows.extend(row),
            }
        }
        self.arrange();
    }

    fn arrange(&mut self) {
        // Rows are large, so their places are sorted, and each is moved once.
        let mut order = Vec::from_iter(0..self.rows.len());
        order.sort_by(|&a, &b| self.sort.compare(&self.rows[a], &self.rows[b]));
        for start in 0..order.len() {
            let mut at = start;
            loop {
                let from = std::mem::replace(&mut order[at], at);
                if from == start {
                    break;
                }
                self.rows.swap(at, from);
                at = from;
            }
        }
        let filter = self.filter.to_lowercase();
        // A filter looks among the ended tasks too.
        let folds = !self.is_unfolded && filter.is_empty();
        let stays = |row: &Row| {
            Some(&row.id) == self.selected.as_ref()
                || matches(row, &filter) && !(folds && row.status.has_ended())
        };
        let shown = (0..self.rows.len()).filter(|&at| stays(&self.rows[at]));
        self.shown = shown.collect();
        if self.position().is_none() {
            self.selected = None;
            self.select_at(0);
        }
    }

    /// `row` is as stored, and `is_edited` what its worktree says.
    pub fn set_edited(&mut self, mut row: Row, is_edited: bool) {
        if is_edited {
            row.mark_edited();
        }
        shorten(&mut row);
        let same = |it: &&mut Row| it.id == row.id && it.updated_at == row.updated_at;
        if let Some(known) = self.rows.iter_mut().find(same) {
            *known = row;
        }
    }

    pub fn toggle_fold(&mut self) {
        self.is_unfolded = !self.is_unfolded;
        if !self.is_unfolded && self.selected().is_some_and(|it| it.status.has_ended()) {
            self.selected = None;
        }
        self.arrange();
    }

    /// How many ended tasks are out of sight for that alone.
    pub fn folded(&self) -> usize {
        match self.filter.is_empty() {
            true => self.rows.len() - self.shown.len(),
            false => 0,
        }
    }

    pub fn is_new(&self, row: &Row) -> bool {
        let look = self.looks.get(split_id(&row.id).0);
        look.is_some_and(|it| it.has_missed(row)) && self.seen.get(&row.id) != Some(&row.updated_at)
    }

    pub fn see_selected(&mut self) {
        let seen = self.selected().map(|it| (it.id.clone(), it.updated_at));
        self.seen.extend(seen);
    }

    fn by_repository(&self) -> HashMap<&str, Vec<&Row>> {
        let mut groups = HashMap::<_, Vec<_>>::new();
        for row in &self.rows {
            groups.entry(split_id(&row.id).0).or_default().push(row);
        }
        groups
    }

    /// What [`Self::looks`] would be if the person went away now.
    pub fn looks_at(&self, now: Timestamp) -> HashMap<String, LastLook> {
        let groups = self.by_repository();
        let look = |prefix: &String| {
            let rows = groups.get(prefix.as_str()).into_iter().flatten();
            (prefix.clone(), LastLook::of(rows.copied(), now))
        };
        self.looks.keys().map(look).collect()
    }

    /// With the earliest look that has missed something.
    pub fn news(&self) -> (News, Timestamp) {
        let (mut news, mut since) = (News::default(), Timestamp::MAX);
        for (prefix, rows) in self.by_repository() {
            if let Some(look) = self.looks.get(prefix) {
                news.add(rows.iter().copied(), look);
                if rows.iter().any(|row| look.has_missed(row)) {
                    since = since.min(look.at);
                }
            }
        }
        (news, since)
    }

    pub fn all(&self) -> &[Row] {
        &self.rows
    }

    pub fn get(&self, id: &TaskId) -> Option<&Row> {
        self.rows.iter().find(|row| row.id == *id)
    }

    pub fn shown(&self) -> impl ExactSizeIterator<Item = &Row> + Clone {
        self.shown.iter().map(|&at| &self.rows[at])
    }

    pub fn on_screen(&self) -> impl Iterator<Item = &Row> + Clone {
        self.shown().skip(self.top).take(self.height)
    }

    pub fn selected(&self) -> Option<&Row> {
        self.get(self.selected.as_ref()?)
    }

    pub fn position(&self) -> Option<usize> {
        let id = self.selected.as_ref()?;
        self.shown().position(|row| row.id == *id)
    }

    pub fn select(&mut self, id: &TaskId) {
        (self.selected, self.order_before) = (Some(id.to_owned()), None);
        self.arrange();
    }

    pub fn select_at(&mut self, position: usize) {
        let last = self.shown.last();
        if let Some(&at) = self.shown.get(position).or(last) {
            let leaves_ended = self.selected().is_some_and(|it| it.status.has_ended());
            (self.selected, self.order_before) = (Some(self.rows[at].id.clone()), None);
            if leaves_ended && !self.is_unfolded {
                self.arrange();
            }
        }
    }

    pub fn step(&mut self, by: isize) {
        self.select_at(self.position().unwrap_or(0).saturating_add_signed(by));
    }

    pub fn remember_order(&mut self) {
        self.order_before = Some(self.shown().map(|row| row.id.clone()).collect());
    }

    /// Goes to the next or the previous task, from where the selected one stood when it was decided.
    pub fn step_from_place(&mut self, by: isize) {
        let Some(mut order) = self.order_before.clone() else {
            return self.step(by);
        };
        if by < 0 {
            order.reverse();
        }
        let onward = order
            .iter()
            .skip_while(|id| Some(*id) != self.selected.as_ref());
        let position = |id: &TaskId| self.shown().position(|row| row.id == *id);
        if let Some(next) = onward.skip(1).find_map(position) {
            self.select_at(next);
        }
    }

    /// Selects the next task that needs a person, if there is another. After a landing, that is
    /// the next ready one.
    pub fn select_next_waiting(&mut self) -> bool {
        let (here, count) = (self.position().unwrap_or(0), self.shown.len());
        let landed = |row: &Row| {
            matches!(
                row.status,
                Status::Merging | Status::Merged | Status::PrOpen
            )
        };
        let landed = self.selected().is_some_and(landed);
        let row = |at: usize| &self.rows[self.shown[at]];
        let others = (1..count).map(|step| (here + step) % count);
        let waiting = others.filter(|&at| wants_person(row(at)));
        let next = waiting.min_by_key(|&at| landed && row(at).status != Status::Ready);
        next.inspect(|&at| self.select_at(at)).is_some()
    }

    /// The marked tasks, or else the selected one.
    pub fn targets(&self) -> Vec<&Row> {
        match self.marked.is_empty() {
            true => self.selected().into_iter().collect(),
            false => (self.rows.iter().filter(|row| self.marked.contains(&row.id))).collect(),
        }
    }

    /// The marked tasks that the filter hides.
    pub fn hidden_marks(&self) -> Vec<&Row> {
        let rows = self.rows.iter().enumerate();
        let hidden = rows.filter(|(at, row)| {
            self.marked.contains(&row.id) && self.shown.binary_search(at).is_err()
        });
        hidden.map(|(_, row)| row).collect()
    }

    pub fn mark_all(&mut self) {
        let filter = self.filter.to_lowercase();
        let live = self
            .rows
            .iter()
            .filter(|row| !row.status.has_ended() && !is_missing(row));
        let shown = live.filter(|row| matches(row, &filter));
        self.marked = shown.map(|row| row.id.clone()).collect();
    }

    pub fn filter(&self) -> &str {
        &self.filter
    }

    pub fn set_filter(&mut self, filter: &str) {
        filter.clone_into(&mut self.filter);
        let filter = filter.to_lowercase();
        if self.selected().is_some_and(|row| !matches(row, &filter)) {
            self.selected = None;
        }
        self.arrange();
    }

    pub fn sort(&self) -> Sort {
        self.sort
    }

    pub fn next_sort(&mut self) {
        self.order_before = None;
        self.sort = match self.sort {
            Sort::Need => Sort::Newest,
            Sort::Newest => Sort::Name,
            Sort::Name => Sort::Cost,
            Sort::Cost => Sort::Need,
        };
        self.arrange();
    }
}

/// A title can be a megabyte long, and no screen is that wide.
fn shorten(row: &mut Row) {
    if row.title.len() > LONGEST_TITLE {
        row.title = truncate(&row.title, LONGEST_TITLE);
    }
}

/// Every word of the filter is in the row's id, title, state or trend; `-word` is in none.
fn matches(row: &Row, filter: &str) -> bool {
    if filter.is_empty() {
        return true;
    }
    let (state, trend) = (state_word(row), row.trend.kind.name());
    let (id, title, status) = (&row.id, &row.title, row.status.label());
    let text = format!("{id} {title} {status} {state} {trend}").to_lowercase();
    filter
        .split_whitespace()
        .all(|word| match word.strip_prefix('-') {
            Some(unwanted) => unwanted.is_empty() || !text.contains(unwanted),
            None => text.contains(word),
        })
}
