//! Dates and times, which `serde` types give and take as ISO 8601 text.

use std::any::type_name;
use std::fmt::Write;

use chrono::format::{Parsed, StrftimeItems, parse};
use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, SecondsFormat};

/// What a type of `chrono` or `jiff` holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TimeKind {
    Date,
    Time,
    /// A date and a time with no zone.
    Local,
    Instant,
}

impl TimeKind {
    #[inline(always)]
    pub(super) fn of<T: ?Sized>() -> Option<Self> {
        let name = type_name::<T>();
        if name.starts_with("chrono::") || name.starts_with("jiff::") || name.starts_with('&') {
            Self::named(name)
        } else {
            None
        }
    }

    pub(super) fn named(type_name: &str) -> Option<Self> {
        let path = type_name.trim_start_matches('&').split('<').next()?;
        match (path.split_once("::")?.0, path.rsplit_once("::")?.1) {
            ("chrono", "NaiveDate") | ("jiff", "Date") => Some(Self::Date),
            ("chrono", "NaiveTime") | ("jiff", "Time") => Some(Self::Time),
            ("chrono", "NaiveDateTime") | ("jiff", "DateTime") => Some(Self::Local),
            ("chrono", "DateTime") | ("jiff", "Timestamp") => Some(Self::Instant),
            _ => None,
        }
    }

    pub(super) fn example(self) -> &'static str {
        ["2031-03-04", "11:00:30", "2031-03-04T11:00:30", "2031-03-04T11:00:30Z"][self as usize]
    }

    /// Whether `text` has the form of the example, as far as its separators tell.
    #[inline]
    pub(super) fn looks_like_iso(self, text: &str) -> bool {
        let is_fraction = |rest: &[u8]| rest.iter().all(|&byte| byte.is_ascii_digit() || byte == b'.');
        match (self, text.as_bytes()) {
            (Self::Date, [_, _, _, _, b'-', _, _, b'-', _, _]) => true,
            (Self::Time, [_, _, b':', _, _, b':', rest @ ..]) => is_fraction(rest),
            (Self::Local, [_, _, _, _, b'-', _, _, b'-', _, _, b'T', _, _, b':', _, _, b':', rest @ ..]) => {
                is_fraction(rest)
            }
            (
                Self::Instant,
                [_, _, _, _, b'-', _, _, b'-', _, _, b'T', _, _, b':', _, _, b':', rest @ ..],
            ) => {
                matches!(rest, [.., b'Z'] | [.., b'+' | b'-', _, _, b':', _, _])
            }
            _ => false,
        }
    }

    /// `chrono` would read `12-11-10` as a day of the year 12.
    pub(super) fn has_short_year(self, text: &str) -> bool {
        self != Self::Time
            && (1..4).contains(&text.trim_ascii().bytes().take_while(u8::is_ascii_digit).count())
    }

    /// Whether `text` seems to have more than this kind holds, which `jiff` would drop.
    pub(super) fn would_cut(self, text: &str) -> bool {
        let has_zone = text.split_once(':').is_some_and(|(_, rest)| rest.contains(['+', '-', 'Z', '[']));
        match self {
            Self::Date => text.contains(':'),
            Self::Time => text.contains(['+', '-', 'Z', '[']),
            Self::Local => has_zone,
            Self::Instant => false,
        }
    }
}

/// Spellings that can be read in only one way: the year comes first.
const USUAL: [&str; 12] = [
    "%Y-%m-%d %H:%M:%S%.f",
    "%Y-%m-%d %H:%M:%S%.f%#z",
    "%Y-%m-%d",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%dT%H:%M:%S%.f%#z",
    "%Y-%m-%d %H:%M",
    "%Y-%m-%dT%H:%M",
    "%Y-%m-%d %H:%M:%S%.f UTC",
    "%Y/%m/%d",
    "%Y/%m/%d %H:%M:%S%.f",
    "%H:%M:%S%.f",
    "%H:%M",
];

