//! One field, or the name of a column, as a `serde` value.

use std::fmt;
use std::str::FromStr;

use serde::de::{Deserializer, Error as _, IntoDeserializer, Visitor};

use super::fault::{Cause, Fault, Result};
use super::spellings::{Spellings, truth, whole};
use super::times::{Moment, TimeKind};

pub(super) struct Text<'de> {
    text: &'de str,
    spellings: &'de Spellings,
    /// Whether it was read as the name of a struct's field, and not as a map's key.
    pub(super) is_field_name: bool,
}

impl<'de> Text<'de> {
    #[inline]
    pub(super) fn new(text: &'de str, spellings: &'de Spellings) -> Self {
        Self { text, spellings, is_field_name: false }
    }
}

fn bad_number(text: &str, spellings: &Spellings, cause: impl fmt::Display) -> Fault {
    let is_number = |text: &str| text.parse::<f64>().is_ok();
    Cause::Number(match text.trim_ascii() {
        text if !spellings.has_decimal_comma && text.contains(',') && is_number(&text.replace(',', ".")) => {
            "if that is a decimal comma, call `decimal_comma()`; else write numbers as 1234.5, with no comma or \
             space, or read the column as text"
                .to_owned()
        }
        text if text.contains([',', ' ']) && is_number(&text.replace([',', ' ', '.'], "")) && !is_number(&text.replace(',', ".")) => {
            "write numbers as 1234.5, with no comma or space, or read the column as text".to_owned()
        }
        text if text.is_empty() || super::spellings::null_bit(text) != 0 => format!("{cause}; where a value may be missing, use an `Option`"),
        text if !text.contains(|letter: char| letter.is_ascii_digit()) => format!("{cause}; if that stands for no value, name it in `nulls`"),
        _ => cause.to_string(),
    })
    .into()
}

/// An integer that is not just digits.
#[cold]
fn odd_integer<N: FromStr<Err: fmt::Display>>(text: &str, spellings: &Spellings) -> Result<N> {
    let number = spellings.with_point(text).map_err(|cause| bad_number(text, spellings, cause))?;
    let from_hex = || Some(u128::from_str_radix(number.strip_prefix("0x")?, 16).ok()?.to_string());
    let digits = from_hex().or_else(|| whole(&number));
    if digits.is_none() && number.parse().is_ok_and(f64::is_finite) {
        return Err(bad_number(
            text,
            spellings,
            "it is not a whole number, or has been rounded; read it as a float",
        ));
    }
    digits.unwrap_or(number).parse().map_err(|cause| bad_number(text, spellings, cause))
}

fn float<N: FromStr<Err: fmt::Display>>(text: &str, spellings: &Spellings) -> Result<N> {
    if !spellings.has_decimal_comma
        && let Ok(number) = text.parse()
    {
        return Ok(number);
    }
    let number = spellings.with_point(text).map_err(|cause| bad_number(text, spellings, cause))?;
    number.parse().map_err(|cause| bad_number(text, spellings, cause))
}

/// Gives `visitor` text, which for a date or a time is spelled as ISO 8601.
pub(super) fn visit_text<'de, V: Visitor<'de>>(
    text: &str,
    spellings: &Spellings,
    visitor: V,
) -> Result<V::Value> {
    let (Some(kind), formats) = (TimeKind::of::<V::Value>(), &spellings.date_formats) else {
        return visitor.visit_str(text);
    };
    let advice = |cause| {
        Fault::custom(format_args!(
            "{cause}; write it as {}, or call `date_format`, as in `date_format(\"%d.%m.%Y\")`",
            kind.example()
        ))
    };
    match (!formats.is_empty() || !kind.looks_like_iso(text)).then(|| Moment::read(text, formats)).flatten() {
        Some(moment) => visitor.visit_str(&moment.to_iso(kind).map_err(Fault::custom)?),
        None if kind.looks_like_iso(text) => visitor.visit_str(text),
        None if kind.has_short_year(text) => Err(advice(Fault::custom("its year has too few digits"))),
        None if kind.would_cut(text) => Err(advice(Fault::custom("the field's type would drop some of it"))),
        None => visitor.visit_str(text).map_err(|cause: Fault| advice(cause)),
    }
}

/// Whether it is a decimal type, which takes any value but is exact only as text.
#[inline(always)]
pub(super) fn is_decimal(type_name: &str) -> bool {
    let name = type_name.strip_prefix('&').unwrap_or(type_name);
    name.starts_with("rust_decimal::") || name.starts_with("bigdecimal::")
}

pub(super) fn visit_decimal<'de, V: Visitor<'de>>(
    text: &str,
    spellings: &Spellings,
    visitor: V,
) -> Result<V::Value> {
    let refusal = |cause: &dyn fmt::Display| bad_number(text, spellings, cause);
    let number = if spellings.has_decimal_comma {
        &spellings.with_point(text).map_err(|cause| refusal(&cause))?
    } else {
        text.trim_ascii()
    };
    visitor.visit_str(number).map_err(|cause: Fault| refusal(&cause))
}

macro_rules! integers {
    ($($method:ident $visit:ident $number:ty),*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            visitor.$visit(self.text.parse::<$number>().or_else(|_| odd_integer(self.text, self.spellings))?)
        }
    )*};
}

impl<'de> Deserializer<'de> for &mut Text<'de> {
    type Error = Fault;

    integers! {
        deserialize_i8 visit_i8 i8, deserialize_i16 visit_i16 i16, deserialize_i32 visit_i32 i32,
        deserialize_i64 visit_i64 i64, deserialize_i128 visit_i128 i128,
        deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32,
        deserialize_u64 visit_u64 u64, deserialize_u128 visit_u128 u128
    }

    #[inline]
    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_f32(float(self.text, self.spellings)?)
    }

    #[inline]
    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_f64(float(self.text, self.spellings)?)
    }

    #[inline]
    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_bool(
            truth(self.text)
                .ok_or_else(|| Fault::custom("expected true or false, t or f, yes or no, or 1 or 0"))?,
        )
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_char(self.text.parse().map_err(Fault::custom)?)
    }

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.is_field_name = true;
        visitor.visit_borrowed_str(self.text)
    }

    #[inline(always)]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match TimeKind::of::<V::Value>() {
            Some(_) => visit_text(self.text, self.spellings, visitor),
            None => visitor.visit_borrowed_str(self.text),
        }
    }

    #[inline(always)]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_borrowed_bytes(self.text.as_bytes())
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_byte_buf(self.text.into())
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_enum(self.text.into_deserializer())
    }

    serde::forward_to_deserialize_any! {
        option unit unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}
