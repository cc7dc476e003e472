//! Running a pipeline: all of its stages are opened, and the rank pumps until they have ended.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;
use std::rc::Rc;

use super::checkpoint::{Pause, Registry, Work};
use super::plan::{self, Node};
use super::stop::{Condition, Stop};
use super::{Pipeline, usage};
use crate::edge::Results;
use crate::files::{Output, Progress, Staged};
use crate::snapshot::Persist;
use crate::{Receiver, Record, Result, Running, Scope, TaskId, Tasks};

const NO_MAIL: &str = "a restart would not post again what the steps of a job with checkpoints have; end a stream with `insert_into`";

/// What gets a job's result once its stages have ended.
pub(super) type Conclusion<'r, T> = Box<dyn FnOnce(&Scope<'r>) -> Result<T> + 'r>;

type Open<'r, T> = Box<dyn FnOnce(&mut Run<'r>) -> Result<Conclusion<'r, T>> + 'r>;

/// A whole pipeline that gives a `T` when it is [run](Self::run). It displays as its plan.
#[must_use = "a job does nothing until it is run"]
pub struct Job<'r, T> {
    pipeline: Pipeline,
    outputs: Vec<Rc<Node>>,
    open: Open<'r, T>,
}

impl<'r, T: 'r> Job<'r, T> {
    pub(super) fn new(
        pipeline: Pipeline,
        output: Rc<Node>,
        open: impl FnOnce(&mut Run<'r>) -> Result<Conclusion<'r, T>> + 'r,
    ) -> Self {
        Self { pipeline, outputs: vec![output], open: Box::new(open) }
    }

    /// Notes that it ends with a collective call.
    pub(super) fn ending_together(self) -> Self {
        self.preparing(|run| run.ends_together = true)
    }

    /// Has `prepare` called just before it is opened.
    pub(super) fn preparing(self, prepare: impl FnOnce(&mut Run<'r>) + 'r) -> Self {
        let open = move |run: &mut Run<'r>| {
            prepare(run);
            (self.open)(run)
        };
        Self { pipeline: self.pipeline, outputs: self.outputs, open: Box::new(open) }
    }

    /// Has `conclude` make another result of its own.
    pub(super) fn then<U>(self, conclude: impl FnOnce(T) -> Result<U> + 'r) -> Job<'r, U> {
        let open = move |run: &mut Run<'r>| -> Result<Conclusion<'r, U>> {
            let first = (self.open)(run)?;
            Ok(Box::new(|scope| conclude(first(scope)?)))
        };
        Job { pipeline: self.pipeline, outputs: self.outputs, open: Box::new(open) }
    }

    /// Winds the job up as `SIGTERM` does a streaming one, once `condition` is true on any rank. That
    /// is asked twenty times a second. Every rank must give one. A job with checkpoints takes one, and stops there.
    pub fn stop_when(self, condition: impl FnMut() -> bool + 'r) -> Self {
        self.preparing(|run| run.conditions.push(Box::new(condition)))
    }

    /// One job that runs this one and `other` at once. Both branches of a fork must end in one job.
    pub fn and<U: 'r>(mut self, other: Job<'r, U>) -> Job<'r, (T, U)> {
        self.outputs.extend(other.outputs);
        let open = move |run: &mut Run<'r>| -> Result<Conclusion<'r, (T, U)>> {
            run.check_tasks(&other.pipeline)?;
            let (first, second) = ((self.open)(run)?, (other.open)(run)?);
            Ok(Box::new(|scope| Ok((first(scope)?, second(scope)?))))
        };
        Job { pipeline: self.pipeline, outputs: self.outputs, open: Box::new(open) }
    }

    /// Runs every stage at once, until all have ended. Every rank must run the same jobs in the
    /// same order.
    ///
    /// # Errors
    /// If a step fails on any rank, or the job holds only one branch of a fork. A job that was told to
    /// stop gives an error of the kind [`Interrupted`](crate::ErrorKind::Interrupted), which says how far it has read.
    /// With checkpoints it is of the kind [`Suspended`](crate::ErrorKind::Suspended).
    #[track_caller]
    pub fn run(self) -> Result<T> {
        log::debug!("rank {} runs {self}", self.pipeline.net.rank());
        let Self { pipeline, outputs, open } = self;
        pipeline.net.called_at(outputs[0].location()).scope(|scope| {
            plan::await_mail(&outputs)?;
            let saved = pipeline.checkpoints.as_ref().map(|it| it.begin_job(&outputs)).transpose()?;
            let mut run = Run {
                pipeline: pipeline.clone(),
                pause: saved.as_ref().map(|saved| saved.pause.clone()).unwrap_or_default(),
                saved,
                staged: Vec::new(),
                scope: scope.clone(),
                tasks: pipeline.tasks.clone(),
                edges: Vec::new(),
                stages: Vec::new(),
                ends_together: false,
                half_forks: Vec::new(),
                files: Vec::new(),
                afterwards: Vec::new(),
                stop: Rc::default(),
                conditions: Vec::new(),
                has_live_source: false,
            };
            let conclusion = open(&mut run)?;
            if let Some(fork) = run.half_forks.first() {
                let problem = format!("only one branch of the {} is in this job", fork.label());
                return Err(usage(format!("{problem}; end both, and put the two jobs together with `and`")));
            }
            if run.edges.is_empty() && !run.ends_together && run.saved.is_none() {
                // Nothing else would notice a rank that does not run it.
                drop(scope.start_barrier()?);
            }
            let what = || format!("the end of the pipeline with the {}", outputs[0].label());
            let (mut _signals, saved) = (None, run.saved.take());
            if let Some(saved) = &saved {
                scope.without_mail(NO_MAIL, || saved.pump(scope, &mut run))?;
            } else {
                let (stop, conditions) = (run.stop.clone(), std::mem::take(&mut run.conditions));
                _signals = stop.listen(scope, plan::is_streaming(&outputs), conditions, || run.is_done())?;
            }
            scope.wait_for(what, || Ok(run.is_done()))?;
            run.edges.into_iter().try_for_each(|edge| edge.finish())?;
            // Other ranks may still need answers from this one.
            plan::await_mail(&outputs)?;
            if run.stop.is_under_way() {
                // Input that has an end would have made a whole file.
                run.files.retain(|&(_, needs_the_end)| run.has_live_source && !needs_the_end);
                stage(run.files)?.into_iter().try_for_each(Staged::publish)?;
                return Err(run.stop.report(scope)?);
            }
            run.afterwards.into_iter().try_for_each(|note| note())?;
            let result = conclusion(scope)?;
            run.staged.extend(stage(run.files)?);
            match saved {
                Some(saved) => saved.end(run.staged),
                None => run.staged.into_iter().try_for_each(Staged::publish),
            }
            .map(|()| result)
        })
    }
}

