//! A stream: the description of some steps, which is built into sinks when a job runs.

use std::marker::PhantomData;
use std::panic::Location;
use std::rc::Rc;

use super::contents::Contents;
use super::downstream::{BoxedDownstream, Downstream, Fused, Transform, box_all};
use super::job::Run;
use super::plan::Node;
use super::usage;
use super::{Form, Pipeline};
use crate::edge::EdgeSpec;
use crate::{Budget, Result, TaskId};

/// The steps that make a stream of `T`. Name it to take or return any stream:
/// `Stream<'r, u64, impl Flow<'r, u64>>`.
pub trait Flow<'r, T: Form + ?Sized>: 'r {
    /// Opens the steps, last first, so that they feed `sinks`: one for each local task.
    #[doc(hidden)]
    fn connect<K: Downstream<T> + 'r>(self, run: &mut Run<'r>, sinks: Vec<K>) -> Result<()>;
}

/// Records of `T`, spread over the tasks of a [`Pipeline`]. Its steps may borrow for `'r`.
///
/// Like an iterator, it does nothing by itself. It ends in a [`Job`](super::Job), which is run.
#[must_use = "a stream does nothing until it ends in a job, and that is run"]
pub struct Stream<'r, T: ?Sized, S = Boxed<'r, T>> {
    pub(super) flow: S,
    pub(super) about: About,
    #[allow(clippy::type_complexity, reason = "it only pins the two parameters")]
    records: PhantomData<fn(&'r ()) -> (&'r (), Box<T>)>,
}

/// What is known of a stream, whatever its type.
#[derive(Clone)]
pub(super) struct About {
    pub(super) pipeline: Pipeline,
    pub(super) node: Rc<Node>,
    /// Whether it holds pairs, each on the task that its key is routed to.
    pub(super) is_by_key: bool,
    pub(super) has_event_time: bool,
    /// Whether its records may pause while a source waits for input.
    pub(super) is_live: bool,
    /// Whether a step so far holds its input until that ends, so that a stop would falsify its records.
    pub(super) needs_the_end: bool,
    /// Whether no exchange has come yet.
    pub(super) is_at_source: bool,
    /// How many inputs its stage has so far. Each union adds those of the other stream.
    pub(super) inputs: u32,
    /// The cache that it is, if no step has changed it.
    pub(super) cached: Option<Rc<Contents>>,
}

impl About {
    /// The same records after a fused step that may have changed their keys.
    #[track_caller]
    pub(super) fn then(self, name: &'static str) -> Self {
        Self { node: Node::fused(name, &[&self.node]), is_by_key: false, cached: None, ..self }
    }

    /// The budget for the state of the step `name`, under which the profile shows what it takes.
    #[track_caller]
    pub(super) fn budget(&self, name: &'static str) -> Budget {
        EdgeSpec::new(name, &self.pipeline.tasks, &self.pipeline.tasks).budget(&self.pipeline.net)
    }

    /// The records that come out of an exchange.
    #[track_caller]
    pub(super) fn exchanged(self, name: &'static str) -> Self {
        Self {
            node: Node::exchange(name, &[&self.node]),
            is_by_key: false,
            has_event_time: false,
            is_at_source: false,
            inputs: 1,
            cached: None,
            ..self
        }
    }

    /// The pairs that come out of a step by key, once its input has ended.
    #[track_caller]
    pub(super) fn keyed(self, name: &'static str) -> Self {
        Self { is_by_key: true, is_live: false, needs_the_end: true, ..self.exchanged(name) }
    }

    /// An edge of that `kind` into its step.
    pub(super) fn spec(&self, kind: &str) -> EdgeSpec {
        self.node.mark(EdgeSpec::new(kind, &self.pipeline.tasks, &self.pipeline.tasks))
    }
}

impl<'r, T: Form + ?Sized + 'r, S: Flow<'r, T>> Stream<'r, T, S> {
    pub(super) fn new(about: About, flow: S) -> Self {
        Self { flow, about, records: PhantomData }
    }

