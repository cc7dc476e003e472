//! Tables in Parquet and Arrow files, which keep their columns' types.

use std::path::{Path, PathBuf};

use rankflow::Result;
use rankflow::files::arrow::{DataType, Field, Schema};
use rankflow::files::{ArrowIpc, Parquet, Source};
use rankflow::pipeline::Pipeline;

use super::{Column, Kind, Layout, Table, Value, Writing};

pub(super) fn read(pipeline: &Pipeline, layout: Layout, paths: &[PathBuf]) -> Result<Table> {
    let (schema, rows) = if layout == Layout::Parquet {
        let source = Source::new(Parquet::<Vec<Value>>::new(), paths);
        (source.schema(pipeline.net())?, pipeline.read(source).boxed())
    } else {
        let source = Source::new(ArrowIpc::<Vec<Value>>::new(), paths);
        (source.schema(pipeline.net())?, pipeline.read(source).boxed())
    };
    let column = |field: &Field| {
        let stored = field.data_type().clone();
        let kind = match &stored {
            DataType::Boolean => Kind::Bool,
            DataType::UInt64 => Kind::Whole(0, u64::MAX.into()),
            whole if whole.is_integer() => Kind::Whole(i64::MIN.into(), i64::MAX.into()),
            float if float.is_floating() => Kind::Float,
            DataType::Duration(_) => Kind::Decimal,
            DataType::Timestamp(..) => Kind::Instant,
            other if other.is_numeric() => Kind::Decimal,
            _ => Kind::Other,
        };
        Column { stored: Some(stored), ..Column::new(field.name().clone(), kind) }
    };
    Ok(Table { columns: schema.fields().iter().map(|field| column(field)).collect(), rows })
}

pub(super) fn write(
    writing: &Writing,
    layout: Layout,
    Table { columns, rows }: Table,
    output: &Path,
) -> Result<()> {
    let field = |column: &Column| {
        Field::new(&column.name, column.stored.clone().unwrap_or_else(|| type_of(&column.kind)), true)
    };
    let schema = Schema::new(Vec::from_iter(columns.iter().map(field)));
    let rows = rows.map(move |mut row| {
        row.iter_mut().zip(&columns).for_each(|(value, column)| column.kind.unmix(value));
        row
    });
    if layout == Layout::Parquet {
        rows.write(writing.sink(Parquet::<Vec<Value>>::new().schema(schema), output)).run()
    } else {
        rows.write(writing.sink(ArrowIpc::<Vec<Value>>::new().schema(schema), output)).run()
    }
}

fn type_of(kind: &Kind) -> DataType {
    match kind {
        Kind::Bool => DataType::Boolean,
        Kind::Whole(_, most) if *most <= i64::MAX.into() => DataType::Int64,
        Kind::Whole(0.., _) => DataType::UInt64,
        Kind::Whole(..) => DataType::Decimal128(20, 0),
        Kind::Float => DataType::Float64,
        Kind::List(item) => DataType::List(Field::new("element", type_of(item), true).into()),
        Kind::Object(members) if !members.is_empty() => DataType::Struct(
            members.iter().map(|(name, kind)| Field::new(name, type_of(kind), true)).collect(),
        ),
        _ => DataType::Utf8,
    }
}
