//! The types that can say when a record happened.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};

use crate::pipeline::signal::Time;
use crate::pipeline::usage;
use crate::{Error, Result};

const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// A type that tells a time exactly: an instant, or how long after the epoch that is.
///
/// The epoch is the start of 1970 in UTC, and a time with no zone is taken to be in UTC. Times may be
/// up to 292 years before or after it.
#[diagnostic::on_unimplemented(
    note = "for a number, say its unit: `Duration::from_millis(n)`, or `chrono::TimeDelta::milliseconds(n)` if it may be negative"
)]
pub trait EventTime: Sized {
    /// The nanoseconds since the epoch.
    fn to_nanos(&self) -> i128;

    /// The time so many nanoseconds after the epoch, if the type can hold it.
    fn from_nanos(nanos: i64) -> Option<Self>;
}

impl EventTime for Duration {
    #[inline(always)]
    fn to_nanos(&self) -> i128 {
        self.as_nanos() as i128
    }

    #[inline]
    fn from_nanos(nanos: i64) -> Option<Self> {
        u64::try_from(nanos).ok().map(Self::from_nanos)
    }
}

impl EventTime for SystemTime {
    #[inline]
    fn to_nanos(&self) -> i128 {
        self.duration_since(UNIX_EPOCH)
            .map_or_else(|before| -before.duration().to_nanos(), |it| it.to_nanos())
    }

    fn from_nanos(nanos: i64) -> Option<Self> {
        let distance = Duration::from_nanos(nanos.unsigned_abs());
        if nanos < 0 { UNIX_EPOCH.checked_sub(distance) } else { UNIX_EPOCH.checked_add(distance) }
    }
}

macro_rules! event_times {
    ($($type:ty: $to_nanos:expr, $from_nanos:expr;)*) => {$(
        impl EventTime for $type {
            #[inline]
            fn to_nanos(&self) -> i128 {
                let convert: fn(&Self) -> i128 = $to_nanos;
                convert(self)
            }

            #[inline]
            fn from_nanos(nanos: i64) -> Option<Self> {
                let convert: fn(i64) -> Option<Self> = $from_nanos;
                convert(nanos)
            }
        }
    )*};
}

event_times! {
    // A leap second counts as the last instant of its minute.
    DateTime<Utc>: |time| i128::from(time.timestamp()) * NANOS_PER_SECOND + i128::from(time.timestamp_subsec_nanos()).min(NANOS_PER_SECOND - 1),
        |nanos| Some(DateTime::from_timestamp_nanos(nanos));
    DateTime<FixedOffset>: |time| time.to_utc().to_nanos(), |nanos| Some(DateTime::from_timestamp_nanos(nanos).into());
    NaiveDateTime: |time| time.and_utc().to_nanos(), |nanos| Some(DateTime::from_timestamp_nanos(nanos).naive_utc());
    NaiveDate: |date| date.and_time(NaiveTime::MIN).to_nanos(),
        |nanos| NaiveDateTime::from_nanos(nanos).filter(|it| it.time() == NaiveTime::MIN).map(|it| it.date());
    TimeDelta: |span| i128::from(span.num_seconds()) * NANOS_PER_SECOND + i128::from(span.subsec_nanos()),
        |nanos| Some(TimeDelta::nanoseconds(nanos));
}

#[cfg(feature = "jiff")]
event_times! {
    jiff::Timestamp: |time| time.as_nanosecond(), |nanos| jiff::Timestamp::from_nanosecond(nanos.into()).ok();
    jiff::ZonedDateTime: |time| time.timestamp().as_nanosecond(),
        |nanos| Some(Self::new(jiff::Timestamp::from_nanos(nanos)?, jiff::tz::TimeZone::UTC));
    jiff::civil::DateTime: |time| time.duration_since(jiff::civil::date(1970, 1, 1).into()).as_nanos(),
        |nanos| Some(jiff::ZonedDateTime::from_nanos(nanos)?.datetime());
    jiff::SignedDuration: |span| span.as_nanos(), |nanos| Some(jiff::SignedDuration::from_nanos(nanos));
}

/// The two ends of the range stand for no time at all, and for the end of a stream.
#[inline(always)]
pub(in crate::pipeline) fn to_time(time: &impl EventTime) -> Result<Time> {
    let nanos = time.to_nanos();
    match Time::try_from(nanos) {
        Ok(time) if time != Time::MIN && time != Time::MAX => Ok(time),
        _ => Err(out_of_range(nanos)),
    }
}

#[inline]
pub(in crate::pipeline) fn from_time<T: EventTime>(time: Time) -> Result<T> {
    T::from_nanos(time).ok_or_else(|| cannot_hold(std::any::type_name::<T>(), time))
}

/// A length that is too long to count is as good as endless.
pub(in crate::pipeline) fn to_length(length: Duration) -> Time {
    length.as_nanos().try_into().unwrap_or(Time::MAX)
}

#[cold]
fn out_of_range(nanos: i128) -> Error {
    let seconds = nanos / NANOS_PER_SECOND;
    usage(format!(
        "{seconds} s from the epoch is past the limit of 292 years for event times and windows; check the unit"
    ))
}

#[cold]
fn cannot_hold(name: &str, time: Time) -> Error {
    let (name, time) = (crate::codec::without_modules(name), DateTime::from_timestamp_nanos(time));
    usage(format!(
        "a {name} cannot hold the time {time}; ask for a type that can, as `windows.with_time::<SystemTime>()` does"
    ))
}
