//! Hash join: both sides are kept as they come, in partitions if both are large. At the end the
//! smaller side of each partition is hashed, in the cache, and the larger is read past it.

use std::rc::Rc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::index::{Index, IndexBuilder};
use super::merge::MergeJoin;
use super::probe::Probe;
use super::{Input, Made, Method, Row, Rule, is_null};
use crate::keyed::local::{Share, Tagged, Tape, by_key_encoding, split_framed_key};
use crate::snapshot::{Persist, Snapshot};
use crate::{Budget, Record, Result};

/// A side with no more bytes is hashed whole.
const SMALL: usize = 512 << 10;
/// Tasks are picked by the unseeded hash, so the keys of one task are alike in that.
const SEED: u64 = 2;

pub(crate) struct HashJoin<K> {
    rule: Rule,
    /// A power of two of them, until they are joined from the last.
    partitions: Vec<Part>,
    for_inputs: Share,
    /// For an index, or for the sort that stands in for it.
    share: Share,
    phase: Phase<K>,
}

struct Part {
    sides: [Tape; 2],
    /// That of the hash which would divide it, unless to divide it has been no help.
    seed: Option<u64>,
}

enum Phase<K> {
    Between,
    Probing(Probe<K>, Box<Tape>),
    Alone(Probe<K>),
    Merging(Box<MergeJoin<K>>),
}

impl<K: Record> HashJoin<K> {
    pub(crate) fn new(budget: &Budget, rule: Rule) -> Self {
        let (for_inputs, share) = (Share::new(budget), Share::new(budget));
        Self { rule, partitions: Vec::new(), for_inputs, share, phase: Phase::Between }
    }

    /// Deals the pairs of `whole` into up to `most` new partitions.
    #[cold]
    fn divide(&mut self, mut whole: [Tape; 2], seed: u64, most: usize) -> Result<&mut [Part]> {
        let (share, first) = (&self.for_inputs, self.partitions.len());
        // The inputs may have taken all of their own share by now.
        self.share.hold(share.for_many());
        let part = |_| Part { sides: [(); 2].map(|()| Tape::among_many(share)), seed: Some(seed + 1) };
        self.partitions.extend((0..share.fan_out().min(most)).map(part));
        for side in Input::BOTH {
            while let Some(pair) = whole[side as usize].pull()? {
                deal::<K>(&mut self.partitions[first..], seed, side, pair)?;
            }
        }
        Ok(&mut self.partitions[first..])
    }

    /// Hashes one side whole, which has had all pairs so far.
    pub(crate) fn take_index(&mut self, side: Input) -> Result<Rc<Index>> {
        let mut tapes = Vec::from_iter(self.partitions.iter_mut().map(|part| &mut part.sides[side as usize]));
        let index = index_of::<K>(&self.share, &mut tapes);
        self.partitions.clear();
        index
    }

    #[cold]
    fn next_phase(&mut self) -> Result<bool> {
        if let Phase::Probing(probe, _) = std::mem::replace(&mut self.phase, Phase::Between) {
            self.phase = Phase::Alone(probe);
            return Ok(true);
        }
        let Some(Part { sides: [mut left, mut right], seed }) = self.partitions.pop() else {
            self.share.hold(0);
            return Ok(false);
        };
        let memory = |tape: &Tape| IndexBuilder::memory(tape.contents());
        let side = if memory(&right) < memory(&left) { Input::Right } else { Input::Left };
        let smaller = if side == Input::Left { &mut left } else { &mut right };
        self.phase = if IndexBuilder::fits(&self.share, smaller.contents()) {
            let probe = Probe::new(index_of::<K>(&self.share, &mut [smaller])?, side, self.rule);
            Phase::Probing(probe, Box::new(if side == Input::Left { right } else { left }))
        } else if let Some(seed) = seed {
            let (before, most) = (memory(smaller), 4 * memory(smaller) / self.share.limit());
            for Part { sides, seed } in self.divide([left, right], seed, most.next_power_of_two())? {
                // One key may have nearly all.
                seed.take_if(|_| sides.iter().all(|tape| memory(tape) > before / 2));
                sides.iter_mut().try_for_each(Tape::close)?;
            }
            Phase::Between
        } else {
            let mut merge = MergeJoin::new(&self.share, by_key_encoding::<K>(), self.rule);
            for (side, mut tape) in Input::BOTH.into_iter().zip([left, right]) {
                while let Some(pair) = tape.pull()? {
                    merge.push(side, pair)?;
                }
            }
            Phase::Merging(Box::new(merge))
        };
        Ok(true)
    }
}

