//! Which tasks start now.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::*;
use crate::ids::TaskId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Move {
    Launch(TaskId),
    /// It waits for a task that will never merge.
    DependencyLost {
        id: TaskId,
        why: String,
    },
    /// Look again at this time.
    WakeAt(Timestamp),
}

/// `active` holds every task that [`Row::is_scheduled`]; `status_of` answers for any task.
pub fn schedule(
    active: &[Row],
    max_parallel: usize,
    status_of: impl Fn(&TaskId) -> Option<Status>,
    now: Timestamp,
) -> Vec<Move> {
    let mut queue: Vec<&Row> = active.iter().collect();
    queue.sort_by_key(|row| (row.queued_at, &row.id));
    let mut moves = next_landings(&queue);
    queue.sort_by_key(|row| Reverse((row.starts_now, row.priority)));

    let slots_of = |row: &Row| (1 + row.extra_slots).min(max_parallel).max(1);
    let running = queue.iter().filter(|row| row.status == Status::Running);
    let mut slots = max_parallel.saturating_sub(running.map(|row| slots_of(row)).sum());
    let is_following = queue.iter().any(|row| row.is_followed);
    let mut wake_at = is_following.then(|| now + SignedDuration::from_secs(30));
    for row in queue {
        match (row.status, row.wake_at) {
            (Status::Parked(Pause::RateLimit), Some(at)) if at > now => {
                wake_at = Some(wake_at.map_or(at, |earlier| earlier.min(at)));
                continue;
            }
            (Status::Queued | Status::Parked(Pause::RateLimit), _) => {}
            _ => continue,
        }
        let mut needed: Vec<_> = row.waits_for.iter().map(|id| (id, status_of(id))).collect();
        let parent = row
            .on
            .iter()
            .filter(|_| row.head.is_none())
            .map(|id| (id, status_of(id)));
        needed.extend(parent.filter(|(_, status)| !status.is_some_and(Status::has_clean_head)));
        if let Some((lost, _)) = needed
            .iter()
            .find(|(_, status)| matches!(status, None | Some(Status::Discarded)))
        {
            let why = format!("it comes after {lost}, which was discarded");
            moves.push(Move::DependencyLost {
                id: row.id.clone(),
                why,
            });
        } else if needed
            .iter()
            .all(|(_, status)| *status == Some(Status::Merged))
        {
            // One that needs several keeps those that are free, or it might never start.
            let starts = slots >= slots_of(row) || row.starts_now;
            moves.extend(starts.then(|| Move::Launch(row.id.clone())));
            slots = slots.saturating_sub(slots_of(row));
        }
    }
    moves.extend(wake_at.map(Move::WakeAt));
    moves
}

/// One landing at a time on each base, in the order of approval. Landings take no loop's slot.
fn next_landings(queue: &[&Row]) -> Vec<Move> {
    let mut turn: BTreeMap<&str, &Row> = BTreeMap::new();
    for row in queue.iter().filter(|row| row.status == Status::Merging) {
        let first = turn.entry(&row.base).or_insert(row);
        if row.runner.is_some() {
            *first = row;
        }
    }
    let idle = turn.into_values().filter(|row| row.runner.is_none());
    idle.map(|row| Move::Launch(row.id.clone())).collect()
}

/// For an approved task that waits for its turn: "3rd in line to land on main".
pub fn place_to_land<'a>(row: &Row, others: impl Iterator<Item = &'a Row>) -> Option<String> {
    if row.status != Status::Merging || row.runner.is_some() {
        return None;
    }
    let ahead = others.filter(|it| it.status == Status::Merging && it.base == row.base);
    let ahead =
        ahead.filter(|it| it.runner.is_some() || (it.queued_at, &it.id) < (row.queued_at, &row.id));
    let place = ahead.count() + 1;
    let ending = match (place % 100, place % 10) {
        (11..=13, _) | (_, 0 | 4..) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        _ => "rd",
    };
    Some(format!("{place}{ending} in line to land on {}", row.base))
}

/// The tasks by which `id` would come to wait for itself, if it waited for `after`.
pub fn cycle_through(
    id: &TaskId,
    after: &[TaskId],
    waits_of: impl Fn(&TaskId) -> Vec<TaskId>,
) -> Option<Vec<TaskId>> {
    let mut paths = Vec::from_iter(after.iter().map(|it| vec![id.clone(), it.clone()]));
    let mut seen = BTreeSet::new();
    while let Some(path) = paths.pop() {
        let last = path.last()?;
        if last == id {
            return Some(path);
        } else if seen.insert(last.clone()) {
            let onward = waits_of(last).into_iter();
            paths.extend(onward.map(|next| [path.clone(), vec![next]].concat()));
        }
    }
    None
}

/// Whether a task will get further without a person.
pub fn can_go_on(row: &Row, row_of: &impl Fn(&TaskId) -> Option<Row>) -> bool {
    // `add` and `edit` refuse cycles.
    let will_be_decided = |id: &TaskId| {
        row_of(id).is_none_or(|other| {
            matches!(other.status, Status::Merged | Status::Discarded) || can_go_on(&other, row_of)
        })
    };
    let will_be_clean = |id: &TaskId| {
        row.head.is_some()
            || row_of(id).is_some_and(|it| it.status.has_clean_head())
            || will_be_decided(id)
    };
    row.runner.is_some()
        || row.status.is_busy()
            && row.waits_for.iter().all(will_be_decided)
            && row.on.iter().all(will_be_clean)
}
