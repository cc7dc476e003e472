//! Looking up each record's key in a container.

use std::collections::VecDeque;
use std::panic::Location;

use super::downstream::{Downstream, RECORDS_PER_TURN, Transform};
use super::signal::{Signal, Stamp};
use super::{Flow, Stream};
use crate::codec::{heap, item};
use crate::containers::{Lookup, Placement, Questions, WINDOWS};
use crate::{Context, Rank, Record, Result};

/// A pair with what has been looked up for its key.
type Found<K, V, L> = (K, (V, <L as Lookup>::Answer));

impl<'r, K: Record, V: Record, S: Flow<'r, (K, V)>> Stream<'r, (K, V), S> {
    /// Adds to each pair what `source.get` gives for its key. The pairs stay on their tasks and in their order, and
    /// only the keys travel. It sees all that any rank has posted to `source` before the job.
    #[track_caller]
    pub fn lookup<L: Lookup<Key = K>>(
        self,
        source: &L,
    ) -> Stream<'r, Found<K, V, L>, impl Flow<'r, Found<K, V, L>> + use<'r, K, V, S, L>> {
        let (own, is_by_key, tasks) =
            (source.clone(), self.about.is_by_key, self.about.pipeline.tasks.local().count());
        let location = Location::caller();
        let found = self.then("lookup", move |_| Asking::new(&own, tasks, location)).by_key_if(is_by_key);
        found.about.node.asks.get_or_init(|| source.questions().1.stream().net().clone());
        found
    }
}

/// A pair whose answer is to come from that rank.
type Asked<K, V> = (Rank, K, V, Stamp);

struct Asking<L: Lookup, V> {
    location: &'static Location<'static>,
    questions: Questions<L>,
    unanswered: VecDeque<Asked<L::Key, V>>,
    /// What those point to.
    bytes: usize,
    asked: u64,
    answered: u64,
    /// Each waits until so many records have been answered.
    signals: VecDeque<(u64, Signal)>,
    has_ended: bool,
    /// Whether the last turn stopped for want of an answer.
    is_waiting: bool,
}

impl<L: Lookup, V> Asking<L, V> {
    fn new(source: &L, tasks: usize, location: &'static Location<'static>) -> Self {
        Self {
            location,
            questions: Questions::new(source, tasks, usize::MAX),
            unanswered: VecDeque::new(),
            bytes: 0,
            asked: 0,
            answered: 0,
            signals: VecDeque::new(),
            has_ended: false,
            is_waiting: false,
        }
    }

    fn has_any(&self) -> bool {
        !self.unanswered.is_empty() || !self.signals.is_empty()
    }
}

impl<L: Lookup, V: Record> Transform<(L::Key, V), Found<L::Key, V, L>> for Asking<L, V> {
    #[inline(always)]
    fn push(
        &mut self,
        (key, value): (L::Key, V),
        stamp: Stamp,
        _: &mut impl Downstream<Found<L::Key, V, L>>,
    ) -> Result<()> {
        let rank = self
            .questions
            .ask(L::Placement::lend(item(&key)))
            .with_context(|| format!("the `lookup` at {}:{}", self.location.file(), self.location.line()))?;
        (self.bytes, self.asked) = (self.bytes + heap(&key) + heap(&value), self.asked + 1);
        self.unanswered.push_back((rank, key, value, stamp));
        Ok(())
    }

    fn signal(&mut self, signal: Signal, next: &mut impl Downstream<Found<L::Key, V, L>>) -> Result<()> {
        if !self.has_any() {
            return next.signal(signal);
        }
        self.signals.push_back((self.asked, signal));
        Ok(())
    }

    #[inline(always)]
    fn is_behind(&self) -> bool {
        self.unanswered.len() >= (WINDOWS - 1) * self.questions.window
            || self.bytes > self.questions.most_bytes
            || self.has_ended && self.has_any()
            || self.signals.len() > RECORDS_PER_TURN
    }

    #[inline(always)]
    fn may_have_emitted(&self) -> bool {
        false
    }

    fn awaits_answers(&self) -> bool {
        self.is_waiting
    }

    fn turn(&mut self, next: &mut impl Downstream<Found<L::Key, V, L>>) -> Result<()> {
        self.is_waiting = false;
        let answered = self.answered;
        while !next.is_behind() {
            if let Some((_, signal)) = self.signals.pop_front_if(|signal| signal.0 == self.answered) {
                next.signal(signal)?;
            } else if let Some(&(rank, ..)) = self.unanswered.front()
                && self.questions.asker.has_answer(rank)?
                && let Some((_, key, value, stamp)) = self.unanswered.pop_front()
            {
                let answer = self.questions.answer(rank)?;
                (self.bytes, self.answered) = (self.bytes - heap(&key) - heap(&value), self.answered + 1);
                next.push((key, (value, answer)), stamp)?;
            } else {
                self.is_waiting = !self.unanswered.is_empty();
                break;
            }
        }
        self.questions.fit_window::<Asked<L::Key, V>>((self.answered - answered) as usize);
        Ok(())
    }

    fn is_inside_a_record(&self) -> bool {
        self.has_any()
    }

    fn finish(&mut self, _: &mut impl Downstream<Found<L::Key, V, L>>) -> Result<()> {
        self.has_ended = true;
        Ok(())
    }
}
