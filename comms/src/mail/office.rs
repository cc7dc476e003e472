//! A group's post office on one rank: the two edges that carry all its mail, and who gets what arrives.
//!
//! What programs post goes on one edge, whose receiver stops while the other is backed up. What handlers post goes
//! on that other, whose receiver never stops. So mail cannot deadlock, and what handlers cannot send yet spills.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::panic::Location;
use std::rc::{Rc, Weak};

use bytes::Bytes;

use super::block::{ANSWERS, BLOCK_HEADER, Heading, Run};
use super::lanes::{BY_HANDLER, BY_PROGRAM, Lanes};
use crate::codec::{Encoded, Raw, field};
use crate::edge::{EdgeSender, EdgeSpec, Receiver};
use crate::engine::{Handler, Parcel};
use crate::error::error;
use crate::flow::{Label, Step};
use crate::protocol::segment::HEADER;
use crate::statistics::Activity;
use crate::{MpiBuffer, Network, Rank, Result, SpillQueue, TaskId};

/// The size of a block: large enough to make its cost small, and small enough to stay in the first-level cache.
const BLOCKS: (usize, usize) = (128, 16 << 10);
/// The numbers of handlers are below it, and tickets are from it on.
pub(super) const FIRST_TICKET: u32 = 1 << 31;

/// The answers that each rank has sent to one asker.
pub(super) type Inbox = RefCell<BTreeMap<Rank, SpillQueue>>;

/// The id of a stream's group, and its number there.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId(pub(super) u64, pub(super) u32);

/// A mail stream, as the office sees it.
pub(super) trait Stream {
    fn label(&self) -> &Rc<Label>;

    fn lanes(&self) -> &Lanes;

    /// Its id, and how often it has been changed, if it is a container.
    fn changes(&self) -> Option<(StreamId, u64)>;

    /// Keeps the run for later, if its handler may not have it now.
    fn set_aside(&self, from: Rank, run: Run<'_>) -> Result<bool>;

    /// Hands over what it has kept, if it may by now. False if it keeps some.
    fn release(&self) -> Result<bool>;
}

pub(super) struct Registered {
    pub(super) handler: Rc<Handler>,
    pub(super) stream: Rc<dyn Stream>,
    /// It is gone once the program can no longer post to the handler from this rank.
    pub(super) handle: Weak<()>,
}

pub(super) struct Office {
    pub(super) net: Network,
    pub(super) location: &'static Location<'static>,
    /// For each kind of poster.
    pub(super) edges: [EdgeSender<Bytes>; 2],
    /// The kind of poster that is running.
    pub(super) poster: Rc<Cell<usize>>,
    pub(super) block_size: usize,
    /// How often the group has been quiet.
    pub(super) epoch: Cell<u32>,
    /// The blocks that this rank has sent, and those that it has taken.
    pub(super) sent: Cell<u64>,
    pub(super) taken: Cell<u64>,
    /// Those that all ranks had taken, when they were last counted.
    pub(super) taken_by_all: Cell<u64>,
    pub(super) handlers: RefCell<BTreeMap<u32, Registered>>,
    pub(super) last_handler: Cell<u32>,
    pub(super) askers: RefCell<BTreeMap<u32, Rc<Inbox>>>,
    last_ticket: Cell<u32>,
    /// The streams that have begun a block for each kind of poster, and those that keep mail.
    pub(super) unsent: [RefCell<Vec<Rc<dyn Stream>>>; 2],
    pub(super) keeping: RefCell<Vec<Rc<dyn Stream>>>,
    /// Whether the program has returned, and the group been quiet for the last time.
    pub(super) has_ended: Cell<bool>,
    pub(super) answers: Cell<Vec<u8>>,
}

impl Office {
    pub(super) fn open(net: &Network, location: &'static Location<'static>) -> Result<Rc<Self>> {
        let (plan, own) = (net.plan(net.ranks())?, Rc::new(RefCell::new(Weak::new())));
        let spec = EdgeSpec::new("mail", &plan, &plan).named("mail").opened_at(location);
        let open = |poster| {
            let (edge, results) = spec.open(net, |_| Ok(Door { office: own.clone(), poster }))?;
            results.detach();
            Result::<_>::Ok(edge)
        };
        let edges = [open(BY_PROGRAM)?, open(BY_HANDLER)?];
        // A whole number of them fill a buffer.
        let buffer = edges[0].edge().common_fill - HEADER;
        let most = (net.engine.settings.least_memory() / 256 / net.ranks())
            .min(BLOCKS.1)
            .min(net.engine.settings.max_message)
            .max(1);
        let office = Rc::new(Self {
            net: net.clone(),
            location,
            block_size: (buffer / buffer.div_ceil(most)).saturating_sub(4).max(BLOCKS.0),
            edges,
            poster: Rc::default(),
            epoch: Cell::new(0),
            sent: Cell::new(0),
            taken: Cell::new(0),
            taken_by_all: Cell::new(0),
            handlers: RefCell::default(),
            last_handler: Cell::new(ANSWERS),
            askers: RefCell::default(),
            last_ticket: Cell::new(0),
            unsent: Default::default(),
            keeping: RefCell::default(),
            has_ended: Cell::new(false),
            answers: Cell::default(),
        });
        own.replace(Rc::downgrade(&office));
        for poster in [BY_PROGRAM, BY_HANDLER] {
            let own = Rc::downgrade(&office);
            let step = move || own.upgrade().map_or(Ok(Step::Done), |office| office.attend(poster));
            net.engine.add_chore(office.edges[0].edge().label.clone(), Box::new(step), false);
        }
        Ok(office)
    }

