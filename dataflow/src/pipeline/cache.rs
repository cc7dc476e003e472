//! A stream that is kept, to be read again and again.

use std::marker::PhantomData;
use std::rc::Rc;

use super::cached_records::{CachedRecords, Records};
use super::checkpoint::{Checkpoints, OutputId, Registry, RoundState, Rounds};
use super::contents::{Contents, Kept};
use super::downstream::{Downstream, push_encoded};
use super::form::peek;
use super::job::{Conclusion, Run};
use super::outputs::Folding;
use super::plan::Node;
use super::sources::Source;
use super::stream::About;
use super::{Flow, Job, Pipeline, Sendable, Stream, usage};
use crate::codec::{Shape, field};
use crate::snapshot::{Snapshot, damaged};
use crate::{Bookmark, Budget, Result, Step, TaskId};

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
        self.cache_in(true)
    }

    /// The same, or all on disk.
    #[track_caller]
    pub(super) fn cache_in(self, may_use_memory: bool) -> Job<'r, Cached<T>> {
        let (is_by_key, budget) = (self.about.is_by_key, self.about.budget("cache"));
        let About { pipeline, node, .. } = self.about.then("cache");
        node.describe_type::<T::Owned>();
        Cached::job(pipeline, node, (budget, may_use_memory), is_by_key, move |run, records| {
            let by_task = run.fold(self.flow, |_| records.part(), Keep)?;
            Ok(Box::new(move |_| {
                records.by_task.borrow_mut().extend(by_task());
                Ok(records)
            }))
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
        Some(own.push_encoded::<T::Owned>(record))
    }
}

impl<T: Sendable + ?Sized> Cached<T> {
    /// The job that has `fill` make one. After a restart, it takes the one of the checkpoint instead.
    pub(super) fn job<'r>(
        pipeline: Pipeline,
        node: Rc<Node>,
        (budget, may_use_memory): (Budget, bool),
        is_by_key: bool,
        fill: impl FnOnce(&mut Run<'r>, Rc<CachedRecords>) -> Result<Conclusion<'r, Rc<CachedRecords>>> + 'r,
    ) -> Job<'r, Self> {
        Job::new(pipeline.clone(), node, move |run| {
            let id = run.saved.as_mut().map(Registry::next_output);
            let saved = pipeline.checkpoints.clone().zip(id);
            if let Some((checkpoints, id)) = saved.as_ref().filter(|_| run.is_replay()) {
                let records = checkpoints.claim_cache(*id, may_use_memory)?;
                let cached = Self::new(&pipeline, is_by_key, Some(*id), records);
                return Ok(Box::new(|_| Ok(cached)));
            }
            let make = if may_use_memory { CachedRecords::new } else { CachedRecords::on_disk };
            let filled = fill(run, make(&budget, pipeline.tasks.local().count()))?;
            Ok(Box::new(move |ended| {
                let records = filled(ended)?;
                saved.iter().for_each(|(checkpoints, id)| checkpoints.keep_cache(*id, &records));
                Ok(Self::new(&pipeline, is_by_key, id, records))
            }))
        })
    }

    fn new(pipeline: &Pipeline, is_by_key: bool, id: Option<OutputId>, records: Rc<CachedRecords>) -> Self {
        let contents = Contents { pipeline: pipeline.clone(), is_by_key, id, records, kept: Kept::default() };
        Self { contents: Rc::new(contents), records: PhantomData }
    }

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
        about.node.describe(|| format!("{:?}", self.id));
        let replay = move |task| {
            Ok(Replay {
                contents: contents.clone(),
                task,
                next: Bookmark::default(),
                block: Vec::new(),
                at: 0,
                before: 0,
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
    /// The bytes of the blocks before that one.
    before: usize,
}

impl Replay {
    /// False at the end.
    fn next_block(&mut self) -> Result<bool> {
        let by_task = self.contents.records.by_task.borrow();
        let own = by_task.get(&self.task).ok_or_else(|| {
            damaged("a cached set is read that the program had dropped at its checkpoint; it must do the same on every run")
        })?;
        let Some(block) = own.queue.block(&mut self.next)? else { return Ok(false) };
        (self.before, self.at) = (self.before + self.block.len(), 0);
        block.as_ref().clone_into(&mut self.block);
        Ok(true)
    }
}

impl<T: Sendable + ?Sized> Source<T> for Replay {
    #[inline]
    fn pour_while<K: Downstream<T>>(
        &mut self,
        sink: &mut K,
        mut go_on: impl FnMut(&K) -> bool,
    ) -> Result<Step> {
        if self.at == self.block.len() && !self.next_block()? {
            return Ok(Step::Done);
        }
        let mut rest = &self.block[self.at..];
        while !rest.is_empty()
            && push_encoded::<T>(sink, field::take::<T::Owned>(&mut rest)?).map(|()| go_on(sink))?
        {}
        self.at = self.block.len() - rest.len();
        Ok(Step::Working)
    }

    fn persist(&mut self, state: &mut Snapshot, _: u64) -> Result<()> {
        let read = state.echo(self.before + self.at)?;
        while self.before + self.block.len() < read && self.next_block()? {}
        self.at = read - self.before;
        Ok(())
    }
}

impl Rounds {
    /// The cached set that the last saved round had under `name`.
    ///
    /// # Errors
    /// As [`saved`](Self::saved).
    pub fn saved_set<T: Sendable + ?Sized>(&self, name: &str) -> Result<Option<Cached<T>>> {
        let found = self.find::<(OutputId, bool)>(None, name, &set_type::<T>())?;
        let set = |(checkpoints, (id, is_by_key)): (&Checkpoints, _)| {
            Ok(Cached::new(&self.pipeline, is_by_key, Some(id), checkpoints.claim_cache(id, true)?))
        };
        self.pipeline.checkpoints.as_deref().zip(found).map(set).transpose()
    }
}

impl RoundState {
    /// A set that this pipeline has cached. Only the first checkpoint with it writes its records.
    ///
    /// # Errors
    /// If another pipeline has cached it.
    pub fn save_set<T: Sendable + ?Sized>(&mut self, name: &str, set: &Cached<T>) -> Result<()> {
        let id = set.contents.id.filter(|_| set.contents.pipeline.shares_checkpoints(&self.pipeline));
        let id =
            id.ok_or_else(|| usage(format!("{name:?} was cached by a pipeline without these checkpoints")))?;
        self.put(None, name, set_type::<T>(), &(id, set.contents.is_by_key))
    }
}

fn set_type<T: Sendable + ?Sized>() -> String {
    format!("Cached<{}>", Shape::of::<T::Owned>())
}
