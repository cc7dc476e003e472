//! The mail of one mailbox, service or container. What a rank posts to it arrives in order.

use std::cell::{Cell, RefCell};
use std::panic::Location;
use std::rc::{Rc, Weak};

use super::block::{BLOCK_HEADER, Heading, RUN_HEADER, Run};
use super::lanes::{BY_PROGRAM, Lanes, OpenRun};
use super::office::{Office, Stream, StreamId};
use crate::codec::{field, without_modules};
use crate::error::error;
use crate::flow::Label;
use crate::{Budget, Network, Rank, Result, SpillQueue};

/// What a visit does with the state behind a stream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Questions are answered meanwhile.
    Read,
    /// The same, and what it posts to the stream changes only how the entries are kept.
    Tidy,
    /// Nothing may be asked meanwhile.
    Write,
}

/// A handle to one.
#[derive(Clone)]
pub struct MailStream(pub(super) Rc<Shared>);

pub(super) struct Shared {
    own: Weak<Self>,
    pub(super) office: Rc<Office>,
    pub(super) label: Rc<Label>,
    pub(super) lanes: Lanes,
    /// What it is, in words that are the same on all ranks.
    name: String,
    budget: Budget,
    visit: Cell<Option<Access>>,
    /// Whether the program can tell when its handlers run.
    pub(super) is_watched: Cell<bool>,
    id: StreamId,
    /// For a container, a count that grows when this rank changes it.
    changes: Cell<Option<u64>>,
    /// Runs that have come too soon, each after its sender.
    kept: RefCell<SpillQueue>,
}

impl MailStream {
    /// A stream with no handlers yet, for a `kind` of thing whose type is `T`. Every rank of the group opens
    /// it, gives it the same addresses, and then [waits](Self::quiet).
    ///
    /// # Errors
    /// If the job has failed, or the call comes from inside a handler.
    #[track_caller]
    pub fn open<T>(net: &Network, kind: &str) -> Result<Self> {
        let office = Office::of(net)?;
        let label = Rc::new(net.engine.label(&net.group, kind, None, Location::caller()));
        let budget = net.budget().of(label.counters.clone());
        let number = office.last_handler.get() + 1;
        let name = format!("{} number {number}", without_modules(std::any::type_name::<T>()));
        label.counters.routes_to(1, net.ranks());
        Ok(Self(Rc::new_cyclic(|own| Shared {
            own: own.clone(),
            lanes: Lanes::new(net.ranks(), office.block_size, &budget, label.clone()),
            kept: RefCell::new(SpillQueue::new(&budget)),
            visit: Cell::new(None),
            changes: Cell::new(None),
            id: StreamId(net.group.id, number),
            is_watched: Cell::new(false),
            office,
            label,
            name,
            budget,
        })))
    }

    /// The same for a container, which [`Network::containers`] lists.
    ///
    /// # Errors
    /// As [`open`](Self::open).
    #[track_caller]
    pub fn of_container<T>(net: &Network, kind: &str) -> Result<Self> {
        Self::open::<T>(net, kind).inspect(|stream| stream.0.changes.set(Some(0)))
    }

    /// What tells it from the rank's others.
    pub fn id(&self) -> StreamId {
        self.0.id
    }

    /// The group that it is on.
    #[inline]
    pub fn net(&self) -> &Network {
        &self.0.office.net
    }

    /// The rank's budget, for the state behind it. The profile shows what that takes.
    pub fn budget(&self) -> &Budget {
        &self.0.budget
    }

    /// Notes that it has a handler of the program's, which must not run just after the group has been quiet.
    pub fn watch(&self) {
        self.0.is_watched.set(true);
    }

    /// [`Network::quiet`], as a part of the collective call `call`.
    ///
    /// # Errors
    /// As that, or if another rank is in another call.
    #[track_caller]
    pub fn quiet(&self, call: &str) -> Result<()> {
        self.0.office.wait_for_quiet(&format!("`{call}` of {}", self.0.name), Location::caller())
    }

    /// # Errors
    /// If it is being [visited](Self::visit), and so cannot take the collective call `call`.
    pub fn check_unvisited(&self, call: &str) -> Result<()> {
        if self.0.visit.get().is_none() {
            return Ok(());
        }
        Err(error!(Usage, "`{call}` cannot be called on {} while that is being visited", self.0.label))
    }

    /// Runs `body` on every rank, while the group is otherwise quiet and this stream's handlers change
    /// nothing. What is posted to them meanwhile is handled after it, before this returns.
    ///
    /// # Errors
    /// As [`quiet`](Self::quiet), if `body` fails, or if it is inside another visit of the same stream.
    #[track_caller]
    pub fn visit<R>(&self, call: &str, access: Access, body: impl FnOnce() -> Result<R>) -> Result<R> {
        self.check_unvisited(call)?;
        self.quiet(call)?;
        self.0.visit.set(Some(access));
        self.0.changes.update(|changes| changes.map(|changes| changes + u64::from(access == Access::Write)));
        // The other ranks would wait for the rest of the call.
        let value = body().map_err(|error| self.net().fail(error))?;
        self.quiet(call)?;
        self.0.visit.set(None);
        self.quiet(call).map(|()| value)
    }
}

