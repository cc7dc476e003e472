//! Arrow's dates, times and durations, which are counts of some unit, as text.

use std::fmt::Write;

use arrow_schema::{DataType, TimeUnit};
use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, SecondsFormat, Timelike};

use super::exact::Number;

pub(super) const SECOND: i128 = 1_000_000_000;

/// The nanoseconds of one tick, if the type is one of these.
pub(super) fn tick_of(data_type: &DataType) -> Option<i128> {
    match data_type {
        DataType::Date32 => Some(86_400 * SECOND),
        DataType::Date64 => Some(SECOND / 1000),
        DataType::Timestamp(unit, _)
        | DataType::Time32(unit)
        | DataType::Time64(unit)
        | DataType::Duration(unit) => Some(match unit {
            TimeUnit::Second => SECOND,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1000,
            TimeUnit::Nanosecond => 1,
        }),
        _ => None,
    }
}

/// ISO 8601, with an instant in UTC. A duration is its seconds.
pub(super) fn to_text(nanoseconds: i128, data_type: &DataType) -> Option<String> {
    if let DataType::Duration(_) = data_type {
        return Some(Number::Decimal { digits: nanoseconds, scale: 9 }.to_string());
    }
    let seconds = nanoseconds.div_euclid(SECOND).try_into().ok()?;
    let instant = DateTime::from_timestamp(seconds, nanoseconds.rem_euclid(SECOND) as u32)?;
    match data_type {
        DataType::Timestamp(_, Some(_)) => Some(instant.to_rfc3339_opts(SecondsFormat::AutoSi, true)),
        DataType::Timestamp(_, None) => Some(format!("{:?}", instant.naive_utc())),
        DataType::Date32 | DataType::Date64 => {
            let mut text = String::with_capacity(16);
            write!(text, "{}", instant.date_naive()).ok().map(|()| text)
        }
        _ => (0..86_400).contains(&seconds).then(|| instant.time().to_string()),
    }
}

/// The nanoseconds of what [`to_text`] gives.
pub(super) fn from_text(text: &str, data_type: &DataType) -> Option<i128> {
    let local = match data_type {
        DataType::Duration(_) => return Number::parse(text)?.scaled(9),
        DataType::Timestamp(_, Some(_)) => text.parse::<DateTime<FixedOffset>>().ok()?.naive_utc(),
        DataType::Timestamp(_, None) => text.parse::<NaiveDateTime>().ok()?,
        DataType::Date32 | DataType::Date64 => text.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN),
        _ => NaiveDate::default().and_time(text.parse().ok()?),
    };
    // A leap second has no tick.
    let fraction = Some(i128::from(local.nanosecond())).filter(|&fraction| fraction < SECOND)?;
    Some(i128::from(local.and_utc().timestamp()) * SECOND + fraction)
}
