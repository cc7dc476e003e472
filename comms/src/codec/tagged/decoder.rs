//! From tokens to a `serde` value.

use serde::de::value::{BorrowedStrDeserializer, U32Deserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Visitor};

use super::token::{Fault, Tag, Tokens};

/// How deep values may nest where the bytes and not the type say what comes next.
pub(super) const DEEPEST: usize = 512;

type Names = &'static [&'static str];
type Read<'de, V> = Result<<V as Visitor<'de>>::Value, Fault>;

/// How fields and variants are found.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Matching {
    /// A struct that has as many fields as its type reads must have them in that order. It is the
    /// fastest, since each name is compared with one constant.
    InOrder,
    ByName,
    /// One with an unknown name is taken by its position.
    ByNameOrPosition,
}

pub(super) struct Decoder<'de> {
    tokens: Tokens<'de>,
    depth: usize,
    matching: Matching,
    pub(super) unknown_names: u32,
    /// Whether a struct had a field with an unknown name, and lacked one that it reads.
    pub(super) may_have_lost_field: bool,
    /// Whether the type has chosen for itself what a value is, or has filled in a missing one.
    pub(super) has_guessed: bool,
}

impl<'de> Decoder<'de> {
    #[inline]
    pub(super) fn new(bytes: &'de [u8], matching: Matching) -> Self {
        let tokens = Tokens(bytes);
        Self { tokens, depth: 0, matching, unknown_names: 0, may_have_lost_field: false, has_guessed: false }
    }

    /// Reads all of the bytes as a `T`.
    #[inline]
    pub(super) fn read<T: DeserializeOwned>(&mut self) -> Result<T, Fault> {
        let value = T::deserialize(&mut *self)?;
        if self.tokens.0.is_empty() { Ok(value) } else { Err(Fault::damaged()) }
    }

    /// Shows `visitor` the next value as what it was written as.
    #[inline(never)]
    fn visit<V: Visitor<'de>>(&mut self, visitor: V) -> Read<'de, V> {
        let tokens = &mut self.tokens;
        match tokens.tag()? {
            Tag::Unit => visitor.visit_unit(),
            Tag::None => visitor.visit_none(),
            Tag::Some => visitor.visit_some(self),
            Tag::Bool => visitor.visit_bool(tokens.array()? != [0]),
            Tag::Char => visitor
                .visit_char(char::from_u32(u32::from_le_bytes(tokens.array()?)).ok_or_else(Fault::damaged)?),
            Tag::I8 => visitor.visit_i8(i8::from_le_bytes(tokens.array()?)),
            Tag::I16 => visitor.visit_i16(i16::from_le_bytes(tokens.array()?)),
            Tag::I32 => visitor.visit_i32(i32::from_le_bytes(tokens.array()?)),
            Tag::I64 => visitor.visit_i64(i64::from_le_bytes(tokens.array()?)),
            Tag::I128 => visitor.visit_i128(i128::from_le_bytes(tokens.array()?)),
            Tag::U8 => visitor.visit_u8(u8::from_le_bytes(tokens.array()?)),
            Tag::U16 => visitor.visit_u16(u16::from_le_bytes(tokens.array()?)),
            Tag::U32 => visitor.visit_u32(u32::from_le_bytes(tokens.array()?)),
            Tag::U64 => visitor.visit_u64(u64::from_le_bytes(tokens.array()?)),
            Tag::U128 => visitor.visit_u128(u128::from_le_bytes(tokens.array()?)),
            Tag::F32 => visitor.visit_f32(f32::from_le_bytes(tokens.array()?)),
            Tag::F64 => visitor.visit_f64(f64::from_le_bytes(tokens.array()?)),
            Tag::Text => visitor.visit_borrowed_str(text(tokens.framed()?)?),
            Tag::Bytes => visitor.visit_borrowed_bytes(tokens.framed()?),
            Tag::List | Tag::Set => self.collection(|items| visitor.visit_seq(items)),
            Tag::Map => self.collection(|entries| visitor.visit_map(entries)),
            Tag::Tuple => self.tuple(visitor),
            Tag::Struct => tokens.array::<1>().and_then(|_| self.fields(None, visitor)),
            // As in JSON, which is the form that `serde` can keep for later.
            Tag::UnitVariant => visitor.visit_borrowed_str(text(self.variant_name()?.1)?),
            Tag::Variant => {
                let name = Some(text(self.variant_name()?.1)?);
                visitor.visit_map(VariantAsMap { decoder: self, name })
            }
            Tag::End | Tag::Absent => Err(Fault::damaged()),
        }
    }