    /// What each pump does for one kind of poster.
    fn attend(&self, poster: usize) -> Result<Step> {
        if poster == BY_HANDLER && !self.keeping.borrow().is_empty() {
            self.release()?;
        }
        Ok(if self.send_unsent(poster)? { Step::Working } else { Step::Waiting })
    }

    pub(super) fn release(&self) -> Result<()> {
        for stream in self.keeping.take() {
            if !stream.release()? {
                self.note_keeping(stream);
            }
        }
        self.net.engine.forgive_overdrafts(None);
        Ok(())
    }

    pub(super) fn note_keeping(&self, stream: Rc<dyn Stream>) {
        list(&self.keeping, stream);
    }

    pub(super) fn note_unsent(&self, poster: usize, stream: Rc<dyn Stream>) {
        list(&self.unsent[poster], stream);
        self.net.engine.wake_chores();
    }

    /// Sends the blocks that have been begun, and says whether there were any. Only the pump calls it, so it
    /// never waits.
    pub(super) fn send_unsent(&self, poster: usize) -> Result<bool> {
        let streams = self.unsent[poster].take();
        for lanes in streams.iter().map(|stream| stream.lanes()) {
            while let Some(lane) = lanes.next_begun(poster) {
                lanes.close(lane).map_or(Ok(()), |block| self.send_from(lanes, lane, block))?;
            }
        }
        Ok(!streams.is_empty())
    }

    /// Sends a block that one of `lanes` has closed, and gives it back to them.
    #[track_caller]
    pub(super) fn send_from(&self, lanes: &Lanes, lane: usize, mut block: MpiBuffer) -> Result<()> {
        let size = block.size();
        self.send(lane, &mut block.space()[..size]).map(|()| lanes.recycle(block))
    }

    /// Sends a block, which starts with room for its header.
    #[track_caller]
    pub(super) fn send(&self, lane: usize, block: &mut [u8]) -> Result<()> {
        block[..BLOCK_HEADER].copy_from_slice(&self.epoch.get().to_le_bytes());
        self.edges[lane % 2].send(TaskId(self.net.rank().0), lane / 2, Raw(block))?;
        self.sent.update(|sent| sent + 1);
        Ok(())
    }

