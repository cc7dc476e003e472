//! Streams from files, and into them.

use std::borrow::Borrow;
use std::rc::Rc;

use super::downstream::{Downstream, Stamp};
use super::form::peek;
use super::job::Run;
use super::parts::{Cut, Parts};
use super::readable::Streamable;
use super::sources::Source;
use super::stage::in_turn;
use super::stream::About;
use super::{Flow, Form, Job, Pipeline, Sendable, Stream};
use crate::files::{self, Block, BlockParser, OutputFormat, Reader, RecordOf, Splits, Writer};
use crate::{LoadBalance, Record, Result, Step};

impl Pipeline {
    /// The records of files, folders or stdin. Each task reads its own part, in order.
    ///
    /// What only one task can read, such as gzip or a pipe, is dealt to all tasks, unless the next
    /// exchange or output depends on the order of the input.
    #[track_caller]
    pub fn read<'r, F: Streamable>(
        &self,
        source: files::Source<F>,
    ) -> Stream<'r, F::Form, impl Flow<'r, F::Form> + use<'r, F>> {
        let about = self.about("read", true);
        Stream::new(about.clone(), Files { about, source, convert: AsItIs })
    }

    /// Like [`read`](Self::read), for any format: the stream holds what `convert` makes of each
    /// record. An error fails the job.
    #[track_caller]
    pub fn read_with<'r, F, T, C>(
        &self,
        source: files::Source<F>,
        convert: C,
    ) -> Stream<'r, T, impl Flow<'r, T> + use<'r, F, T, C>>
    where
        F: Splits + 'static,
        T: Record,
        C: Fn(RecordOf<'_, F>) -> Result<T> + 'r,
    {
        let about = self.about("read", true);
        Stream::new(about.clone(), Files { about, source, convert: Rc::new(convert) })
    }
}

/// Makes a format's record into a stream's.
trait Convert<F: Splits + 'static, T: Form + ?Sized>: Clone {
    fn convert<'a>(&self, record: RecordOf<'a, F>) -> Result<T::Of<'a>>;
}

#[derive(Clone)]
struct AsItIs;

impl<F: Streamable> Convert<F, F::Form> for AsItIs {
    #[inline(always)]
    fn convert<'a>(&self, record: RecordOf<'a, F>) -> Result<<F::Form as Form>::Of<'a>> {
        Ok(F::form(record))
    }
}

impl<F: Splits + 'static, T, C: Fn(RecordOf<'_, F>) -> Result<T>> Convert<F, T> for Rc<C> {
    #[inline(always)]
    fn convert<'a>(&self, record: RecordOf<'a, F>) -> Result<<T as Form>::Of<'a>> {
        self(record)
    }
}

struct Files<F, C> {
    about: About,
    source: files::Source<F>,
    convert: C,
}

impl<'r, T: Sendable + ?Sized, F: Splits + 'static, C: Convert<F, T> + 'r> Flow<'r, T> for Files<F, C> {
    fn connect<K: Downstream<T> + 'r>(self, run: &mut Run<'r>, sinks: Vec<K>) -> Result<()> {
        let Self { about, source, convert } = self;
        let input = source.open(&run.scope, &run.tasks)?;
        let is_spread = input.needs_spreading() && !about.node.is_order_needed();
        let dealing = format!("spreading the {}", about.node.label());
        if is_spread && input.has_blocks {
            let (tasks, joins_lines) = (run.tasks.len(), about.node.may_join_lines());
            let readers = Vec::from_iter(input.into_iter().map(|reader| reader.joining_lines(joins_lines)));
            let mut parsers = Vec::from_iter(readers.iter().map(Reader::block_parser)).into_iter();
            let parse = move |_| {
                let parser = parsers.next().expect("one was made for each local task");
                Parts::<T, _>::new(Parsing(parser, convert.clone()))
            };
            let blocks = about
                .pipeline
                .clone()
                .source(about, in_turn(readers.into_iter().map(move |reader| Blocks(reader, tasks))));
            return spread::<Block, _>(blocks, dealing).then::<T, _>("parse", parse).flow.connect(run, sinks);
        }
        // Where the lines are cut depends on the budget, so it must not decide which task gets them.
        let joins_lines = about.node.may_join_lines() && !is_spread;
        let converted =
            move |reader: Reader<F>| Converted(reader.joining_lines(joins_lines), convert.clone());
        let readers = in_turn(input.into_iter().map(converted));
        let read = about.pipeline.clone().source::<T, _, _>(about, readers);
        if is_spread { spread(read, dealing).flow.connect(run, sinks) } else { read.flow.connect(run, sinks) }
    }
}

