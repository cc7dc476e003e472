//! Streams from files.

use std::any::type_name;
use std::rc::Rc;

use super::convert::{AsItIs, Convert};
use super::downstream::Downstream;
use super::interleave::Interleaved;
use super::job::Run;
use super::parts::{Cut, Parts};
use super::readable::{Readable, Streamable};
use super::signal::Stamp;
use super::sources::Source;
use super::stage::in_turn;
use super::stream::About;
use super::usage;
use super::{Flow, Form, Pipeline, Sendable, Stream};
use crate::codec::without_modules;
use crate::files::{self, Block, BlockParser, Follower, Listed, Reader, RecordOf, Splits};
use crate::snapshot::{Persist, Snapshot};
use crate::{Record, Result, Step};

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
        let about = self.reading("read", &source);
        Stream::new(about.clone(), Files { about, source, convert: AsItIs })
    }

    /// The records of files, folders or globs as they grow, for ever: first what they have, then what is
    /// added, and files that appear. Rotation and truncation lose no record and repeat none.
    ///
    /// The first task reads them, and deals the records as it does a pipe's.
    #[track_caller]
    pub fn follow<'r, F: Readable>(
        &self,
        source: files::Source<F>,
    ) -> Stream<'r, <F as Readable>::Form, impl Flow<'r, <F as Readable>::Form> + use<'r, F>> {
        let about = self.reading("follow", &source);
        about.node.is_streaming.set(true);
        Stream::new(about.clone(), Following { about, source })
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
        let about = self.reading("read", &source);
        Stream::new(about.clone(), Files { about, source, convert: Rc::new(convert) })
    }

    #[track_caller]
    fn reading<F: Splits>(&self, name: &'static str, source: &files::Source<F>) -> About {
        let about = self.about(name, true);
        let paths = || Vec::from_iter(source.paths().iter().flat_map(std::path::absolute));
        about.node.describe(|| format!("{} {:?}", without_modules(type_name::<F>()), paths()));
        about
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
        run.saved.iter().try_for_each(|saved| saved.check_input(source.paths()))?;
        let input = source.open_cutting(&run.scope, &run.tasks, !about.node.are_splits_needed())?;
        run.has_live_source |= input.is_live;
        if run.saved.is_some() && input.is_live && !F::HAS_LIVE_POSITIONS {
            return Err(usage(format!(
                "the {} cannot be part of a checkpoint: a pipe cannot be read again, nor can a live split with no \
                 `position`; save it to a file, and `read` or `follow` that",
                about.node.label()
            )));
        }
        run.saved.iter().filter(|_| !input.is_live).try_for_each(|saved| saved.note_input(source.paths()))?;
        if about.node.are_splits_needed() {
            let Pipeline { net, tasks, idle_after, .. } = about.pipeline.clone();
            let by_turns = move |reader| {
                Interleaved::new(&net, Listed::new(reader, tasks.len()), convert.clone(), idle_after)
            };
            let readers = in_turn(input.into_iter().map(by_turns));
            return about.pipeline.clone().source::<T, _, _>(about, readers).flow.connect(run, sinks);
        }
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

struct Following<F> {
    about: About,
    source: files::Source<F>,
}

impl<'r, F: Readable> Flow<'r, <F as Readable>::Form> for Following<F> {
    fn connect<K: Downstream<<F as Readable>::Form> + 'r>(
        self,
        run: &mut Run<'r>,
        sinks: Vec<K>,
    ) -> Result<()> {
        let Self { about, source } = self;
        run.saved.iter().try_for_each(|saved| saved.check_input(source.paths()))?;
        let Pipeline { net, tasks, idle_after, .. } = about.pipeline.clone();
        let is_spread = tasks.len() > 1 && !about.node.is_order_needed();
        let dealing = format!("spreading the {}", about.node.label());
        let follow = move |task| {
            let follower =
                (tasks.position(task) == Some(0)).then(|| Follower::new(&net, &source)).transpose()?;
            Ok(follower.map(|follower| Interleaved::new(&net, follower, AsItIs, idle_after)))
        };
        run.has_live_source = true;
        let read = about.pipeline.clone().source::<<F as Readable>::Form, _, _>(about, follow);
        if is_spread { spread(read, dealing).flow.connect(run, sinks) } else { read.flow.connect(run, sinks) }
    }
}

fn spread<'r, T: Sendable + ?Sized, S: Flow<'r, T>>(
    stream: Stream<'r, T, S>,
    name: String,
) -> Stream<'r, T, impl Flow<'r, T>> {
    let location = stream.about.node.location();
    stream.dealt("spread").named(name).placed_at(location)
}

/// A task's input as bytes, for so many tasks to parse.
struct Blocks<F: Splits>(Reader<F>, usize);

impl<F: Splits> Source<Block> for Blocks<F> {
    fn pour_while<K: Downstream<Block>>(&mut self, sink: &mut K, _: impl FnMut(&K) -> bool) -> Result<Step> {
        let (block, step) = self.0.next_block(self.1)?;
        block.map_or(Ok(()), |block| sink.push(block, Stamp::NONE)).map(|()| step)
    }

    fn persist(&mut self, state: &mut Snapshot, _: u64) -> Result<()> {
        self.0.persist(state)
    }

    fn places(&self) -> Option<Vec<String>> {
        Some(self.0.places())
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

    fn persist(&mut self, state: &mut Snapshot, _: u64) -> Result<()> {
        self.0.persist(state)
    }

    fn places(&self) -> Option<Vec<String>> {
        Some(self.0.places())
    }
}