    #[inline]
    fn collection<R>(&mut self, visit: impl FnOnce(Items<'_, 'de>) -> Result<R, Fault>) -> Result<R, Fault> {
        let hint = (u32::from_le_bytes(self.tokens.array()?) as usize).min(self.tokens.0.len());
        let value = visit(Items { decoder: self, hint: Some(hint) })?;
        self.end().map(|()| value)
    }

    #[inline]
    fn tuple<V: Visitor<'de>>(&mut self, visitor: V) -> Read<'de, V> {
        let value = visitor.visit_seq(Items { decoder: self, hint: None })?;
        self.end().map(|()| value)
    }

    #[inline(never)]
    fn fields<V: Visitor<'de>>(&mut self, known: Option<Names>, visitor: V) -> Read<'de, V> {
        let value = visitor.visit_map(Fields { decoder: self, known, position: 0, unknown: 0 })?;
        self.end().map(|()| value)
    }

    #[inline]
    fn is_at_end(&self) -> bool {
        self.tokens.0.first() == Some(&(Tag::End as u8))
    }

    #[inline]
    fn end(&mut self) -> Result<(), Fault> {
        if self.tokens.eat(Tag::End) {
            Ok(())
        } else {
            Err(Fault::new("it has more items than its type reads"))
        }
    }

    #[inline]
    fn variant_name(&mut self) -> Result<(u32, &'de [u8]), Fault> {
        Ok((u32::from_le_bytes(self.tokens.array()?), self.tokens.framed()?))
    }

    /// Tells `seed` which field or variant comes next.
    #[inline]
    fn identify<S: DeserializeSeed<'de>>(
        &mut self,
        (position, name): (u32, &'de [u8]),
        known: Names,
        seed: S,
    ) -> Result<S::Value, Fault> {
        let is_it = |known: &&&str| known.as_bytes() == name;
        if let Some(name) = known.get(position as usize).filter(is_it).or_else(|| known.iter().find(is_it)) {
            return seed.deserialize(BorrowedStrDeserializer::new(name));
        }
        self.unknown_names = self.unknown_names.saturating_add(1);
        if self.matching == Matching::ByNameOrPosition {
            return seed.deserialize(U32Deserializer::new(position));
        }
        seed.deserialize(BorrowedStrDeserializer::new(text(name)?))
    }
}

#[inline]
fn text(bytes: &[u8]) -> Result<&str, Fault> {
    str::from_utf8(bytes).map_err(|_| Fault::damaged())
}

macro_rules! numbers {
    ($($method:ident, $visit:ident: $type:ty => $tag:ident;)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Read<'de, V> {
            if let Some(bytes) = self.tokens.take(Tag::$tag) {
                return visitor.$visit(<$type>::from_le_bytes(bytes));
            }
            self.deserialize_any(visitor)
        }
    )*};
}

