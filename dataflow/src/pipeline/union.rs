//! Two streams into one. It does not move a record to another task.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use super::downstream::Downstream;
use super::job::Run;
use super::plan::Node;
use super::signal::{Advice, Signal, SplitId, SplitNews, Stamp};
use super::stream::About;
use super::time::{Frontier, Lead};
use super::{Flow, Form, Stream};
use crate::snapshot::{Persist, Snapshot};
use crate::{Result, Step};

impl<'r, T: Form + ?Sized + 'r, S: Flow<'r, T>> Stream<'r, T, S> {
    /// The records of this stream and of `other`, each staying on its task.
    #[track_caller]
    pub fn union(self, other: Stream<'r, T, impl Flow<'r, T>>) -> Stream<'r, T> {
        self.merged_with(other).boxed()
    }

    /// The same, with the steps after it compiled into the loops of both.
    #[track_caller]
    pub(super) fn merged_with<B: Flow<'r, T>>(self, other: Stream<'r, T, B>) -> Stream<'r, T, Union<S, B>> {
        let (ours, theirs) = (self.about, other.about);
        let inputs = [0..ours.inputs, ours.inputs..ours.inputs + theirs.inputs];
        let about = About {
            node: Node::fused("union", &[&ours.node, &theirs.node]),
            is_by_key: ours.is_by_key && theirs.is_by_key,
            has_event_time: ours.has_event_time && theirs.has_event_time,
            is_live: ours.is_live || theirs.is_live,
            needs_the_end: ours.needs_the_end || theirs.needs_the_end,
            is_at_source: ours.is_at_source && theirs.is_at_source,
            inputs: inputs[1].end,
            cached: None,
            ..ours
        };
        let union = Union { flows: (self.flow, other.flow), inputs, is_timed: about.has_event_time };
        Stream::new(about, union)
    }
}

pub(super) struct Union<A, B> {
    flows: (A, B),
    inputs: [Range<u32>; 2],
    is_timed: bool,
}

impl<'r, T: Form + ?Sized, A: Flow<'r, T>, B: Flow<'r, T>> Flow<'r, T> for Union<A, B> {
    fn connect<K: Downstream<T> + 'r>(self, run: &mut Run<'r>, sinks: Vec<K>) -> Result<()> {
        let merge = |next| Merge {
            next,
            frontier: Frontier::new(2),
            unheard: VecDeque::new(),
            open: 2,
            persist: K::persist,
        };
        let merges = Vec::from_iter(sinks.into_iter().map(|next| Rc::new(RefCell::new(merge(next)))));
        run.tasks.clone().local().zip(&merges).for_each(|(task, merge)| run.keep(task, merge));
        let [first, second] = [0, 1].map(|side| {
            let arm = |merge| Arm {
                merge,
                side,
                inputs: self.inputs[side].clone(),
                records: 0,
                lead: self.is_timed.then(|| Lead::new(run.scope.budget())),
                is_stopped: false,
                is_open: true,
            };
            merges.iter().cloned().map(arm).collect()
        });
        self.flows.0.connect(run, first)?;
        self.flows.1.connect(run, second)
    }
}

/// The steps after a union, which its two streams share.
struct Merge<K> {
    next: K,
    frontier: Frontier,
    /// Signals that wait because the other stream has left `next` behind.
    unheard: VecDeque<Signal>,
    open: usize,
    persist: fn(&mut K, &mut Snapshot) -> Result<()>,
}

impl<K> Persist for Merge<K> {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        self.frontier.persist(state).and_then(|()| (self.persist)(&mut self.next, state))
    }
}

impl<K> Merge<K> {
    fn pass_on<T: Form + ?Sized>(&mut self) -> Result<()>
    where
        K: Downstream<T>,
    {
        while let Some(signal) = self.unheard.pop_front_if(|_| !self.next.is_behind()) {
            self.next.signal(signal)?;
        }
        Ok(())
    }
}

