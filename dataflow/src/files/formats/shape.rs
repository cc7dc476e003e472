//! What a type asks for when it is deserialized, found out without any data.

use std::any::type_name;
use std::cell::Cell;
use std::iter::{empty, once, repeat_with};

use serde::de::value::{Error as Stop, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};

use super::times::TimeKind;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    /// A number or a `bool`, with the name of its primitive type.
    Primitive(&'static str),
    Text,
    Bytes,
    Unit,
    Option,
    List,
    Tuple(usize),
    Map,
    /// Its fields, among which are their aliases.
    Struct(&'static [&'static str]),
    Enum,
    /// It takes whatever it gets.
    Any,
}

/// A way into a type.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "arrow"), allow(dead_code))]
pub(super) enum Descent {
    /// To an option's value, a list's items or a map's values, or to the element of a tuple at this place.
    Inner(usize),
    Key,
    Field(&'static str),
    /// To this field twice, for which a struct says the field's own name.
    Twice(&'static str),
}

/// The shape of what `path` leads to in `T`, with the name of its type; or else the complaint of `T`.
pub(super) fn shape_at<T: DeserializeOwned>(path: &[Descent]) -> Result<(Shape, &'static str), String> {
    let found = Cell::new(None);
    let complaint = T::deserialize(Probe { path: Some(path), found: &found }).err();
    found.get().ok_or_else(|| complaint.map(|it| it.to_string()).unwrap_or_default())
}

/// The names of the fields of `T`, if it is a struct.
pub(super) fn field_names<T: DeserializeOwned>() -> &'static [&'static str] {
    if let Ok((Shape::Struct(fields), _)) = shape_at::<T>(&[]) { fields } else { &[] }
}

/// The field that `name` is an alias of in the struct at `path`, if it is one and that can be found out.
pub(super) fn aliased<T: DeserializeOwned>(path: &[Descent], name: &'static str) -> Option<String> {
    let complaint = shape_at::<T>(&[path, &[Descent::Twice(name)]].concat()).err()?;
    Some(complaint.strip_prefix("duplicate field `")?.strip_suffix('`')?.to_owned()).filter(|own| own != name)
}

/// Whether a row of `T` takes its columns in order, whatever their names.
pub(super) fn is_positional<T: DeserializeOwned>() -> bool {
    !matches!(shape_at::<T>(&[]), Ok((Shape::Struct(_) | Shape::Map | Shape::Any, _)))
}

/// Whether `T` is a struct with at least `count` fields. Its names do not tell, since aliases are
/// among them.
pub(super) fn has_fields<T: DeserializeOwned>(count: usize) -> bool {
    let found = Cell::new(None);
    let last = count.checked_sub(1).map(|last| (last as u64, Probe { path: Some(&[]), found: &found }));
    drop(T::deserialize(MapDeserializer::<_, Stop>::new(last.into_iter())));
    found.get().is_some()
}

#[derive(Clone, Copy)]
struct Probe<'a> {
    /// `None` beside the way, where it gives some value so that the type goes on.
    path: Option<&'a [Descent]>,
    found: &'a Cell<Option<(Shape, &'static str)>>,
}

impl Probe<'_> {
    fn visit<'de, V: Visitor<'de>>(self, shape: Shape, visitor: V) -> Result<V::Value, Stop> {
        let aside = Self { path: None, ..self };
        let Some((&step, rest)) = self.path.and_then(<[_]>::split_first) else {
            if self.path.is_none() {
                return aside.give_some(shape, visitor);
            }
            self.found.set(Some((shape, type_name::<V::Value>())));
            return Err(Stop::custom("it has no data"));
        };
        let inner = Self { path: Some(rest), ..self };
        match (shape, step) {
            (Shape::Option, _) => visitor.visit_some(inner),
            (Shape::Map, Descent::Key) => visitor.visit_map(MapDeserializer::new(once((inner, aside)))),
            (Shape::Map, Descent::Inner(_)) => visitor.visit_map(MapDeserializer::new(once((aside, inner)))),
            (_, Descent::Field(name)) => visitor.visit_map(MapDeserializer::new(once((name, inner)))),
            (_, Descent::Twice(name)) => {
                visitor.visit_map(MapDeserializer::new([(name, aside); 2].into_iter()))
            }
            (_, Descent::Inner(at)) => {
                visitor.visit_seq(SeqDeserializer::new(repeat_with(|| aside).take(at).chain([inner])))
            }
            (_, Descent::Key) => Err(Stop::custom("it has no keys")),
        }
    }

    fn give_some<'de, V: Visitor<'de>>(self, shape: Shape, visitor: V) -> Result<V::Value, Stop> {
        match shape {
            Shape::Primitive("bool") => visitor.visit_bool(true),
            Shape::Primitive(_) | Shape::Any => visitor.visit_u8(1),
            Shape::Text => visitor.visit_str(TimeKind::of::<V::Value>().map_or("1", TimeKind::example)),
            Shape::Bytes => visitor.visit_bytes(&[]),
            Shape::Unit => visitor.visit_unit(),
            Shape::Option => visitor.visit_none(),
            Shape::Map => visitor.visit_map(MapDeserializer::new(empty::<(Self, Self)>())),
            Shape::Enum => visitor.visit_enum(0_u32.into_deserializer()),
            Shape::List => visitor.visit_seq(SeqDeserializer::new(empty::<Self>())),
            Shape::Tuple(_) | Shape::Struct(_) => {
                visitor.visit_seq(SeqDeserializer::new(repeat_with(|| self)))
            }
        }
    }
}

impl IntoDeserializer<'_> for Probe<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! shapes {
    ($($method:ident($($argument:ident: $type:ty),*) $shape:expr;)*) => {$(
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value, Stop> {
            self.visit($shape, visitor)
        }
    )*};
    ($($method:ident $primitive:ty),*) => {
        shapes! { $($method() Shape::Primitive(stringify!($primitive));)* }
    };
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Stop;

    shapes! {
        deserialize_bool bool, deserialize_f32 f32, deserialize_f64 f64,
        deserialize_i8 i8, deserialize_i16 i16, deserialize_i32 i32, deserialize_i64 i64, deserialize_i128 i128,
        deserialize_u8 u8, deserialize_u16 u16, deserialize_u32 u32, deserialize_u64 u64, deserialize_u128 u128
    }

    shapes! {
        deserialize_any() Shape::Any;
        deserialize_char() Shape::Text;
        deserialize_str() Shape::Text;
        deserialize_string() Shape::Text;
        deserialize_identifier() Shape::Text;
        deserialize_bytes() Shape::Bytes;
        deserialize_byte_buf() Shape::Bytes;
        deserialize_option() Shape::Option;
        deserialize_unit() Shape::Unit;
        deserialize_unit_struct(_name: &'static str) Shape::Unit;
        deserialize_seq() Shape::List;
        deserialize_map() Shape::Map;
        deserialize_tuple(size: usize) Shape::Tuple(size);
        deserialize_tuple_struct(_name: &'static str, size: usize) Shape::Tuple(size);
        deserialize_struct(_name: &'static str, fields: &'static [&'static str]) Shape::Struct(fields);
        deserialize_enum(_name: &'static str, _variants: &'static [&'static str]) Shape::Enum;
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        visitor.visit_newtype_struct(self)
    }

    /// A struct asks so for a field that it lacks.
    fn deserialize_ignored_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Stop> {
        Err(Stop::custom("it has no such field"))
    }
}