macro_rules! as_written {
    ($($method:ident($($unused:ty),*)),*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $(_: $unused,)* visitor: V) -> Read<'de, V> {
            self.visit(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for &mut Decoder<'de> {
    type Error = Fault;

    numbers! {
        deserialize_i8, visit_i8: i8 => I8;
        deserialize_i16, visit_i16: i16 => I16;
        deserialize_i32, visit_i32: i32 => I32;
        deserialize_i64, visit_i64: i64 => I64;
        deserialize_i128, visit_i128: i128 => I128;
        deserialize_u8, visit_u8: u8 => U8;
        deserialize_u16, visit_u16: u16 => U16;
        deserialize_u32, visit_u32: u32 => U32;
        deserialize_u64, visit_u64: u64 => U64;
        deserialize_u128, visit_u128: u128 => U128;
        deserialize_f32, visit_f32: f32 => F32;
        deserialize_f64, visit_f64: f64 => F64;
    }

    as_written! {
        deserialize_char(), deserialize_bytes(),
        deserialize_byte_buf(), deserialize_identifier(), deserialize_unit(),
        deserialize_unit_struct(&'static str), deserialize_map(),
        deserialize_tuple_struct(&'static str, usize)
    }

    #[inline]
    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Read<'de, V> {
        match self.tokens.take(Tag::Bool) {
            Some([byte]) => visitor.visit_bool(byte != 0),
            None => self.visit(visitor),
        }
    }

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Read<'de, V> {
        if self.tokens.eat(Tag::Text) {
            visitor.visit_borrowed_str(text(self.tokens.framed()?)?)
        } else {
            self.visit(visitor)
        }
    }

    #[inline]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Read<'de, V> {
        self.deserialize_str(visitor)
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Read<'de, V> {
        if self.tokens.eat(Tag::List) {
            self.collection(|items| visitor.visit_seq(items))
        } else {
            self.visit(visitor)
        }
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Read<'de, V> {
        if self.tokens.eat(Tag::Tuple) { self.tuple(visitor) } else { self.visit(visitor) }
    }

    #[inline(never)]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Read<'de, V> {
        if self.depth == DEEPEST {
            return Err(Fault::new(format_args!("it nests more than {DEEPEST} deep")));
        }
        (self.has_guessed, self.depth) = (true, self.depth + 1);
        let value = self.visit(visitor);
        self.depth -= 1;
        value
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Read<'de, V> {
        if self.tokens.eat(Tag::None) {
            return visitor.visit_none();
        }
        // A `serialize_with` for JSON may write the bare value.
        self.tokens.eat(Tag::Some);
        visitor.visit_some(self)
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Read<'de, V> {
        visitor.visit_newtype_struct(self)
    }

    #[inline(always)]
    fn deserialize_struct<V: Visitor<'de>>(self, _: &'static str, known: Names, visitor: V) -> Read<'de, V> {
        match self.tokens.take(Tag::Struct) {
            Some([count]) if usize::from(count) == known.len() && self.matching == Matching::InOrder => {
                let value = visitor.visit_seq(InOrder { decoder: self, names: known })?;
                self.end().map(|()| value)
            }
            Some(_) => self.fields(Some(known), visitor),
            None => self.deserialize_any(visitor),
        }
    }

    #[inline]
    fn deserialize_enum<V: Visitor<'de>>(self, _: &'static str, known: Names, visitor: V) -> Read<'de, V> {
        match self.tokens.tag()? {
            Tag::Variant => visitor.visit_enum(Variant { decoder: self, known, has_value: true }),
            Tag::UnitVariant => visitor.visit_enum(Variant { decoder: self, known, has_value: false }),
            Tag::Text => visitor.visit_enum(BorrowedStrDeserializer::new(text(self.tokens.framed()?)?)),
            _ => Err(Fault::new("it is read as an enum, but was not written as one")),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Read<'de, V> {
        self.tokens.pass_value()?;
        visitor.visit_unit()
    }
}

/// The elements of a list, a set or a tuple, or the entries of a map.
struct Items<'a, 'de> {
    decoder: &'a mut Decoder<'de>,
    /// `None` in a tuple.
    hint: Option<usize>,
}

impl<'de> de::SeqAccess<'de> for Items<'_, 'de> {
    type Error = Fault;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Fault> {
        if !self.decoder.is_at_end() {
            return seed.deserialize(&mut *self.decoder).map(Some);
        }
        // Nothing says which of a tuple's elements was skipped.
        self.decoder.has_guessed |= self.hint.is_none();
        Ok(None)
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        self.hint
    }
}