struct Arm<K> {
    merge: Rc<RefCell<Merge<K>>>,
    side: usize,
    /// The numbers that its inputs have after the union.
    inputs: Range<u32>,
    records: u64,
    /// Only if both streams have event times.
    lead: Option<Lead>,
    is_stopped: bool,
    is_open: bool,
}

impl<K> Arm<K> {
    #[inline]
    fn renumbered(&self, split: SplitId) -> SplitId {
        split.after_inputs(self.inputs.start)
    }
}

impl<T: Form + ?Sized, K: Downstream<T>> Downstream<T> for Arm<K> {
    #[inline(always)]
    fn push(&mut self, record: T::Of<'_>, stamp: Stamp) -> Result<()> {
        let merge = &mut *self.merge.borrow_mut();
        merge.frontier.note_record(self.side);
        self.records += 1;
        merge.next.push(record, Stamp { split: self.renumbered(stamp.split), ..stamp })
    }

    #[inline]
    fn forward(&mut self, record: &[u8]) -> Option<Result<()>> {
        self.merge.borrow_mut().next.forward(record)
    }

    fn signal(&mut self, signal: Signal) -> Result<()> {
        let merge = &mut *self.merge.borrow_mut();
        match signal {
            Signal::Watermark(watermark) => merge.frontier.advance(self.side, watermark),
            Signal::Idle => merge.frontier.rest(self.side),
            Signal::Split(split, news) => {
                merge.unheard.push_back(Signal::Split(self.renumbered(split), news))
            }
            Signal::Stopped => {
                self.is_stopped = true;
                merge.unheard.push_back(signal);
            }
        }
        merge.pass_on()
    }

    #[inline]
    fn is_behind(&self) -> bool {
        let merge = self.merge.borrow();
        !merge.unheard.is_empty() || merge.next.is_behind()
    }

    #[inline(always)]
    fn has_fallen_behind(&self) -> bool {
        self.merge.borrow().next.has_fallen_behind()
    }

    fn turn(&mut self) -> Result<()> {
        let merge = &mut *self.merge.borrow_mut();
        merge.next.turn()?;
        merge.pass_on()?;
        merge.frontier.announce(&mut merge.next)
    }

    fn advise(&mut self, split: SplitId) -> Advice {
        let (split, Merge { next, frontier, .. }) = (self.renumbered(split), &mut *self.merge.borrow_mut());
        let advice = next.advise(split);
        let Some(lead) = &mut self.lead else { return advice };
        let is_ahead = lead.is_too_long(
            frontier.watermark_of(self.side),
            [self.records, advice.record_size],
            frontier.watermark(),
        );
        Advice { pace: advice.pace.unless_ahead(is_ahead), ..advice }
    }

    fn has_enough(&self) -> bool {
        self.merge.borrow().next.has_enough()
    }

    fn awaits_answers(&self) -> bool {
        let next = &self.merge.borrow().next;
        next.is_behind() && next.awaits_answers()
    }

    fn has_timer(&self) -> bool {
        self.merge.borrow().next.has_timer()
    }

    fn settle(&mut self) -> Result<bool> {
        self.merge.borrow_mut().next.settle()
    }

    fn finish(&mut self) -> Result<Step> {
        let merge = &mut *self.merge.borrow_mut();
        if std::mem::take(&mut self.is_open) {
            merge.open -= 1;
            if !self.is_stopped {
                merge.frontier.end(self.side);
                let ended = |input| Signal::Split(SplitId::WHOLE.after_inputs(input), SplitNews::Ended);
                merge.unheard.extend(self.inputs.clone().map(ended));
            }
            merge.pass_on()?;
            merge.frontier.announce(&mut merge.next)?;
            if merge.open == 0 && merge.next.is_behind() {
                return Ok(Step::Working);
            }
        }
        if merge.open == 0 { merge.next.finish() } else { Ok(Step::Done) }
    }
}
