//! Rows as `serde` types.

use csv::{DeserializeErrorKind, ErrorKind};
use serde::de::value::Error as Stop;
use serde::de::{DeserializeOwned, Deserializer, Error as _, Visitor};

use super::Row;
use super::header::{Header, brief};
use crate::{Error, Result};

/// The names of the fields of `T`, if it is a struct.
pub(super) fn field_names<T: DeserializeOwned>() -> &'static [&'static str] {
    let mut names: &[&str] = &[];
    // It always fails, once it has seen the names.
    drop(T::deserialize(NameTaker(&mut names)));
    names
}

struct NameTaker<'a>(&'a mut &'static [&'static str]);

impl<'de> Deserializer<'de> for NameTaker<'_> {
    type Error = Stop;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Stop> {
        Err(Stop::custom("it has no data"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        *self.0 = fields;
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

/// The header's names, with those that mean one of `fields` spelled as it is.
pub(super) fn respell(header: &Header, fields: &[&str]) -> Result<csv::StringRecord> {
    let mut names: Vec<_> = header.names.iter().collect();
    for field in fields {
        if let Some(column) = header.column(field)?.filter(|&column| !fields.contains(&names[column])) {
            names[column] = field;
        }
    }
    Ok(names.into())
}

pub(super) fn deserialize<T: DeserializeOwned>(row: Row<'_>, by_name: bool) -> Result<T> {
    row.values.deserialize(by_name.then_some(row.names)).map_err(|error| {
        let ErrorKind::Deserialize { err: cause, .. } = error.kind() else { return error.into() };
        let column =
            cause.field().and_then(|at| Some((row.names.get(at as usize)?, row.values.get(at as usize)?)));
        Error::msg(match (column, cause.kind()) {
            (Some((name, value)), DeserializeErrorKind::ParseFloat(_) | DeserializeErrorKind::ParseInt(_))
                if value.contains([',', ' ']) =>
            {
                format!(
                    "column {name:?} has {}: write numbers as 1234.5, with no comma or space, or read the column as text",
                    brief([value])
                )
            }
            (Some((name, value)), cause) => format!("column {name:?} has {}: {cause}", brief([value])),
            (None, DeserializeErrorKind::UnexpectedEndOfRow) => "the row has too few fields".to_owned(),
            (None, cause) => format!("{cause}; the columns are {}", brief(row.names)),
        })
    })
}
