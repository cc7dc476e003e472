//! The sending end of an edge on one rank: its lanes, its rounds, and when to flush.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;
use std::time::Duration;

use hashbrown::HashMap;

use super::lane::{Lane, Room, SMALLEST_CHUNK, Tools, Writer};
use super::marks::Marks;
use super::{Edge, Inbox};
use crate::engine::Engine;
use crate::error::error;
use crate::memory::Cursors;
use crate::protocol::frontier::{Frontier, Progress};
use crate::protocol::mark::Mark;
use crate::protocol::segment::HEADER;
use crate::statistics::Activity;
use crate::{Rank, Result, TaskId};

/// The chunks of an edge should fit in a core's cache together, but each costs a segment.
const ALL_CHUNKS: usize = 1 << 20;
const CHUNK_SIZES: (usize, usize) = (4 << 10, 16 << 10);
/// An edge with more lanes than this, and more than there are ranks, writes only to chunks.
const FEW_LANES: usize = 32;

pub(crate) struct Outbox {
    pub(crate) edge: Rc<Edge>,
    pub(super) cursors: Cursors,
    pub(super) targets: Vec<TaskId>,
    lane_of: HashMap<TaskId, usize>,
    chunk_size: usize,
    is_crowded: bool,
    /// Whether the pump's list of outboxes with work has this one.
    pub(crate) listed: Cell<bool>,
    ended: Cell<bool>,
    /// Targets that stopped after a round, and go on when this rank starts the next.
    pub(super) resumes: Cell<Option<Rc<Inbox>>>,
    state: RefCell<State>,
}

struct State {
    lanes: Vec<Lane>,
    /// Lanes written to since the last flush, and when the first was.
    written: LaneSet,
    written_at: Duration,
    backed_up: LaneSet,
    /// Set from a flush until all that it flushed has left.
    hurrying: bool,
    /// The local sources in rising order, and how many rounds each has ended.
    sources: Vec<(TaskId, u64)>,
    frontier: Frontier,
    paced: bool,
    marks: Marks,
}

/// Lanes in the order they were added, each once.
struct LaneSet {
    lanes: Vec<usize>,
    has: Vec<bool>,
}

impl LaneSet {
    fn new(lanes: usize) -> Self {
        Self { lanes: Vec::new(), has: vec![false; lanes] }
    }

    fn insert(&mut self, lane: usize) {
        if !std::mem::replace(&mut self.has[lane], true) {
            self.lanes.push(lane);
        }
    }

    fn pop(&mut self) -> Option<usize> {
        self.lanes.pop().inspect(|&lane| self.has[lane] = false)
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.lanes.is_empty()
    }
}

impl Outbox {
    pub(super) fn new(
        engine: &Engine,
        edge: Rc<Edge>,
        sources: Vec<TaskId>,
        lanes: &[(TaskId, Rank)],
        marks: Marks,
    ) -> Self {
        let mut sources: Vec<_> = sources.into_iter().map(|task| (task, 0)).collect();
        sources.sort_unstable();
        let routes = edge.routes;
        let [cached, budgeted] = [ALL_CHUNKS, engine.settings.memory / 8].map(|all| all / lanes.len().max(1));
        Self {
            chunk_size: cached
                .clamp(CHUNK_SIZES.0, CHUNK_SIZES.1)
                .min(budgeted)
                .clamp(SMALLEST_CHUNK, edge.fill),
            is_crowded: lanes.len() > FEW_LANES.max(engine.layout.ranks()),
            edge,
            cursors: Cursors::new(lanes.len()),
            targets: lanes.iter().map(|&(task, _)| task).collect(),
            lane_of: lanes.iter().enumerate().map(|(lane, &(task, _))| (task, lane)).collect(),
            listed: Cell::new(false),
            ended: Cell::new(false),
            resumes: Cell::new(None),
            state: RefCell::new(State {
                lanes: lanes
                    .iter()
                    .map(|&(task, rank)| Lane::new(task, rank, routes.next_hop(engine.here, rank)))
                    .collect(),
                written: LaneSet::new(lanes.len()),
                written_at: Duration::ZERO,
                backed_up: LaneSet::new(lanes.len()),
                hurrying: false,
                frontier: Frontier::new(sources.len()),
                sources,
                paced: false,
                marks,
            }),
        }
    }

    pub(super) fn lane_of(&self, target: TaskId) -> Option<usize> {
        self.lane_of.get(&target).copied()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.ended.get()
    }

