//! The receiving end of an edge on one rank: its targets, and how far its senders have come.

use std::rc::Rc;

use super::Edge;
use super::target::{AnyReceiver, Delivery, Dispatcher, Status, Target};
use super::worklist::Worklist;
use crate::error::error;
use crate::protocol::mark::Mark;
use crate::protocol::rounds::TargetRounds;
use crate::protocol::segment::{Kind, Segment};
use crate::{Result, TaskId};

pub(crate) struct Inbox {
    edge: Rc<Edge>,
    /// By rising task.
    targets: Vec<Target>,
    rounds: TargetRounds,
    ready: Worklist,
    running: usize,
    /// The round that the program had come to at the last turn.
    reached: u64,
    /// How many rounds every target has ended.
    ended_rounds: u64,
}

impl Inbox {
    /// An inbox that gets marks from `senders` ranks.
    pub(crate) fn new(edge: Rc<Edge>, senders: usize, receivers: Vec<(TaskId, Rc<dyn AnyReceiver>)>) -> Self {
        let mut targets: Vec<_> =
            receivers.into_iter().map(|(task, receiver)| Target::new(task, receiver)).collect();
        targets.sort_by_key(|target| target.task);
        let (ready, running, rounds) =
            (Worklist::new(targets.len()), targets.len(), TargetRounds::new(senders));
        let mut inbox = Self { edge, targets, rounds, ready, running, reached: 0, ended_rounds: 0 };
        inbox.wake_all();
        inbox
    }

    fn wake_all(&mut self) {
        (0..self.targets.len()).for_each(|target| self.ready.insert(target));
    }

    /// Takes a segment of this edge. Unless it is told what round the program has `reached`, it
    /// calls no receiver.
    #[inline]
    pub(crate) fn arrive(
        &mut self,
        rank: &impl Dispatcher,
        segment: Segment<'_>,
        reached: Option<u64>,
    ) -> Result<()> {
        if segment.header.kind == Kind::Mark {
            if self.rounds.hear(segment.header.from, Mark::parse(segment.payload)?)? {
                self.wake_all();
            }
            return Ok(());
        }
        let task = segment.header.target;
        let found = self.targets.binary_search_by_key(&task, |target| target.task);
        let target = found.map_err(|_| error!(Codec, "records came for task {task}, which is not here"))?;
        if self.targets[target]
            .arrive(&Delivery { rank, edge: &self.edge, rounds: &self.rounds, reached }, segment)?
        {
            self.ready.insert(target);
        }
        Ok(())
    }

    /// Gives a turn to each target that has work.
    pub(crate) fn advance(&mut self, rank: &impl Dispatcher, reached: u64) -> Result<()> {
        if std::mem::replace(&mut self.reached, reached) != reached {
            self.wake_all();
        }
        let at = Delivery { rank, edge: &self.edge, rounds: &self.rounds, reached: Some(reached) };
        let mut has_ended_round = false;
        // So that no target hogs an edge downstream.
        self.ready.rotate();
        for _ in 0..self.ready.len() {
            let Some(index) = self.ready.pop().filter(|&index| !self.targets[index].has_ended()) else {
                continue;
            };
            let (target, round) = (&mut self.targets[index], self.ended_rounds);
            let was_last = target.round() == round;
            match target.advance(&at)? {
                Status::Ended => self.running -= 1,
                Status::Stalled => self.ready.insert(index),
                Status::Starved => {}
            }
            has_ended_round |= was_last && target.round() > round;
        }
        if has_ended_round {
            self.ended_rounds = self.targets.iter().map(Target::round).min().unwrap_or(0);
        }
        Ok(())
    }

    /// Whether a target needs a turn even if nothing arrives.
    #[inline]
    pub(crate) fn has_work(&self) -> bool {
        !self.ready.is_empty()
    }

    pub(crate) fn ended_rounds(&self) -> u64 {
        self.ended_rounds
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.running == 0
    }

    /// Tells its receivers that the rank has nothing to do.
    pub(crate) fn lull(&mut self, rank: &impl Dispatcher) -> Result<()> {
        let at = Delivery { rank, edge: &self.edge, rounds: &self.rounds, reached: Some(self.reached) };
        self.targets.iter_mut().try_for_each(|target| target.lull(&at))
    }
}