/// What some text says of a date and a time.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Moment {
    pub(super) date: Option<NaiveDate>,
    pub(super) time: Option<NaiveTime>,
    pub(super) offset: Option<FixedOffset>,
}

impl Moment {
    fn parse(text: &str, format: &str) -> Option<Self> {
        let mut parsed = Parsed::new();
        parse(&mut parsed, text, StrftimeItems::new(format)).ok()?;
        if parsed.timestamp().is_some() {
            return parsed.to_datetime().ok().map(Self::from);
        }
        let (has_date, has_time) =
            (parsed.year().or(parsed.year_mod_100()).is_some(), parsed.hour_mod_12().is_some());
        // `%Y` would read `04/03/31` as a day of the year 4.
        let has_whole_year =
            parsed.year().is_none_or(|year| year >= 1000 || text.contains(&format!("{year:04}")));
        let offset = parsed.offset().or(format.ends_with("UTC").then_some(0));
        has_whole_year.then_some(Self {
            date: has_date.then(|| parsed.to_naive_date()).transpose().ok()?,
            time: has_time.then(|| parsed.to_naive_time()).transpose().ok()?,
            offset: offset.and_then(FixedOffset::east_opt),
        })
    }

    /// `text` in the first of `formats` that fits it, or else in a usual one.
    pub(super) fn read(text: &str, formats: &[String]) -> Option<Self> {
        formats.iter().map(String::as_str).chain(USUAL).find_map(|format| Self::parse(text, format))
    }

    pub(super) fn local(self) -> Option<NaiveDateTime> {
        Some(self.date?.and_time(self.time.unwrap_or_default()))
    }

    /// As a type of this `kind` reads it, or why that would change it.
    pub(super) fn to_iso(self, kind: TimeKind) -> Result<String, &'static str> {
        match (kind, self.local(), self.offset) {
            (TimeKind::Instant, Some(local), Some(offset)) => {
                let instant = local.and_local_timezone(offset).single().ok_or("it is out of range")?;
                Ok(instant.to_rfc3339_opts(SecondsFormat::AutoSi, true))
            }
            (TimeKind::Instant, Some(_), None) => Err("it has no time zone; read it as a type that has none"),
            (_, _, Some(_)) => {
                Err("it has a time zone, which the field's type would drop; read it as an instant")
            }
            (TimeKind::Time, None, _) => self.time.map(|time| time.to_string()).ok_or("it has no time"),
            (TimeKind::Time, Some(_), _) => Err("it has a date, which the field's type would drop"),
            (_, None, _) => Err("it has no date"),
            (TimeKind::Date, Some(local), _) if local.time() == NaiveTime::MIN => {
                Ok(local.date().to_string())
            }
            (TimeKind::Date, ..) => Err("it has a time of day, which the field's type would drop"),
            (TimeKind::Local, Some(local), _) => Ok(format!("{local:?}")),
        }
    }

    /// In the first of `formats` that is read back as the same.
    pub(super) fn spelled(self, kind: TimeKind, formats: &[String]) -> Option<String> {
        let local = self.date.unwrap_or_default().and_time(self.time.unwrap_or_default());
        let instant = local.and_local_timezone(self.offset.or(FixedOffset::east_opt(0))?).single()?;
        formats.iter().find_map(|format| {
            let mut text = String::new();
            write!(text, "{}", instant.format(format)).ok()?;
            (Self::read(&text, formats)?.to_iso(kind) == self.to_iso(kind)).then_some(text)
        })
    }
}

impl From<DateTime<FixedOffset>> for Moment {
    fn from(instant: DateTime<FixedOffset>) -> Self {
        Self { date: Some(instant.date_naive()), time: Some(instant.time()), offset: Some(*instant.offset()) }
    }
}

pub(super) fn is_format(format: &str) -> bool {
    StrftimeItems::new(format).parse().is_ok()
}