/// In strict turns, so that each task gets the same records on every run.
fn spread<'r, T: Sendable + ?Sized, S: Flow<'r, T>>(
    stream: Stream<'r, T, S>,
    name: String,
) -> Stream<'r, T, impl Flow<'r, T>> {
    let deal = |run: &Run<'r>| Ok(LoadBalance::between(&run.scope, &run.tasks, &run.tasks).round_robin());
    stream.exchange::<T, _, _>("spread", deal).named(name)
}

/// A task's input as bytes, for so many tasks to parse.
struct Blocks<F: Splits>(Reader<F>, usize);

impl<F: Splits> Source<Block> for Blocks<F> {
    fn pour_while<K: Downstream<Block>>(&mut self, sink: &mut K, _: impl FnMut(&K) -> bool) -> Result<Step> {
        let (block, step) = self.0.next_block(self.1)?;
        block.map_or(Ok(()), |block| sink.push(block, Stamp::NONE)).map(|()| step)
    }
}

struct Parsing<F: Splits, C>(BlockParser<F>, C);

impl<T: Form + ?Sized, F: Splits + 'static, C: Convert<F, T>> Cut<Block, T> for Parsing<F, C> {
    #[inline]
    fn cut(&mut self, block: Block, mut each: impl FnMut(T::Of<'_>) -> Result<()>) -> Result<()> {
        self.0.parse(block, |record| each(self.1.convert(record)?).map(|()| true))
    }
}

struct Converted<F: Splits, C>(Reader<F>, C);

impl<T: Form + ?Sized, F: Splits + 'static, C: Convert<F, T>> Source<T> for Converted<F, C> {
    #[inline]
    fn pour_while<K: Downstream<T>>(
        &mut self,
        sink: &mut K,
        mut go_on: impl FnMut(&K) -> bool,
    ) -> Result<Step> {
        self.0.read_while(
            #[inline(always)]
            |record| sink.push(self.1.convert(record)?, Stamp::NONE).map(|()| go_on(sink)),
        )
    }
}

impl<'r, T: Form + ?Sized + 'r, S: Flow<'r, T>> Stream<'r, T, S> {
    /// Writes the records to one file in the order of the tasks, or to a part for each. The output
    /// appears only when the whole job has succeeded.
    #[track_caller]
    pub fn write<F: OutputFormat + 'r>(self, sink: files::Sink<F>) -> Job<'r, ()>
    where
        T: Borrow<F::Item>,
    {
        if sink.is_one_file() {
            self.about.node.keep_order();
        }
        let about = self.about.then("write");
        Job::new(about.pipeline, about.node, move |run| {
            let (output, writers) = sink.open(&run.scope, &run.tasks)?;
            run.files.push(output);
            self.flow.connect(run, writers.into_iter().map(|writer| Written(Some(writer))).collect())?;
            Ok(Box::new(|_| Ok(())))
        })
    }
}

/// `None` once it has finished.
struct Written<F>(Option<Writer<F>>);

impl<T: Form + Borrow<F::Item> + ?Sized, F: OutputFormat> Downstream<T> for Written<F> {
    #[inline]
    fn push(&mut self, record: T::Of<'_>, _: Stamp) -> Result<()> {
        self.0.as_mut().expect("no record follows the end").write(peek::<T>(&record).borrow())
    }

    fn finish(&mut self) -> Result<Step> {
        self.0.take().map_or(Ok(()), Writer::finish).map(|()| Step::Done)
    }
}
