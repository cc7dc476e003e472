//! The columns that a type is written as.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields, TimeUnit};
use serde::de::DeserializeOwned;

use crate::codec::without_modules;
use crate::files::formats::names::numbered;
use crate::files::formats::shape::{Descent, Shape, aliased, shape_at};
use crate::files::formats::text::is_decimal;
use crate::files::formats::times::TimeKind;
use crate::{Error, Result};

/// A type that goes deeper most likely holds itself, and readers refuse such a schema.
pub(super) const DEEPEST: usize = 32;

/// The fields of a row of `T`. `chosen` are the types of some.
pub(super) fn fields_of<T: DeserializeOwned>(chosen: &[(String, DataType)]) -> Result<Fields> {
    let mut tracer = Tracer { shape_at: shape_at::<T>, aliased: aliased::<T>, path: Vec::new(), chosen };
    match shape_at::<T>(&[]) {
        Ok((Shape::Struct(_) | Shape::Tuple(_), _)) => match tracer.field("")?.data_type() {
            DataType::Struct(fields) => Ok(fields.clone()),
            single => Ok(vec![Field::new(numbered(0), single.clone(), false)].into()),
        },
        Ok((Shape::Map | Shape::List | Shape::Any, name)) => Err(Error::msg(format_args!(
            "{} does not tell its columns; give them with `schema`",
            without_modules(name)
        ))),
        _ => Ok(vec![tracer.field(&numbered(0))?].into()),
    }
}

type ShapeAt = fn(&[Descent]) -> Result<(Shape, &'static str), String>;

struct Tracer<'a> {
    shape_at: ShapeAt,
    aliased: fn(&[Descent], &'static str) -> Option<String>,
    path: Vec<Descent>,
    chosen: &'a [(String, DataType)],
}

impl Tracer<'_> {
    fn inside(&mut self, step: Descent, name: &str) -> Result<Field> {
        self.path.push(step);
        let field = self.field(name);
        self.path.pop();
        field
    }

    fn field(&mut self, name: &str) -> Result<Field> {
        let (shape, type_name) = (self.shape_at)(&self.path).map_err(|cause| self.unknown(name, &cause))?;
        let chosen = self.chosen.iter().rfind(|(column, _)| column == name && self.path.len() <= 1);
        let data_type = match (shape, TimeKind::named(type_name)) {
            _ if let Some((_, chosen)) = chosen => return Ok(Field::new(name, chosen.clone(), true)),
            _ if self.path.len() > DEEPEST => return Err(self.unknown(name, "its type holds itself")),
            (_, Some(TimeKind::Date)) => DataType::Date32,
            (_, Some(TimeKind::Time)) => DataType::Time64(TimeUnit::Nanosecond),
            (_, Some(TimeKind::Local)) => DataType::Timestamp(TimeUnit::Nanosecond, None),
            (_, Some(TimeKind::Instant)) => DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into())),
            (Shape::Struct(["secs_since_epoch", "nanos_since_epoch"]), _) => {
                DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into()))
            }
            _ if type_name == "core::time::Duration" => DataType::Duration(TimeUnit::Nanosecond),
            _ if is_decimal(type_name) => DataType::Decimal128(38, 10),
            (Shape::Primitive(primitive), _) => type_of(primitive),
            (Shape::Text | Shape::Enum, _) => DataType::Utf8,
            (Shape::Bytes, _) => DataType::Binary,
            (Shape::Unit, _) => return Ok(Field::new(name, DataType::Null, true)),
            (Shape::Option, _) => match self.inside(Descent::Inner(0), name)? {
                inner if inner.is_nullable() => {
                    return Err(self.unknown(name, "`Some(None)` would be read as `None`"));
                }
                inner => return Ok(inner.with_nullable(true)),
            },
            (Shape::List, _) => match self.inside(Descent::Inner(0), "element")? {
                item if item.data_type() == &DataType::UInt8 && !item.is_nullable() => DataType::Binary,
                item => DataType::List(item.into()),
            },
            (Shape::Map, _) => {
                let entry = vec![self.inside(Descent::Key, "key")?, self.inside(Descent::Inner(0), "value")?];
                DataType::Map(Field::new("key_value", DataType::Struct(entry.into()), false).into(), false)
            }
            (Shape::Tuple(_), _) if type_name.starts_with('[') && !self.path.is_empty() => {
                DataType::List(self.inside(Descent::Inner(0), "element")?.into())
            }
            (Shape::Tuple(size), _) => DataType::Struct(
                (0..size).map(|at| self.inside(Descent::Inner(at), &numbered(at))).collect::<Result<_>>()?,
            ),
            (Shape::Struct(names), _) => {
                let own =
                    Vec::from_iter(names.iter().filter(|name| (self.aliased)(&self.path, name).is_none()));
                DataType::Struct(
                    own.into_iter()
                        .map(|&name| self.inside(Descent::Field(name), name))
                        .collect::<Result<_>>()?,
                )
            }
            (Shape::Any, _) => {
                return Err(self.unknown(name, &format!("{} may hold any value", without_modules(type_name))));
            }
        };
        Ok(Field::new(name, data_type, false))
    }

    fn unknown(&self, name: &str, cause: &str) -> Error {
        let outer = self
            .path
            .iter()
            .find_map(|step| if let Descent::Field(name) = step { Some(*name) } else { None });
        Error::msg(format_args!(
            "the field {:?} has no column type, since {cause}; give it one with `column_type`",
            outer.unwrap_or(name)
        ))
    }
}

fn type_of(primitive: &str) -> DataType {
    match primitive {
        "bool" => DataType::Boolean,
        "i8" => DataType::Int8,
        "i16" => DataType::Int16,
        "i32" => DataType::Int32,
        "i64" => DataType::Int64,
        "u8" => DataType::UInt8,
        "u16" => DataType::UInt16,
        "u32" => DataType::UInt32,
        "u64" => DataType::UInt64,
        "f32" => DataType::Float32,
        "f64" => DataType::Float64,
        _ => DataType::Decimal128(38, 0),
    }
}

/// The same, with the simplest of the types that hold its values. Rows are built as those.
pub(super) fn plain(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Dictionary(_, values) => {
            return plain(&Arc::new(field.as_ref().clone().with_data_type(*values.clone())));
        }
        DataType::LargeUtf8 | DataType::Utf8View => DataType::Utf8,
        DataType::LargeBinary | DataType::BinaryView => DataType::Binary,
        DataType::Float16 => DataType::Float32,
        DataType::Date64 => DataType::Date32,
        // Parquet has no type for seconds.
        DataType::Timestamp(TimeUnit::Second, zone) => {
            DataType::Timestamp(TimeUnit::Millisecond, zone.clone())
        }
        DataType::Time32(TimeUnit::Second) => DataType::Time32(TimeUnit::Millisecond),
        &(DataType::Decimal32(digits, scale)
        | DataType::Decimal64(digits, scale)
        | DataType::Decimal256(digits, scale)) => DataType::Decimal128(digits.min(38), scale),
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            DataType::List(plain(item))
        }
        DataType::Map(entry, _) => DataType::Map(plain(entry), false),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(plain).collect()),
        other => other.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

pub(super) fn depth(data_type: &DataType) -> usize {
    match data_type {
        DataType::List(inner) | DataType::LargeList(inner) | DataType::Map(inner, _) => {
            1 + depth(inner.data_type())
        }
        DataType::Struct(fields) => {
            1 + fields.iter().map(|field| depth(field.data_type())).max().unwrap_or(0)
        }
        _ => 0,
    }
}
