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
    shelves: BTreeMap<TaskId, Shelf>,
    _memory: Rc<RefCell<Reservation>>,
    records: PhantomData<fn(&T)>,
}

/// One task's encoded records: those in memory, then those on disk, then the last few.
struct Shelf {
    in_memory: Vec<Box<[u8]>>,
    on_disk: SpillQueue,
    last: Vec<u8>,
}

impl Shelf {
    fn store_last(&mut self, memory: &mut Reservation) -> Result<()> {
        if self.on_disk.is_empty() && memory.try_grow(self.last.len()) {
            self.in_memory.push(self.last[..].into());
        } else {
            self.on_disk.push(&[&self.last])?;
        }
        self.last.clear();
        Ok(())
    }

    fn blocks(&self) -> impl Iterator<Item = Result<Cow<'_, [u8]>>> {
        let in_memory = self.in_memory.iter().map(|block| Ok(Cow::Borrowed(&block[..])));
        in_memory.chain(self.on_disk.iter()).chain([Ok(Cow::Borrowed(&self.last[..]))])
    }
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

        let start =
            move |_| Shelf { in_memory: Vec::new(), on_disk: SpillQueue::on_disk(&budget), last: Vec::new() };
        let shared = memory.clone();
        let keep = move |shelf: &mut Shelf, record: T::Of<'_>| {
            field::append::<T::Owned>(peek::<T>(&record).item(), &mut shelf.last)?;
            if shelf.last.len() < block { Ok(()) } else { shelf.store_last(&mut shared.borrow_mut()) }
        };
        self.output("cache", start, keep, move |_, shelves| {
            let shelves = shelves.into_iter().collect();
            Ok(Cached { pipeline, is_by_key, shelves, _memory: memory, records: PhantomData })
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
            |task| Ok(Replay { blocks: self.shelves[&task].blocks(), block: Cow::Borrowed(&[]), at: 0 });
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
