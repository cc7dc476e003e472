//! The open edges, and the pump's turns of them.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::{Rc, Weak};

use hashbrown::HashMap;
use rankflow_proto::Calls;

use super::{Engine, Group};
use crate::flow::{Dispatcher, Edge, Inbox, Outbox, Segments};
use crate::protocol::segment::Segment;
use crate::{Result, TaskId};

/// Both ends of an edge on this rank.
pub(crate) struct OpenEdge {
    pub(crate) edge: Rc<Edge>,
    group: Rc<Group>,
    /// Its number in that group.
    number: u64,
    /// The target of each lane.
    pub(crate) targets: Vec<TaskId>,
    lane_of: HashMap<TaskId, usize>,
    pub(crate) outbox: RefCell<Outbox>,
    /// `None` once its targets have ended.
    inbox: RefCell<Option<Inbox>>,
    /// What a receiver may look at or change while its own inbox is in use.
    sending: End,
    receiving: End,
    reached_round: Cell<u64>,
    ended_rounds: Cell<u64>,
    /// An edge whose targets stopped after a round, and go on when this one starts the next.
    pub(crate) resumes: Cell<Weak<Self>>,
    /// How often the program has called `finish_round`, and a hash of where it opened the edge.
    pub(crate) finished_rounds: Cell<u64>,
    place: u64,
}

#[derive(Default)]
struct End {
    /// Whether the pump's list of ends with work has it.
    is_listed: Cell<bool>,
    is_closed: Cell<bool>,
}

#[derive(Default)]
pub(super) struct Edges {
    open: BTreeMap<u64, Rc<OpenEdge>>,
    /// Segments of edges that other ranks have opened and this one has not.
    unopened: HashMap<u64, Segments>,
    /// The ends that have work. The pump looks at no others, so idle edges cost it nothing.
    sending: VecDeque<Rc<OpenEdge>>,
    receiving: VecDeque<Rc<OpenEdge>>,
}

impl Edges {
    #[inline]
    pub(super) fn are_idle(&self) -> bool {
        self.sending.is_empty() && self.receiving.is_empty()
    }
}

impl OpenEdge {
    pub(crate) fn new(
        edge: Rc<Edge>,
        group: Rc<Group>,
        [number, place]: [u64; 2],
        targets: Vec<TaskId>,
        outbox: Outbox,
        inbox: Inbox,
    ) -> Self {
        Self {
            lane_of: targets.iter().copied().zip(0..).collect(),
            outbox: RefCell::new(outbox),
            inbox: RefCell::new(Some(inbox)),
            sending: End::default(),
            receiving: End::default(),
            reached_round: Cell::new(0),
            ended_rounds: Cell::new(0),
            resumes: Cell::default(),
            finished_rounds: Cell::new(0),
            edge,
            group,
            number,
            place,
            targets,
        }
    }

    #[inline]
    pub(crate) fn lane_of(&self, target: TaskId) -> Option<usize> {
        // Most often the targets are a run of a plan's tasks.
        let lane = target.index().wrapping_sub(self.targets.first()?.index());
        if self.targets.get(lane) == Some(&target) { Some(lane) } else { self.lane_of.get(&target).copied() }
    }

    pub(crate) fn is_receiving(&self) -> bool {
        !self.receiving.is_closed.get()
    }

    /// Whether its records have left, and its targets have ended.
    pub(crate) fn is_over(&self) -> bool {
        self.sending.is_closed.get() && !self.is_receiving()
    }

    /// Whether every local target has ended round `round`, or the stream.
    pub(crate) fn has_ended_round(&self, round: u64) -> bool {
        !self.is_receiving() || self.ended_rounds.get() > round
    }
}

impl Engine {
    /// Adds a newly opened edge, and hands it what came for it before.
    pub(crate) fn register(&self, open: &Rc<OpenEdge>) -> Result<()> {
        self.edges.borrow_mut().open.insert(open.edge.id, open.clone());
        self.list_inbox(open);
        let Some(mut early) = self.edges.borrow_mut().unopened.remove(&open.edge.id) else { return Ok(()) };
        self.guarded(|| early.drain(|segment| self.arrive(open, segment, None).map(|()| true)).map(drop))
    }

    /// By group, and in each the oldest first. That is the one furthest downstream.
    pub(super) fn open_edges(&self) -> Vec<Rc<OpenEdge>> {
        let mut open: Vec<_> = self.edges.borrow().open.values().cloned().collect();
        open.sort_by_key(|open| (open.group.id, open.number));
        open
    }

    /// Whether the group's other ranks are close enough behind for an edge to finish.
    pub(crate) fn may_finish(&self, open: &OpenEdge) -> bool {
        self.control.borrow().agreement.may_finish(open.group.id, open.number)
    }

    /// Lets the targets deliver the rounds up to `round`, or with none one more than so far.
    pub(crate) fn reach_round(&self, open: &Rc<OpenEdge>, round: Option<u64>) {
        let round = round.unwrap_or(open.reached_round.get().saturating_add(1));
        if round > open.reached_round.get() {
            open.reached_round.set(round);
            self.list_inbox(open);
        }
    }

