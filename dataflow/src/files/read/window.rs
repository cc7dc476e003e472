//! The bytes that have been read and not yet parsed.

use std::io::{self, Read, Seek};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, bounded};

use super::stamp::Stored;

/// How many blocks a pipe's thread may read ahead.
const READ_AHEAD: usize = 4;
/// How long to wait for more of a record that is already longer than a block, before it is parsed
/// again from its start.
const PATIENCE: Duration = Duration::from_millis(1);

/// Where bytes come from.
pub(super) enum Feed {
    Range(Stored, Range<u64>),
    /// Decoded bytes, and the file that they come from unless it is a pipe.
    Stream(Box<dyn Read>, Option<Stored>),
    Thread(Receiver<io::Result<Vec<u8>>>),
}

impl Feed {
    /// Opens and reads a stream on a thread, because both may wait for ever. The thread ends at
    /// the stream's end, or at its first bytes after the feed is dropped.
    pub(super) fn on_thread(
        block: usize,
        open: impl FnOnce() -> io::Result<Box<dyn Read>> + Send + 'static,
    ) -> io::Result<Self> {
        let (sender, blocks) = bounded(READ_AHEAD);
        let pass_on = move |sender: &crossbeam_channel::Sender<_>| {
            let (mut stream, mut buffer) = (open()?, vec![0; block]);
            loop {
                match stream.read(&mut buffer) {
                    Ok(size) if size > 0 && sender.send(Ok(buffer[..size].to_vec())).is_ok() => {}
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    end => return end.map(drop),
                }
            }
        };
        let read = move || pass_on(&sender).or_else(|error| sender.send(Err(error)));
        std::thread::Builder::new().name("rankflow reader".to_owned()).spawn(read)?;
        Ok(Self::Thread(blocks))
    }
}

pub(super) struct Window {
    feed: Feed,
    block: usize,
    buffer: Vec<u8>,
    unparsed: Range<usize>,
    /// The offset of the first unparsed byte in the file, after decoding.
    pub(super) offset: u64,
    pub(super) is_last: bool,
}

impl Window {
    pub(super) fn new(feed: Feed, block: usize) -> Self {
        let offset = if let Feed::Range(_, range) = &feed { range.start } else { 0 };
        Self { feed, block, buffer: Vec::new(), unparsed: 0..0, offset, is_last: false }
    }

    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        &self.buffer[self.unparsed.clone()]
    }

    pub(super) fn consume(&mut self, size: usize) {
        self.unparsed.start += size;
        self.offset += size as u64;
    }

    /// How far it has come in the bytes as they are stored.
    pub(super) fn position(&mut self) -> io::Result<u64> {
        match &mut self.feed {
            Feed::Stream(_, Some(stored)) => stored.file.stream_position(),
            _ => Ok(self.offset),
        }
    }

    /// Whether [`fill`](Self::fill) may have something.
    pub(super) fn is_ready(&self) -> bool {
        let Feed::Thread(blocks) = &self.feed else { return true };
        let mut select = crossbeam_channel::Select::new();
        select.recv(blocks);
        select.try_ready().is_ok()
    }

    /// Reads a block, or as much again as is unparsed, so that a long record is parsed only a few
    /// times. False if a pipe has nothing yet.
    pub(super) fn fill(&mut self) -> io::Result<bool> {
        let kept = self.unparsed.len();
        let wanted = kept + kept.max(self.block);
        self.buffer.copy_within(self.unparsed.clone(), 0);
        self.unparsed = 0..kept;
        if self.buffer.len() > 4 * wanted {
            self.buffer.truncate(wanted);
            self.buffer.shrink_to_fit();
        }
        match &mut self.feed {
            Feed::Range(stored, range) => {
                let end = kept + (range.end - range.start).min((wanted - kept) as u64) as usize;
                self.buffer.resize(self.buffer.len().max(end), 0);
                let read = stored.file.read_exact_at(&mut self.buffer[kept..end], range.start);
                stored.check().and(read.map_err(explain_end))?;
                range.start += (end - kept) as u64;
                (self.unparsed.end, self.is_last) = (end, range.is_empty());
            }
            Feed::Stream(stream, stored) => {
                self.buffer.truncate(kept);
                let read = stream.take((wanted - kept) as u64).read_to_end(&mut self.buffer);
                stored.as_ref().map_or(Ok(()), Stored::check).and(read)?;
                (self.unparsed.end, self.is_last) = (self.buffer.len(), self.buffer.len() < wanted);
            }
            Feed::Thread(blocks) => {
                self.buffer.truncate(kept);
                while self.buffer.len() < wanted && !self.is_last {
                    match blocks.recv_timeout(if kept > self.block { PATIENCE } else { Duration::ZERO }) {
                        Ok(block) => self.buffer.extend(block?),
                        Err(RecvTimeoutError::Disconnected) => self.is_last = true,
                        Err(RecvTimeoutError::Timeout) => break,
                    }
                }
                self.unparsed.end = self.buffer.len();
            }
        }
        Ok(self.is_last || self.unparsed.end > kept)
    }
}

fn explain_end(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => io::Error::other("the file is shorter than its size says"),
        _ => error,
    }
}
