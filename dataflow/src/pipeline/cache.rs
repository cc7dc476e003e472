//! A stream that is kept, to be read again and again.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use super::contents::{Contents, Kept, Records};
use super::downstream::{Downstream, push_encoded};
use super::form::peek;
use super::outputs::Folding;
use super::sources::Source;
use super::stream::About;
use super::{Flow, Job, Sendable, Stream};
use crate::codec::{Encoded, field};
use crate::{Bookmark, Result, SpillQueue, Step, TaskId};

/// The records of a stream, each on its task and in its order. [`Stream::cache`] makes it.
///
/// They are in memory as far as the budget allows, and on disk beyond that.
pub struct Cached<T: ?Sized> {
    pub(super) contents: Rc<Contents>,
    records: PhantomData<fn(&T)>,
}

impl<'r, T: Sendable + ?Sized, S: Flow<'r, T>> Stream<'r, T, S> {
    /// Keeps the records where they are, for a job that goes over them many times.
    #[track_caller]
    pub fn cache(self) -> Job<'r, Cached<T>> {
        let About { pipeline, is_by_key, .. } = self.about.clone();
        let budget = self.about.budget("cache");
        let memory = Rc::new(RefCell::new(budget.reserve_to_keep()));
        let tasks = pipeline.tasks.local().count();
        let block = (memory.borrow().available() / 16 / tasks.max(1)).clamp(1 << 10, 64 << 10);
        memory.borrow_mut().grow(tasks * 2 * block);

        let (allowance, own_budget) = (memory.clone(), budget.clone());
        let start = move |_| Records {
            queue: SpillQueue::within(&own_budget, Some(allowance.clone()), block),
            size: [0; 2],
        };
        self.output("cache", start, Keep, move |_, by_task| {
            let (by_task, kept) = (by_task.into_iter().collect(), Kept::default());
            let contents = Rc::new(Contents { pipeline, budget, is_by_key, by_task, kept, _memory: memory });
            Ok(Cached { contents, records: PhantomData })
        })
    }
}

struct Keep;

impl<T: Sendable + ?Sized> Folding<Records, T> for Keep {
    #[inline]
    fn step(&self, own: &mut Records, record: T::Of<'_>) -> Result<()> {
        let item = peek::<T>(&record).item();
        let size = field::size::<T::Owned>(item)?;
        own.size = [own.size[0] + 1, own.size[1] + size];
        own.queue.push(size, |block| field::append::<T::Owned>(item, block))
    }

    #[inline]
    fn forward(&self, own: &mut Records, record: &[u8]) -> Option<Result<()>> {
        own.size = [own.size[0] + 1, own.size[1] + field::framed_size::<T::Owned>(record.len())];
        Some(own.queue.push_encoded(Encoded::<T::Owned>::one(record)))
    }
}

impl<T: Sendable + ?Sized> Cached<T> {
    /// The records again. If they were partitioned by key, the stream knows that they still are.
    #[track_caller]
    pub fn stream<'r>(&self) -> Stream<'r, T, impl Flow<'r, T> + use<'r, T>> {
        self.contents.stream()
    }
}

impl Contents {
    #[track_caller]
    pub(super) fn stream<'r, T: Sendable + ?Sized>(
        self: &Rc<Self>,
    ) -> Stream<'r, T, impl Flow<'r, T> + use<'r, T>> {
        let (name, contents) = (if self.is_by_key { "cached (by key)" } else { "cached" }, self.clone());
        let about = About {
            is_by_key: self.is_by_key,
            cached: Some(self.clone()),
            ..self.pipeline.about(name, false)
        };
        let replay = move |task| {
            Ok(Replay {
                contents: contents.clone(),
                task,
                next: Bookmark::default(),
                block: Vec::new(),
                at: 0,
            })
        };
        self.pipeline.source::<T, _, _>(about, replay)
    }
}

struct Replay {
    contents: Rc<Contents>,
    task: TaskId,
    next: Bookmark,
    block: Vec<u8>,
    at: usize,
}

impl<T: Sendable + ?Sized> Source<T> for Replay {
    #[inline]
    fn pour_while<K: Downstream<T>>(
        &mut self,
        sink: &mut K,
        mut go_on: impl FnMut(&K) -> bool,
    ) -> Result<Step> {
        if self.at == self.block.len() {
            let Some(block) = self.contents.by_task[&self.task].queue.block(&mut self.next)? else {
                return Ok(Step::Done);
            };
            block.as_ref().clone_into(&mut self.block);
            self.at = 0;
        }
        let mut rest = &self.block[self.at..];
        while !rest.is_empty()
            && push_encoded::<T>(sink, field::take::<T::Owned>(&mut rest)?).map(|()| go_on(sink))?
        {}
        self.at = self.block.len() - rest.len();
        Ok(Step::Working)
    }
}
