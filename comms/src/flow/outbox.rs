//! The sending end of an edge on one rank: its lanes, its rounds, and when to flush.

use std::rc::Rc;
use std::time::Duration;

use super::lane::{Lane, LaneContext, Room, SMALLEST_CHUNK, Writer};
use super::marks::Marks;
use super::worklist::Worklist;
use super::{Edge, Links};
use crate::error::error;
use crate::memory::Cursors;
use crate::protocol::rounds::SourceRounds;
use crate::{Rank, Result, TaskId};

/// The chunks of an edge should fit in a core's cache together, but each costs a segment.
const ALL_CHUNKS: usize = 1 << 20;
const CHUNK_SIZES: (usize, usize) = (4 << 10, 16 << 10);
/// An edge with more lanes than this, and more than there are ranks, writes only to chunks.
const FEW_LANES: usize = 32;

pub(crate) struct Outbox {
    edge: Rc<Edge>,
    pub(crate) cursors: Cursors,
    lanes: Vec<Lane>,
    chunk_size: usize,
    is_crowded: bool,
    /// Lanes written to since the last flush, and when the first was.
    written: Worklist,
    written_at: Duration,
    backed_up: Worklist,
    /// Set from a flush until all that it flushed has left.
    is_hurrying: bool,
    rounds: SourceRounds,
    marks: Marks,
}

impl Outbox {
    pub(crate) fn new(edge: Rc<Edge>, links: &Links, rounds: SourceRounds, lanes: &[(TaskId, Rank)]) -> Self {
        let [cached, budgeted] = [ALL_CHUNKS, edge.budget.total() / 8].map(|all| all / lanes.len().max(1));
        let is_relayed = |rank| edge.routes.next_hop(links.here(), rank) != rank;
        let lane = |&(task, rank)| Lane::new(task, rank, is_relayed(rank));
        Self {
            cursors: Cursors::new(lanes.len()),
            lanes: lanes.iter().map(lane).collect(),
            chunk_size: cached
                .clamp(CHUNK_SIZES.0, CHUNK_SIZES.1)
                .min(budgeted)
                .clamp(SMALLEST_CHUNK, edge.common_fill),
            is_crowded: lanes.len() > FEW_LANES.max(links.traffic.len()),
            written: Worklist::new(lanes.len()),
            written_at: Duration::ZERO,
            backed_up: Worklist::new(lanes.len()),
            is_hurrying: false,
            rounds,
            marks: Marks::new(lanes, is_relayed),
            edge,
        }
    }

    #[inline]
    pub(crate) fn has_ended(&self) -> bool {
        self.rounds.has_ended()
    }

    /// Whether everything written so far, and the marks after it, has left.
    #[inline]
    pub(crate) fn is_settled(&self) -> bool {
        self.written.is_empty() && self.backed_up.is_empty() && self.marks.are_sent()
    }

    /// Whether it has ended and all has left, as of the last [`advance`](Self::advance).
    pub(crate) fn is_done(&self) -> bool {
        self.marks.latest().progress.ended && self.is_settled()
    }

    /// The most rounds that any local source has ended.
    pub(crate) fn most_rounds(&self) -> u64 {
        self.rounds.most()
    }

    pub(crate) fn stages_for(&self, sender: TaskId) -> bool {
        self.backed_up.iter().any(|lane| self.lanes[lane].stages_for(sender))
    }

    pub(crate) fn repay(&mut self, lane: usize, bytes: u64) {
        self.lanes.get_mut(lane).into_iter().for_each(|lane| lane.credit.repay(bytes));
    }

    /// Checks that `sender` may send down `lane`, and says how its records are labelled.
    #[inline]
    pub(crate) fn writer(&self, here: Rank, sender: TaskId, source: TaskId, lane: usize) -> Result<Writer> {
        let round = self.round_of(here, sender)? as u32;
        if lane >= self.lanes.len() {
            return Err(error!(
                Usage,
                "there is no target {lane} among the {} of {}",
                self.lanes.len(),
                self.edge.label
            ));
        }
        Ok(Writer { sender, source, round })
    }

    #[inline]
    fn check_open(&self) -> Result<()> {
        if self.has_ended() {
            return Err(error!(Usage, "this rank has already ended its part of {}", self.edge.label));
        }
        Ok(())
    }

    #[inline]
    fn round_of(&self, here: Rank, task: TaskId) -> Result<u64> {
        self.check_open()?;
        self.rounds.round_of(task).ok_or_else(|| {
            error!(
                Usage,
                "task {task} is not a source on rank {here} of {}; a rank sends from its `sources.local()`",
                self.edge.label
            )
        })
    }