impl<'de> de::MapAccess<'de> for Items<'_, 'de> {
    type Error = Fault;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Fault> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Fault> {
        seed.deserialize(&mut *self.decoder)
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        self.hint
    }
}

/// The fields of a struct, under [`Matching::InOrder`].
struct InOrder<'a, 'de> {
    decoder: &'a mut Decoder<'de>,
    /// Of those to come.
    names: Names,
}

impl<'de> de::SeqAccess<'de> for InOrder<'_, 'de> {
    type Error = Fault;

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Fault> {
        match self.names.split_off_first() {
            Some(name) if self.decoder.tokens.eat_name(name) => {
                seed.deserialize(&mut *self.decoder).map(Some)
            }
            _ => Err(Fault::damaged()),
        }
    }

    // Unless it is inlined, the name is not a constant.
    #[inline(always)]
    fn next_element<T: de::Deserialize<'de>>(&mut self) -> Result<Option<T>, Fault> {
        self.next_element_seed(std::marker::PhantomData)
    }
}

struct Fields<'a, 'de> {
    decoder: &'a mut Decoder<'de>,
    /// `None` if the type has not said what its fields are.
    known: Option<Names>,
    position: u32,
    /// How many of the fields so far are not among the known ones.
    unknown: u32,
}

impl<'de> de::MapAccess<'de> for Fields<'_, 'de> {
    type Error = Fault;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Fault> {
        while self.decoder.tokens.eat(Tag::Text) {
            let (position, name) = (self.position, self.decoder.tokens.framed()?);
            self.position += 1;
            if self.decoder.tokens.eat(Tag::Absent) {
                self.decoder.has_guessed = true;
                continue;
            }
            return match self.known {
                Some(known) => {
                    let before = self.decoder.unknown_names;
                    let key = self.decoder.identify((position, name), known, seed);
                    self.unknown += self.decoder.unknown_names - before;
                    key.map(Some)
                }
                None => seed.deserialize(BorrowedStrDeserializer::new(text(name)?)).map(Some),
            };
        }
        if self.unknown > 0 {
            let found = (self.position - self.unknown) as usize;
            self.decoder.may_have_lost_field |= self.known.is_some_and(|known| found < known.len());
        }
        Ok(None)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Fault> {
        seed.deserialize(&mut *self.decoder)
    }
}

struct Variant<'a, 'de> {
    decoder: &'a mut Decoder<'de>,
    known: Names,
    has_value: bool,
}

impl<'a, 'de> Variant<'a, 'de> {
    #[inline]
    fn value(self) -> Result<&'a mut Decoder<'de>, Fault> {
        if self.has_value { Ok(self.decoder) } else { Err(Fault::new("a variant was written with no value")) }
    }
}

impl<'de> de::EnumAccess<'de> for Variant<'_, 'de> {
    type Error = Fault;
    type Variant = Self;

    #[inline]
    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Fault> {
        let name = self.decoder.variant_name()?;
        Ok((self.decoder.identify(name, self.known, seed)?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_, 'de> {
    type Error = Fault;

    #[inline]
    fn unit_variant(self) -> Result<(), Fault> {
        if self.has_value { self.decoder.tokens.pass_value() } else { Ok(()) }
    }

    #[inline]
    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Fault> {
        seed.deserialize(self.value()?)
    }

    #[inline]
    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Read<'de, V> {
        self.value()?.deserialize_tuple(length, visitor)
    }

    #[inline(always)]
    fn struct_variant<V: Visitor<'de>>(self, known: Names, visitor: V) -> Read<'de, V> {
        self.value()?.deserialize_struct("", known, visitor)
    }
}

/// A variant as a map from its name to its value.
struct VariantAsMap<'a, 'de> {
    decoder: &'a mut Decoder<'de>,
    name: Option<&'de str>,
}

impl<'de> de::MapAccess<'de> for VariantAsMap<'_, 'de> {
    type Error = Fault;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Fault> {
        self.name.take().map(|name| seed.deserialize(BorrowedStrDeserializer::new(name))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Fault> {
        seed.deserialize(&mut *self.decoder)
    }
}
