//! The handle to what an edge's local targets produce.

use std::cell::{Cell, RefMut};
use std::rc::Rc;

use super::receiver::Port;
use super::{EdgeSender, Receiver};
use crate::codec::Record;
use crate::engine::{OpenEdge, Wait};
use crate::error::error;
use crate::{Network, Result, TaskId};

/// The receivers on this rank's targets, and in the end their outputs.
///
/// Dropping it before it is known to be complete fails the job, since other ranks may wait for it.
#[must_use = "an operation must be finished"]
pub struct Results<T: Record, R: Receiver<T>> {
    ports: Vec<(TaskId, Rc<Port<T, R>>)>,
    ends: Ends,
}

/// The part of [`Results`] that is the same for all types.
struct Ends {
    net: Network,
    /// The edge of the receivers first, then the operation's other edges.
    edges: Vec<Rc<OpenEdge>>,
    /// The edge that the program sends on.
    entrance: Rc<OpenEdge>,
    next_round: u64,
    may_drop: Cell<bool>,
}

impl<T: Record, R: Receiver<T>> Results<T, R> {
    pub(super) fn new(net: &Network, open: Rc<OpenEdge>, ports: Vec<(TaskId, Rc<Port<T, R>>)>) -> Self {
        let (net, edges) = (net.clone(), vec![open.clone()]);
        Self { ports, ends: Ends { net, edges, entrance: open, next_round: 0, may_drop: Cell::new(false) } }
    }

    /// The group that it runs on.
    pub fn net(&self) -> &Network {
        &self.ends.net
    }

    /// Makes an edge upstream part of this operation: it is complete only once that edge is too.
    pub fn attach<U: Record, Q: Receiver<U>>(&mut self, upstream: Results<U, Q>) {
        self.ends.edges.extend(upstream.ends.edges.iter().cloned());
        self.ends.entrance = upstream.ends.entrance.clone();
        upstream.detach();
    }

    /// Lets the edge finish in the background. The rank waits for it when its program returns.
    pub fn detach(self) {
        self.ends.allow_round(u64::MAX);
        self.ends.may_drop.set(true);
    }

    /// The receiver of each local target that has not ended.
    pub fn states(&mut self) -> impl Iterator<Item = (TaskId, RefMut<'_, R>)> {
        self.ports.iter().filter_map(|(task, port)| Some((*task, port.receiver()?)))
    }

    /// Ends the round of every local source of `sender`, and waits until the local targets have
    /// seen all of it. They take nothing more until this rank sends or finishes again, so their
    /// [`states`](Self::states) hold exactly the rounds so far. Every rank calls it.
    ///
    /// # Errors
    /// If the job fails, or the call comes from inside a receiver.
    #[track_caller]
    pub fn finish_round<S: Record>(&mut self, sender: &EdgeSender<S>) -> Result<()> {
        let (ends, entrance) = (&mut self.ends, &sender.shared.open);
        ends.net.engine.check_idle()?;
        let round = ends.next_round.max(entrance.outbox.borrow().most_rounds());
        (ends.next_round, ends.entrance) = (round + 1, entrance.clone());
        entrance.finished_rounds.update(|count| count + 1);
        entrance.resumes.take();
        ends.allow_round(round);
        ends.net.engine.end_round(entrance, None, true)?;
        let has_passed =
            |open: &Rc<OpenEdge>| open.has_ended_round(round) && open.outbox.borrow().is_settled();
        ends.wait(&format_args!("round {round}"), || ends.edges.iter().all(has_passed))?;
        entrance.resumes.set(Rc::downgrade(&ends.edges[0]));
        Ok(())
    }

    /// How many records have been sent from this rank on the operation's edges, and how many its
    /// receivers here have taken. Those in a part-filled buffer count once it is flushed.
    pub fn records(&self) -> [u64; 2] {
        [0, 1].map(|which| self.ends.edges.iter().map(|open| open.edge.records[which].get()).sum())
    }

    /// Whether this rank's part is over: its records have left, and its targets have ended.
    /// It never waits or pumps.
    pub fn is_complete(&self) -> bool {
        self.ends.is_complete()
    }

    /// Waits until it [is complete](Self::is_complete), and returns each local target's output.
    /// The sender must have been ended or dropped.
    ///
    /// # Errors
    /// If the job fails, or the call comes from inside a receiver.
    #[track_caller]
    pub fn finish(self) -> Result<Vec<(TaskId, R::Output)>> {
        self.ends.allow_round(u64::MAX);
        self.ends.wait(&"the end", || self.ends.is_complete())?;
        let lost = || error!(Usage, "the scope of {} ended before it did", self.ends.edges[0].edge.label);
        self.ports.iter().map(|(task, port)| Ok((*task, port.output.take().ok_or_else(lost)?))).collect()
    }
}

impl Ends {
    fn allow_round(&self, round: u64) {
        self.net.engine.reach_round(&self.edges[0], Some(round));
    }

    fn is_complete(&self) -> bool {
        // Until then the program may still look at the states between two rounds.
        if !self.entrance.outbox.borrow().has_ended() {
            return false;
        }
        self.allow_round(u64::MAX);
        let complete =
            self.edges.iter().all(|open| open.is_over()) && self.net.engine.may_finish(&self.edges[0]);
        self.may_drop.update(|may_drop| may_drop || complete);
        complete
    }

    #[track_caller]
    fn wait(&self, point: &dyn std::fmt::Display, done: impl Fn() -> bool) -> Result<()> {
        let (engine, label) = (&self.net.engine, &self.edges[0].edge.label);
        let what = || format!("{point} of {label}");
        engine.block(Some(label), Wait::Network(&what), || Ok(done()))?;
        if self.edges.iter().any(|open| open.edge.routes.relays()) {
            engine.settle_relays(label)?;
        }
        engine.finish_sends(&self.net.group.members)
    }
}

impl Drop for Ends {
    fn drop(&mut self) {
        if !self.may_drop.get() {
            self.net.engine.abandon_edge(&self.edges[0]);
        }
    }
}
