//! The steps that go by the place of a record in its stream.

use std::marker::PhantomData;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::downstream::{Downstream, Transform};
use super::form::peek;
use super::held::{Holding, Shared};
use super::job::Run;
use super::signal::Stamp;
use super::stream::{About, Boxed, Upstream};
use super::usage;
use super::{Flow, Form, Sendable, Stream};
use crate::codec::{decode, field};
use crate::edge::EdgeSender;
use crate::keyed::local::{Share, Tagged, Tape};
use crate::snapshot::{Persist, Snapshot};
use crate::{Batch, Receiver, Result, Step, TaskId};

impl<'r, T: Form + ?Sized + 'r, S: Flow<'r, T>> Stream<'r, T, S> {
    /// Keeps each record with the probability `fraction`. The choice depends only on `seed`, the
    /// task, and the record's place on that task. The job fails if `fraction` is not from 0 to 1.
    #[track_caller]
    pub fn sample(self, fraction: f64, seed: u64) -> Stream<'r, T> {
        self.about.node.keep_order();
        let is_by_key = self.about.is_by_key;
        let lottery = move |task: TaskId| Sample { fraction, seed, draw: [task.index() as u64, 0] };
        let mut sampled = self
            .then::<T, _>("sample", lottery)
            .described(|| format!("{fraction} {seed}"))
            .by_key_if(is_by_key)
            .boxed();
        if !(0.0..=1.0).contains(&fraction) {
            let problem =
                format!("the {} needs a fraction from 0 to 1, not {fraction}", sampled.about.node.label());
            sampled.flow = Boxed::from_fn(|_, _| Err(usage(problem)));
        }
        sampled
    }
}

impl<'r, T: Sendable + ?Sized, S: Flow<'r, T>> Stream<'r, T, S> {
    /// The first `count` records in the order of [`gather`](Self::gather), on the first task. A source
    /// with no exchange before this step stops once its task has as many.
    #[track_caller]
    pub fn take(self, count: usize) -> Stream<'r, T, impl Flow<'r, T>> {
        let first = move |_| Take(count);
        self.then::<T, _>("take", first).described(|| count.to_string()).gather().then::<T, _>("take", first)
    }

    /// Numbers the records from 0 in the order of [`gather`](Self::gather), but each stays on its task.
    /// They wait until the stream has ended, on disk past the budget.
    #[track_caller]
    pub fn enumerate(self) -> Stream<'r, (u64, T::Owned), impl Flow<'r, (u64, T::Owned)>> {
        self.about.node.keep_order();
        let about = About { is_by_key: false, ..self.about.clone().keyed("enumerate") };
        about.node.describe_type::<T::Owned>();
        let upstream = Box::new(move |run: &mut Run<'r>, sinks| self.flow.connect(run, sinks));
        Stream::new(about.clone(), Enumerated::<T> { about, upstream })
    }
}

struct Sample {
    fraction: f64,
    seed: u64,
    /// The task, and how many records it has had.
    draw: [u64; 2],
}

impl<T: Form + ?Sized> Transform<T, T> for Sample {
    #[inline]
    fn push(&mut self, record: T::Of<'_>, stamp: Stamp, next: &mut impl Downstream<T>) -> Result<()> {
        self.draw[1] += 1;
        let lot = xxh3_64_with_seed(self.draw.map(u64::to_le_bytes).as_flattened(), self.seed) >> 11;
        if (lot as f64) < self.fraction * (1_u64 << 53) as f64 { next.push(record, stamp) } else { Ok(()) }
    }

    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        state.value(&mut self.draw)
    }
}

/// How many more records may pass.
struct Take(usize);

impl<T: Form + ?Sized> Transform<T, T> for Take {
    #[inline]
    fn push(&mut self, record: T::Of<'_>, stamp: Stamp, next: &mut impl Downstream<T>) -> Result<()> {
        let Some(left) = self.0.checked_sub(1) else { return Ok(()) };
        self.0 = left;
        next.push(record, stamp)
    }

    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        state.value(&mut self.0)
    }

    fn has_enough(&self) -> bool {
        self.0 == 0
    }
}

/// The position of a task, and how many records it has.
type Count = [u64; 2];

struct Enumerated<'r, T: ?Sized> {
    about: About,
    upstream: Upstream<'r, Vec<Counting<T>>>,
}

