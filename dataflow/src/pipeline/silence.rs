//! Telling when a live split has become idle.

use std::time::Duration;

use super::signal::Reading;

/// The most that counts between two looks at a split that had more to give. A longer pause means
/// that later steps held it back.
const LONGEST_TURN: Duration = Duration::from_millis(10);

/// How long none of a split's records has reached `event_time`, whether none came or a step dropped them.
#[derive(Default)]
pub(super) struct Silence {
    records: u64,
    last_look: Option<Duration>,
    length: Duration,
    is_idle: bool,
}

impl Silence {
    /// Called after each try to read, which found the split `is_dry` or not. True as it becomes idle.
    pub(super) fn look(&mut self, now: Duration, reading: Reading, is_dry: bool, limit: Duration) -> bool {
        let pause = self.last_look.replace(now).map_or(Duration::ZERO, |last| now - last);
        if std::mem::replace(&mut self.records, reading.records) != reading.records {
            (self.length, self.is_idle) = (Duration::ZERO, false);
            return false;
        }
        self.length += if is_dry { pause } else { pause.min(LONGEST_TURN) };
        self.length >= limit && !std::mem::replace(&mut self.is_idle, true)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.is_idle
    }
}
