//! One task's splits, for a caller that picks which to read next.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rustix::process::{Resource, getrlimit};

use super::reader::{OpenSplit, Position, Reader};
use super::splits::{RecordOf, Splits};
use crate::files::block_size;
use crate::snapshot::{Persist, Snapshot};
use crate::{Network, Result, Step};

/// What has become of a split since the last look.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Change {
    Appeared {
        is_live: bool,
    },
    /// It may have more, after it said that it was waiting.
    Grown,
}

/// Splits are numbered from 1, in the order in which they appear.
pub(crate) trait Shards<F: Splits>: Persist {
    /// Whether more may appear for ever.
    const IS_ENDLESS: bool;

    fn look(&mut self, changes: &mut Vec<(u32, Change)>) -> Result<()>;

    /// As [`Splits::read`].
    fn read(&mut self, split: u32, each: &mut impl FnMut(RecordOf<'_, F>) -> Result<bool>) -> Result<Step>;

    /// An open split to read in its place, if too many are open for it to be.
    fn stand_in(&self, _split: u32) -> Option<u32> {
        None
    }

    /// Says that a split's first records have been read, and that it may be long until the next are.
    fn set_aside(&mut self, _split: u32) {}

    /// How long a live split is known to have had nothing new.
    fn quiet_for(&self, _split: u32) -> Duration {
        Duration::ZERO
    }

    /// How far it has come, for people.
    fn places(&self) -> Vec<String>;
}

/// How many files one of so many tasks may have open. They may all be in one process.
pub(super) fn most_open(net: &Network, tasks: usize) -> usize {
    let handles = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) as usize / 2 / tasks;
    let blocks = net.budget().total() / 8 / block_size(net) / tasks.div_ceil(net.ranks());
    handles.min(blocks).clamp(2, 1024)
}

/// Those of a [`Reader`]. One that is set aside while many are open is closed.
pub(crate) struct Listed<F: Splits> {
    reader: Reader<F>,
    open: BTreeMap<u32, OpenSplit<F>>,
    /// How far each closed one that has not ended has been read.
    closed: BTreeMap<u32, Position>,
    dry: BTreeSet<u32>,
    most_open: usize,
}

impl<F: Splits> Listed<F> {
    pub(crate) fn new(reader: Reader<F>, tasks: usize) -> Self {
        let most_open = most_open(&reader.net, tasks);
        Self { reader, open: BTreeMap::new(), closed: BTreeMap::new(), dry: BTreeSet::new(), most_open }
    }

    fn count_memory(&mut self) {
        self.reader.memory.shrink(usize::MAX);
        self.reader.memory.grow(self.open.len() * block_size(&self.reader.net));
    }
}

impl<F: Splits> Shards<F> for Listed<F> {
    const IS_ENDLESS: bool = false;

    fn look(&mut self, changes: &mut Vec<(u32, Change)>) -> Result<()> {
        for split in std::mem::take(&mut self.reader.closed) {
            changes.push((split as u32 + 1, Change::Appeared { is_live: self.reader.is_live(split) }));
            self.closed.entry(split as u32 + 1).or_default();
        }
        changes.extend(std::mem::take(&mut self.dry).into_iter().map(|split| (split, Change::Grown)));
        Ok(())
    }

    #[inline]
    fn read(&mut self, split: u32, each: &mut impl FnMut(RecordOf<'_, F>) -> Result<bool>) -> Result<Step> {
        if let Some(position) = self.closed.remove(&split) {
            self.open.extend(self.reader.open_at(split as usize - 1, position)?.map(|open| (split, open)));
            self.count_memory();
        }
        let Some(open) = self.open.get_mut(&split) else { return Ok(Step::Done) };
        let step = open.read(each)?;
        open.count(step, self.reader.meter.as_ref());
        match step {
            Step::Working => {}
            Step::Waiting => drop(self.dry.insert(split)),
            Step::Done => {
                self.open.remove(&split);
                self.count_memory();
            }
        }
        Ok(step)
    }

    fn stand_in(&self, split: u32) -> Option<u32> {
        let is_closed = self.closed.get(&split).is_some_and(|position| position.records > 0);
        let is_stored = |other: &u32| !self.reader.is_live(*other as usize - 1);
        (is_closed && self.open.len() >= self.most_open).then(|| self.open.keys().copied().find(is_stored))?
    }

    fn set_aside(&mut self, split: u32) {
        if self.open.len() + self.closed.len() > self.most_open
            && !self.reader.is_live(split as usize - 1)
            && let Some(open) = self.open.remove(&split)
        {
            self.closed.insert(split, open.position());
            self.reader.meter.iter().for_each(|meter| meter.expect(open.counted));
            self.count_memory();
        }
    }

    fn places(&self) -> Vec<String> {
        self.reader.places_of(self.open.values(), self.closed.len())
    }
}

impl<F: Splits> Persist for Listed<F> {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        let mut left =
            BTreeMap::from_iter(self.reader.closed.iter().map(|&split| (split, Position::default())));
        let open = self.open.iter().map(|(&split, open)| (split, open.position()));
        left.extend(self.closed.clone().into_iter().chain(open).map(|(split, at)| (split as usize - 1, at)));
        let left = self.reader.persist_splits(state, left.into_iter().collect())?;
        if state.is_loading() {
            self.reader.closed = left.iter().map(|own| own.0).collect();
            self.closed = left.into_iter().map(|(split, position)| (split as u32 + 1, position)).collect();
        }
        Ok(())
    }
}
