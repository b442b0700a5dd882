//! The tasks that a backlog's open items become.

use std::collections::{BTreeMap, BTreeSet};

use super::order::Order;
use super::{Backlog, Item, State};
use crate::intake::Draft;
use crate::text::{count, listed, one_line};

impl Backlog {
    /// The tasks, and what to say of the rest. `place` is where the backlog is kept, and `earlier`
    /// gives the text of the task that was added with a key.
    pub fn plan(
        &self,
        place: &str,
        earlier: impl Fn(&str) -> Option<String>,
    ) -> Result<(Vec<Draft>, Vec<String>), String> {
        let order = Order::of(self)?;
        let items = &order.items;
        if items.is_empty() {
            return Err("it holds no task".into());
        }
        let mut notes = self.notes.clone();
        let key_in = |number: u32, id: &str| {
            format!("backlog {place}#{}#{number}#{}", self.name, self.plain(id))
        };
        // Tools write a new backlog over the last, and count from 1 again.
        let is_this_one = |number: &u32| {
            let known = items.iter().filter_map(|item| {
                let text = earlier(&key_in(*number, &item.id))?;
                Some(if is_same(&item.draft, &text) { 1 } else { -1 })
            });
            known.sum::<i64>() >= 0
        };
        let number = (1..).find(is_this_one).unwrap_or_default();
        let key = |id: &str| key_in(number, id);
        let is_added = |id: &str| earlier(&key(id)).is_some();
        let added = BTreeSet::from_iter(items.iter().map(|it| &it.id).filter(|id| is_added(id)));
        if number > 1 && added.is_empty() {
            notes.push(
                "these ids were added before for other work, so this is taken as a new backlog"
                    .into(),
            );
        }

        let parents = items
            .iter()
            .filter_map(|it| order.find(it.parent.as_ref()?));
        let parents = BTreeSet::from_iter(parents);
        let never_ends = |place: &usize| match items[*place].state {
            _ if added.contains(&items[*place].id) => false,
            State::Group => !parents.contains(place),
            State::Open | State::Aside(_) => {
                let mut lineage = order.lineage(*place).into_iter();
                lineage.any(|it| matches!(items[it].state, State::Aside(_)))
            }
            State::Done => false,
        };
        let is_pending = |it: &Item| it.state != State::Done && !added.contains(&it.id);
        let (mut drafts, mut left_out, mut odd) = (Vec::new(), BTreeMap::new(), BTreeSet::new());
        for (place, item) in items.iter().enumerate().filter(|(_, it)| !it.is_beside) {
            let is_held =
                || never_ends(&place) || order.reach(place, is_pending).iter().any(never_ends);
            let why = match &item.state {
                State::Done => "done",
                State::Group => "only grouping others",
                State::Aside(why) => why,
                State::Open if is_pending(item) && is_held() => "waiting for one that is left out",
                State::Open => {
                    let mut draft = item.draft.clone();
                    if is_pending(item) {
                        let needs = needs(&order, place, is_added)?;
                        draft.after_keys = needs.into_iter().map(key).collect();
                    }
                    if let Some(&parent) = order.lineage(place).get(1) {
                        draft.text += &part_of(items[parent]);
                    }
                    draft.priority = priority(&item.priority).unwrap_or_else(|| {
                        odd.insert(one_line(&item.priority));
                        0
                    });
                    (draft.key, draft.is_from_backlog) = (Some(key(&item.id)), true);
                    drafts.push(draft);
                    continue;
                }
            };
            *left_out.entry(why).or_insert(0) += 1;
        }
        if !left_out.is_empty() {
            let all = count(left_out.values().sum(), "item");
            let each = Vec::from_iter(left_out.iter().map(|(why, n)| format!("{n} {why}")));
            notes.push(format!("left out {all}: {}", each.join(", ")));
        }
        if !odd.is_empty() {
            let odd = listed(&Vec::from_iter(odd));
            notes.push(format!("unknown priorities are taken as 0: {odd}"));
        }
        Ok((drafts, notes))
    }
}

/// The ids of the items whose tasks this one starts after.
fn needs<'a>(
    order: &Order<'a>,
    place: usize,
    is_added: impl Fn(&str) -> bool,
) -> Result<Vec<&'a str>, String> {
    let item = order.items[place];
    let fault = |id: &str, why| {
        Err(one_line(&format!(
            "\"{}\" depends on {id}, {why}",
            item.draft.title
        )))
    };
    let mut needs = Vec::new();
    let lineage = order.lineage(place).into_iter().map(|it| order.items[it]);
    let stated = lineage
        .filter(|it| it.state != State::Done)
        .flat_map(|it| &it.after);
    for id in stated.filter(|id| order.find(id).is_none()) {
        if !is_added(id) {
            return fault(id, "which is not in the backlog and was not added from it");
        }
        needs.push(id.as_str());
    }
    for other in order.reach(place, |it| it.state == State::Group) {
        match order.items[other] {
            other if matches!(other.state, State::Done | State::Group) => {}
            other if other.is_beside && !is_added(&other.id) => {
                return fault(
                    &other.id,
                    "which is open; add its file first, or the whole folder",
                );
            }
            other => needs.push(&other.id),
        }
    }
    Ok(needs)
}

/// A group becomes no task, so its text would otherwise reach no agent.
fn part_of(parent: &Item) -> String {
    let what = match parent.state {
        State::Group => &parent.draft.text,
        _ => &parent.draft.title,
    };
    format!("\n\nThis task is one part of: {what}")
}

/// An item may be given a new title or a new description, and still be the same.
fn is_same(draft: &Draft, stored: &str) -> bool {
    let (title, rest) = stored.split_once('\n').unwrap_or((stored, ""));
    let described = draft.text.split_once('\n');
    // The text of a damaged task is not known.
    title.is_empty() || title == draft.title || described.is_some_and(|it| rest.starts_with(it.1))
}

/// The formats count down from the most urgent, and 2 is the middle of beads' scale.
fn priority(written: &str) -> Option<i32> {
    match written.to_lowercase().as_str() {
        "critical" | "urgent" | "highest" => Some(2),
        "high" => Some(1),
        "" | "medium" | "normal" => Some(0),
        "low" => Some(-1),
        "lowest" => Some(-2),
        rank => 2_i32.checked_sub(rank.trim_start_matches('p').parse().ok()?),
    }
}
