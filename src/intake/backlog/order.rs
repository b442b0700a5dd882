//! Which items of a backlog wait for which.

use std::collections::{BTreeMap, BTreeSet};

use super::{Backlog, Item, State};

pub struct Order<'a> {
    backlog: &'a Backlog,
    /// Each item once, as the file lists them.
    pub items: Vec<&'a Item>,
    places: BTreeMap<String, usize>,
    waits: Vec<Vec<usize>>,
}

impl<'a> Order<'a> {
    pub fn of(backlog: &'a Backlog) -> Result<Self, String> {
        let (mut items, mut places) = (Vec::<&Item>::new(), BTreeMap::new());
        for item in &backlog.items {
            let place = *places.entry(backlog.plain(&item.id)).or_insert(items.len());
            match items.get(place) {
                None => items.push(item),
                Some(_) if item.is_beside => {}
                // A merge can leave two versions of one item.
                Some(first) if first.draft.title == item.draft.title => items[place] = item,
                Some(first) if first.state == State::Done => items[place] = item,
                Some(_) if item.state == State::Done => {}
                Some(_) => return Err(format!("two open items have the id {}", item.id)),
            }
        }
        let waits = vec![Vec::new(); items.len()];
        let mut order = Self {
            backlog,
            items,
            places,
            waits,
        };
        order.link();
        Ok(order)
    }

    pub fn find(&self, id: &str) -> Option<usize> {
        self.places.get(&self.backlog.plain(id)).copied()
    }

    /// The item, its parent, and so on up.
    pub fn lineage(&self, item: usize) -> Vec<usize> {
        let mut lineage = vec![item];
        let parent = |item: usize| self.find(self.items[item].parent.as_ref()?);
        while let Some(next) = parent(lineage[lineage.len() - 1]).filter(|it| !lineage.contains(it))
        {
            lineage.push(next);
        }
        lineage
    }

    /// What is stated always holds. What is only implied gives way where it would close a cycle.
    fn link(&mut self) {
        let mut implied = Vec::new();
        for (place, &item) in self.items.iter().enumerate() {
            let lineage = self.lineage(place);
            implied.extend(lineage.get(1).map(|&parent| (parent, place)));
            if item.state == State::Done {
                continue;
            }
            let found = |ids: &[String]| Vec::from_iter(ids.iter().filter_map(|id| self.find(id)));
            implied.extend(found(&item.follows).into_iter().map(|it| (place, it)));
            for &above in &lineage[1..] {
                let outside = found(&self.items[above].after).into_iter();
                let outside = outside.filter(|it| !self.lineage(*it).contains(&above));
                implied.extend(outside.map(|it| (place, it)));
            }
            let mut stated = found(&item.after);
            stated.retain(|it| self.items[*it].state != State::Group || !lineage.contains(it));
            self.waits[place] = stated;
        }
        for (item, other) in implied {
            if item != other
                && !self
                    .reach(other, |it| it.state != State::Done)
                    .contains(&item)
            {
                self.waits[item].push(other);
            }
        }
    }

    /// What the item waits for, and what those wait for that it looks `through`.
    pub fn reach(&self, item: usize, through: impl Fn(&Item) -> bool) -> BTreeSet<usize> {
        let (mut seen, mut pending) = (BTreeSet::new(), self.waits[item].clone());
        while let Some(next) = pending.pop() {
            if seen.insert(next) && through(self.items[next]) {
                pending.extend(&self.waits[next]);
            }
        }
        seen
    }
}
