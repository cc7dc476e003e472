//! A sink of the program's own that takes part in the commit.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use super::checkpoint::Commit;
use super::downstream::Downstream;
use super::form::peek;
use super::signal::{Advice, SplitId, Stamp};
use super::{Flow, Form, Job, Stream};
use crate::snapshot::{Persist, Ripening, Snapshot};
use crate::{Record, Result, Step, TaskId};

/// One task's sink, whose records show only when they are committed. With
/// [checkpoints](super::Pipeline::checkpoint) each shows once, however often the job is killed.
#[allow(clippy::missing_errors_doc, reason = "an error fails the job")]
pub trait Transaction<T: ?Sized> {
    /// What it takes to commit some records, also in another process: a name, or the records themselves.
    type Prepared: Record;

    /// Called before all else. Only what is `prepared` will still be committed, so anything else that an
    /// earlier run has left can go.
    fn recover(&mut self, _prepared: &[&Self::Prepared]) -> Result<()> {
        Ok(())
    }

    /// Takes a record, which must not show yet.
    fn write(&mut self, record: &T) -> Result<()>;

    /// Makes sure that the records since the last call can be committed even after a crash. There is at least one.
    fn prepare(&mut self) -> Result<Self::Prepared>;

    /// Makes them show. They come in the order in which they were prepared. After a restart some may come
    /// again, and that must change nothing.
    fn commit(&mut self, prepared: Self::Prepared) -> Result<()>;
}

impl<'r, T: Form + ?Sized + 'r, S: Flow<'r, T>> Stream<'r, T, S> {
    /// Gives each task's records to the sink that `open` makes for it. They are committed as checkpoints
    /// are taken, or with none when the job has succeeded.
    #[track_caller]
    pub fn commit_to<X: Transaction<T> + 'r>(
        self,
        mut open: impl FnMut(TaskId) -> Result<X> + 'r,
    ) -> Job<'r, ()> {
        let about = self.about.then("commit_to");
        about.node.describe_type::<X::Prepared>();
        Job::new(about.pipeline, about.node, move |run| {
            if run.is_replay() {
                return Ok(Box::new(|_| Ok(())));
            }
            let mut sinks = Vec::new();
            for task in run.tasks.clone().local() {
                let (sink, prepared) = (open(task)?, Ripening::default());
                let own = Pending::<T, X> {
                    sink,
                    prepared,
                    has_recovered: false,
                    has_records: false,
                    records: PhantomData,
                };
                sinks.push(Rc::new(RefCell::new(own)));
                run.keep(task, &sinks[sinks.len() - 1]);
            }
            let all = sinks.clone();
            let commits = all.iter().map(|sink| sink.clone() as Rc<RefCell<dyn Commit>>);
            run.saved.iter_mut().for_each(|saved| saved.commits.extend(commits.clone()));
            self.flow.connect(run, sinks)?;
            Ok(Box::new(move |net| {
                net.barrier()?;
                all.iter().try_for_each(|sink| sink.borrow_mut().commit_all())
            }))
        })
    }
}

struct Pending<T: ?Sized, X: Transaction<T>> {
    sink: X,
    prepared: Ripening<X::Prepared>,
    has_recovered: bool,
    has_records: bool,
    records: PhantomData<fn(&T)>,
}

impl<T: ?Sized, X: Transaction<T>> Pending<T, X> {
    /// Only once it is known what an earlier run has prepared.
    fn recovered(&mut self) -> Result<&mut X> {
        if !std::mem::replace(&mut self.has_recovered, true) {
            self.sink.recover(&Vec::from_iter(self.prepared.iter()))?;
        }
        Ok(&mut self.sink)
    }

    fn prepare(&mut self) -> Result<()> {
        if std::mem::take(&mut self.has_records) {
            self.prepared.push(self.sink.prepare()?);
        }
        Ok(())
    }

    fn commit_all(&mut self) -> Result<()> {
        self.recovered()?;
        std::mem::take(&mut self.prepared)
            .into_all()
            .into_iter()
            .try_for_each(|prepared| self.sink.commit(prepared))
    }
}

impl<T: ?Sized, X: Transaction<T>> Persist for Pending<T, X> {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        self.prepare()?;
        self.prepared.persist(state, |own, state| {
            state.echo(own)?.ok_or_else(|| crate::snapshot::damaged("a sink's state is missing"))
        })
    }
}

impl<T: ?Sized, X: Transaction<T>> Commit for Pending<T, X> {
    fn is_waiting(&self) -> bool {
        !self.prepared.is_empty()
    }

    fn commit_ripe(&mut self) -> Result<()> {
        self.recovered()?;
        self.prepared.harvest().into_iter().try_for_each(|prepared| self.sink.commit(prepared))
    }
}

impl<T: Form + ?Sized, X: Transaction<T>> Downstream<T> for Rc<RefCell<Pending<T, X>>> {
    #[inline]
    fn push(&mut self, record: T::Of<'_>, _: Stamp) -> Result<()> {
        let own = &mut *self.borrow_mut();
        own.has_records = true;
        own.recovered()?.write(peek::<T>(&record))
    }

    fn advise(&mut self, _: SplitId) -> Advice {
        Advice::ANY
    }

    fn finish(&mut self) -> Result<Step> {
        self.borrow_mut().prepare().map(|()| Step::Done)
    }
}
