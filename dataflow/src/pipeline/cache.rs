//! A stream that is kept, to be read again and again.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::rc::Rc;

use super::form::{decode, peek};
use super::sources::Source;
use super::stream::About;
use super::{Flow, Job, Pipeline, Sendable, Stream};
use crate::codec::field;
use crate::{Reservation, Result, SpillQueue, Step, TaskId};

/// The records of a stream, each on its task and in its order. [`Stream::cache`] makes it.
///
/// They are in memory as far as the budget allows, and on disk beyond that.
pub struct Cached<T: ?Sized> {
    pipeline: Pipeline,
    is_by_key: bool,
    by_task: BTreeMap<TaskId, SpillQueue>,
    _memory: Rc<RefCell<Reservation>>,
    records: PhantomData<fn(&T)>,
}

impl<'r, T: Sendable + ?Sized, S: Flow<'r, T>> Stream<'r, T, S> {
    /// Keeps the records where they are, for a job that goes over them many times.
    #[track_caller]
    pub fn cache(self) -> Job<'r, Cached<T>> {
        let About { pipeline, is_by_key, .. } = self.about.clone();
        let budget = self.about.budget("cache");
        let memory = Rc::new(RefCell::new(budget.reserve()));
        let tasks = pipeline.tasks.local().count();
        let block = (memory.borrow().available() / 16 / tasks.max(1)).clamp(1 << 10, 64 << 10);
        memory.borrow_mut().grow(tasks * 2 * block);

        let allowance = memory.clone();
        let start = move |_| SpillQueue::within(&budget, Some(allowance.clone()), block);
        let keep = |own: &mut SpillQueue, record: T::Of<'_>| {
            let item = peek::<T>(&record).item();
            own.push(field::size::<T::Owned>(item)?, |block| field::append::<T::Owned>(item, block))
        };
        self.output("cache", start, keep, move |_, by_task| {
            let by_task = by_task.into_iter().collect();
            Ok(Cached { pipeline, is_by_key, by_task, _memory: memory, records: PhantomData })
        })
    }
}

impl<T: Sendable + ?Sized> Cached<T> {
    /// The records again. If they were partitioned by key, the stream knows that they still are.
    #[track_caller]
    pub fn stream<'r>(&'r self) -> Stream<'r, T, impl Flow<'r, T>> {
        let name = if self.is_by_key { "cached (by key)" } else { "cached" };
        let about = About { is_by_key: self.is_by_key, ..self.pipeline.about(name, false) };
        let replay =
            |task| Ok(Replay { blocks: self.by_task[&task].blocks(), block: Cow::Borrowed(&[]), at: 0 });
        self.pipeline.source::<T, _, _>(about, replay)
    }
}

struct Replay<'a, I> {
    blocks: I,
    block: Cow<'a, [u8]>,
    at: usize,
}

impl<'a, T: Sendable + ?Sized, I: Iterator<Item = Result<Cow<'a, [u8]>>>> Source<T> for Replay<'a, I> {
    #[inline]
    fn read_while(&mut self, mut each: impl FnMut(T::Of<'_>) -> Result<bool>) -> Result<Step> {
        if self.at == self.block.len() {
            let Some(block) = self.blocks.next() else { return Ok(Step::Done) };
            (self.block, self.at) = (block?, 0);
        }
        let mut rest = &self.block[self.at..];
        while !rest.is_empty() && each(decode::<T>(field::take::<T::Owned>(&mut rest)?)?)? {}
        self.at = self.block.len() - rest.len();
        Ok(Step::Working)
    }
}
