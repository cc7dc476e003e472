//! One task's part of a join: where each side's pairs go, and the rows that it makes.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use super::vote::{Outcome, Vote};
use crate::codec::{Encoded, Raw, decode, field};
use crate::keyed::Joined;
use crate::keyed::join::{HashJoin, Index, Input, Method, OVERHEAD, Probe, Row, Rule};
use crate::keyed::local::{Tagged, Tape, entries_of};
use crate::pipeline::by_key::pairs::{TakePairs, ToOwners};
use crate::pipeline::downstream::{Downstream, RECORDS_PER_TURN};
use crate::pipeline::signal::Stamp;
use crate::pipeline::stage::{Feed, FeedKind};
use crate::snapshot::{Persist, Snapshot};
use crate::{Record, Result, Step};

/// Where the pairs of one side go from the task that has them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Way {
    /// They wait for the vote.
    Undecided,
    /// Into this task's own join.
    Here,
    ToOwners,
    ToAllRanks,
    /// Past the index of the other side, once that is there.
    Past,
}

/// An edge, whatever its pairs.
pub(super) trait Sends {
    fn send_to_owner(&self, pair: &[u8]) -> Result<()>;
    fn send_down(&self, lane: usize, pair: &[u8]) -> Result<()>;
}

impl<K: Record, V: Record> Sends for ToOwners<K, V> {
    fn send_to_owner(&self, pair: &[u8]) -> Result<()> {
        self.send_encoded(pair)
    }

    fn send_down(&self, lane: usize, pair: &[u8]) -> Result<()> {
        self.edge.send(self.task, lane, Raw(pair))
    }
}

pub(super) struct Side {
    pub(super) way: Way,
    /// The way if nothing is broadcast.
    pub(super) is_by_key: bool,
    /// Pairs with canonical keys that could not go their way at once.
    pub(super) waiting: Tape,
    pub(super) edge: Option<Box<dyn Sends>>,
    /// Whether this task's stream, and the edge to this task, have more to give.
    pub(super) has_input: bool,
    pub(super) has_arrivals: bool,
}

pub(super) struct JoinTask<K> {
    pub(super) rule: Rule,
    pub(super) sides: [Side; 2],
    pub(super) join: HashJoin<K>,
    pub(super) probe: Option<Probe<K>>,
    pub(super) vote: Option<Rc<Vote>>,
    /// The lanes to the first task of each rank, and whether this is one of those.
    pub(super) first_lanes: Rc<[usize]>,
    pub(super) is_first: bool,
    /// The bytes that have come for an index that is ready, and have not been read past it.
    pub(super) backlog: usize,
}

pub(super) type SharedTask<K> = Rc<RefCell<JoinTask<K>>>;

impl<K: Record> JoinTask<K> {
    pub(super) fn look_up_in(&mut self, index: Rc<Index>, side: Input) {
        self.probe = Some(Probe::new(index, side, self.rule));
        self.sides[side.other() as usize].way = Way::Past;
    }

    /// Takes a pair with a canonical key from this task's own stream.
    #[inline]
    pub(super) fn route(&mut self, side: Input, record: &[u8]) -> Result<()> {
        let own = &mut self.sides[side as usize];
        match (own.way, &own.edge) {
            (Way::Here, _) => return self.join.push(side, Tagged { tag: 0, record }),
            (Way::ToOwners, Some(edge)) => return edge.send_to_owner(record),
            (Way::ToAllRanks, Some(edge)) => {
                return self.first_lanes.iter().try_for_each(|&lane| edge.send_down(lane, record));
            }
            (Way::Undecided, _) => {
                self.vote.iter().for_each(|vote| vote.count(side, record.len() + OVERHEAD))
            }
            _ => self.backlog += record.len() + 1,
        }
        own.waiting.push(Tagged { tag: 0, record })
    }

    /// Follows the vote. True if there is any news.
    fn follow(&mut self, vote: &Vote) -> Result<bool> {
        let has_voted = vote.cast()?;
        let Some(outcome) = vote.outcome.get() else { return Ok(has_voted) };
        for (side, own) in Input::BOTH.into_iter().zip(&mut self.sides) {
            own.way = match outcome {
                Outcome::Broadcast(small) if small == side => Way::ToAllRanks,
                Outcome::Broadcast(_) => Way::Past,
                Outcome::Partition if own.is_by_key => Way::Here,
                Outcome::Partition => Way::ToOwners,
            };
        }
        let Outcome::Broadcast(small) = outcome else { return Ok(false) };
        if self.is_first && !self.sides[small as usize].has_arrivals && vote.index.borrow().is_none() {
            vote.index.replace(Some(self.join.take_index(small)?));
        }
        let index = vote.index.borrow().clone().filter(|_| self.probe.is_none());
        Ok(index.map(|index| self.look_up_in(index, small)).is_some())
    }

