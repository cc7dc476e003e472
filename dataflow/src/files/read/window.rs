//! The bytes that have been read and not yet parsed.

use std::cell::RefCell;
use std::io::{self, Read};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, bounded};

use super::tail::Tail;
use crate::files::stamp::Stored;

/// How many blocks a thread may read ahead.
const READ_AHEAD: usize = 4;
/// How long to wait for more of a record that is already longer than a block, before it is parsed
/// again from its start.
const PATIENCE: Duration = Duration::from_millis(1);

/// Where bytes come from.
pub(super) enum Feed {
    Range(Arc<Stored>, Range<u64>),
    Stream(Box<dyn Read>),
    Growing(Rc<RefCell<Tail>>),
    /// An empty block is the end. The feed waits for the blocks of a file, but not for a pipe's.
    Thread {
        blocks: Receiver<io::Result<Vec<u8>>>,
        is_pipe: bool,
    },
}

impl Feed {
    /// Opens and reads a stream on a thread, because a pipe may wait for ever, and unpacking can
    /// run beside the parsing. The thread ends at the stream's end, or at its first bytes after
    /// the feed is dropped.
    pub(super) fn on_thread(
        block: usize,
        is_pipe: bool,
        open: impl FnOnce() -> io::Result<Box<dyn Read + Send>> + Send + 'static,
    ) -> io::Result<Self> {
        let (sender, blocks) = bounded(READ_AHEAD);
        let pass_on = move |sender: &crossbeam_channel::Sender<_>| {
            let (mut stream, mut buffer) = (open()?, vec![0; block]);
            loop {
                match stream.read(&mut buffer) {
                    Ok(size) if sender.send(Ok(buffer[..size].to_vec())).is_ok() && size > 0 => {}
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    end => return end.map(drop),
                }
            }
        };
        let read = move || pass_on(&sender).or_else(|error| sender.send(Err(error)));
        std::thread::Builder::new().name("rankflow reader".to_owned()).spawn(read)?;
        Ok(Self::Thread { blocks, is_pipe })
    }
}

pub(super) struct Window {
    feed: Feed,
    block: usize,
    buffer: Vec<u8>,
    unparsed: Range<usize>,
    /// The offset of the first unparsed byte in the file, after decoding.
    pub(super) offset: u64,
    first_offset: u64,
    pub(super) is_last: bool,
    /// Whether it keeps what has been parsed, to be [rewound](Self::rewound).
    pub(super) keeps_all: bool,
}

impl Window {
    pub(super) fn new(feed: Feed, block: usize) -> Self {
        let offset = if let Feed::Range(_, range) = &feed { range.start } else { 0 };
        Self {
            feed,
            block,
            buffer: Vec::new(),
            unparsed: 0..0,
            offset,
            first_offset: offset,
            is_last: false,
            keeps_all: false,
        }
    }

    /// With all its bytes in it, which are at `offset` in their file.
    pub(super) fn holding(bytes: Vec<u8>, offset: u64) -> Self {
        let empty = Self::new(Feed::Stream(Box::new(io::empty())), 0);
        Self { unparsed: 0..bytes.len(), buffer: bytes, offset, is_last: true, ..empty }
    }

    pub(super) fn rewound(self) -> Self {
        Self { unparsed: 0..self.unparsed.end, offset: 0, keeps_all: false, ..self }
    }

    /// Drops all before `offset` without reading it. False if its feed cannot.
    pub(super) fn jump_to(&mut self, offset: u64) -> bool {
        let Feed::Range(_, range) = &mut self.feed else { return false };
        range.start = offset.min(range.end);
        (self.unparsed, self.offset, self.is_last) = (0..0, offset, false);
        true
    }

    /// Drops `byte` if it is the very last.
    pub(super) fn drop_last(&mut self, byte: u8) {
        self.unparsed.end -= usize::from(self.is_last && self.bytes().last() == Some(&byte));
    }

    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        &self.buffer[self.unparsed.clone()]
    }

    pub(super) fn consume(&mut self, size: usize) {
        self.unparsed.start += size;
        self.offset += size as u64;
    }

    pub(super) fn consumed(&self) -> u64 {
        self.offset - self.first_offset
    }

    /// Whether [`fill`](Self::fill) may have something.
    pub(super) fn is_ready(&self) -> bool {
        let Feed::Thread { blocks, is_pipe: true } = &self.feed else { return true };
        let mut select = crossbeam_channel::Select::new();
        select.recv(blocks);
        select.try_ready().is_ok()
    }

    /// Reads a block, or as much again as is unparsed, so that a long record is parsed only a few
    /// times. False if a pipe has nothing yet.
    pub(super) fn fill(&mut self) -> io::Result<bool> {
        if self.is_last {
            return Ok(true);
        }
        let dropped = if self.keeps_all { 0 } else { self.unparsed.start };
        let kept = self.unparsed.end - dropped;
        let wanted = kept + kept.max(self.block);
        self.buffer.copy_within(dropped..self.unparsed.end, 0);
        self.unparsed = self.unparsed.start - dropped..kept;
        if self.buffer.len() > 4 * wanted {
            self.buffer.truncate(wanted);
            self.buffer.shrink_to_fit();
        }
        match &mut self.feed {
            Feed::Range(stored, range) => {
                let end = kept + (range.end - range.start).min((wanted - kept) as u64) as usize;
                self.buffer.resize(self.buffer.len().max(end), 0);
                stored.read_exact_at(&mut self.buffer[kept..end], range.start)?;
                range.start += (end - kept) as u64;
                (self.unparsed.end, self.is_last) = (end, range.is_empty());
            }
            Feed::Growing(tail) => {
                self.buffer.truncate(kept);
                self.is_last = tail.borrow_mut().read(wanted - kept, &mut self.buffer)?;
                self.unparsed.end = self.buffer.len();
                // A folder may have many files that are quiet.
                if self.buffer.len() == kept {
                    self.buffer.shrink_to_fit();
                }
            }
            Feed::Stream(stream) => {
                self.buffer.truncate(kept);
                stream.take((wanted - kept) as u64).read_to_end(&mut self.buffer)?;
                (self.unparsed.end, self.is_last) = (self.buffer.len(), self.buffer.len() < wanted);
            }
            Feed::Thread { blocks, is_pipe } => {
                self.buffer.truncate(kept);
                let patience = match is_pipe {
                    true if kept > self.block => PATIENCE,
                    true => Duration::ZERO,
                    false => Duration::MAX,
                };
                while self.buffer.len() < wanted && !self.is_last {
                    let block = match blocks.recv_timeout(patience) {
                        Ok(block) => block?,
                        Err(RecvTimeoutError::Disconnected) => {
                            return Err(io::Error::other("its decoder has failed"));
                        }
                        Err(RecvTimeoutError::Timeout) => break,
                    };
                    self.is_last = block.is_empty();
                    self.buffer.extend(block);
                }
                self.unparsed.end = self.buffer.len();
            }
        }
        Ok(self.is_last || self.unparsed.end > kept)
    }
}