#[inline]
fn deal<K: Record>(partitions: &mut [Part], seed: u64, side: Input, pair: Tagged<'_>) -> Result<()> {
    let hash = xxh3_64_with_seed(split_framed_key::<K>(pair.record)?.0, seed) as usize;
    partitions[hash & (partitions.len() - 1)].sides[side as usize].push(pair)
}

fn index_of<K: Record>(share: &Share, tapes: &mut [&mut Tape]) -> Result<Rc<Index>> {
    let contents = [Tape::len, Tape::bytes].map(|size| tapes.iter().map(|tape| size(tape)).sum());
    let mut index = IndexBuilder::new(share, contents);
    for tape in tapes {
        while let Some(pair) = tape.pull()? {
            index.push::<K>(pair.record)?;
        }
    }
    Ok(index.finish::<K>())
}

impl<K: Record> Method for HashJoin<K> {
    #[inline]
    fn push(&mut self, side: Input, pair: Tagged<'_>) -> Result<()> {
        if !self.rule.is_alone(side, false) && is_null::<K>(pair.record) {
            return Ok(());
        }
        if self.partitions.is_empty() {
            let sides = [(); 2].map(|()| Tape::new(&self.for_inputs));
            self.partitions.push(Part { sides, seed: Some(SEED) });
        }
        let [Part { sides, .. }] = &mut self.partitions[..] else {
            return deal::<K>(&mut self.partitions, SEED, side, pair);
        };
        sides[side as usize].push(pair)?;
        let is_large = |tape: &Tape| tape.bytes() > SMALL.min(self.share.limit() / 8);
        if sides[side as usize].len() % 64 == 0 && sides.iter().all(is_large) {
            let whole = self.partitions.remove(0);
            self.divide(whole.sides, SEED, usize::MAX)?;
        }
        Ok(())
    }

    #[inline]
    fn step(&mut self, each: &mut impl FnMut(Row<'_>) -> Result<()>) -> Result<bool> {
        let made = match &mut self.phase {
            Phase::Between => Made::End,
            Phase::Probing(probe, other) => probe.step(other)?,
            Phase::Alone(probe) => probe.step_alone()?,
            Phase::Merging(merge) => merge.next_row()?,
        };
        if made.give(each)? { Ok(true) } else { self.next_phase() }
    }
}

impl<K: Record> Persist for HashJoin<K> {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        let (share, inputs) = (&mut self.share, &self.for_inputs);
        let part = || Part { sides: [(); 2].map(|()| Tape::among_many(inputs)), seed: None };
        state.list(&mut self.partitions, part, |Part { sides, seed }, state| {
            state.value(seed).and_then(|()| sides.iter_mut().try_for_each(|tape| tape.persist(state)))
        })?;
        let phase = state.echo(match self.phase {
            Phase::Between => 0_u8,
            Phase::Probing(..) => 1,
            Phase::Alone(_) => 2,
            Phase::Merging(_) => 3,
        })?;
        if state.is_loading() {
            share.hold(if self.partitions.len() > 1 { inputs.for_many() } else { 0 });
            let probe = || Probe::new(IndexBuilder::new(share, [0; 2]).finish::<K>(), Input::Left, self.rule);
            self.phase = match phase {
                0 => Phase::Between,
                1 => Phase::Probing(probe(), Box::new(Tape::new(inputs))),
                2 => Phase::Alone(probe()),
                _ => Phase::Merging(Box::new(MergeJoin::new(share, by_key_encoding::<K>(), self.rule))),
            };
        }
        match &mut self.phase {
            Phase::Between => Ok(()),
            Phase::Probing(probe, other) => probe.persist(state).and_then(|()| other.persist(state)),
            Phase::Alone(probe) => probe.persist(state),
            Phase::Merging(merge) => merge.persist(state),
        }
    }
}
