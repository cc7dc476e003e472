//! Streams into files.

use std::any::type_name;
use std::borrow::Borrow;
use std::cell::RefCell;
use std::rc::Rc;

use super::checkpoint::{Commit, Registry};
use super::downstream::Downstream;
use super::form::peek;
use super::signal::{Advice, SplitId, Stamp};
use super::stop::Stop;
use super::{Flow, Form, Job, Stream};
use crate::codec::without_modules;
use crate::files::{self, OutputFormat, Progress, Writer};
use crate::snapshot::{Persist, Snapshot};
use crate::{Result, Step};

impl<'r, T: Form + ?Sized + 'r, S: Flow<'r, T>> Stream<'r, T, S> {
    /// Writes the records to one file in the order of the tasks, or to a part for each. The output
    /// appears only when the whole job has succeeded, unless the sink is [rolling](files::Sink::rolling).
    #[track_caller]
    pub fn write<F: OutputFormat + 'r>(self, sink: files::Sink<F>) -> Job<'r, ()>
    where
        T: Borrow<F::Item>,
    {
        if sink.is_one_file() {
            self.about.node.keep_order();
        }
        let about = self.about.then("write");
        about.node.is_streaming.set(sink.is_rolling());
        about.node.describe(|| format!("{} {}", without_modules(type_name::<F>()), sink.description()));
        Job::new(about.pipeline, about.node, move |run| {
            let keeping = run.saved.as_mut().map(Registry::keeping);
            if let Some(keeping) = keeping.clone().filter(|_| run.is_replay()) {
                run.staged.push(sink.staged_before(&run.scope, &run.tasks, keeping)?);
                return Ok(Box::new(|_| Ok(())));
            }
            run.saved.iter_mut().try_for_each(|saved| saved.note_output(sink.path()))?;
            let (output, writers) = sink.open_keeping(&run.scope, &run.tasks, keeping)?;
            let writers =
                Vec::from_iter(writers.into_iter().map(|writer| Rc::new(RefCell::new(Open(Some(writer))))));
            run.tasks.clone().local().zip(&writers).for_each(|(task, writer)| run.keep(task, writer));
            if let Some(saved) = &mut run.saved {
                saved.commits.extend(writers.iter().map(|writer| writer.clone() as Rc<RefCell<dyn Commit>>));
                saved
                    .unsaved
                    .get_mut()
                    .extend(output.kept_stage().filter(|_| saved.progress == Progress::Nowhere));
                // A rank that fails from here on removes the stage, which the others would report.
                run.scope.barrier()?;
            }
            run.files.push((output, about.needs_the_end));
            let (muted_by, is_saved) = (about.needs_the_end.then(|| run.stop.clone()), run.saved.is_some());
            let written =
                |writer| Written { writer: Rc::clone(writer), muted_by: muted_by.clone(), is_saved };
            self.flow.connect(run, writers.iter().map(written).collect())?;
            Ok(Box::new(move |_| writers.iter().try_for_each(|writer| RefCell::borrow_mut(writer).finish())))
        })
    }
}

/// `None` once it has finished.
struct Open<F>(Option<Writer<F>>);

impl<F: OutputFormat> Open<F> {
    fn finish(&mut self) -> Result<()> {
        self.0.take().map_or(Ok(()), Writer::finish)
    }
}

impl<F: OutputFormat> Persist for Open<F> {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        self.0.as_mut().expect("it is open until the job ends").persist(state)
    }
}

impl<F: OutputFormat> Commit for Open<F> {
    fn is_waiting(&self) -> bool {
        self.0.as_ref().is_some_and(Writer::has_waiting_files)
    }

    fn commit_ripe(&mut self) -> Result<()> {
        self.0.as_mut().map_or(Ok(()), Writer::publish_ripe)
    }
}

struct Written<F> {
    writer: Rc<RefCell<Open<F>>>,
    /// If its records are wrong once the input has been cut short.
    muted_by: Option<Rc<Stop>>,
    /// Whether checkpoints need the writer after its last record.
    is_saved: bool,
}

impl<T: Form + Borrow<F::Item> + ?Sized, F: OutputFormat> Downstream<T> for Written<F> {
    #[inline]
    fn push(&mut self, record: T::Of<'_>, _: Stamp) -> Result<()> {
        if self.muted_by.as_ref().is_some_and(|stop| stop.is_under_way()) {
            return Ok(());
        }
        self.writer
            .borrow_mut()
            .0
            .as_mut()
            .expect("no record follows the end")
            .write(peek::<T>(&record).borrow())
    }

    fn turn(&mut self) -> Result<()> {
        self.writer.borrow_mut().0.as_mut().map_or(Ok(()), Writer::roll_if_due)
    }

    fn has_timer(&self) -> bool {
        RefCell::borrow(&self.writer).0.as_ref().is_some_and(Writer::has_unpublished_records)
    }

    fn advise(&mut self, _: SplitId) -> Advice {
        Advice::ANY
    }

    fn finish(&mut self) -> Result<Step> {
        let writer = &mut *self.writer.borrow_mut();
        if self.is_saved { writer.0.as_mut().map_or(Ok(()), Writer::end_file) } else { writer.finish() }
            .map(|()| Step::Done)
    }
}
