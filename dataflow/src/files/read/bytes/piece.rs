//! One task's part of one file, and where in the file its records start and end.

use std::cell::OnceCell;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::rc::Rc;

use super::decode::Decoding;
use super::parser::{Limits, Parser};
use super::store::{Mark, Store};
use crate::files::line_counter::LineCounter;
use crate::files::read::options::Options;
use crate::files::read::window::{Feed, Window};
use crate::files::{Format, InputFile, Split, bgzf, block_size};
use crate::{Context, Error, Network, Result, Step};

/// From this size on, a file is worth a thread to unpack it.
const WORTH_A_THREAD: u64 = 256 << 10;

/// What all pieces of a source share on one rank.
pub(in crate::files::read) struct Common<F> {
    pub(in crate::files::read) net: Network,
    format: F,
    pub(in crate::files::read) options: Options,
    /// The format that has read the first header.
    pub(super) first: Rc<OnceCell<F>>,
}

impl<F: Format> Common<F> {
    pub(in crate::files::read) fn new(net: &Network, format: &F, options: &Options) -> Rc<Self> {
        Rc::new(Self {
            net: net.clone(),
            format: format.clone(),
            options: options.clone(),
            first: Rc::default(),
        })
    }

    /// A parser of a whole file, which counts its lines.
    pub(in crate::files::read) fn parser_on(
        &self,
        file: Rc<InputFile>,
        decoding: Decoding,
        window: Window,
    ) -> Parser<F> {
        let limits = Limits { block: block_size(&self.net), max_record: self.options.max_record };
        let mut format = self.format.clone();
        format.in_file(&file.to_string(), &file.keys());
        Parser {
            decoding,
            file,
            format,
            limits,
            window,
            store: None,
            origin: Mark::default(),
            lines: Some(LineCounter::default()),
            is_in_header: true,
            has_leftovers: false,
            joins_lines: false,
            slack: 0,
            first: self.first.clone(),
            has_followed: false,
        }
    }
}

/// Where two tasks' byte ranges meet.
#[derive(Clone, Copy, Default)]
pub(super) struct Cut {
    pub(super) offset: u64,
    /// Of the format's scanner.
    pub(super) state: u8,
    /// Those between the header and the cut, if the format needs lines.
    pub(super) lines: LineCounter,
}

/// A split of a file of some [`Format`].
#[derive(Clone)]
pub struct Piece<F> {
    pub(super) common: Rc<Common<F>>,
    pub(super) file: Rc<InputFile>,
    /// `None` for the whole file.
    pub(super) cuts: Option<Range<Cut>>,
}

impl<F: Format> Piece<F> {
    pub(super) fn open(&self) -> Result<Parser<F>> {
        let Some(cuts) = &self.cuts else { return self.open_start() };
        let (mut parser, store, first) = self.after_header()?;
        let header_lines = parser.lines.take();
        let (cut, start) = parser.record_after(&store, cuts.start, first)?;
        let (_, end) = parser.record_after(&store, cuts.end, first)?;
        if !store.is_bgzf && start.offset() > end.offset() {
            return parser.locate(0, Err(Error::msg("the format found its records' starts out of order")));
        }
        if let Some(lines) = header_lines {
            let skipped =
                store.count_lines(F::CONTENT, cut..start).with_context(|| self.file.cannot_read())?;
            parser.lines = Some(lines.then(F::CONTENT, cuts.start.lines).then(F::CONTENT, skipped));
        }
        parser.seek(&store, start..end).map(|()| parser)
    }

    /// The scanner's state at its end for each state at its start, and its lines if they are needed.
    pub(super) fn survey(&self, cuts: &Range<Cut>, states: u8) -> Result<(Vec<u8>, LineCounter)> {
        let (mut parser, store, first) = self.after_header()?;
        let (start, end) = (parser.mark(&store, cuts.start, first)?, parser.mark(&store, cuts.end, first)?);
        let after_header = Mark::default().plus(first);
        parser.seek(&store, start.unwrap_or(after_header)..end.unwrap_or(after_header))?;
        parser.lines = F::NEEDS_LINES.then(LineCounter::default);
        let mut ends: Vec<u8> = (0..states).collect();
        while !parser.window.is_last {
            parser.window.fill().with_context(|| self.file.cannot_read())?;
            // Most states soon merge, and then share the work.
            let mut known = vec![None; states.into()];
            for state in &mut ends {
                let scan = || parser.format.scan(*state, parser.window.bytes());
                *state = *known[usize::from(*state)].get_or_insert_with(scan);
            }
            parser.consume(parser.window.bytes().len());
            self.common.net.progress()?;
        }
        Ok((ends, parser.lines.unwrap_or_default()))
    }

