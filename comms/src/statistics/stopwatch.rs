//! Splitting a rank's time by what it does, in all and along a timeline of bounded length.

use std::rc::Rc;

use super::{Counters, Times};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activity {
    User,
    Receiver,
    Transport,
    WaitingForCredit,
    WaitingForData,
}

impl Activity {
    fn of(self, times: &mut Times) -> &mut u64 {
        match self {
            Self::User => &mut times.user,
            Self::Receiver => &mut times.receivers,
            Self::Transport => &mut times.transport,
            Self::WaitingForCredit => &mut times.waiting_for_credit,
            Self::WaitingForData => &mut times.waiting_for_data,
        }
    }
}

/// An activity, and the operation that its time is charged to.
pub(crate) type Doing = (Activity, Option<Rc<Counters>>);

/// Times are nanoseconds from the rank's start.
pub(crate) struct Stopwatch {
    doing: Doing,
    since: u64,
    pub(crate) total: Times,
    pub(crate) step: u64,
    pub(crate) timeline: Vec<Times>,
    most_steps: u64,
}

impl Stopwatch {
    /// The more ranks, the fewer steps each has, so that the whole job's timeline stays small.
    pub(crate) fn new(ranks: usize) -> Self {
        let most_steps = (8192 / ranks as u64).clamp(16, 512);
        Self {
            doing: (Activity::User, None),
            since: 0,
            total: Times::default(),
            step: 10_000,
            timeline: Vec::new(),
            most_steps,
        }
    }

    /// Starts on something else, and returns what it was doing.
    pub(crate) fn switch(&mut self, now: u64, doing: Doing) -> Doing {
        self.catch_up(now);
        std::mem::replace(&mut self.doing, doing)
    }

    pub(crate) fn catch_up(&mut self, now: u64) {
        let (activity, time) = (self.doing.0, now - self.since);
        *activity.of(&mut self.total) += time;
        if let Some(counters) = &self.doing.1 {
            *activity.of(counters.edit().times.get_or_insert_default()) += time;
        }
        while now > self.step * self.most_steps {
            self.halve_timeline();
        }
        while self.since < now {
            let index = (self.since / self.step) as usize;
            let until = now.min((index as u64 + 1) * self.step);
            self.timeline.resize(index + 1, Times::default());
            *activity.of(&mut self.timeline[index]) += until - self.since;
            self.since = until;
        }
    }

    fn halve_timeline(&mut self) {
        use Activity::*;
        let merge = |pair: &mut [Times]| {
            let mut sum = Times::default();
            for activity in [User, Receiver, Transport, WaitingForCredit, WaitingForData] {
                *activity.of(&mut sum) = pair.iter_mut().map(|times| *activity.of(times)).sum();
            }
            sum
        };
        self.timeline = self.timeline.chunks_mut(2).map(merge).collect();
        self.step *= 2;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_all_of_its_time_in_few_steps() {
        const SECOND: u64 = 1_000_000_000;
        let mut stopwatch = Stopwatch::new(2);
        for second in 0..10_000 {
            stopwatch.switch(second * SECOND + SECOND / 4, (Activity::Receiver, None));
            stopwatch.switch((second + 1) * SECOND, (Activity::User, None));
        }
        assert_eq!((stopwatch.total.user, stopwatch.total.receivers), (2500 * SECOND, 7500 * SECOND));
        assert_eq!(stopwatch.timeline.iter().map(|step| step.user).sum::<u64>(), 2500 * SECOND);
        assert!((256..=512).contains(&stopwatch.timeline.len()));
    }
}
