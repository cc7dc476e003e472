//! The figures of a step that keeps state on a stream.

use std::fmt;

use chrono::DateTime;
use serde::Serialize;

use super::wording::{bytes, count, share, time};
use crate::statistics::StreamStatistics;

#[derive(Serialize)]
pub(super) struct StreamDigest {
    records: u64,
    records_per_second: u64,
    late_records: u64,
    state_bytes: u64,
    pub(super) peak_state_bytes: u64,
    /// In UTC, as RFC 3339 has it.
    watermark: Option<String>,
    /// How far the watermark is behind the latest record.
    watermark_lag_seconds: Option<f64>,
}

impl StreamDigest {
    /// Its rate is that of so many `records` in so many `seconds`.
    pub(super) fn of(stream: StreamStatistics, records: u64, seconds: f64) -> Self {
        let lag = |(watermark, newest): (i64, i64)| newest.saturating_sub(watermark).max(0) as f64 / 1e9;
        Self {
            records: stream.records,
            records_per_second: share(records as f64, seconds) as u64,
            late_records: stream.late_records,
            state_bytes: stream.state_bytes,
            peak_state_bytes: stream.peak_state_bytes,
            watermark: stream.watermark.map(|time| format!("{:?}", DateTime::from_timestamp_nanos(time))),
            watermark_lag_seconds: stream.watermark.zip(stream.newest).map(lag),
        }
    }
}

impl fmt::Display for StreamDigest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} records/s", count(self.records_per_second))?;
        if let Some(lag) = self.watermark_lag_seconds {
            write!(f, ", watermark {} behind", time(lag))?;
        }
        write!(f, ", {} late, {} of state", count(self.late_records), bytes(self.state_bytes))
    }
}
