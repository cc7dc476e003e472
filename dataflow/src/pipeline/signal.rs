//! What the steps of a stage tell each other beside records: signals go down, and advice comes up.

use std::time::Duration;

use crate::Record;
pub(super) use crate::store::Time;

/// The watermark of an input that has promised nothing yet.
pub(super) const DAWN: Time = Time::MIN;

/// A part of a stage's input that has a watermark of its own, such as one file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Record)]
pub struct SplitId(u64);

impl SplitId {
    /// Every input starts as this one split. One that has others opens those, and then ends this.
    pub(super) const WHOLE: Self = Self::numbered(0);
    pub(super) const NONE: Self = Self(u64::MAX);

    pub(super) const fn numbered(number: u32) -> Self {
        Self(number as u64)
    }

    /// The same split, of an input that so many come before. A union has the inputs of both its streams.
    #[inline(always)]
    pub(super) fn after_inputs(self, inputs: u32) -> Self {
        Self(self.0 + (u64::from(inputs) << u32::BITS))
    }
}

/// What travels beside the records.
#[derive(Clone, Copy)]
pub enum Signal {
    /// A record from before this time is late from now on.
    Watermark(Time),
    /// No split has given anything for a while. The next record or watermark takes this back.
    Idle,
    /// For `event_time`, which makes watermarks of it.
    Split(SplitId, SplitNews),
    /// The input is about to end because the job was told to stop. So its watermark stays where it
    /// is, and what that has not passed is incomplete.
    Stopped,
}

/// What has become of a split.
#[derive(Clone, Copy, PartialEq)]
pub enum SplitNews {
    /// It holds the watermark back from now on, even if it is not read yet.
    Opened,
    /// It is live, and has been tried for so much longer. If no record comes of that for long, it is idle.
    Tried(Duration),
    /// It holds nothing back until its next record.
    Idle,
    /// It has no more records.
    Ended,
}

/// When a record happened, and where it came from. The times mean nothing in a stream with no event time.
#[derive(Clone, Copy)]
pub struct Stamp {
    pub(super) time: Time,
    /// The watermark of the record's own split, which does not depend on how splits interleave.
    pub(super) watermark: Time,
    pub(super) split: SplitId,
}

impl Stamp {
    pub(super) const NONE: Self = Self::at(DAWN);

    /// Of a record that is not late anywhere.
    #[inline(always)]
    pub(super) const fn at(time: Time) -> Self {
        Self { time, watermark: time, split: SplitId::WHOLE }
    }
}

/// What the steps of a stage have to say about one split of its input.
#[derive(Clone, Copy)]
pub struct Advice {
    pub(super) pace: Pace,
    /// `None` if no step gives its records an event time.
    pub(super) reading: Option<Reading>,
    /// About the bytes that later steps hold for each of its records.
    pub(super) record_size: u64,
}

/// Whether a split should be read. Of two branches the greater counts, so that none starves.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pace {
    /// The steps end in an output, for which nothing waits.
    Any,
    /// It is so far ahead in event time that its records would only pile up.
    Wait,
    Go,
}

impl Pace {
    /// The pace before a step that compares inputs, if `self` is that after it. Others may wait for
    /// an input that is not ahead.
    pub(super) fn unless_ahead(self, is_ahead: bool) -> Self {
        if is_ahead || self == Self::Wait { Self::Wait } else { Self::Go }
    }
}

/// What `event_time` has seen of a split.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Reading {
    pub(super) watermark: Time,
    pub(super) records: u64,
    pub(super) is_idle: bool,
}

impl Advice {
    pub(super) const GO: Self = Self { pace: Pace::Go, reading: None, record_size: 32 };
    pub(super) const ANY: Self = Self { pace: Pace::Any, ..Self::GO };

    /// That of two branches.
    pub(super) fn and(self, other: Self) -> Self {
        let both = |one: Reading, other: Reading| Reading {
            watermark: (one.is_idle, one.watermark).min((other.is_idle, other.watermark)).1,
            records: one.records + other.records,
            is_idle: one.is_idle && other.is_idle,
        };
        let reading = self.reading.into_iter().chain(other.reading).reduce(both);
        Self {
            pace: self.pace.max(other.pace),
            reading,
            record_size: self.record_size.max(other.record_size),
        }
    }
}

/// Encoded records with their times, none of which is behind the watermark of its split.
#[derive(Clone, Copy)]
pub struct Handful<'a> {
    pub(super) records: &'a [(Time, &'a [u8])],
    pub(super) earliest: Time,
    pub(super) latest: Time,
}

impl Handful<'_> {
    pub(super) const MOST: usize = 128;
}
