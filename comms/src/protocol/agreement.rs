//! Checks, without waiting, that all ranks open the same edges in the same order.
//!
//! Each rank tells its neighbours in the tree what it opens. If any two ranks differ, then so do
//! some parent and child.

use std::collections::VecDeque;
use std::rc::Rc;

use rankflow_proto::EdgeDescriptor;
use rankflow_proto::control::Kind;

use super::Mail;
use super::places::Places;
use super::tree::Tree;
use crate::error::error;
use crate::{Error, Rank, Result};

/// A rank may finish this many edges that a neighbour has not opened. The limit bounds what the
/// slower ranks keep for edges that they do not know yet.
const LEAD: u64 = 256;
pub(super) const RULE: &str = "every rank must open the same operations in the same order";

pub(crate) struct Agreement {
    here: Rank,
    opened: u64,
    returned: bool,
    neighbours: Vec<Neighbour>,
    places: Places,
}

/// At most one of the two queues holds anything.
struct Neighbour {
    rank: Rank,
    only_here: VecDeque<Rc<EdgeDescriptor>>,
    only_there: VecDeque<EdgeDescriptor>,
}

impl Agreement {
    pub(crate) fn new(tree: Tree) -> Self {
        let neighbour = |rank| Neighbour { rank, only_here: VecDeque::new(), only_there: VecDeque::new() };
        let neighbours = tree.neighbours().map(neighbour).collect();
        Self { here: tree.here, opened: 0, returned: false, neighbours, places: Places::default() }
    }

    /// How many edges this rank has opened.
    pub(crate) fn opened(&self) -> u64 {
        self.opened
    }

    /// Whether the neighbours are close enough behind for this edge to finish.
    pub(crate) fn may_finish(&self, number: u64) -> bool {
        let is_near = |unopened: &Rc<EdgeDescriptor>| unopened.number + LEAD > number;
        self.neighbours.iter().all(|neighbour| neighbour.only_here.front().is_none_or(is_near))
    }

    pub(crate) fn open(&mut self, own: EdgeDescriptor, mail: &mut Mail) -> Result<()> {
        self.opened += 1;
        mail.extend(self.neighbours.iter().map(|neighbour| (neighbour.rank, Kind::Opened(own.clone()))));
        self.places.note(&own)?;
        let own = Rc::new(own);
        for neighbour in &mut self.neighbours {
            match neighbour.only_there.pop_front() {
                Some(theirs) => compare(&mut self.places, (self.here, &own), (neighbour.rank, &theirs))?,
                None => neighbour.only_here.push_back(own.clone()),
            }
        }
        Ok(())
    }

    pub(crate) fn handle_opened(&mut self, from: Rank, theirs: EdgeDescriptor) -> Result<()> {
        let neighbour = self.neighbours.iter_mut().find(|neighbour| neighbour.rank == from);
        let neighbour = neighbour.ok_or_else(|| error!(Codec, "rank {from} is no neighbour"))?;
        match neighbour.only_here.pop_front() {
            Some(own) => compare(&mut self.places, (self.here, &own), (from, &theirs)),
            None if self.returned => Err(never_opened(from, &theirs)),
            None => {
                neighbour.only_there.push_back(theirs);
                Ok(())
            }
        }
    }

    /// The program has returned, so this rank will open no more.
    pub(crate) fn close(&mut self) -> Result<()> {
        self.returned = true;
        let missed =
            |neighbour: &Neighbour| Some(never_opened(neighbour.rank, neighbour.only_there.front()?));
        self.neighbours.iter().find_map(missed).map_or(Ok(()), Err)
    }
}

fn never_opened(opener: Rank, edge: &EdgeDescriptor) -> Error {
    error!(
        Unfinished,
        "the program returned without opening operation {}, which rank {opener} opened as {} at {}; {RULE}",
        edge.number,
        edge.signature,
        edge.location
    )
}

/// Both ranks see a difference, and word it alike, so the report shows it once.
fn compare(places: &mut Places, one: (Rank, &EdgeDescriptor), other: (Rank, &EdgeDescriptor)) -> Result<()> {
    if one.1.fingerprint == other.1.fingerprint {
        return places.compare(one, other);
    }
    let ((child, theirs), (parent, ours)) = if one.0 > other.0 { (one, other) } else { (other, one) };
    let show = |edge: &EdgeDescriptor| {
        if theirs.signature == ours.signature {
            format!("{} from {} to {} at {}", edge.signature, edge.sources, edge.targets, edge.location)
        } else {
            format!("{} at {}", edge.signature, edge.location)
        }
    };
    let shown = |edge: &EdgeDescriptor| [&edge.signature, &edge.sources, &edge.targets].map(String::clone);
    let hint = if shown(theirs) == shown(ours) { ", with other placements or types" } else { "" };
    Err(error!(
        Mismatch,
        "rank {child} opened operation {} as {}, but rank {parent} opened it as {}{hint}; {RULE}",
        ours.number,
        show(theirs),
        show(ours)
    ))
}