    pub(super) fn next_ticket(&self) -> u32 {
        loop {
            self.last_ticket.update(|last| last.wrapping_add(1) | FIRST_TICKET);
            if !self.askers.borrow().contains_key(&self.last_ticket.get()) {
                return self.last_ticket.get();
            }
        }
    }

    /// False if its sender has found the group quiet, and this rank has yet to.
    fn take_block(&self, from: Rank, mut block: &[u8]) -> Result<bool> {
        if field::read::<u32>(&mut block)? == self.epoch.get().wrapping_add(1) {
            return Ok(false);
        }
        self.taken.update(|taken| taken + 1);
        while !block.is_empty() {
            let run = Run::take(&mut block)?;
            if run.heading.handler == ANSWERS {
                self.keep_answers(from, run)?;
            } else if let (handler, stream) = self.registered(run.heading)?
                && !stream.set_aside(from, run)?
            {
                self.hand_over(&handler, stream.label(), from, run)?;
            }
        }
        Ok(true)
    }

    pub(super) fn registered(&self, heading: Heading) -> Result<(Rc<Handler>, Rc<dyn Stream>)> {
        let handlers = self.handlers.borrow();
        let found = handlers.get(&heading.handler).map(|it| (it.handler.clone(), it.stream.clone()));
        found.ok_or_else(|| error!(Usage, "mail has come for a mailbox that every rank has dropped"))
    }

    pub(super) fn hand_over(
        &self,
        handler: &Handler,
        label: &Rc<Label>,
        from: Rank,
        run: Run<'_>,
    ) -> Result<()> {
        let (engine, Heading { ticket, count, .. }) = (&self.net.engine, run.heading);
        let _timing = engine.timing(Activity::Receiver, Some(label));
        label.counters.handled(count.into(), run.records.len());
        let mut handler = handler.borrow_mut();
        let handler =
            handler.as_mut().ok_or_else(|| error!(Usage, "mail has come for {label} after its scope"))?;
        let poster = self.poster.replace(BY_HANDLER);
        let handled = engine.blame(label, || handler(Parcel { from, ticket, records: run.records }));
        self.poster.set(poster);
        handled
    }

    /// One who has stopped asking gets none.
    fn keep_answers(&self, from: Rank, run: Run<'_>) -> Result<()> {
        let Some(inbox) = self.askers.borrow().get(&run.heading.ticket).cloned() else { return Ok(()) };
        let budget = &self.edges[0].edge().budget;
        inbox.borrow_mut().entry(from).or_insert_with(|| SpillQueue::new(budget)).push_bytes(run.records)
    }
}

fn list(streams: &RefCell<Vec<Rc<dyn Stream>>>, stream: Rc<dyn Stream>) {
    let streams = &mut *streams.borrow_mut();
    if !streams.iter().any(|known| Rc::ptr_eq(known, &stream)) {
        streams.push(stream);
    }
}

/// The receiver of one of the two edges.
struct Door {
    office: Rc<RefCell<Weak<Office>>>,
    poster: usize,
}

impl Receiver<Bytes> for Door {
    type Output = ();

    fn receive_encoded(&mut self, source: TaskId, blocks: Encoded<'_, Bytes>) -> Result<usize> {
        let (Some(office), mut taken) = (self.office.borrow().upgrade(), 0) else { return Ok(0) };
        let (engine, limit) =
            (&office.net.engine, (self.poster == BY_PROGRAM).then(|| office.edges[BY_HANDLER].edge()));
        for block in blocks.iter() {
            if engine.has_overdrawn() || !office.take_block(Rank(source.0), block)? {
                break;
            }
            engine.forgive_overdrafts(limit);
            taken += 1;
        }
        Ok(taken)
    }

    fn into_output(self) {}

    fn may_wait_outside(&self) -> bool {
        false
    }
}
