//! The receiving end of an edge on one rank: its targets, and how far its senders have come.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::Edge;
use super::receiver::Sink;
use super::target::{Status, Surroundings, Target};
use crate::engine::Engine;
use crate::error::error;
use crate::protocol::frontier::Frontier;
use crate::protocol::mark::Mark;
use crate::protocol::segment::{Kind, Segment};
use crate::{Result, TaskId};

pub(crate) struct Inbox {
    pub(crate) edge: Rc<Edge>,
    /// Whether the pump's list of inboxes with work has this one.
    pub(crate) listed: Cell<bool>,
    closed: Cell<bool>,
    /// The rounds that every local target has ended.
    rounds: Cell<u64>,
    /// The last round to deliver, if the program reads the states between rounds.
    last_round: Cell<u64>,
    state: RefCell<State>,
}

struct State {
    /// By rising task.
    targets: Vec<Target>,
    /// The target whose turn is first, so that none hogs an edge downstream.
    first: usize,
    frontier: Frontier,
    mark: Mark,
}

impl Inbox {
    /// An inbox that gets marks from `feeds` ranks.
    pub(super) fn new(edge: Rc<Edge>, feeds: usize, sinks: Vec<(TaskId, Rc<dyn Sink>)>) -> Self {
        let mut targets: Vec<_> = sinks.into_iter().map(|(task, sink)| Target::new(task, sink)).collect();
        targets.sort_by_key(|target| target.task);
        let frontier = Frontier::new(feeds);
        let mark = Mark { progress: frontier.progress(), paced: false };
        Self {
            edge,
            listed: Cell::new(false),
            closed: Cell::new(false),
            rounds: Cell::new(0),
            last_round: Cell::new(0),
            state: RefCell::new(State { targets, first: 0, frontier, mark }),
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.get()
    }

    /// Whether every local target has ended round `round`, or the stream.
    pub(super) fn has_ended_round(&self, round: u64) -> bool {
        self.closed.get() || self.rounds.get() > round
    }

    pub(super) fn allow_round(self: &Rc<Self>, engine: &Engine, round: u64) {
        if round > self.last_round.get() {
            self.last_round.set(round);
            engine.list_inbox(self);
        }
    }

    pub(super) fn allow_next_round(self: &Rc<Self>, engine: &Engine) {
        self.allow_round(engine, self.last_round.get().saturating_add(1));
    }

    #[inline]
    fn surroundings<'a>(&'a self, engine: &'a Engine, mark: Mark, deliver: bool) -> Surroundings<'a> {
        let last_round = if mark.paced { self.last_round.get() } else { u64::MAX };
        Surroundings { engine, edge: &self.edge, mark, last_round, deliver }
    }

    /// Takes a segment of this edge. Without `deliver` it calls no receiver.
    #[inline]
    pub(crate) fn arrive(
        self: &Rc<Self>,
        engine: &Engine,
        segment: &Segment<'_>,
        deliver: bool,
    ) -> Result<()> {
        if segment.header.check != self.edge.check {
            // The ranks opened different edges. The tree's check reports both sides.
            return Ok(());
        }
        let state = &mut *self.state.borrow_mut();
        if segment.header.kind == Kind::Mark {
            let (mark, _) = Mark::parse(segment.payload)?;
            state.frontier.advance(segment.header.from.0, mark.progress)?;
            state.mark = Mark { progress: state.frontier.progress(), paced: state.mark.paced || mark.paced };
        } else {
            if segment.header.place != self.edge.place {
                engine.meet_other_place(&self.edge, segment.header)?;
            }
            self.edge.counters.arrived(engine.buffers_read.get(), segment.payload.len(), self.edge.is_routed);
            let task = segment.header.target;
            let found = state.targets.binary_search_by_key(&task, |target| target.task);
            let index =
                found.map_err(|_| error!(Codec, "records came for task {task}, which is not here"))?;
            if !state.targets[index].arrive(&self.surroundings(engine, state.mark, deliver), segment)? {
                return Ok(());
            }
        }
        engine.list_inbox(self);
        Ok(())
    }

    /// Gives each target a turn. True if one needs another even if nothing arrives.
    pub(crate) fn advance(&self, engine: &Engine) -> Result<bool> {
        let mut status = Status::Ended;
        {
            let state = &mut *self.state.borrow_mut();
            let at = self.surroundings(engine, state.mark, true);
            state.first = (state.first + 1) % state.targets.len().max(1);
            let (last, first) = state.targets.split_at_mut(state.first);
            for target in first.iter_mut().chain(last) {
                status = status.max(target.advance(&at)?);
            }
            self.rounds.set(state.targets.iter().map(|target| target.round).min().unwrap_or(0));
        }
        if status == Status::Ended {
            self.close(engine);
        }
        Ok(status == Status::Stalled)
    }

    /// Tells its receivers that the rank has nothing to do.
    pub(crate) fn lull(&self, engine: &Engine) -> Result<()> {
        let state = &mut *self.state.borrow_mut();
        let at = self.surroundings(engine, state.mark, true);
        state.targets.iter_mut().try_for_each(|target| target.lull(&at))
    }

    /// Drops its receivers and leaves the engine.
    pub(crate) fn close(&self, engine: &Engine) {
        if !self.closed.replace(true) {
            engine.forget_inbox(&self.edge);
            self.edge.close_end(engine);
            let targets = std::mem::take(&mut self.state.borrow_mut().targets);
            drop(targets);
        }
    }
}