    /// Makes room for `size` bytes at the lane's cursor.
    #[inline]
    pub(crate) fn open(
        &mut self,
        links: &mut Links,
        lane: usize,
        writer: Writer,
        size: usize,
        overdraw: bool,
    ) -> Result<Room> {
        // A reclaimed chunk would fall behind a mark that is waiting for it.
        if self.marks.are_sent() {
            self.lanes[lane].reclaim(&self.edge, size);
        }
        self.write(links, lane, |lane, context| lane.open(context, writer, size, overdraw))
    }

    /// Lets `work` write to a lane, and looks after what it leaves there.
    #[inline]
    pub(crate) fn write<R>(
        &mut self,
        links: &mut Links,
        lane: usize,
        work: impl FnOnce(&mut Lane, &mut LaneContext<'_>) -> Result<R>,
    ) -> Result<R> {
        if self.written.is_empty() {
            // The last pump's time is early enough, and saves reading the clock.
            self.written_at = links.last_pump;
        }
        self.written.insert(lane);
        self.on_lane(links, lane, work)
    }

    #[inline]
    pub(crate) fn is_backed_up(&self, lane: usize) -> bool {
        self.lanes[lane].is_backed_up()
    }

    #[inline]
    fn on_lane<R>(
        &mut self,
        links: &mut Links,
        lane: usize,
        work: impl FnOnce(&mut Lane, &mut LaneContext<'_>) -> Result<R>,
    ) -> Result<R> {
        let (edge, cursor, Self { chunk_size, is_crowded, .. }) = (&*self.edge, &self.cursors[lane], &*self);
        let context =
            &mut LaneContext { edge, cursor, links, chunk_size: *chunk_size, is_crowded: *is_crowded };
        let result = work(&mut self.lanes[lane], context);
        if self.is_backed_up(lane) {
            self.backed_up.insert(lane);
            self.edge.is_overdrawn.set(true);
        }
        result
    }

    /// Ends the round of one source, or of all that are local.
    pub(crate) fn end_round(&mut self, here: Rank, only: Option<TaskId>, paced: bool) -> Result<()> {
        only.map_or(self.check_open(), |source| self.round_of(here, source).map(drop))?;
        self.close_segments();
        self.rounds.end_round(only, paced)
    }

    /// Ends the stream of every local source.
    pub(crate) fn end(&mut self) {
        self.close_segments();
        self.rounds.end();
    }

    /// Makes the next record of each lane take the slow path, and so a new header.
    fn close_segments(&mut self) {
        self.written.iter().for_each(|lane| self.lanes[lane].close_segment(&self.edge, &self.cursors[lane]));
    }

    /// Sends what is due, or with `flush` all that can go. False once there is nothing left to do.
    #[inline]
    pub(crate) fn advance(&mut self, links: &mut Links, flush: bool) -> Result<bool> {
        let mark = self.rounds.mark();
        let is_news = mark.progress != self.marks.latest().progress;
        if is_news {
            self.marks.announce(mark);
        }
        self.backed_up.rotate();
        for _ in 0..self.backed_up.len() {
            let Some(lane) = self.backed_up.pop() else { break };
            self.on_lane(links, lane, Lane::drain)?;
        }
        if is_news
            || !self.written.is_empty()
                && (flush
                    || self.edge.flush_timer.is_due(links.last_pump - self.written_at, self.written.len()))
        {
            self.is_hurrying = true;
            while let Some(lane) = self.written.pop() {
                self.on_lane(links, lane, Lane::seal)?;
            }
        }
        if self.is_hurrying {
            self.marks.send(&self.edge, &self.lanes, links)?;
            links.flush()?;
            self.is_hurrying = !(self.backed_up.is_empty() && self.marks.are_sent());
        }
        self.edge.is_overdrawn.set(!self.backed_up.is_empty());
        Ok(self.is_hurrying || !self.written.is_empty() || !self.backed_up.is_empty())
    }

    /// Lets go of its buffers, which may lie in memory that is about to be unmapped.
    pub(crate) fn close(&mut self) {
        self.rounds.end();
        self.cursors.iter().for_each(|cursor| drop(cursor.detach()));
        while self.written.pop().or_else(|| self.backed_up.pop()).is_some() {}
        self.lanes.clear();
        self.edge.is_overdrawn.set(false);
    }
}