impl Shared {
    /// Lets a lane's cursor write `size` bytes of `run`. False if that is too much for a block; the lane is
    /// then empty.
    #[cold]
    #[inline(never)]
    #[track_caller]
    pub(super) fn make_room(&self, lane: usize, run: OpenRun, size: usize) -> Result<bool> {
        self.check_post(lane, run.heading)?;
        loop {
            match self.lanes.close(lane) {
                // That may pump, and so begin another block.
                Some(block) if !self.lanes.fits(block.size(), size) => {
                    self.office.send_from(&self.lanes, lane, block)?
                }
                None if !self.lanes.fits(0, size) => return Ok(false),
                block => {
                    self.lanes.open(lane, block, run);
                    self.own.upgrade().into_iter().for_each(|own| self.office.note_unsent(lane % 2, own));
                    return Ok(true);
                }
            }
        }
    }

    #[track_caller]
    fn check_post(&self, lane: usize, heading: Heading) -> Result<()> {
        let (net, is_question) = (&self.office.net, heading.ticket != 0);
        net.engine.check_running().and_then(|()| net.member(Rank::new(lane / 2)))?;
        if self.office.has_ended.get() {
            let advice = "`quiet` waits only for its own group, so call it on each that mail passes through, in that order";
            return Err(error!(
                Usage,
                "a handler of another group has posted to {} after the program's end; {advice}", self.label
            ));
        }
        let is_change = !is_question && self.visit.get() != Some(Access::Tidy);
        self.changes.update(|changes| changes.map(|changes| changes + u64::from(is_change)));
        if is_question && self.visit.get() == Some(Access::Write) {
            return Err(error!(Usage, "{} cannot be read while it is being changed in place", self.label));
        }
        if lane % 2 == BY_PROGRAM {
            net.engine.resume_mail();
            if let Some(reason) = net.engine.mail_refusal().filter(|_| !is_question) {
                return Err(error!(Usage, "cannot post to {}: {reason}", self.label));
            }
        }
        Ok(())
    }

    /// Sends one record as a block of its own.
    #[cold]
    #[track_caller]
    pub(super) fn send_large(
        &self,
        lane: usize,
        heading: Heading,
        size: usize,
        write: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        self.office.net.engine.settings.check_size(size)?;
        let mut block = vec![0; BLOCK_HEADER + RUN_HEADER + size];
        write(&mut block[BLOCK_HEADER + RUN_HEADER..])?;
        Run::seal(&mut block[BLOCK_HEADER..], Heading { count: 1, ..heading });
        self.label.counters.sent(1, size);
        self.office.send(lane, &mut block)
    }

    fn is_resting(&self) -> bool {
        self.is_watched.get() && self.office.net.engine.is_mail_resting()
    }

    fn hand_over_kept(&self) -> Result<()> {
        let kept = &mut *self.kept.borrow_mut();
        while let mut rest @ [_, ..] = kept.front()? {
            let size = rest.len();
            while !rest.is_empty() {
                let (from, run) = (Rank(field::read::<u32>(&mut rest)?), Run::take(&mut rest)?);
                self.office.hand_over(&self.office.registered(run.heading)?.0, &self.label, from, run)?;
            }
            kept.consume(size)?;
        }
        Ok(())
    }
}

impl Stream for Shared {
    fn label(&self) -> &Rc<Label> {
        &self.label
    }

    fn lanes(&self) -> &Lanes {
        &self.lanes
    }

    fn changes(&self) -> Option<(StreamId, u64)> {
        self.changes.get().map(|changes| (self.id, changes))
    }

    fn set_aside(&self, from: Rank, run: Run<'_>) -> Result<bool> {
        match (self.visit.get(), run.is_of_questions()) {
            (Some(_), true) => return Ok(false),
            // A question must see what its asker has posted before it.
            (None, is_question) if is_question || !self.is_resting() => {
                return self.hand_over_kept().map(|()| false);
            }
            _ => {}
        }
        self.kept.borrow_mut().push(size_of::<u32>() + RUN_HEADER + run.records.len(), |block| {
            field::append::<u32>(&from.0, block)?;
            let start = block.len();
            block.resize(start + RUN_HEADER, 0);
            block.extend_from_slice(run.records);
            Run::seal(&mut block[start..], run.heading);
            Ok(())
        })?;
        self.own.upgrade().into_iter().for_each(|own| self.office.note_keeping(own));
        Ok(true)
    }

    fn release(&self) -> Result<bool> {
        let may = self.visit.get().is_none() && !self.is_resting();
        if may { self.hand_over_kept() } else { Ok(()) }.map(|()| may)
    }
}
