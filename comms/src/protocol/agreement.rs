//! Checks, without waiting, that the ranks of a group open the same things in the same order.
//!
//! Each rank tells its neighbours in the group's tree what it opens. If any two ranks differ, then
//! so do some parent and child.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use rankflow_proto::Descriptor;
use rankflow_proto::control::Kind;

use super::Mail;
use crate::error::error;
use crate::{Error, Rank, Result};

/// A rank may finish this many edges that a neighbour has not opened. The limit bounds what the
/// slower ranks keep for edges that they do not know yet.
const LEAD: u64 = 256;
const RULE: &str = "every rank must open the same operations in the same order";

/// The rank that is ahead, and what it has opened since.
type Lead = (Rank, VecDeque<Rc<Descriptor>>);

pub(crate) struct Agreement {
    here: Rank,
    has_returned: bool,
    /// By group and neighbour.
    unmatched: BTreeMap<(u64, Rank), Lead>,
}

impl Agreement {
    pub(crate) fn new(here: Rank) -> Self {
        Self { here, has_returned: false, unmatched: BTreeMap::new() }
    }

    /// Whether the neighbours are close enough behind for the group's edge `number` to finish.
    pub(crate) fn may_finish(&self, group: u64, number: u64) -> bool {
        let mut of_group = self.unmatched.range((group, Rank::ROOT)..=(group, Rank(u32::MAX)));
        of_group.all(|(_, (opener, unmatched))| *opener != self.here || unmatched[0].number + LEAD > number)
    }

    pub(crate) fn open(&mut self, own: Descriptor, neighbours: &[Rank], mail: &mut Mail) -> Result<()> {
        mail.extend(neighbours.iter().map(|&neighbour| (neighbour, Kind::Opened(own.clone()))));
        let own = Rc::new(own);
        neighbours.iter().try_for_each(|&neighbour| self.pair(neighbour, self.here, own.clone()))
    }

    pub(crate) fn handle_opened(&mut self, from: Rank, theirs: Descriptor) -> Result<()> {
        self.pair(from, from, Rc::new(theirs))?;
        if self.has_returned { self.close() } else { Ok(()) }
    }

    fn pair(&mut self, neighbour: Rank, opener: Rank, opened: Rc<Descriptor>) -> Result<()> {
        let key = (opened.group, neighbour);
        let (ahead, unmatched) = self.unmatched.entry(key).or_insert((opener, VecDeque::new()));
        let Some(earlier) = unmatched.pop_front_if(|_| *ahead != opener) else {
            unmatched.push_back(opened);
            return Ok(());
        };
        let result = compare((*ahead, &earlier), (opener, &opened));
        if unmatched.is_empty() {
            self.unmatched.remove(&key);
        }
        result
    }

    /// The program has returned, so this rank will open no more.
    pub(crate) fn close(&mut self) -> Result<()> {
        self.has_returned = true;
        let missed = self.unmatched.values().find(|(opener, _)| *opener != self.here);
        missed.map_or(Ok(()), |(opener, unmatched)| Err(never_opened(self.here, *opener, &unmatched[0])))
    }

    /// In words, something that a neighbour has yet to open.
    pub(crate) fn awaited(&self) -> Option<String> {
        let ((_, neighbour), (_, unmatched)) = self.unmatched.first_key_value()?;
        Some(format!("rank {neighbour} to open the {} at {}", unmatched[0].signature, unmatched[0].location))
    }
}

fn never_opened(skipper: Rank, opener: Rank, opened: &Descriptor) -> Error {
    let Descriptor { number, in_group, signature, location, .. } = opened;
    error!(
        Unfinished,
        "rank {skipper} returned without opening operation {number}{in_group}, which rank {opener} opened as \
         {signature} at {location}; {RULE}"
    )
}

/// Both ranks see a difference, and word it alike, so the report shows it once.
fn compare(one: (Rank, &Descriptor), other: (Rank, &Descriptor)) -> Result<()> {
    if one.1.id == other.1.id {
        return Ok(());
    }
    let ((higher, theirs), (lower, ours)) = if one.0 > other.0 { (one, other) } else { (other, one) };
    let has_other_tasks = theirs.signature == ours.signature && theirs.tasks != ours.tasks;
    let show = |opened: &Descriptor| {
        let name = opened.name.as_ref().map(|name| format!(" `{name}`")).unwrap_or_default();
        let tasks = if has_other_tasks { format!(" {}", opened.tasks) } else { String::new() };
        format!("{}{name}{tasks} at {}", opened.signature, opened.location)
    };
    let place = |opened: &Descriptor| opened.name.as_ref().unwrap_or(&opened.location).clone();
    let (hint, advice) = match theirs.signature == ours.signature && !has_other_tasks {
        true if place(theirs) == place(ours) => (", with other placements or types", ""),
        true => ("", ". If the two are one operation, open it on one line or give both one name"),
        false => ("", ""),
    };
    Err(error!(
        Mismatch,
        "rank {higher} opened operation {}{} as {}, but rank {lower} opened it as {}{hint}; {RULE}{advice}",
        ours.number,
        ours.in_group,
        show(theirs),
        show(ours)
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn opened(group: u64, number: u64, id: u64) -> Descriptor {
        Descriptor { group, number, id, ..Descriptor::default() }
    }

    #[test]
    fn each_group_has_an_order_of_its_own() {
        let (mut agreement, peer) = (Agreement::new(Rank(0)), Rank(1));
        agreement.open(opened(7, 0, 70), &[peer], &mut Mail::new()).unwrap();
        agreement.handle_opened(peer, opened(8, 0, 80)).unwrap();
        assert!(!agreement.may_finish(7, LEAD) && agreement.may_finish(8, LEAD));
        agreement.handle_opened(peer, opened(7, 0, 70)).unwrap();
        assert!(agreement.open(opened(8, 0, 81), &[peer], &mut Mail::new()).is_err());
    }

    #[test]
    fn a_rank_that_has_returned_refuses_what_it_has_not_opened() {
        let (mut agreement, peer) = (Agreement::new(Rank(0)), Rank(1));
        agreement.open(opened(7, 0, 70), &[peer], &mut Mail::new()).unwrap();
        agreement.close().unwrap();
        assert!(agreement.awaited().is_some());
        agreement.handle_opened(peer, opened(7, 0, 70)).unwrap();
        assert!(agreement.awaited().is_none() && agreement.handle_opened(peer, opened(9, 0, 90)).is_err());
    }
}
