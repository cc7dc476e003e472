//! How a stream is cut into windows.

use std::fmt::Debug;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::pipeline::job::usage;
use crate::{Record, Result};

/// The times from `start` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Record)]
#[record(serde, ordered)]
pub struct Window {
    /// Its first instant.
    pub start: Duration,
    /// The first instant after it.
    pub end: Duration,
}

/// The shape of windows whose lengths are `L`: a [`Duration`], or a `usize` that counts records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Windows<L = Duration> {
    /// For sessions, the gap.
    pub(super) size: L,
    /// `None` for sessions.
    pub(super) step: Option<L>,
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
        Ok(Self { size, step: Some(step) })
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
        Ok(Self { size: gap, step: None })
    }
}
