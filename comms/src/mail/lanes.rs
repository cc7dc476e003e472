//! Where the records of one mail stream are gathered into blocks.
//!
//! Each rank has two lanes: one for what the program posts, and one for what handlers do. Only the first ever waits.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::block::{BLOCK_HEADER, Heading, RUN_HEADER, Run};
use crate::flow::Label;
use crate::memory::Cursor;
use crate::{Budget, MpiBuffer, Reservation, TaskId};

pub(super) const BY_PROGRAM: usize = 0;
pub(super) const BY_HANDLER: usize = 1;

#[inline(always)]
pub(super) fn lane_to(rank: usize, poster: usize) -> usize {
    2 * rank + poster
}

/// The run that a lane's cursor writes.
#[derive(Clone, Copy, Default)]
pub(super) struct OpenRun {
    pub(super) heading: Heading,
    /// The size of each record, unless they carry their lengths.
    pub(super) stride: Option<usize>,
}

impl OpenRun {
    /// What a cursor knows its writer by. Tickets and the numbers of handlers never meet.
    pub(super) fn writer(heading: Heading) -> TaskId {
        TaskId(if heading.ticket == 0 { heading.handler } else { heading.ticket })
    }
}

pub(super) struct Lanes {
    pub(super) cursors: Rc<[Cursor]>,
    /// Each lane's run, and where in its block that starts.
    runs: Box<[Cell<(OpenRun, usize)>]>,
    /// The lanes of each kind of poster that have begun a block since they were last listed.
    begun: [RefCell<Vec<usize>>; 2],
    is_listed: Box<[Cell<bool>]>,
    spares: RefCell<Vec<MpiBuffer>>,
    block_size: usize,
    memory: RefCell<Reservation>,
    label: Rc<Label>,
}

impl Lanes {
    pub(super) fn new(ranks: usize, block_size: usize, budget: &Budget, label: Rc<Label>) -> Self {
        let lanes = 0..2 * ranks;
        Self {
            cursors: lanes.clone().map(|_| Cursor::new()).collect(),
            runs: lanes.clone().map(|_| Cell::default()).collect(),
            begun: Default::default(),
            is_listed: lanes.clone().map(|_| Cell::default()).collect(),
            spares: RefCell::default(),
            block_size,
            memory: RefCell::new(budget.charge(lanes.len() * (size_of::<Cursor>() + size_of::<OpenRun>()))),
            label,
        }
    }

    /// Whether a record of `size` bytes fits after `used` bytes of a block.
    pub(super) fn fits(&self, used: usize, size: usize) -> bool {
        size.saturating_add(used.max(BLOCK_HEADER) + RUN_HEADER) <= self.block_size
    }

    /// Ends a lane's run, and takes its block.
    pub(super) fn close(&self, lane: usize) -> Option<MpiBuffer> {
        let (mut block, framed) = self.cursors[lane].detach()?;
        let ((OpenRun { heading, stride }, start), end) = (self.runs[lane].get(), block.size());
        let bytes = end - start - RUN_HEADER;
        let count = stride.map_or(framed, |stride| bytes / stride);
        Run::seal(&mut block.space()[start..end], Heading { count: count as u32, ..heading });
        self.label.counters.sent(count as u64, bytes);
        Some(block)
    }

    /// Starts a run in `block`, or else in a new one.
    pub(super) fn open(&self, lane: usize, block: Option<MpiBuffer>, run: OpenRun) {
        let mut block = block.unwrap_or_else(|| self.new_block());
        let start = block.size();
        block.set_size(start + RUN_HEADER);
        self.runs[lane].set((run, start));
        self.cursors[lane].attach(block, self.block_size, OpenRun::writer(run.heading));
        if !self.is_listed[lane].replace(true) {
            self.begun[lane % 2].borrow_mut().push(lane);
        }
    }

    fn new_block(&self) -> MpiBuffer {
        let mut block = self.spares.borrow_mut().pop().unwrap_or_else(|| {
            self.memory.borrow_mut().grow(self.block_size);
            MpiBuffer::with_capacity(self.block_size)
        });
        block.set_size(BLOCK_HEADER);
        block
    }

    pub(super) fn recycle(&self, block: MpiBuffer) {
        self.spares.borrow_mut().push(block);
    }

    /// Gives back the memory of the blocks that are not in use.
    pub(super) fn shrink(&self) {
        self.memory.borrow_mut().shrink(self.spares.take().len() * self.block_size);
    }

    /// A lane of `poster` that may have a block.
    pub(super) fn next_begun(&self, poster: usize) -> Option<usize> {
        self.begun[poster].borrow_mut().pop().inspect(|&lane| self.is_listed[lane].set(false))
    }
}
