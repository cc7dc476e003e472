//! The engine of one rank: it owns the links and all that is open, and runs the protocol.

mod chores;
mod conclude;
mod control;
mod edges;
mod group;
mod mail;
mod messages;
mod observe;
mod print;
mod pump;
mod sending;
mod wait;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

pub use chores::Chore;
pub(crate) use chores::OpenChore;
pub(crate) use edges::OpenEdge;
pub(crate) use group::{Group, Origin};
pub(crate) use mail::{Handler, HandlerCode, Parcel, PostOffice};
pub(crate) use messages::{MessageQueue, Transfer, never_received};
pub(crate) use sending::WhenFull;
pub(crate) use wait::Wait;

use crate::error::error;
use crate::flow::{Arrivals, Debts, Dispatcher, Edge, Label, Links};
use crate::protocol::routes::Routes;
use crate::protocol::segment::{Header, Kind, Segment};
use crate::statistics::{Activity, Observer};
use crate::transport::{Layout, Transport};
use crate::{Budget, Error, Rank, Result, Settings, TaskId};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    /// The program's own code is running.
    #[default]
    Idle,
    Pumping,
    /// The job has failed or ended.
    Stopped,
}

/// The program's code calls back in from the pump. So each part has a cell of its own, and none is
/// borrowed while that code runs or a value of the program's is dropped.
pub(crate) struct Engine {
    pub(crate) here: Rank,
    pub(crate) layout: Layout,
    pub(crate) settings: Settings,
    pub(crate) routes: Routes,
    pub(crate) budget: Budget,
    pub(crate) links: RefCell<Links>,
    /// Receivers run while it is borrowed, and never come back to it.
    arrivals: RefCell<Arrivals>,
    control: RefCell<control::Control>,
    edges: RefCell<edges::Edges>,
    message_queues: RefCell<messages::MessageQueues>,
    mail: mail::Mail,
    chores: RefCell<chores::Chores>,
    groups: RefCell<group::Groups>,
    instruments: observe::Instruments,
    printing: RefCell<print::Printing>,
    /// Whether it may write to stderr unasked.
    pub(crate) owns_process: bool,
    pub(crate) at_success: RefCell<Vec<Box<dyn FnOnce()>>>,
    pulse: Pulse,
}

/// What the rank is doing just now.
#[derive(Default)]
struct Pulse {
    phase: Cell<Phase>,
    /// Counts what receivers and blocking calls do. With the links' activity it shows progress.
    work: Cell<u64>,
    /// Whether a receiver in the last pump may have been waiting for something outside the job.
    waits_outside: Cell<bool>,
    /// Whether a blocking call reads the transport itself, to take a message with no copy.
    is_listening: Cell<bool>,
    moves_at_last_pump: Cell<u64>,
    stall: Cell<wait::Stall>,
    /// Whose code is running, or was when the rank failed.
    running: Cell<Option<Rc<Label>>>,
    /// The bytes that it has printed since they last left.
    printed: Cell<usize>,
    /// The edges that it has overdrawn.
    overdrawn: RefCell<Debts>,
    /// The first thing that was dropped too soon.
    abandoned: RefCell<Option<(Rc<Label>, String)>>,
}

impl Engine {
    pub(crate) fn new(
        transport: Box<dyn Transport>,
        settings: Settings,
        build: u64,
        owns_process: bool,
        observer: Option<Arc<dyn Observer>>,
    ) -> Self {
        let (layout, budget) = (transport.layout(), Budget::new(&settings));
        let routes = Routes::new(layout.ranks(), settings.most_direct_ranks());
        Self {
            here: layout.here,
            routes,
            arrivals: RefCell::new(Arrivals::new(&budget)),
            instruments: observe::Instruments::new(&layout, &settings, transport.now(), observer),
            control: RefCell::new(control::Control::new(&layout, &settings, build)),
            links: RefCell::new(Links::new(transport, &layout, routes, &settings, &budget)),
            edges: RefCell::default(),
            message_queues: RefCell::default(),
            mail: mail::Mail::default(),
            chores: RefCell::default(),
            groups: RefCell::default(),
            printing: RefCell::new(print::Printing::new(&budget)),
            owns_process,
            at_success: RefCell::default(),
            pulse: Pulse::default(),
            layout,
            settings,
            budget,
        }
    }

    #[inline]
    pub(crate) fn is_pumping(&self) -> bool {
        self.pulse.phase.get() == Phase::Pumping
    }

    #[inline]
    pub(crate) fn check_running(&self) -> Result<()> {
        if self.pulse.phase.get() == Phase::Stopped { Err(self.stopped()) } else { Ok(()) }
    }

    /// Checks that the call is the program's, and not a receiver's.
    #[inline]
    pub(crate) fn check_idle(&self) -> Result<()> {
        if self.is_pumping() {
            return Err(error!(Usage, "a receiver cannot wait, pump or open an operation"));
        }
        self.check_running()
    }

    /// A number that grows whenever this rank gets anything done.
    #[inline]
    fn activity(&self) -> u64 {
        self.pulse.work.get() + self.links.borrow().activity()
    }

    /// The program has dropped something unfinished. That is reported at the next pump, because an
    /// error on its way up drops things too, and is the better thing to report.
    pub(crate) fn abandon(&self, label: &Rc<Label>, problem: impl Into<String>) {
        self.pulse.abandoned.borrow_mut().get_or_insert_with(|| (label.clone(), problem.into()));
    }

    /// Checks what the program has done since the last pump. The budget is checked only here so
    /// that its error can count all the edges that were opened together.
    #[inline]
    fn check_program(&self) -> Result<()> {
        self.budget.check_edges()?;
        let abandoned = self.pulse.abandoned.borrow();
        abandoned
            .as_ref()
            .map_or(Ok(()), |(_, problem)| Err(Error::new(crate::ErrorKind::Unfinished, problem)))
    }

    #[inline]
    pub(crate) fn has_overdrawn(&self) -> bool {
        !self.pulse.overdrawn.borrow().0.is_empty()
    }

    fn note_overdraft(&self, edge: &Rc<Edge>) {
        let overdrawn = &mut self.pulse.overdrawn.borrow_mut().0;
        if self.is_pumping() && !overdrawn.iter().any(|known| Rc::ptr_eq(known, edge)) {
            overdrawn.push(edge.clone());
        }
    }
}

impl Dispatcher for Engine {
    #[inline(always)]
    fn call<R>(&self, label: &Rc<Label>, debts: &mut Debts, code: impl FnOnce() -> Result<R>) -> Result<R> {
        let _timing = self.timing(Activity::Receiver, Some(label));
        self.pulse.running.set(Some(label.clone()));
        let result = code()?;
        self.pulse.running.set(None);
        if self.pulse.printed.get() > 0 {
            self.send_lines()?;
        }
        if self.has_overdrawn() {
            debts.0.append(&mut self.pulse.overdrawn.borrow_mut().0);
        }
        Ok(result)
    }

    #[inline]
    fn note_work(&self) {
        self.pulse.work.update(|work| work + 1);
    }

    fn note_outside_wait(&self) {
        self.pulse.waits_outside.set(true);
    }

    fn send_credit(&self, edge: &Edge, target: TaskId, to: Rank, bytes: usize) -> Result<()> {
        if edge.routes.next_hop(self.here, to) == to {
            return self.give_credit(edge.id, target.0, to, bytes);
        }
        let header =
            Header { target, round: bytes as u32, ..Header::between(self.here, to, Kind::Credit, edge.id) };
        self.links.borrow_mut().pack(true, Segment { header, payload: &[] }).map(drop)
    }
}
