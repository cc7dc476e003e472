//! How a stream is cut into windows.

use std::fmt::{self, Debug};
use std::marker::PhantomData;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::pipeline::signal::Time;
use crate::pipeline::time::{EventTime, from_time};
use crate::pipeline::usage;
use crate::{Record, Result};

/// The times from `start` up to, but not including, `end`. They are `Duration`s since the epoch, unless
/// [`Windows::with_time`] has asked for another type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Record)]
#[record(ordered)]
pub struct Window<T = Duration> {
    /// Its first instant.
    pub start: T,
    /// The first instant after it.
    pub end: T,
}

impl<T: EventTime> Window<T> {
    /// A type that holds nothing before the epoch has a window that spans it start there.
    #[inline]
    pub(super) fn between(start: Time, end: Time) -> Result<Self> {
        let first = T::from_nanos(start).map_or_else(|| from_time(start.max(0).min(end - 1)), Ok)?;
        Ok(Self { start: first, end: from_time(end)? })
    }
}

/// The shape of windows whose lengths are `L`: a [`Duration`], or a `usize` that counts records.
/// A [`Window`] of time has its bounds as `T`.
pub struct Windows<L = Duration, T = Duration> {
    /// For sessions, the gap.
    pub(super) size: L,
    /// `None` for sessions.
    pub(super) step: Option<L>,
    /// A time at which one starts, in nanoseconds.
    pub(super) offset: i128,
    bounds: PhantomData<fn() -> T>,
}

impl<L: Copy + Debug + Default + Ord> Windows<L> {
    /// Windows of `size`, end to end.
    ///
    /// # Errors
    /// If `size` is zero.
    pub fn tumbling(size: L) -> Result<Self> {
        Self::sliding(size, size)
    }

    /// Windows of `size`, of which one starts every `step`.
    ///
    /// # Errors
    /// If either is zero, or `step` is longer than `size`, which would leave records in no window.
    pub fn sliding(size: L, step: L) -> Result<Self> {
        if size.min(step) == L::default() {
            return Err(usage("the size and the step of windows must be more than zero"));
        }
        if step > size {
            return Err(usage(format!("a step of {step:?} would leave gaps between windows of {size:?}")));
        }
        Ok(Self { size, step: Some(step), offset: 0, bounds: PhantomData })
    }
}

impl Windows {
    /// A window for each burst of a key's records, which ends `gap` after the last of them.
    ///
    /// # Errors
    /// If `gap` is zero.
    pub fn session(gap: Duration) -> Result<Self> {
        if gap.is_zero() {
            return Err(usage("the gap of sessions must be more than zero"));
        }
        Ok(Self { size: gap, step: None, offset: 0, bounds: PhantomData })
    }
}

impl<T> Windows<Duration, T> {
    /// Moves the windows so that one starts at `offset`, and not at the epoch: an instant, such as any
    /// local midnight, or a length. Sessions start with their records whatever it is.
    #[must_use]
    pub fn offset(self, offset: impl EventTime) -> Self {
        Self { offset: offset.to_nanos(), ..self }
    }

    /// Has each [`Window`] give its bounds as `U`, such as `SystemTime`, which can be before 1970.
    pub fn with_time<U: EventTime>(self) -> Windows<Duration, U> {
        Windows { size: self.size, step: self.step, offset: self.offset, bounds: PhantomData }
    }
}

impl<L: Copy, T> Clone for Windows<L, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<L: Copy, T> Copy for Windows<L, T> {}

impl<L: PartialEq, T> PartialEq for Windows<L, T> {
    fn eq(&self, other: &Self) -> bool {
        (&self.size, &self.step, self.offset) == (&other.size, &other.step, other.offset)
    }
}

impl<L: Eq, T> Eq for Windows<L, T> {}

impl<L: Debug, T> Debug for Windows<L, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { size, step, offset, .. } = self;
        f.debug_struct("Windows").field("size", size).field("step", step).field("offset", offset).finish()
    }
}