    #[inline]
    pub(super) fn list_outbox(&self, open: &Rc<OpenEdge>) {
        if !open.sending.is_closed.get() && !open.sending.is_listed.replace(true) {
            self.edges.borrow_mut().sending.push_back(open.clone());
        }
    }

    fn list_inbox(&self, open: &Rc<OpenEdge>) {
        if open.is_receiving() && !open.receiving.is_listed.replace(true) {
            self.edges.borrow_mut().receiving.push_back(open.clone());
        }
    }

    /// Takes a segment of records, or a mark. One that is for an edge which this rank will never
    /// open just stays, since the group's tree reports that.
    #[inline]
    pub(super) fn take_segment(&self, segment: Segment<'_>) -> Result<()> {
        let open = self.edges.borrow().open.get(&segment.header.id).cloned();
        if let Some(open) = open {
            return self.arrive(&open, segment, Some(open.reached_round.get()));
        }
        let unopened = &mut self.edges.borrow_mut().unopened;
        unopened.entry(segment.header.id).or_insert_with(|| Segments::new(&self.budget)).push(segment)
    }

    #[inline]
    fn arrive(&self, open: &Rc<OpenEdge>, segment: Segment<'_>, reached: Option<u64>) -> Result<()> {
        self.count_arrival(&open.edge.label, segment, open.edge.is_routed);
        let Some(inbox) = &mut *open.inbox.borrow_mut() else { return Ok(()) };
        inbox.arrive(self, segment, reached)?;
        if inbox.has_work() {
            self.list_inbox(open);
        }
        Ok(())
    }

    /// Credit for an edge that has ended is of no use. False if no such edge is open.
    pub(super) fn repay_edge(&self, id: u64, target: TaskId, bytes: u64) -> bool {
        let edges = self.edges.borrow();
        let Some(open) = edges.open.get(&id) else { return false };
        open.lane_of(target).into_iter().for_each(|lane| open.outbox.borrow_mut().repay(lane, bytes));
        true
    }

    pub(super) fn advance_inboxes(&self) -> Result<()> {
        let listed = self.edges.borrow().receiving.len();
        for _ in 0..listed {
            let Some(open) = self.edges.borrow_mut().receiving.pop_front() else { break };
            open.receiving.is_listed.set(false);
            let mut slot = open.inbox.borrow_mut();
            let Some(inbox) = &mut *slot else { continue };
            inbox.advance(self, open.reached_round.get())?;
            open.ended_rounds.set(inbox.ended_rounds());
            if inbox.has_ended() {
                drop(slot);
                self.close_inbox(&open);
            } else if inbox.has_work() {
                self.list_inbox(&open);
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn advance_outboxes(&self, flush: bool) -> Result<()> {
        let listed = self.edges.borrow().sending.len();
        // Each gets to be first in turn, so that none takes every buffer that comes back.
        self.edges.borrow_mut().sending.rotate_left(listed.min(1));
        for _ in 0..listed {
            let Some(open) = self.edges.borrow_mut().sending.pop_front() else { break };
            open.sending.is_listed.set(false);
            if open.outbox.borrow_mut().advance(&mut self.links.borrow_mut(), flush)? {
                self.list_outbox(&open);
            } else if open.outbox.borrow().is_done() {
                self.close_outbox(&open);
            }
        }
        self.links.borrow_mut().advance(flush)
    }

    pub(super) fn lull(&self) -> Result<()> {
        let lull =
            |open: Rc<OpenEdge>| open.inbox.borrow_mut().as_mut().map_or(Ok(()), |inbox| inbox.lull(self));
        self.open_edges().into_iter().try_for_each(lull)
    }

    pub(crate) fn abandon_edge(&self, open: &OpenEdge) {
        self.abandon(&open.edge.label, "the operation was dropped unfinished; every rank must call `finish`");
    }

    /// Drops its receivers.
    pub(crate) fn close_inbox(&self, open: &OpenEdge) {
        if !open.receiving.is_closed.replace(true) {
            self.note_closed(open);
            open.inbox.take();
        }
    }

    fn close_outbox(&self, open: &OpenEdge) {
        if open.sending.is_closed.replace(true) {
            return;
        }
        open.outbox.borrow_mut().close();
        self.note_closed(open);
        if let count @ 1.. = open.finished_rounds.get() {
            let (what, group_size) =
                (format!("`finish_round` on {}", open.edge.label), open.group.len() as u32);
            let calls = Calls {
                place: open.place ^ open.group.id,
                count,
                what,
                rank: self.here.0,
                ranks: 1,
                group_size,
            };
            self.control.borrow_mut().ending.calls.add(calls);
        }
    }

    fn note_closed(&self, open: &OpenEdge) {
        open.edge.label.counters.edit().ended_at = self.age();
        self.note_work();
        if open.is_over() {
            let _forgotten = self.edges.borrow_mut().open.remove(&open.edge.id);
        }
    }

    /// Drops all receivers, senders' buffers and held segments.
    pub(super) fn close_edges(&self) {
        let all = self.open_edges();
        all.iter().for_each(|open| self.close_outbox(open));
        self.links.borrow_mut().clear();
        all.iter().for_each(|open| self.close_inbox(open));
        self.edges.take();
    }
}