    /// Hides the steps so far behind the type `Stream<'r, T>`, so that the program can choose
    /// steps while it runs. It costs two indirect calls for each record.
    pub fn boxed(self) -> Stream<'r, T> {
        Stream::new(self.about, Boxed::new(self.flow))
    }

    /// Keeps the records in the order of the input, which a source gives up to spread what only one
    /// task can read. An output that shows the order does so by itself.
    pub fn in_order(self) -> Self {
        self.about.node.keep_order();
        self
    }

    /// Names the last source or exchange so far, for reports. The profile counts the steps that
    /// follow it, up to the next exchange, as its receivers.
    pub fn named(self, name: impl Into<String>) -> Self {
        self.about.node.name_stage(name.into());
        self
    }

    /// Adds a fused step, whose part on each task `make` makes.
    #[track_caller]
    pub(super) fn then<U: Form + ?Sized + 'r, X: Transform<T, U> + 'r>(
        self,
        name: &'static str,
        make: impl FnMut(TaskId) -> X + 'r,
    ) -> Stream<'r, U, Then<'r, S, T, X>> {
        Stream::new(
            self.about.then(name),
            Then { upstream: self.flow, make: Box::new(make), input: PhantomData },
        )
    }

    /// Leaves the last step out of the plan, where it is only a part of the one before.
    pub(super) fn unlisted(mut self) -> Self {
        self.about.node = self.about.node.merged_into_input();
        self
    }

    /// Has reports name another place in the program for the last step.
    pub(super) fn placed_at(self, location: &'static Location<'static>) -> Self {
        self.about.node.place_at(location);
        self
    }

    /// Has the job refused unless the last step gets event times.
    pub(super) fn needing_event_time(self) -> Stream<'r, T, Checked<S>> {
        let lacking = (!self.about.has_event_time).then(|| self.about.node.clone());
        Stream::new(self.about, Checked { flow: self.flow, lacking })
    }

    /// For one of two ways to go on that have different types. Unlike a box, it costs nothing for a record.
    pub(super) fn either<B: Flow<'r, T>>(self) -> Stream<'r, T, OneOf<S, B>> {
        Stream::new(self.about, OneOf::First(self.flow))
    }

    /// For the other.
    pub(super) fn or<A: Flow<'r, T>>(self) -> Stream<'r, T, OneOf<A, S>> {
        Stream::new(self.about, OneOf::Second(self.flow))
    }

    /// Notes that its records come only when its input has ended, so that it is never idle.
    pub(super) fn at_the_end(mut self) -> Self {
        (self.about.is_live, self.about.needs_the_end) = (false, true);
        self
    }

    /// Adds a setting that the saved state of the last step depends on.
    pub(super) fn described(self, detail: impl FnOnce() -> String) -> Self {
        self.about.node.describe(detail);
        self
    }

    pub(super) fn by_key_if(mut self, is_by_key: bool) -> Self {
        self.about.is_by_key = is_by_key;
        self
    }
}

/// The type of a closure written in a method of `Stream` holds `S`. So `X` must hold no such
/// closure, or each step would multiply the length of the stream's type, and of its debug info.
pub(super) struct Then<'r, S, T: ?Sized, X> {
    upstream: S,
    make: Box<dyn FnMut(TaskId) -> X + 'r>,
    input: PhantomData<fn(&T)>,
}

impl<'r, T, U, S, X> Flow<'r, U> for Then<'r, S, T, X>
where
    T: Form + ?Sized + 'r,
    U: Form + ?Sized + 'r,
    S: Flow<'r, T>,
    X: Transform<T, U> + 'r,
{
    fn connect<K: Downstream<U> + 'r>(mut self, run: &mut Run<'r>, sinks: Vec<K>) -> Result<()> {
        let links = run.tasks.local().zip(sinks).map(|(task, next)| Fused::new((self.make)(task), next));
        let links = links.collect();
        self.upstream.connect(run, links)
    }
}

pub(super) struct Checked<S> {
    flow: S,
    /// The step that has no event times.
    lacking: Option<Rc<Node>>,
}

impl<'r, T: Form + ?Sized, S: Flow<'r, T>> Flow<'r, T> for Checked<S> {
    fn connect<K: Downstream<T> + 'r>(self, run: &mut Run<'r>, sinks: Vec<K>) -> Result<()> {
        let Some(step) = self.lacking else { return self.flow.connect(run, sinks) };
        Err(usage(format!(
            "the {} needs event times; call `event_time` before it, and after any step that loses them",
            step.label()
        )))
    }
}

pub(super) enum OneOf<A, B> {
    First(A),
    Second(B),
}

impl<'r, T: Form + ?Sized, A: Flow<'r, T>, B: Flow<'r, T>> Flow<'r, T> for OneOf<A, B> {
    fn connect<K: Downstream<T> + 'r>(self, run: &mut Run<'r>, sinks: Vec<K>) -> Result<()> {
        match self {
            Self::First(flow) => flow.connect(run, sinks),
            Self::Second(flow) => flow.connect(run, sinks),
        }
    }
}

/// Opens the steps before an exchange, which end in `E`. It keeps their types out of those after it.
pub(super) type Upstream<'r, E> = Box<dyn FnOnce(&mut Run<'r>, E) -> Result<()> + 'r>;

/// Any steps at all. [`Stream::boxed`] makes it.
pub struct Boxed<'r, T: ?Sized>(Upstream<'r, Vec<BoxedDownstream<'r, T>>>);

impl<'r, T: Form + ?Sized + 'r> Boxed<'r, T> {
    pub(super) fn new(flow: impl Flow<'r, T>) -> Self {
        Self::from_fn(|run, sinks| flow.connect(run, sinks))
    }

    pub(super) fn from_fn(
        connect: impl FnOnce(&mut Run<'r>, Vec<BoxedDownstream<'r, T>>) -> Result<()> + 'r,
    ) -> Self {
        Self(Box::new(connect))
    }
}

impl<'r, T: Form + ?Sized + 'r> Flow<'r, T> for Boxed<'r, T> {
    fn connect<K: Downstream<T> + 'r>(self, run: &mut Run<'r>, sinks: Vec<K>) -> Result<()> {
        self.0(run, box_all(sinks))
    }
}