    /// Whether a receiver that sent on it must wait before it takes more input.
    pub(crate) fn is_overdrawn(&self) -> bool {
        !self.state.borrow().backed_up.is_empty()
    }

    /// Whether everything written so far, and the marks after it, has left.
    #[inline]
    pub(super) fn is_settled(&self) -> bool {
        let state = self.state.borrow();
        state.written.is_empty() && state.backed_up.is_empty() && state.marks.are_sent()
    }

    /// The most rounds that any local source has ended.
    pub(super) fn rounds(&self) -> u64 {
        self.state.borrow().frontier.most_rounds()
    }

    pub(super) fn stages_for(&self, sender: TaskId) -> bool {
        let state = self.state.borrow();
        state.backed_up.lanes.iter().any(|&lane| state.lanes[lane].stages_for(sender))
    }

    pub(crate) fn repay(&self, target: TaskId, bytes: usize) {
        if let Some(lane) = self.lane_of(target) {
            self.state.borrow_mut().lanes[lane].repay(bytes);
        }
    }

    /// Checks that `sender` may send, and says how its records are labelled.
    #[inline]
    pub(super) fn writer(&self, engine: &Engine, sender: TaskId, source: TaskId) -> Result<Writer> {
        let state = self.state.borrow();
        let round = state.sources[self.find_source(engine, &state, sender)?].1 as u32;
        if let Some(inbox) = self.resumes.take() {
            inbox.allow_next_round(engine);
        }
        Ok(Writer { sender, source, round })
    }

    #[inline]
    fn check_open(&self) -> Result<()> {
        if self.ended.get() {
            return Err(error!(Usage, "this rank has already ended its part of {}", self.edge));
        }
        Ok(())
    }

    #[inline]
    fn find_source(&self, engine: &Engine, state: &State, task: TaskId) -> Result<usize> {
        self.check_open()?;
        let found = state.sources.binary_search_by_key(&task, |&(source, _)| source);
        found.map_err(|_| {
            error!(
                Usage,
                "task {task} is not a source on rank {} of {}; a rank sends from its `sources.local()`",
                engine.here,
                self.edge
            )
        })
    }

    /// Makes room for `size` bytes at the lane's cursor.
    #[inline]
    pub(super) fn open(
        self: &Rc<Self>,
        engine: &Engine,
        lane: usize,
        writer: Writer,
        size: usize,
        overdraw: bool,
    ) -> Result<Room> {
        // A reclaimed chunk would fall behind a mark that is waiting for it.
        let may_reclaim = self.state.borrow().marks.are_sent();
        self.write(engine, lane, |lane, tools| {
            if may_reclaim {
                lane.reclaim(tools.edge, size);
            }
            lane.open(tools, writer, size, overdraw)
        })
    }

