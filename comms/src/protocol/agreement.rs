//! Checks, without waiting, that all ranks open the same edges in the same order.
//!
//! Each rank tells its neighbours in the tree what it opens. If any two ranks differ, then so do
//! some parent and child.

use std::collections::VecDeque;
use std::rc::Rc;

use rankflow_proto::EdgeDescriptor;
use rankflow_proto::control::Kind;

use super::Mail;
use super::places::{Places, difference, place_of};
use super::tree::Tree;
use crate::error::error;
use crate::{Error, Rank, Result};

/// A rank may finish this many edges that a neighbour has not opened. The limit bounds what the
/// slower ranks keep for edges that they do not know yet.
const LEAD: u64 = 256;
pub(crate) const RULE: &str = "every rank must open the same operations in the same order";
pub(crate) const ONE_PLACE: &str = "If the two are one operation, open it on one line or give both one name";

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
            None if self.returned => Err(never_opened(self.here, from, &theirs)),
            None => {
                neighbour.only_there.push_back(theirs);
                Ok(())
            }
        }
    }

    /// The program has returned, so this rank will open no more.
    pub(crate) fn close(&mut self) -> Result<()> {
        self.returned = true;
        let missed = |neighbour: &Neighbour| {
            Some(never_opened(self.here, neighbour.rank, neighbour.only_there.front()?))
        };
        self.neighbours.iter().find_map(missed).map_or(Ok(()), Err)
    }

    /// Checks that a neighbour whose program has returned has opened all that this rank has.
    pub(crate) fn check_returned(&self, rank: Rank) -> Result<()> {
        let neighbour = self.neighbours.iter().find(|neighbour| neighbour.rank == rank);
        let missed = neighbour.and_then(|neighbour| neighbour.only_here.front());
        missed.map_or(Ok(()), |edge| Err(never_opened(rank, self.here, edge)))
    }

    /// An edge that this rank has opened in `place`, in words.
    pub(crate) fn own_edge_at(&self, place: u32) -> Option<&str> {
        self.places.own_edge_at(place)
    }
}

fn never_opened(skipper: Rank, opener: Rank, edge: &EdgeDescriptor) -> Error {
    error!(
        Unfinished,
        "rank {skipper} returned without opening operation {}, which rank {opener} opened as {} at {}; {RULE}",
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
    let is_alike = shown(theirs) == shown(ours);
    if is_alike && ours.has_one_place && place_of(theirs) != place_of(ours) {
        return Err(error!(Mismatch, "{}; {RULE}. {ONE_PLACE}", difference(one, other)));
    }
    let hint = if is_alike { ", with other placements or types" } else { "" };
    Err(error!(
        Mismatch,
        "rank {child} opened operation {} as {}, but rank {parent} opened it as {}{hint}; {RULE}",
        ours.number,
        show(theirs),
        show(ours)
    ))
}