#[track_caller]
fn stage(files: Vec<(Output, bool)>) -> Result<Vec<Staged>> {
    files.into_iter().map(|(output, _)| output.stage()).collect()
}

impl<T> fmt::Display for Job<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a pipeline of {}{}", self.pipeline.tasks, plan::render(&self.outputs))
    }
}

/// A job that is being opened.
pub struct Run<'r> {
    pub(super) scope: Scope<'r>,
    pub(super) tasks: Tasks,
    pipeline: Pipeline,
    /// `None` if it has no checkpoints.
    pub(super) saved: Option<Registry<'r>>,
    pub(super) pause: Rc<Pause>,
    edges: Vec<Box<dyn Pending + 'r>>,
    pub(super) stages: Vec<Running>,
    /// Whether it ends with a collective call.
    pub(super) ends_together: bool,
    /// Forks of which one branch has been connected so far.
    pub(super) half_forks: Vec<Rc<Node>>,
    /// The outputs that appear once all else has succeeded, and whether each needs the end of the input.
    pub(super) files: Vec<(Output, bool)>,
    /// Those that an earlier run has staged.
    pub(super) staged: Vec<Staged>,
    /// What to note for later jobs, once the stages have ended.
    pub(super) afterwards: Vec<Box<dyn FnOnce() -> Result<()> + 'r>>,
    pub(super) stop: Rc<Stop>,
    conditions: Vec<Condition<'r>>,
    /// Whether some source may wait for input, so that a stop may be its only end.
    pub(super) has_live_source: bool,
}

