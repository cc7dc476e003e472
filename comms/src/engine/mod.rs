//! The engine of one rank: it owns the transport and the open edges, and runs the protocol.

mod chores;
mod conclude;
mod control;
mod links;
mod observe;
mod pump;
mod twins;
mod wait;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use hashbrown::HashMap;
use rankflow_proto::EdgeDescriptor;

pub(crate) use links::Links;
pub use links::Traffic;
pub(crate) use wait::Wait;

use crate::edge::{Edge, Inbox, Outbox};
use crate::error::error;
use crate::protocol::mark::Merges;
use crate::protocol::routes::Routes;
use crate::protocol::segment::Segment;
use crate::statistics::{Activity, Ledger, Meters, Stopwatch};
use crate::transport::{Layout, Transport};
use crate::{Budget, Rank, Result, Settings, SpillQueue};
use control::Control;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// The program's own code is running.
    Idle,
    Pumping,
    /// The job has failed or ended.
    Stopped,
}

pub(crate) struct Engine {
    pub(crate) here: Rank,
    pub(crate) layout: Layout,
    pub(crate) settings: Settings,
    pub(crate) routes: Routes,
    pub(crate) budget: Budget,
    pub(crate) links: RefCell<Links>,
    /// The memory of the last large record, for the next.
    pub(crate) spare_record: Cell<Vec<u8>>,
    control: RefCell<Control>,
    merges: RefCell<Merges>,
    phase: Cell<Phase>,

    outboxes: RefCell<BTreeMap<u32, Rc<Outbox>>>,
    inboxes: RefCell<BTreeMap<u32, Rc<Inbox>>>,
    /// Segments of edges that other ranks have opened and this one has not.
    unopened: RefCell<HashMap<u32, SpillQueue>>,
    /// The ends that have work. The pump looks at no others, so idle edges cost it nothing.
    busy_outboxes: RefCell<VecDeque<Rc<Outbox>>>,
    busy_inboxes: RefCell<VecDeque<Rc<Inbox>>>,

    chores: RefCell<VecDeque<chores::Chore>>,

    /// The edge whose receiver is running, or was when the rank failed.
    receiving: Cell<Option<Rc<Edge>>>,
    /// The edges that the running receiver has overdrawn.
    overdrawn: RefCell<Vec<Rc<Outbox>>>,
    /// The first edge whose handle was dropped too soon.
    abandoned: RefCell<Option<Rc<Edge>>>,

    /// Counts what receivers and blocking calls do. With the links' activity it shows progress.
    work: Cell<u64>,
    /// Whether a receiver in the last pump may have been waiting for something outside the job.
    waits_outside: Cell<bool>,
    last_pump: Cell<Duration>,
    moves_at_last_pump: Cell<u64>,
    stall: Cell<wait::Stall>,

    started: Duration,
    /// `None` unless the job is profiled.
    stopwatch: Option<RefCell<Stopwatch>>,
    ledger: RefCell<Ledger>,
    pub(crate) meters: RefCell<Meters>,
    pub(crate) buffers_read: Cell<u64>,
}

impl Engine {
    pub(crate) fn new(transport: Box<dyn Transport>, settings: Settings, build: u64) -> Self {
        let layout = transport.layout();
        let budget = Budget::new(&settings);
        let routes = Routes::new(layout.ranks(), settings.relay_above);
        Self {
            here: layout.here,
            started: transport.now(),
            stopwatch: settings.profile.as_ref().map(|_| RefCell::new(Stopwatch::new(layout.ranks()))),
            ledger: RefCell::default(),
            meters: RefCell::default(),
            buffers_read: Cell::new(0),
            control: RefCell::new(Control::new(&layout, &settings, build)),
            links: RefCell::new(Links::new(transport, &layout, &settings, &budget)),
            layout,
            settings,
            routes,
            budget,
            spare_record: Cell::default(),
            merges: RefCell::default(),
            phase: Cell::new(Phase::Idle),
            outboxes: RefCell::default(),
            inboxes: RefCell::default(),
            unopened: RefCell::default(),
            busy_outboxes: RefCell::default(),
            busy_inboxes: RefCell::default(),
            chores: RefCell::default(),
            receiving: Cell::new(None),
            overdrawn: RefCell::default(),
            abandoned: RefCell::default(),
            work: Cell::new(0),
            waits_outside: Cell::new(false),
            last_pump: Cell::default(),
            moves_at_last_pump: Cell::new(0),
            stall: Cell::default(),
        }
    }

    #[inline]
    pub(crate) fn is_pumping(&self) -> bool {
        self.phase.get() == Phase::Pumping
    }

