//! Which tasks start now.

use std::collections::BTreeMap;

use jiff::Timestamp;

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

/// `active` holds every task that [`Row::is_active`]; `status_of` answers for any task.
pub fn schedule(
    active: &[Row],
    max_parallel: usize,
    status_of: impl Fn(&TaskId) -> Option<Status>,
    now: Timestamp,
) -> Vec<Move> {
    let mut queue: Vec<&Row> = active.iter().collect();
    queue.sort_by_key(|row| (row.queued_at, &row.id));
    let mut moves = next_landings(&queue);

    let slots_of = |row: &Row| (1 + row.extra_slots).min(max_parallel).max(1);
    let running = queue.iter().filter(|row| row.status == Status::Running);
    let mut slots = max_parallel.saturating_sub(running.map(|row| slots_of(row)).sum());
    let mut wake_at: Option<Timestamp> = None;
    for row in queue {
        match (row.status, row.wake_at) {
            (Status::Parked(Pause::RateLimit), Some(at)) if at > now => {
                wake_at = Some(wake_at.map_or(at, |earlier| earlier.min(at)));
                continue;
            }
            (Status::Queued | Status::Parked(Pause::RateLimit), _) => {}
            _ => continue,
        }
        let needed: Vec<_> = row.waits_for.iter().map(|id| (id, status_of(id))).collect();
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
            moves.extend((slots >= slots_of(row)).then(|| Move::Launch(row.id.clone())));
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

/// Whether a task will get further without a person.
pub fn can_go_on(row: &Row, row_of: &impl Fn(&TaskId) -> Option<Row>) -> bool {
    // A task can only wait for tasks added before it or with it, and `add` refuses cycles.
    let will_be_decided = |id: &TaskId| {
        row_of(id).is_none_or(|other| {
            matches!(other.status, Status::Merged | Status::Discarded) || can_go_on(&other, row_of)
        })
    };
    row.runner.is_some() || row.status.is_busy() && row.waits_for.iter().all(will_be_decided)
}
