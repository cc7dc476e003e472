//! Hash join: both sides are kept as they come. At the end the smaller is hashed, and the larger
//! is read past it.

use std::hash::BuildHasher;

use hashbrown::hash_table::Entry as Slot;
use hashbrown::{DefaultHashBuilder, HashTable};

use super::merge::MergeJoin;
use super::{JoinKind, Made, Method, Row, is_null, side_of};
use crate::keyed::local::{Share, Tagged, Tape, by_key_encoding, split_framed_key};
use crate::{Budget, Record, Result};

/// The memory of a hashed pair beside its bytes: its [`ChainedRow`], and its part of the table.
const OVERHEAD: usize = size_of::<ChainedRow>() + 24;

pub(super) struct HashJoin<K> {
    kind: JoinKind,
    /// By side.
    inputs: [Input; 2],
    /// For the table, or for the sort that stands in for it.
    share: Share,
    phase: Phase<K>,
}

struct Input {
    tape: Tape,
    pairs: usize,
    bytes: usize,
}

enum Phase<K> {
    Filling,
    Probing(Hashed),
    Merging(Box<MergeJoin<K>>),
}

/// One side in memory. Rows follow the order of the pairs, never that of the table.
struct Hashed {
    side: u8,
    pairs: Vec<u8>,
    links: Vec<ChainedRow>,
    /// The first pair of each key.
    firsts: HashTable<usize>,
    hasher: DefaultHashBuilder,
    /// The next partner of the pair that was pulled from the other side.
    partner: Option<usize>,
    /// Once the other side has ended: how many pairs have been checked for having had none.
    checked: usize,
}

/// Where a pair's key and value start and it ends, and the next pair of its key.
struct ChainedRow {
    bounds: [usize; 3],
    next: Option<usize>,
    is_matched: bool,
}

impl ChainedRow {
    fn split<'a>(&self, pairs: &'a [u8]) -> (&'a [u8], &'a [u8]) {
        let [key, value, end] = self.bounds;
        (&pairs[key..value], &pairs[value..end])
    }
}

impl Input {
    fn memory(&self) -> usize {
        self.bytes + self.pairs * OVERHEAD
    }
}

impl<K: Record> HashJoin<K> {
    pub(super) fn new(budget: &Budget, kind: JoinKind) -> Self {
        let for_inputs = Share::new(budget);
        let inputs = [(); 2].map(|()| Input { tape: Tape::new(&for_inputs), pairs: 0, bytes: 0 });
        Self { kind, inputs, share: Share::new(budget), phase: Phase::Filling }
    }

    #[cold]
    fn start(&mut self) -> Result<Phase<K>> {
        let side = usize::from(self.inputs[1].memory() < self.inputs[0].memory());
        if self.share.cover(self.inputs[side].memory()) {
            return Hashed::new::<K>(side as u8, &mut self.inputs[side]).map(Phase::Probing);
        }
        let mut merge = MergeJoin::new(&self.share, by_key_encoding::<K>(), self.kind);
        for input in &mut self.inputs {
            while let Some(pair) = input.tape.pull()? {
                merge.push(pair)?;
            }
        }
        Ok(Phase::Merging(Box::new(merge)))
    }
}

impl<K: Record> Method for HashJoin<K> {
    #[inline]
    fn push(&mut self, pair: Tagged<'_>) -> Result<()> {
        let input = &mut self.inputs[usize::from(side_of(pair.tag))];
        input.pairs += 1;
        input.bytes += pair.record.len();
        input.tape.push(pair)
    }

    #[inline]
    fn step(&mut self) -> Result<Made<'_>> {
        if matches!(self.phase, Phase::Filling) {
            self.phase = self.start()?;
        }
        match &mut self.phase {
            Phase::Filling => Ok(Made::End),
            Phase::Merging(merge) => merge.step(),
            Phase::Probing(hashed) => {
                hashed.step::<K>(&mut self.inputs[usize::from(1 - hashed.side)].tape, self.kind)
            }
        }
    }

    fn reset(&mut self) {
        self.phase = Phase::Filling;
        self.share.hold(0);
        self.inputs.iter_mut().for_each(|input| (input.pairs, input.bytes) = (0, 0));
    }
}

impl Hashed {
    fn new<K: Record>(side: u8, input: &mut Input) -> Result<Self> {
        let (mut pairs, mut links) = (Vec::with_capacity(input.bytes), Vec::with_capacity(input.pairs));
        while let Some(Tagged { record, .. }) = input.tape.pull()? {
            let bounds = [0, split_framed_key::<K>(record)?.0.len(), record.len()].map(|at| pairs.len() + at);
            links.push(ChainedRow { bounds, next: None, is_matched: false });
            pairs.extend_from_slice(record);
        }
        let (mut firsts, hasher) = (HashTable::with_capacity(links.len()), DefaultHashBuilder::default());
        for pair in (0..links.len()).rev() {
            let key = |&pair: &usize| links[pair].split(&pairs).0;
            if is_null::<K>(key(&pair)) {
                continue;
            }
            let hash = |pair: &usize| hasher.hash_one(key(pair));
            match firsts.entry(hash(&pair), |first| key(first) == key(&pair), hash) {
                Slot::Occupied(mut first) => {
                    links[pair].next = Some(std::mem::replace(first.get_mut(), pair))
                }
                Slot::Vacant(first) => drop(first.insert(pair)),
            }
        }
        Ok(Self { side, pairs, links, firsts, hasher, partner: None, checked: 0 })
    }

    #[inline]
    fn step<'a, K: Record>(&'a mut self, other: &'a mut Tape, kind: JoinKind) -> Result<Made<'a>> {
        if self.partner.is_none() && other.pull()?.is_none() {
            return Ok(self.next_unmatched(kind));
        }
        let (other_side, (key, value)) = (1 - self.side, split_framed_key::<K>(other.pulled().record)?);
        let has_key = |&first: &usize| self.links[first].split(&self.pairs).0 == key;
        let partner = self.partner.or_else(|| self.firsts.find(self.hasher.hash_one(key), has_key).copied());
        Ok(match partner.map(|partner| &mut self.links[partner]) {
            Some(link) => {
                (link.is_matched, self.partner) = (true, link.next);
                Made::Row(Row::new(key, other_side, value, Some(link.split(&self.pairs).1)))
            }
            None if kind.keeps(other_side) => Made::Row(Row::new(key, other_side, value, None)),
            None => Made::Nothing,
        })
    }

    fn next_unmatched(&mut self, kind: JoinKind) -> Made<'_> {
        let Some(link) = self.links.get(self.checked).filter(|_| kind.keeps(self.side)) else {
            return Made::End;
        };
        self.checked += 1;
        let (key, value) = link.split(&self.pairs);
        if link.is_matched { Made::Nothing } else { Made::Row(Row::new(key, self.side, value, None)) }
    }
}