    #[inline]
    pub(crate) fn check_running(&self) -> Result<()> {
        if self.phase.get() == Phase::Stopped { Err(self.stopped()) } else { Ok(()) }
    }

    /// Checks that the call is the program's, and not a receiver's.
    #[inline]
    pub(crate) fn check_idle(&self) -> Result<()> {
        if self.is_pumping() {
            return Err(error!(Usage, "a receiver cannot wait, pump or open an operation"));
        }
        self.check_running()
    }

    /// Whether the pump has nothing to do until another rank sends something.
    #[inline]
    fn is_quiet(&self) -> bool {
        self.busy_outboxes.borrow().is_empty()
            && self.busy_inboxes.borrow().is_empty()
            && self.chores.borrow().is_empty()
            && self.links.borrow().is_empty()
    }

    pub(crate) fn last_pump(&self) -> Duration {
        self.last_pump.get()
    }

    #[inline]
    pub(crate) fn note_work(&self) {
        self.work.update(|work| work + 1);
    }

    pub(crate) fn note_outside_wait(&self) {
        self.waits_outside.set(true);
    }

    /// A number that grows whenever this rank gets anything done.
    #[inline]
    fn activity(&self) -> u64 {
        self.work.get() + self.links.borrow().activity()
    }

    /// Adds a newly opened edge, and hands it what came for it before.
    pub(crate) fn register(
        &self,
        descriptor: EdgeDescriptor,
        outbox: &Rc<Outbox>,
        inbox: &Rc<Inbox>,
    ) -> Result<()> {
        let id = outbox.edge.id();
        self.outboxes.borrow_mut().insert(id, outbox.clone());
        self.inboxes.borrow_mut().insert(id, inbox.clone());
        self.list_inbox(inbox);
        let mut early = self.unopened.borrow_mut().remove(&id);
        self.guarded(|| {
            self.find_twins(&outbox.edge)?;
            self.announce(descriptor)?;
            while let Some(bytes) = early.as_mut().map_or(Ok(None), SpillQueue::pop)? {
                inbox.arrive(self, &Segment::read(&mut &bytes[..])?, false)?;
            }
            Ok(())
        })
    }

    pub(crate) fn forget_inbox(&self, edge: &Edge) {
        self.inboxes.borrow_mut().remove(&edge.id());
        self.note_work();
    }

    #[inline]
    pub(crate) fn list_outbox(&self, outbox: &Rc<Outbox>) {
        if !outbox.listed.replace(true) {
            self.busy_outboxes.borrow_mut().push_back(outbox.clone());
        }
    }

    pub(crate) fn list_inbox(&self, inbox: &Rc<Inbox>) {
        if !inbox.is_closed() && !inbox.listed.replace(true) {
            self.busy_inboxes.borrow_mut().push_back(inbox.clone());
        }
    }

    /// The program dropped an unfinished edge. That is reported at the next pump, because an
    /// error on its way up drops edges too, and is the better thing to report.
    pub(crate) fn abandon(&self, edge: &Rc<Edge>) {
        self.abandoned.borrow_mut().get_or_insert_with(|| edge.clone());
    }

    /// Checks what the program has done since the last pump. The budget is checked only here so
    /// that its error can count all the edges that were opened together.
    #[inline]
    fn check_edges(&self) -> Result<()> {
        self.budget.check_edges(0)?;
        match &*self.abandoned.borrow() {
            Some(_) => {
                Err(error!(Unfinished, "the operation was dropped unfinished; every rank must call `finish`"))
            }
            None => Ok(()),
        }
    }

    /// Runs a receiver of `edge`, and adds the edges that it overdraws to `debts`.
    #[inline(always)]
    pub(crate) fn in_receiver<R>(
        &self,
        edge: &Rc<Edge>,
        debts: &mut Vec<Rc<Outbox>>,
        call: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let _timing = self.timing(Activity::Receiver, Some(&edge.counters));
        self.receiving.set(Some(edge.clone()));
        let result = call()?;
        self.receiving.set(None);
        let overdrawn = &mut *self.overdrawn.borrow_mut();
        if !overdrawn.is_empty() {
            debts.append(overdrawn);
        }
        Ok(result)
    }

    #[inline]
    pub(crate) fn has_overdrawn(&self) -> bool {
        !self.overdrawn.borrow().is_empty()
    }

    pub(crate) fn note_overdraft(&self, outbox: &Rc<Outbox>) {
        let mut overdrawn = self.overdrawn.borrow_mut();
        if self.is_pumping() && !overdrawn.iter().any(|known| Rc::ptr_eq(known, outbox)) {
            overdrawn.push(outbox.clone());
        }
    }
}
