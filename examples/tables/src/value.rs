//! A value of any type.

use std::fmt;

use rankflow::Record;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, Default, PartialEq, Record)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Whole(i128),
    Float(f64),
    /// It is printed with fewer digits than the same `f64`.
    ShortFloat(f32),
    Text(String),
    /// A CSV field with no quotes, whose type depends on its whole column.
    Bare(String),
    Bytes(Vec<u8>),
    List(Vec<Value>),
    Object(Vec<(Value, Value)>),
}

impl Value {
    /// As a CSV field has it, with a list or an object as JSON.
    pub fn into_text(self) -> Option<String> {
        match self {
            Self::Null => None,
            Self::Text(text) | Self::Bare(text) => Some(text),
            Self::Float(number) => Some(format!("{number:?}")),
            Self::ShortFloat(number) => Some(format!("{number:?}")),
            mut other => {
                other.spell_out();
                serde_json::to_string(&other).ok().or_else(|| Some(other.pairs_as_text()))
            }
        }
    }

    /// Makes text of NaN and infinity, which JSON would write as null.
    fn spell_out(&mut self) {
        match self {
            Self::Float(number) if !number.is_finite() => *self = Self::Text(number.to_string()),
            Self::ShortFloat(number) if !number.is_finite() => *self = Self::Text(number.to_string()),
            Self::List(items) => items.iter_mut().for_each(Self::spell_out),
            Self::Object(entries) => entries.iter_mut().for_each(|entry| entry.1.spell_out()),
            _ => {}
        }
    }

    /// A whole number of more than 64 bits becomes text, since a float would round it.
    pub(crate) fn from_json(json: &str) -> serde_json::Result<Self> {
        let (mut exact, mut copied, mut start, mut is_text, mut is_escaped) =
            (String::new(), 0, 0, false, false);
        for (at, byte) in json.bytes().chain([b' ']).enumerate() {
            if is_text || !(byte.is_ascii_digit() || b"+-.eE".contains(&byte)) {
                let number = json.get(start..at).filter(|it| it.len() >= 20 && !it.contains(['.', 'e', 'E']));
                if let Some(number) =
                    number.filter(|it| it.parse::<u64>().is_err() && it.parse::<i64>().is_err())
                {
                    exact += &format!("{}\"{number}\"", &json[std::mem::replace(&mut copied, at)..start]);
                }
                is_text ^= byte == b'"' && !is_escaped;
                (start, is_escaped) = (at + 1, byte == b'\\' && !is_escaped);
            }
        }
        if copied == 0 {
            serde_json::from_str(json)
        } else {
            serde_json::from_str(&(exact + &json[copied..]))
        }
    }

    /// JSON has no keys that are lists or objects.
    fn pairs_as_text(self) -> String {
        let parts = match self {
            Self::List(items) => items,
            Self::Object(entries) => {
                entries.into_iter().map(|(key, value)| Self::List(vec![key, value])).collect()
            }
            single => vec![single],
        };
        format!(
            "[{}]",
            Vec::from_iter(parts.into_iter().map(|part| part.into_text().unwrap_or_default())).join(",")
        )
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_none(),
            Self::Bool(value) => serializer.serialize_bool(*value),
            Self::Whole(number) => serializer.serialize_i128(*number),
            Self::Float(number) => serializer.serialize_f64(*number),
            Self::ShortFloat(number) => serializer.serialize_f32(*number),
            Self::Text(text) | Self::Bare(text) => serializer.serialize_str(text),
            Self::Bytes(bytes) => serializer.serialize_bytes(bytes),
            Self::List(items) => serializer.collect_seq(items),
            Self::Object(entries) => serializer.collect_map(entries.iter().map(|(key, value)| (key, value))),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

macro_rules! visits {
    ($($method:ident $type:ty => $variant:ident),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Value, E> {
            Ok(Value::$variant(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    visits!(visit_bool bool => Bool, visit_i64 i64 => Whole, visit_u64 u64 => Whole, visit_f64 f64 => Float);
    visits!(visit_f32 f32 => ShortFloat, visit_str &str => Text, visit_bytes &[u8] => Bytes);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Value::Object)
    }
}
