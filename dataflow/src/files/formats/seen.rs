//! What a field is to a type that takes any value.

use serde::de::{self, Unexpected, Visitor};

use super::spellings::{Spellings, null_bit, truth, whole};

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
    pub(super) fn exact(text: &str, spellings: &Spellings) -> Self {
        if spellings.has_decimal_comma && text.contains([',', '.']) {
            let number = spellings.with_point(text).map(|it| Self::exact(&it, &super::spellings::USUAL));
            return number.ok().filter(|it| matches!(it, Self::Float(_))).unwrap_or(Self::text(text));
        }
        let digits = text.strip_prefix('-').unwrap_or(text);
        match Self::parsed(text) {
            _ if matches!(digits.as_bytes(), [b'+', ..] | [b'0', b'0'..=b'9', ..]) => Self::text(text),
            Self::Nothing | Self::Signed(0) => Self::text(text),
            Self::Float(number) if !is_spelled(number.abs(), digits) => Self::text(text),
            value => value,
        }
    }

    /// What a field whose type is a number, a `bool` or an `Option` of those would make of `text`.
    pub(super) fn lenient(text: &str) -> Self {
        match (Self::parsed(text), truth(text)) {
            (Self::Float(number), _) if number != 0.0 || number.is_sign_positive() => {
                whole(text).map(|digits| Self::parsed(&digits)).unwrap_or(Self::Float(number))
            }
            (Self::Text(_), Some(truth)) => Self::Bool(truth),
            (Self::Text(_), _) if null_bit(text) != 0 => Self::Nothing,
            (seen, _) => seen,
        }
    }

    fn parsed(text: &str) -> Self {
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

    pub(super) fn show<'de, V: Visitor<'de>, E: de::Error>(
        self,
        text: &'de str,
        visitor: V,
    ) -> Result<V::Value, E> {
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
pub(super) fn is_spelled(number: f64, text: &str) -> bool {
    if !number.is_finite() || text.bytes().all(|byte| byte.is_ascii_digit()) {
        return false;
    }
    if (text.len() <= 16 && number.is_normal()) || zmij::Buffer::new().format(number) == text {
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