    /// Passes on some of the pairs that waited for the vote. True if there is any news.
    fn pass_on(&mut self, side: Input) -> Result<bool> {
        let (own, mut block) = (&mut self.sides[side as usize], Vec::new());
        if matches!(own.way, Way::Here | Way::ToOwners | Way::ToAllRanks)
            && own.waiting.pull_blocks(1, &mut block)?
        {
            return entries_of(&block).try_for_each(|pair| self.route(side, pair.record)).map(|()| true);
        }
        let has_sent_all = own.way != Way::Undecided && !own.has_input;
        Ok(own.edge.take_if(|_| has_sent_all).is_some())
    }

    /// Makes some rows, and says whether there are more to come.
    #[inline]
    fn make_rows(&mut self, each: &mut impl FnMut(Row<'_>) -> Result<()>) -> Result<Step> {
        let is_complete =
            self.sides.iter().all(|own| !own.has_input && !own.has_arrivals && own.edge.is_none());
        let is_decided = self.sides[0].way != Way::Undecided;
        let past = self.sides.iter_mut().find(|own| own.way == Way::Past);
        let has_more = match (past, &mut self.probe) {
            (Some(past), Some(probe)) => {
                if probe.step(&mut past.waiting)?.give(&mut *each)? {
                    return Ok(Step::Working);
                }
                self.backlog = 0;
                if !is_complete {
                    return Ok(Step::Waiting);
                }
                probe.step_alone()?.give(each)?
            }
            (None, _) if is_complete && is_decided => self.join.step(each)?,
            _ => return Ok(Step::Waiting),
        };
        Ok(if has_more { Step::Working } else { Step::Done })
    }
}

impl<K: Record> Persist for JoinTask<K> {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        self.join.persist(state)
    }
}

/// The end of one side's edge.
pub(super) struct Arrivals<K>(pub(super) SharedTask<K>, pub(super) Input);

impl<K: Record, V: Record> TakePairs<K, V> for Arrivals<K> {
    fn take(&mut self, _: u32, pairs: Encoded<'_, (K, V)>) -> Result<()> {
        let join = &mut self.0.borrow_mut().join;
        pairs.iter().try_for_each(|record| join.push(self.1, Tagged { tag: 0, record }))
    }

    fn end(&mut self) {
        self.0.borrow_mut().sides[self.1 as usize].has_arrivals = false;
    }
}

/// The input of the stage after the join, whose records `shape` makes of the rows.
pub(super) struct Rows<K, V, W, F> {
    pub(super) task: SharedTask<K>,
    pub(super) shape: F,
    pub(super) values: PhantomData<fn(V, W)>,
}

#[inline(always)]
fn decode_row<K: Record, V: Record, W: Record>(mut row: Row<'_>) -> Result<Joined<K, V, W>> {
    Ok((
        decode(field::take::<K>(&mut row.key)?)?,
        row.left.map(decode).transpose()?,
        row.right.map(decode).transpose()?,
    ))
}

impl<K: Record, V: Record, W: Record, U, F: Fn(Joined<K, V, W>) -> Option<U>, D: Downstream<U>> Feed<D>
    for Rows<K, V, W, F>
{
    const KIND: FeedKind = FeedKind::Stage;

    fn pour(&mut self, sink: &mut D) -> Result<Step> {
        let task = &mut *self.task.borrow_mut();
        let has_news = task.vote.clone().map_or(Ok(false), |vote| task.follow(&vote))?;
        if task.pass_on(Input::Left)? | task.pass_on(Input::Right)? | has_news {
            return Ok(Step::Working);
        }
        for made in 0..RECORDS_PER_TURN {
            let mut push = |row: Row<'_>| {
                (self.shape)(decode_row(row)?).map_or(Ok(()), |row| sink.push(row, Stamp::NONE))
            };
            match task.make_rows(&mut push)? {
                Step::Waiting if made > 0 => break,
                Step::Working if sink.is_behind() => break,
                Step::Working => {}
                step => return Ok(step),
            }
        }
        Ok(Step::Working)
    }
}
