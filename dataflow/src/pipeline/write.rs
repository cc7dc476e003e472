//! Streams into files.

use std::borrow::Borrow;
use std::rc::Rc;

use super::downstream::Downstream;
use super::form::peek;
use super::signal::{Advice, SplitId, Stamp};
use super::stop::Stop;
use super::{Flow, Form, Job, Stream};
use crate::files::{self, OutputFormat, Writer};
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
        Job::new(about.pipeline, about.node, move |run| {
            let (output, writers) = sink.open(&run.scope, &run.tasks)?;
            run.files.push((output, about.needs_the_end));
            let muted_by = about.needs_the_end.then(|| run.stop.clone());
            let written = |writer| Written { writer: Some(writer), muted_by: muted_by.clone() };
            self.flow.connect(run, writers.into_iter().map(written).collect())?;
            Ok(Box::new(|_| Ok(())))
        })
    }
}

struct Written<F> {
    /// `None` once it has finished.
    writer: Option<Writer<F>>,
    /// If its records are wrong once the input has been cut short.
    muted_by: Option<Rc<Stop>>,
}

impl<T: Form + Borrow<F::Item> + ?Sized, F: OutputFormat> Downstream<T> for Written<F> {
    #[inline]
    fn push(&mut self, record: T::Of<'_>, _: Stamp) -> Result<()> {
        if self.muted_by.as_ref().is_some_and(|stop| stop.is_under_way()) {
            return Ok(());
        }
        self.writer.as_mut().expect("no record follows the end").write(peek::<T>(&record).borrow())
    }

    fn turn(&mut self) -> Result<()> {
        self.writer.as_mut().map_or(Ok(()), Writer::roll_if_due)
    }

    fn has_timer(&self) -> bool {
        self.writer.as_ref().is_some_and(Writer::has_unpublished_records)
    }

    fn advise(&mut self, _: SplitId) -> Advice {
        Advice::ANY
    }

    fn finish(&mut self) -> Result<Step> {
        self.writer.take().map_or(Ok(()), Writer::finish).map(|()| Step::Done)
    }
}
