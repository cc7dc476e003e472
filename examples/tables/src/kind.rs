//! The type of a column of text or JSON: the narrowest that holds every value of it unchanged.

use rankflow::Record;

use super::Value;

/// No value, if the rest of the column is numbers or truth.
const NULL_WORDS: [&str; 4] = ["NA", "NULL", "\\N", "#N/A"];
/// With more names than this, an object is used as a map.
const MOST_MEMBERS: usize = 10_000;

#[derive(Clone, Default, PartialEq, Record)]
pub enum Kind {
    /// It has no value so far.
    #[default]
    Unknown,
    NullWord,
    Bool,
    /// With the least and the greatest.
    Whole(i128, i128),
    Float,
    /// Also any mix of the others.
    Text,
    /// Of a Parquet or Arrow file: two that come as text, and the rest.
    Decimal,
    Instant,
    Other,
    List(Box<Kind>),
    Object(Vec<(String, Kind)>),
}

impl Kind {
    /// Widens it so that it holds `value` too.
    pub fn take_in(&mut self, value: &Value, point: char) {
        let own = match (&mut *self, value) {
            (Self::Text, _) | (_, Value::Null) => return,
            (_, Value::Bare(text)) if NULL_WORDS.contains(&&**text) => Self::NullWord,
            (_, Value::Bare(text)) => {
                return self.take_in(&typed(text, point).unwrap_or(Value::Bytes(Vec::new())), point);
            }
            (_, Value::Bool(_)) => Self::Bool,
            (_, &Value::Whole(number)) => Self::Whole(number, number),
            (_, Value::Float(_) | Value::ShortFloat(_)) => Self::Float,
            (Self::List(item), Value::List(items)) => {
                return items.iter().for_each(|value| item.take_in(value, point));
            }
            (Self::Object(members), Value::Object(entries))
                if members.len().max(entries.len()) <= MOST_MEMBERS =>
            {
                for (at, (key, value)) in entries.iter().enumerate() {
                    let Value::Text(name) = key else { continue };
                    member(members, name, at).take_in(value, point);
                }
                return;
            }
            (Self::Unknown, Value::List(_) | Value::Object(_)) => {
                *self = if let Value::List(_) = value {
                    Self::List(Box::default())
                } else {
                    Self::Object(Vec::new())
                };
                return self.take_in(value, point);
            }
            _ => Self::Text,
        };
        *self = std::mem::take(self).merged(own);
    }

    pub fn merged(self, other: Self) -> Self {
        let fits = |least: i128, most: i128, bits: u32| least >= -(1 << bits) && most < 1 << bits;
        match (self, other) {
            (Self::Unknown, kind) | (kind, Self::Unknown) => kind,
            (Self::Whole(a, b), Self::Whole(c, d)) => Self::Whole(a.min(c), b.max(d)),
            (Self::NullWord, kind @ (Self::Bool | Self::Whole(..) | Self::Float))
            | (kind @ (Self::Bool | Self::Whole(..) | Self::Float), Self::NullWord) => kind,
            (Self::Float, Self::Whole(a, b)) | (Self::Whole(a, b), Self::Float)
                if fits(a, b, f64::MANTISSA_DIGITS) =>
            {
                Self::Float
            }
            (Self::List(one), Self::List(other)) => Self::List(Box::new(one.merged(*other))),
            (Self::Object(mut members), Self::Object(others)) => {
                for (at, (name, other)) in others.into_iter().enumerate() {
                    let kind = member(&mut members, &name, at);
                    *kind = std::mem::take(kind).merged(other);
                }
                Self::Object(members)
            }
            (one, other) if one == other => one,
            _ => Self::Text,
        }
    }

    /// Makes text of what is in a mixed column, for a format in which a column has one type.
    #[cfg(feature = "parquet")]
    pub fn unmix(&self, value: &mut Value) {
        match (self, value) {
            (Self::List(item), Value::List(items)) => items.iter_mut().for_each(|value| item.unmix(value)),
            (Self::Object(members), Value::Object(entries)) if !members.is_empty() => {
                for (key, value) in entries {
                    let is_its =
                        |member: &&(String, Kind)| matches!(key, Value::Text(name) if *name == member.0);
                    members.iter().find(is_its).into_iter().for_each(|(_, kind)| kind.unmix(value));
                }
            }
            (Self::Text | Self::Object(_), value) => {
                *value = std::mem::take(value).into_text().map_or(Value::Null, Value::Text)
            }
            _ => {}
        }
    }
}

/// The member `name`, which is most likely `at` that place.
fn member<'a>(members: &'a mut Vec<(String, Kind)>, name: &str, at: usize) -> &'a mut Kind {
    let found =
        [at].into_iter().chain(0..members.len()).find(|&at| members.get(at).is_some_and(|it| it.0 == name));
    let at = found.unwrap_or_else(|| {
        members.push((name.to_owned(), Kind::Unknown));
        members.len() - 1
    });
    &mut members[at].1
}

/// A number or a `bool`, if that loses nothing of `text`: `007`, `+1` and `1e5` are none.
pub(super) fn typed(text: &str, point: char) -> Option<Value> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (mantissa, exponent) =
        unsigned.split_once(['e', 'E']).filter(|(_, it)| it.starts_with(['+', '-'])).unzip();
    let (whole, fraction) = mantissa
        .unwrap_or(unsigned)
        .split_once(point)
        .map_or((mantissa.unwrap_or(unsigned), None), |it| (it.0, Some(it.1)));
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    if !is_digits(whole) || (whole.len() > 1 && whole.starts_with('0')) || !fraction.is_none_or(is_digits) {
        return ["false", "true"]
            .iter()
            .position(|word| word.eq_ignore_ascii_case(text))
            .map(|at| Value::Bool(at == 1));
    } else if fraction.is_none() && exponent.is_none() {
        let is_usual = |&number: &i128| (i64::MIN.into()..=u64::MAX.into()).contains(&number) && text != "-0";
        return text.parse().ok().filter(is_usual).map(Value::Whole);
    }
    let number: f64 = if point == '.' { text.parse() } else { text.replace(point, ".").parse() }.ok()?;
    let digits = || [whole, fraction.unwrap_or_default()].concat().trim_matches('0').to_owned();
    let keeps_digits = || {
        format!("{:e}", number.abs())
            .split('e')
            .next()
            .is_some_and(|own| own.replace('.', "").trim_matches('0') == digits())
    };
    ((unsigned.len() <= 16 && number.is_normal()) || keeps_digits()).then_some(Value::Float(number))
}
