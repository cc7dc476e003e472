//! An array of a batch, in one of the few forms that rows are read from.

use std::cell::OnceCell;
use std::fmt::Write;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BinaryViewArray, RecordBatch, StringViewArray, make_array,
};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow_schema::{DataType, Fields};

use super::exact::Number;
use super::ticks::{tick_of, to_text};
use crate::Result;

/// Marks the field of a column that a folder's name gives. Its text is read as a CSV field is.
pub(super) const FROM_FOLDER: &str = "rankflow:folder";

pub(super) struct Column {
    /// With the names of the structs that it is in.
    pub(super) path: String,
    pub(super) data_type: DataType,
    nulls: Option<NullBuffer>,
    pub(super) values: Values,
}

pub(super) enum Values {
    Bool(BooleanBuffer),
    Signed(ScalarBuffer<i64>),
    Unsigned(ScalarBuffer<u64>),
    Float(ScalarBuffer<f64>),
    Decimal(ScalarBuffer<i128>, i8),
    /// With the nanoseconds of one.
    Ticks(ScalarBuffer<i64>, i128),
    Text(StringViewArray),
    Folder(StringViewArray),
    Bytes(BinaryViewArray),
    /// Where each starts and the last ends, and their items. A map's items are its entries.
    List(Vec<usize>, Box<Column>),
    Struct(Members),
    /// It has only nulls, or a type that no field can hold.
    Nothing,
}

pub(super) struct Members {
    pub(super) names: Vec<String>,
    pub(super) columns: Vec<Column>,
    /// The fields of the struct that reads it, and the column of each.
    pub(super) plan: OnceCell<(&'static [&'static str], Vec<Option<usize>>)>,
}

impl Column {
    /// Its rows, as structs.
    pub(super) fn of_batch(batch: &RecordBatch) -> Result<Self> {
        let fields = batch.schema_ref().fields();
        let values = members("", fields, batch.columns())?;
        Ok(Self { path: String::new(), data_type: DataType::Struct(fields.clone()), nulls: None, values })
    }

    pub(super) fn new(path: String, array: &dyn Array) -> Result<Self> {
        fn each<T: ArrowPrimitiveType, N: ArrowNativeType>(
            array: &dyn Array,
            widen: impl Fn(T::Native) -> N,
        ) -> ScalarBuffer<N> {
            array.as_primitive::<T>().values().iter().map(|&value| widen(value)).collect()
        }
        let list = |starts: Vec<usize>, items: &dyn Array| {
            Ok::<_, crate::Error>(Values::List(starts, Box::new(Self::new(path.clone(), items)?)))
        };
        let values = match array.data_type() {
            DataType::Boolean => Values::Bool(array.as_boolean().values().clone()),
            DataType::Int8 => Values::Signed(each::<Int8Type, _>(array, i64::from)),
            DataType::Int16 => Values::Signed(each::<Int16Type, _>(array, i64::from)),
            DataType::Int32 => Values::Signed(each::<Int32Type, _>(array, i64::from)),
            DataType::Int64 => Values::Signed(array.as_primitive::<Int64Type>().values().clone()),
            DataType::UInt8 => Values::Signed(each::<UInt8Type, _>(array, i64::from)),
            DataType::UInt16 => Values::Signed(each::<UInt16Type, _>(array, i64::from)),
            DataType::UInt32 => Values::Signed(each::<UInt32Type, _>(array, i64::from)),
            DataType::UInt64 => Values::Unsigned(array.as_primitive::<UInt64Type>().values().clone()),
            DataType::Float16 => Values::Float(each::<Float16Type, _>(array, f64::from)),
            DataType::Float32 => Values::Float(each::<Float32Type, _>(array, f64::from)),
            DataType::Float64 => Values::Float(array.as_primitive::<Float64Type>().values().clone()),
            &DataType::Decimal32(_, scale) => {
                Values::Decimal(each::<Decimal32Type, _>(array, i128::from), scale)
            }
            &DataType::Decimal64(_, scale) => {
                Values::Decimal(each::<Decimal64Type, _>(array, i128::from), scale)
            }
            &DataType::Decimal128(_, scale) => {
                Values::Decimal(array.as_primitive::<Decimal128Type>().values().clone(), scale)
            }
            &DataType::Decimal256(_, scale) => {
                let narrow = array
                    .as_primitive::<Decimal256Type>()
                    .iter()
                    .map(|digits| digits.unwrap_or_default().to_i128());
                narrow.collect::<Option<_>>().map_or(Values::Nothing, |digits| Values::Decimal(digits, scale))
            }
            temporal if let Some(tick) = tick_of(temporal) => {
                let whole =
                    if temporal.primitive_width() == Some(4) { DataType::Int32 } else { DataType::Int64 };
                let counts = make_array(array.to_data().into_builder().data_type(whole).build()?);
                match Self::new(String::new(), &counts)?.values {
                    Values::Signed(counts) => Values::Ticks(counts, tick),
                    other => other,
                }
            }
            DataType::Utf8 => Values::Text(array.as_string::<i32>().into()),
            DataType::LargeUtf8 => Values::Text(array.as_string::<i64>().into()),
            DataType::Utf8View => Values::Text(array.as_string_view().clone()),
            DataType::Binary => Values::Bytes(array.as_binary::<i32>().into()),
            DataType::LargeBinary => Values::Bytes(array.as_binary::<i64>().into()),
            DataType::BinaryView => Values::Bytes(array.as_binary_view().clone()),
            DataType::FixedSizeBinary(_) => Values::Bytes(array.as_fixed_size_binary().iter().collect()),
            DataType::List(_) => {
                list(starts(array.as_list::<i32>().offsets()), array.as_list::<i32>().values())?
            }
            DataType::LargeList(_) => {
                list(starts(array.as_list::<i64>().offsets()), array.as_list::<i64>().values())?
            }
            &DataType::FixedSizeList(_, size) => list(
                (0..=array.len()).map(|at| at * size as usize).collect(),
                array.as_fixed_size_list().values(),
            )?,
            DataType::Map(..) => list(starts(array.as_map().offsets()), array.as_map().entries())?,
            DataType::Struct(fields) => members(&format!("{path}."), fields, array.as_struct().columns())?,
            DataType::Dictionary(..) => return Self::new(path, &spelled_out(array, true)?),
            _ => Values::Nothing,
        };
        let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        Ok(Self { path, data_type: array.data_type().clone(), nulls, values })
    }

