//! Measuring how long a live split has been tried. Each `event_time` tells from that when it is idle.

use std::time::Duration;

use super::signal::SplitNews;

/// The most that counts between two looks at a split that had more to give. A longer pause means
/// that later steps held it back.
const LONGEST_TURN: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Looks {
    last: Option<Duration>,
}

impl Looks {
    /// After a try to read, which found the split `is_dry` or not.
    pub(super) fn news(&mut self, now: Duration, is_dry: bool) -> SplitNews {
        let pause = self.last.replace(now).map_or(Duration::ZERO, |last| now - last);
        SplitNews::Tried(if is_dry { pause } else { pause.min(LONGEST_TURN) })
    }
}