impl<'r, T: Sendable + ?Sized> Flow<'r, (u64, T::Owned)> for Enumerated<'r, T> {
    fn connect<K: Downstream<(u64, T::Owned)> + 'r>(self, run: &mut Run<'r>, sinks: Vec<K>) -> Result<()> {
        let (spec, tasks) = (self.about.spec("enumerate"), run.tasks.clone());
        let share = Share::new(&spec.budget(&run.scope));
        let new = || Numbering::<T> { records: Tape::new(&share), first: 0, given: 0, form: PhantomData };
        let steps = run.hold::<(u64, T::Owned), _, _>(&self.about, sinks, new)?;
        // A restart needs the counts of all tasks again.
        steps.iter().for_each(|step| run.keep_alive(step));
        let local = Vec::from_iter(
            tasks.local().zip(steps).map(|(task, step)| (task, tasks.position(task).unwrap_or(0), step)),
        );
        let offsets = |_| Ok(Offsets { counts: vec![0; tasks.len()], local: local.clone() });
        let (edge, results) = spec.stage(&tasks, &run.first_tasks()).open(&run.scope, offsets)?;
        run.wait_for(results);
        let counting = |(task, position, step)| Counting {
            task,
            position,
            step,
            edge: edge.clone(),
            encoded: Vec::new(),
        };
        let sinks = local.into_iter().map(counting).collect();
        (self.upstream)(run, sinks)
    }
}

struct Numbering<T: ?Sized> {
    records: Tape,
    /// The number of its first record, and how many it has given.
    first: u64,
    given: u64,
    form: PhantomData<fn(&T)>,
}

impl<T: ?Sized> Persist for Numbering<T> {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        state.value(&mut self.given).and_then(|()| self.records.persist(state))
    }
}

impl<T: Sendable + ?Sized> Holding<(u64, T::Owned)> for Numbering<T> {
    #[inline]
    fn give(&mut self, sink: &mut impl Downstream<(u64, T::Owned)>) -> Result<bool> {
        let Some(entry) = self.records.pull()? else { return Ok(false) };
        self.given += 1;
        sink.push((self.first + self.given - 1, decode(entry.record)?), Stamp::NONE).map(|()| true)
    }
}

struct Counting<T: ?Sized> {
    task: TaskId,
    position: usize,
    step: Shared<Numbering<T>>,
    edge: EdgeSender<Count>,
    encoded: Vec<u8>,
}

impl<T: Sendable + ?Sized> Downstream<T> for Counting<T> {
    #[inline]
    fn push(&mut self, record: T::Of<'_>, _: Stamp) -> Result<()> {
        self.encoded.clear();
        field::append_bare::<T::Owned>(&peek::<T>(&record).item(), &mut self.encoded)?;
        self.step.borrow_mut().step.records.push(Tagged { tag: 0, record: &self.encoded })
    }

    #[inline]
    fn forward(&mut self, record: &[u8]) -> Option<Result<()>> {
        Some(self.step.borrow_mut().step.records.push(Tagged { tag: 0, record }))
    }

    fn finish(&mut self) -> Result<Step> {
        let count = [self.position, self.step.borrow().step.records.len()].map(|number| number as u64);
        (0..self.edge.lanes())
            .try_for_each(|lane| self.edge.send(self.task, lane, &count))
            .map(|()| Step::Done)
    }
}

/// Gives a rank's tasks their first numbers, once it has the counts of all tasks.
struct Offsets<T: ?Sized> {
    counts: Vec<u64>,
    local: Vec<(TaskId, usize, Shared<Numbering<T>>)>,
}

impl<T: ?Sized> Receiver<Count> for Offsets<T> {
    type Output = ();

    fn receive(&mut self, _source: TaskId, counts: Batch<'_, Count>) -> Result<usize> {
        counts.iter().for_each(|&[position, count]| self.counts[position as usize] = count);
        Ok(counts.len())
    }

    fn into_output(mut self) {
        self.counts.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));
        for (_, position, held) in self.local {
            let held = &mut *held.borrow_mut();
            (held.step.first, held.has_input_ended) = (self.counts[position], true);
        }
    }

    fn may_wait_outside(&self) -> bool {
        false
    }
}