impl<'r> Run<'r> {
    /// Makes the job wait for an operation.
    pub(super) fn wait_for<T: Record, R: Receiver<T> + 'r>(&mut self, results: Results<T, R>) {
        self.edges.push(Box::new(results));
    }

    /// Whether the job has ended in an earlier run, so that only its outputs are opened.
    pub(super) fn is_replay(&self) -> bool {
        self.saved.as_ref().is_some_and(|saved| saved.progress == Progress::Staged)
    }

    /// Has checkpoints hold a task's `part` until that is dropped. One that is gone by then is new after
    /// a restart, and gets only the end of its input.
    pub(super) fn keep(&mut self, task: TaskId, part: &Rc<RefCell<impl Persist + 'r>>) {
        if let Some(saved) = &mut self.saved {
            saved.parts.entry(task).or_default().push(Rc::downgrade(part) as _);
        }
    }

    /// The same, for one that is needed until the job ends.
    pub(super) fn keep_to_the_end(&mut self, task: TaskId, part: &Rc<RefCell<impl Persist + 'r>>) {
        self.keep(task, part);
        self.keep_alive(part);
    }

    /// Has one that is [kept](Self::keep) last until the job ends.
    pub(super) fn keep_alive(&mut self, part: &Rc<RefCell<impl Persist + 'r>>) {
        self.saved.iter_mut().for_each(|saved| saved.lasting.push(part.clone()));
    }

    /// The first task of each rank.
    pub(super) fn first_tasks(&self) -> Tasks {
        let mut seen = BTreeSet::new();
        self.tasks.filter(|task| seen.insert(self.tasks.rank_of(task)))
    }

    /// Checks that a stream or a job of `pipeline` can be part of this one.
    pub(super) fn check_tasks(&self, pipeline: &Pipeline) -> Result<()> {
        let (ours, theirs) = (&self.tasks, &pipeline.tasks);
        if !self.pipeline.shares_checkpoints(pipeline) {
            return Err(usage(
                "the streams of a job with checkpoints must all start from the pipeline that has them",
            ));
        } else if ours == theirs {
            return Ok(());
        }
        Err(usage(format!("the streams of one job must have the same tasks, not {ours} and {theirs}")))
    }
}

impl Work for Run<'_> {
    fn is_done(&mut self) -> bool {
        self.stages.iter_mut().all(Running::is_done) && self.edges.iter().all(|edge| edge.is_complete())
    }

    fn records(&self) -> [u64; 2] {
        self.edges
            .iter()
            .map(|edge| edge.records())
            .fold([0; 2], |all, own| [all[0] + own[0], all[1] + own[1]])
    }

    fn is_told_to_stop(&mut self) -> bool {
        self.conditions.iter_mut().any(|condition| condition())
    }
}

trait Pending {
    fn is_complete(&self) -> bool;
    fn records(&self) -> [u64; 2];
    fn finish(self: Box<Self>) -> Result<()>;
}

impl<T: Record, R: Receiver<T>> Pending for Results<T, R> {
    fn is_complete(&self) -> bool {
        self.is_complete()
    }

    fn records(&self) -> [u64; 2] {
        self.records()
    }

    fn finish(self: Box<Self>) -> Result<()> {
        (*self).finish().map(drop)
    }
}
