//! Lines for stdout. Rank 0 prints all of them, since a launcher cuts the output of one process
//! into that of another.

use std::cell::Cell;
use std::io::Write;

use rankflow_proto::control::Kind;
use rankflow_proto::{Line, Printed};

use super::{Engine, Wait};
use crate::{Context, Rank, Result};

/// A rank asks for a receipt after so many bytes, and waits while two are out.
const BETWEEN_RECEIPTS: usize = 64 << 10;
/// What a line takes beside its text, while it is on its way.
const OVERHEAD: usize = 64;

#[derive(Default)]
pub(super) struct Printing {
    since_receipt: Cell<usize>,
    receipts_out: Cell<u32>,
}

impl Engine {
    #[track_caller]
    pub(crate) fn print(&self, text: String) -> Result<()> {
        self.check_running()?;
        if self.here == Rank::ROOT || !self.links.borrow().transport.has_own_process() {
            return write(&text);
        }
        self.printing.since_receipt.update(|bytes| bytes + OVERHEAD + text.len());
        self.send_line(text, self.printing.since_receipt.get() >= BETWEEN_RECEIPTS)?;
        if self.is_pumping() { Ok(()) } else { self.await_receipts(1) }
    }

    /// Waits until rank 0 has printed all of this rank's lines.
    pub(super) fn finish_printing(&self) -> Result<()> {
        if self.printing.since_receipt.get() > 0 {
            self.send_line(String::new(), true)?;
        }
        self.await_receipts(0)
    }

    fn send_line(&self, text: String, wants_receipt: bool) -> Result<()> {
        if wants_receipt {
            self.printing.since_receipt.set(0);
            self.printing.receipts_out.update(|out| out + 1);
        }
        self.post(Rank::ROOT, Kind::Line(Line { text, wants_receipt }))
            .map_err(|error| self.fail_later(error))
    }

    #[track_caller]
    fn await_receipts(&self, most: u32) -> Result<()> {
        let what = || "rank 0 to print its lines".to_owned();
        self.block(None, Wait::Room(&what), || Ok(self.printing.receipts_out.get() <= most))
    }

    pub(super) fn handle_line(&self, from: Rank, line: &Line) -> Result<()> {
        write(&line.text)?;
        if line.wants_receipt { self.post(from, Kind::Printed(Printed {})) } else { Ok(()) }
    }

    pub(super) fn handle_printed(&self) {
        self.printing.receipts_out.update(|out| out.saturating_sub(1));
    }
}

fn write(text: &str) -> Result<()> {
    std::io::stdout().write_all(text.as_bytes()).context("cannot write to stdout")
}
