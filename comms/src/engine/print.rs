//! Lines for stdout. Rank 0 prints all of them, since a launcher cuts the output of one process
//! into that of another.

use std::collections::VecDeque;
use std::io::Write;

use rankflow_proto::control::Kind;
use rankflow_proto::{Lines, Printed};

use super::{Engine, Wait};
use crate::{Budget, Context, Rank, Result, SpillQueue};

/// The bytes that a rank may have on their way, of which each message counts for some beside its text.
const WINDOW: usize = 256 << 10;
const OVERHEAD: usize = 1 << 10;
/// What a receiver prints leaves when it returns, or in batches of this size.
const BATCH: usize = 32 << 10;

pub(super) struct Printing {
    /// Messages that rank 0 has not confirmed, and their part of the window.
    sent: VecDeque<Vec<u8>>,
    cost: usize,
    /// What has yet to leave. A receiver cannot wait for the window, so it spills.
    queued: SpillQueue,
}

impl Printing {
    pub(super) fn new(budget: &Budget) -> Self {
        Self { sent: VecDeque::new(), cost: 0, queued: SpillQueue::new(budget) }
    }

    fn next_block(&mut self) -> Result<Vec<u8>> {
        let block = self.queued.front()?.to_vec();
        self.queued.consume(block.len()).map(|()| block)
    }
}

impl Engine {
    #[track_caller]
    pub(crate) fn print(&self, line: &[u8]) -> Result<()> {
        self.check_running()?;
        let queued = self.printing.borrow_mut().queued.push_bytes(line);
        queued.map_err(|error| self.fail_later(error))?;
        self.pulse.printed.update(|bytes| bytes + line.len());
        let running = self.pulse.running.take();
        let may_batch = running.is_some() && self.pulse.printed.get() < BATCH;
        self.pulse.running.set(running);
        if !may_batch {
            self.send_lines()?;
        }
        if self.is_pumping() { Ok(()) } else { self.await_printing(|printing| printing.queued.is_empty()) }
    }

    /// Waits until rank 0 has printed all of this rank's lines.
    pub(super) fn finish_printing(&self) -> Result<()> {
        self.await_printing(|printing| printing.sent.is_empty())
    }

    /// After a failure, prints here what rank 0 never will.
    pub(super) fn print_leftovers(&self, has_root_read_all: bool) -> Result<()> {
        let printing = &mut *self.printing.borrow_mut();
        printing.sent.drain(..).filter(|_| !has_root_read_all).try_for_each(|text| write(&text))?;
        while !printing.queued.is_empty() {
            write(&printing.next_block()?)?;
        }
        Ok(())
    }

    pub(super) fn send_lines(&self) -> Result<()> {
        self.pulse.printed.set(0);
        let is_printer = self.here == Rank::ROOT || !self.links.borrow().transport.has_own_process();
        let printing = &mut *self.printing.borrow_mut();
        while printing.cost < WINDOW && !printing.queued.is_empty() {
            let text = printing.next_block()?;
            if is_printer {
                write(&text)?;
                continue;
            }
            printing.cost += OVERHEAD + text.len();
            printing.sent.push_back(text.clone());
            self.post(Rank::ROOT, Kind::Lines(Lines { text }))?;
        }
        Ok(())
    }

    #[track_caller]
    fn await_printing(&self, done: impl Fn(&Printing) -> bool) -> Result<()> {
        let what = || "rank 0 to print its lines".to_owned();
        self.block(None, Wait::Room(&what), || Ok(done(&self.printing.borrow())))
    }

    pub(super) fn handle_lines(&self, from: Rank, lines: &Lines) -> Result<()> {
        write(&lines.text).and_then(|()| self.post(from, Kind::Printed(Printed {})))
    }

    pub(super) fn handle_printed(&self) -> Result<()> {
        {
            let printing = &mut *self.printing.borrow_mut();
            printing.cost -= printing.sent.pop_front().map_or(0, |text| OVERHEAD + text.len());
        }
        self.send_lines()
    }
}

fn write(text: &[u8]) -> Result<()> {
    std::io::stdout().write_all(text).context("cannot write to stdout")
}
