//! What a field is to a type that takes any value.
//!
//! `serde` also reads flattened fields and tagged enums so, and gives them their types later. If
//! one then rejects a guess, the row is read again with another.

use serde::de::{Unexpected, Visitor};

use super::table::Row;
use super::text::{Cause, Fault, Result};

/// A field as it is shown to a type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Seen {
    Nothing,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    /// With its address, which tells its column.
    Text(usize),
}

impl Seen {
    pub(super) fn text(text: &str) -> Self {
        Self::Text(text.as_ptr().addr())
    }

    /// A number or a `bool`, if that loses nothing of `text`.
    pub(super) fn exact(text: &str) -> Self {
        let digits = text.strip_prefix('-').unwrap_or(text);
        match Self::parsed(text) {
            _ if matches!(digits.as_bytes(), [b'+', ..] | [b'0', b'0'..=b'9', ..]) => Self::text(text),
            Self::Nothing | Self::Signed(0) => Self::text(text),
            Self::Float(number) if !is_spelled(number.abs(), digits) => Self::text(text),
            value => value,
        }
    }

    /// What a field whose type is a number or a `bool` would make of `text`.
    pub(super) fn parsed(text: &str) -> Self {
        (text.parse().map(Self::Bool))
            .or_else(|_| text.parse().map(Self::Unsigned))
            .or_else(|_| text.parse().map(Self::Signed))
            .or_else(|_| text.parse().map(Self::Float))
            .unwrap_or(if text.is_empty() { Self::Nothing } else { Self::text(text) })
    }

    pub(super) fn rejected(value: Unexpected<'_>) -> Option<Self> {
        Some(match value {
            Unexpected::Unit => Self::Nothing,
            Unexpected::Bool(value) => Self::Bool(value),
            Unexpected::Unsigned(number) => Self::Unsigned(number),
            Unexpected::Signed(number) => Self::Signed(number),
            Unexpected::Float(number) => Self::Float(number),
            Unexpected::Str(text) => Self::text(text),
            _ => return None,
        })
    }

    pub(super) fn show<'de, V: Visitor<'de>>(self, text: &'de str, visitor: V) -> Result<V::Value> {
        match self {
            Self::Nothing => visitor.visit_unit(),
            Self::Bool(value) => visitor.visit_bool(value),
            Self::Unsigned(number) => visitor.visit_u64(number),
            Self::Signed(number) => visitor.visit_i64(number),
            Self::Float(number) => visitor.visit_f64(number),
            Self::Text(_) => visitor.visit_borrowed_str(text),
        }
    }
}

/// Whether `number` has all the digits of `text`, and that is not a whole number too long to be one.
fn is_spelled(number: f64, text: &str) -> bool {
    if !number.is_finite() || text.bytes().all(|byte| byte.is_ascii_digit()) {
        return false;
    }
    if (text.len() <= 16 && number.is_normal()) || ryu::Buffer::new().format(number) == text {
        return true;
    }
    let significant = |text: &str| {
        let digits: String = text.chars().take_while(|it| !matches!(it, 'e' | 'E')).collect();
        digits.replace('.', "").trim_matches('0').to_owned()
    };
    let digits = significant(text);
    // No float has more digits than this.
    digits == significant(&format!("{number:.*e}", digits.len().clamp(1, 800) - 1))
}

/// Whether some field would read it as something other than text.
pub(super) fn passes_for_a_value(text: &str) -> bool {
    matches!(text, "true" | "false") || text.parse::<f64>().is_ok()
}

/// How a field is shown. The search only moves down this list.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Look {
    #[default]
    Guessed,
    Text,
    Parsed,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Guess {
    pub(super) look: Look,
    /// `None` if its type said what it wants.
    pub(super) seen: Option<Seen>,
    /// Whether its quotes made text of it.
    pub(super) is_quoted: bool,
    /// Whether it was changed along with others, so perhaps with no need.
    is_doubtful: bool,
}

/// Changes the guesses that the type rejects, and no others, until `read` succeeds.
#[cold]
pub(super) fn search<T>(
    row: Row<'_>,
    mut read: impl FnMut(&mut [Guess]) -> Result<T>,
) -> Result<(T, Vec<Guess>)> {
    let (mut guesses, mut unexplained) = (vec![Guess::default(); row.names.len()], None);
    let mut record = loop {
        let fault = match read(&mut guesses) {
            Ok(record) => break record,
            Err(fault) => fault,
        };
        let suspects = suspects(&guesses, &fault);
        let mut has_changed = false;
        for &column in &suspects {
            let (guess, text) = (&mut guesses[column], &row[column]);
            guess.look = match guess.seen {
                _ if guess.look == Look::Parsed => continue,
                Some(Seen::Text(_)) if text.is_empty() || passes_for_a_value(text) => Look::Parsed,
                Some(Seen::Text(_)) => continue,
                _ => Look::Text,
            };
            (guess.is_doubtful, has_changed) = (suspects.len() > 1, true);
        }
        match (fault.cause(), &suspects[..]) {
            (Cause::Rejected(..), _) if has_changed => {}
            _ if has_changed => unexplained = unexplained.or(Some(fault)),
            (Cause::Rejected(..), &[column]) => return Err(unexplained.unwrap_or(fault.in_column(column))),
            _ => return Err(unexplained.unwrap_or(fault)),
        }
    };
    for column in 0..guesses.len() {
        if guesses[column].is_doubtful {
            let changed = std::mem::take(&mut guesses[column]);
            match read(&mut guesses) {
                Ok(closer) => record = closer,
                Err(_) => guesses[column] = changed,
            }
        }
    }
    Ok((record, guesses))
}

/// The columns that `fault` may be about.
fn suspects(guesses: &[Guess], fault: &Fault) -> Vec<usize> {
    let is_suspect = |guess: &Guess| match fault.cause() {
        Cause::Rejected(seen, _) => guess.seen == Some(*seen),
        // An untagged enum does not say what it missed, which may be a number that was kept as text.
        Cause::Other(_) => {
            matches!(guess.seen, Some(Seen::Text(_))) && guess.look == Look::Guessed && !guess.is_quoted
        }
        _ => false,
    };
    let columns = fault.column().map_or(0..guesses.len(), |column| column..column + 1);
    columns.filter(|&column| guesses.get(column).is_some_and(is_suspect)).collect()
}