    /// Sends one record of `size` bytes in a buffer of its own, if nothing waits ahead of it and
    /// there is room. That leaves the pump nothing to look after.
    #[inline]
    pub(super) fn send_alone(
        &self,
        engine: &Engine,
        lane: usize,
        writer: Writer,
        size: usize,
        encode: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<bool> {
        if !self.is_settled() {
            return Ok(false);
        }
        let lend = |lane: &mut Lane, tools: &mut Tools<'_>| Ok(lane.lend_alone(tools, writer, size));
        let Some(mut buffer) = self.on_lane(engine, &mut self.state.borrow_mut(), lane, lend)? else {
            return Ok(false);
        };
        // The buffer must go back to its pool even if the codec panics.
        let encoded = catch_unwind(AssertUnwindSafe(|| encode(&mut buffer.space()[HEADER..HEADER + size])));
        if !matches!(encoded, Ok(Ok(()))) {
            buffer.set_size(0);
        }
        let _timing = engine.timing(Activity::Transport, None);
        self.on_lane(engine, &mut self.state.borrow_mut(), lane, |lane, tools| {
            lane.ship_alone(tools, buffer)
        })?;
        encoded.unwrap_or_else(|panic| resume_unwind(panic)).map(|()| true)
    }

    /// Lets `work` write to a lane, and has the pump look after what it leaves there.
    #[inline]
    pub(super) fn write<R>(
        self: &Rc<Self>,
        engine: &Engine,
        lane: usize,
        work: impl FnOnce(&mut Lane, &mut Tools<'_>) -> Result<R>,
    ) -> Result<R> {
        let state = &mut *self.state.borrow_mut();
        if state.written.is_empty() {
            // The last pump's time is early enough, and saves reading the clock.
            state.written_at = engine.last_pump();
        }
        state.written.insert(lane);
        engine.list_outbox(self);
        let result = self.on_lane(engine, state, lane, work);
        if state.lanes[lane].is_backed_up() {
            engine.note_overdraft(self);
        }
        result
    }

    #[inline]
    fn on_lane<R>(
        &self,
        engine: &Engine,
        state: &mut State,
        lane: usize,
        work: impl FnOnce(&mut Lane, &mut Tools<'_>) -> Result<R>,
    ) -> Result<R> {
        let (edge, cursor) = (&*self.edge, &self.cursors[lane]);
        let links = &mut *engine.links.borrow_mut();
        let Self { chunk_size, is_crowded, .. } = *self;
        let result = work(&mut state.lanes[lane], &mut Tools { edge, cursor, links, chunk_size, is_crowded });
        if state.lanes[lane].is_backed_up() {
            state.backed_up.insert(lane);
        }
        result.map_err(|error| engine.fail_later(error))
    }

    /// Ends the round of one source, or of all that are local.
    pub(super) fn end_round(
        self: &Rc<Self>,
        engine: &Engine,
        only: Option<TaskId>,
        paced: bool,
    ) -> Result<()> {
        {
            let state = &mut *self.state.borrow_mut();
            let ending = match only {
                Some(task) => self.find_source(engine, state, task).map(|at| at..at + 1)?,
                None => self.check_open().map(|()| 0..state.sources.len())?,
            };
            for (task, rounds) in &mut state.sources[ending] {
                *rounds += 1;
                state.frontier.advance(task.0, Progress { rounds: *rounds, ended: false })?;
            }
            state.paced |= paced;
            self.close_segments(state);
        }
        engine.list_outbox(self);
        self.advance(engine, false).map(drop)
    }

    /// Ends the stream of every local source. The mark leaves at the next pump, unless the sender
    /// was dropped by an error, which then comes first.
    pub(super) fn end(self: &Rc<Self>, engine: &Engine) {
        if !self.ended.replace(true) {
            self.close_segments(&mut self.state.borrow_mut());
            engine.list_outbox(self);
        }
    }

    /// Makes the next record of each lane take the slow path, and so a new header.
    fn close_segments(&self, state: &mut State) {
        for &lane in &state.written.lanes {
            state.lanes[lane].close_segment(&self.edge, &self.cursors[lane]);
        }
    }

    /// Sends what is due, or with `flush` all that can go. False once there is nothing left to do.
    #[inline]
    pub(crate) fn advance(&self, engine: &Engine, flush: bool) -> Result<bool> {
        let state = &mut *self.state.borrow_mut();
        let progress = match state.frontier.progress() {
            _ if self.ended.get() => Progress { rounds: state.frontier.most_rounds(), ended: true },
            progress => Progress { ended: false, ..progress },
        };
        let is_news = progress != state.marks.latest().progress;
        if is_news {
            state.marks.announce(Mark { progress, paced: state.paced });
        }
        if !state.backed_up.is_empty() {
            for lane in std::iter::from_fn(|| state.backed_up.pop()).collect::<Vec<_>>() {
                self.on_lane(engine, state, lane, Lane::drain)?;
            }
        }
        let is_due = |since| engine.last_pump() - since >= self.edge.flush_interval;
        if is_news || !state.written.is_empty() && (flush || is_due(state.written_at)) {
            state.hurrying = true;
            while let Some(lane) = state.written.pop() {
                self.on_lane(engine, state, lane, Lane::seal)?;
            }
        }
        if state.hurrying {
            let links = &mut *engine.links.borrow_mut();
            if !state.marks.are_sent() {
                state.marks.send(&self.edge, &state.lanes, links)?;
            }
            links.flush()?;
            state.hurrying = !(state.backed_up.is_empty() && state.marks.are_sent());
        }
        Ok(state.hurrying || !state.written.is_empty() || !state.backed_up.is_empty())
    }

    /// Whether it has ended and all has left, as of the last [`advance`](Self::advance).
    pub(crate) fn is_done(&self) -> bool {
        self.ended.get() && self.state.borrow().marks.latest().progress.ended && self.is_settled()
    }

    /// Lets go of its buffers, which may lie in memory that is about to be unmapped.
    pub(crate) fn close(&self, engine: &Engine) {
        self.ended.set(true);
        self.cursors.iter().for_each(|cursor| drop(cursor.detach()));
        let state = &mut *self.state.borrow_mut();
        while state.written.pop().or_else(|| state.backed_up.pop()).is_some() {}
        state.lanes.clear();
        engine.count_calls(&self.edge);
        self.edge.close_end(engine);
    }
}