    #[inline(always)]
    pub(super) fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    #[inline(always)]
    pub(super) fn number(&self, row: usize) -> Option<Number> {
        match &self.values {
            _ if self.is_null(row) => None,
            Values::Signed(numbers) => Some(Number::whole(numbers[row].into())),
            Values::Unsigned(numbers) => Some(Number::whole(numbers[row].into())),
            Values::Float(numbers) => Some(Number::Float(numbers[row])),
            &Values::Decimal(ref digits, scale) => Some(Number::Decimal { digits: digits[row], scale }),
            _ => None,
        }
    }

    /// A single value as text. It is `None` for a null, and for bytes, lists and structs.
    pub(super) fn text(&self, row: usize) -> Option<String> {
        match &self.values {
            _ if self.is_null(row) => None,
            Values::Bool(values) => Some(values.value(row).to_string()),
            Values::Text(texts) | Values::Folder(texts) => Some(texts.value(row).to_owned()),
            Values::Ticks(counts, tick) => to_text(i128::from(counts[row]) * tick, &self.data_type),
            _ => {
                let (number, mut text) = (self.number(row)?, String::with_capacity(48));
                write!(text, "{number}").ok().map(|()| text)
            }
        }
    }
}

fn starts<N: ArrowNativeType>(offsets: &[N]) -> Vec<usize> {
    offsets.iter().map(|offset| offset.as_usize()).collect()
}

fn members(prefix: &str, fields: &Fields, arrays: &[ArrayRef]) -> Result<Values> {
    let mut columns = Vec::new();
    for (field, array) in fields.iter().zip(arrays) {
        let mut column = Column::new(format!("{prefix}{}", field.name()), array)?;
        if let (Values::Text(texts), true) = (&column.values, field.metadata().contains_key(FROM_FOLDER)) {
            column.values = Values::Folder(texts.clone());
        }
        columns.push(column);
    }
    let names = fields.iter().map(|field| field.name().clone()).collect();
    Ok(Values::Struct(Members { names, columns, plan: OnceCell::new() }))
}

/// A dictionary's values, one for each row. `as_views` does not copy text for each.
pub(super) fn spelled_out(array: &dyn Array, as_views: bool) -> Result<ArrayRef> {
    let dictionary = array.as_any_dictionary();
    let views = dictionary.values().as_string_opt::<i32>().filter(|_| as_views).map(StringViewArray::from);
    let values: &dyn Array = views.as_ref().map_or(dictionary.values().as_ref(), |views| views);
    Ok(arrow_select::take::take(values, dictionary.keys(), None)?)
}
