//! One field, or the name of a column, as a `serde` value.

use std::fmt;

use serde::de::{self, Deserializer, Error as _, IntoDeserializer, Unexpected, Visitor};

use super::guess::Seen;

pub(super) type Result<T> = std::result::Result<T, Fault>;

/// Why a row is not a record, and in which column if it is about one.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.0)]
pub(super) struct Fault(Box<(Cause, Option<usize>)>);

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error("the row has too few fields")]
    TooFew,
    #[error("missing field `{0}`")]
    Missing(&'static str),
    #[error("duplicate field `{0}`")]
    Twice(&'static str),
    #[error("{1}")]
    Rejected(Seen, String),
    /// A struct that is read in order did not get a field.
    #[error("{0}")]
    Short(String),
    #[error("{0}")]
    Number(String),
    #[error("{0}")]
    Other(String),
}

impl Fault {
    pub(super) fn cause(&self) -> &Cause {
        &self.0.0
    }

    pub(super) fn column(&self) -> Option<usize> {
        self.0.1
    }

    #[cold]
    pub(super) fn in_column(mut self, column: usize) -> Self {
        if matches!(self.cause(), Cause::Number(_) | Cause::Rejected(..) | Cause::Other(_)) {
            self.0.1.get_or_insert(column);
        }
        self
    }
}

impl From<Cause> for Fault {
    #[cold]
    fn from(cause: Cause) -> Self {
        Self(Box::new((cause, None)))
    }
}

impl de::Error for Fault {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Cause::Other(message.to_string()).into()
    }

    fn missing_field(field: &'static str) -> Self {
        Cause::Missing(field).into()
    }

    fn duplicate_field(field: &'static str) -> Self {
        Cause::Twice(field).into()
    }

    fn invalid_type(value: Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        let message = format!("expected {expected}, but found {value}");
        match Seen::rejected(value) {
            Some(seen) => Cause::Rejected(seen, message).into(),
            None => Cause::Other(message).into(),
        }
    }

    fn invalid_value(value: Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        Self::invalid_type(value, expected)
    }

    fn invalid_length(_: usize, expected: &dyn de::Expected) -> Self {
        Cause::Short(format!("the row has too few fields for {expected}")).into()
    }
}

pub(super) struct Text<'de> {
    text: &'de str,
    /// Whether it was read as the name of a struct's field, and not as a map's key.
    pub(super) is_field_name: bool,
}

impl<'de> Text<'de> {
    #[inline]
    pub(super) fn new(text: &'de str) -> Self {
        Self { text, is_field_name: false }
    }
}

#[cold]
fn bad_number(cause: impl fmt::Display) -> Fault {
    Cause::Number(cause.to_string()).into()
}

macro_rules! integers {
    ($($method:ident $visit:ident $number:ty),*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            let number = match self.text.strip_prefix("0x") {
                Some(digits) => <$number>::from_str_radix(digits, 16),
                None => self.text.parse(),
            };
            visitor.$visit(number.map_err(bad_number)?)
        }
    )*};
}

macro_rules! parsed {
    ($($method:ident $visit:ident $fault:path),*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            visitor.$visit(self.text.parse().map_err($fault)?)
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

    parsed! {
        deserialize_f32 visit_f32 bad_number, deserialize_f64 visit_f64 bad_number,
        deserialize_bool visit_bool Fault::custom, deserialize_char visit_char Fault::custom
    }

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.is_field_name = true;
        visitor.visit_borrowed_str(self.text)
    }

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_borrowed_str(self.text)
    }

    #[inline]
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