    /// With the offset at which the header ends.
    fn after_header(&self) -> Result<(Parser<F>, Store, u64)> {
        let mut parser = self.open_start()?;
        while parser.seek_header()? != Step::Done {}
        let (store, first) =
            (parser.store.clone().expect("a file that is cut is no pipe"), parser.window.offset);
        Ok((parser, store, first))
    }

    fn open_start(&self) -> Result<Parser<F>> {
        let Common { net, options, .. } = &*self.common;
        let (decoding, block) = (Decoding::of(F::CONTENT, self.file.path(), options)?, block_size(net));
        let parser_on = |window| self.common.parser_on(self.file.clone(), decoding, window);
        let begun = options.begun.borrow_mut().extract_if(.., |(path, _)| path == self.file.path()).next();
        if let Some((_, window)) = begun {
            return Ok(Parser { has_leftovers: true, ..parser_on(window) });
        }
        let (feed, store) = self.feed(decoding, block).with_context(|| self.file.cannot_read())?;
        let is_plain = matches!(feed, Feed::Range(..)) || self.cuts.is_some();
        let parser = parser_on(Window::new(feed, block));
        Ok(Parser { store, lines: parser.lines.filter(|_| F::NEEDS_LINES || !is_plain), ..parser })
    }

    fn feed(&self, decoding: Decoding, block: usize) -> io::Result<(Feed, Option<Store>)> {
        // The timing of a thread would not replay in the simulator.
        let has_threads = !self.common.net.is_simulated();
        let Some(size) = self.file.size() else {
            let (path, is_stdin) = (self.file.path().to_owned(), self.file.is_stdin());
            let open = move || {
                decoding.apply(if is_stdin { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
            };
            return Ok((
                if has_threads { Feed::on_thread(block, true, open)? } else { Feed::Stream(open()?) },
                None,
            ));
        };
        let stored = self.file.stored()?;
        let head = stored.bytes_at(0, bgzf::HEADER)?;
        let store = Store { stored: stored.clone(), is_bgzf: decoding.is_bgzf(&head) };
        if store.is_bgzf {
            bgzf::check_end(&stored)?;
        }
        // Files such as those of /proc claim to be empty, and have to be read to their end.
        let open = move || decoding.apply(Box::new(stored.stream(0..u64::MAX)) as Box<dyn Read + Send>);
        let feed = if self.cuts.is_some() || (size > 0 && !decoding.changes(&head)) {
            store.feed(Mark::default()..store.end())?
        } else if has_threads && size >= WORTH_A_THREAD {
            Feed::on_thread(block, false, open)?
        } else {
            Feed::Stream(open()?)
        };
        Ok((feed, Some(store)))
    }
}

impl<F: Format> Parser<F> {
    fn mark(&self, store: &Store, cut: Cut, first: u64) -> Result<Option<Mark>> {
        store.mark(cut.offset, first).with_context(|| self.file.cannot_read())
    }

    /// Where `cut` is, and where the records after it start, in a file whose first record is at
    /// `first`. The tasks on both sides of a cut ask this, so no record is lost or doubled.
    fn record_after(&mut self, store: &Store, cut: Cut, first: u64) -> Result<(Mark, Mark)> {
        let Some(mark) = self.mark(store, cut, first)? else {
            return Ok([Mark::default().plus(first); 2].into());
        };
        if mark.stored == store.end().stored {
            return Ok((mark, mark));
        } else if let Split::Every(stride) = self.format.split() {
            let start = first + (mark.stored - first).next_multiple_of(stride.max(1) as u64);
            return Ok((mark, Mark::at(start.min(store.end().stored))));
        }
        self.seek(store, mark..store.end())?;
        while !self.window.is_last {
            self.fill()?;
            if let Some(start) = self.format.next_record(cut.state, self.window.bytes()) {
                return Ok((mark, mark.plus(start.min(self.window.bytes().len()) as u64)));
            }
        }
        Ok((mark, store.end()))
    }

    fn seek(&mut self, store: &Store, range: Range<Mark>) -> Result<()> {
        self.origin = if store.is_bgzf { range.start } else { Mark::default() };
        self.window =
            Window::new(store.feed(range).with_context(|| self.file.cannot_read())?, self.limits.block);
        self.has_leftovers = false;
        Ok(())
    }
}
