//! Dividing a batch by the values of a column.

use arrow_array::{RecordBatch, UInt32Array};
use arrow_select::take::take_record_batch;
use xxhash_rust::xxh3::xxh3_64;

use super::column::{Column, Values};
use crate::files::formats::names::brief;
use crate::{Context, Error, Result};

/// The rows of `batch` in up to `parts` batches, each with its position. Equal values of `column`
/// get the same position in any batch, whatever the width or the encoding of its type.
///
/// # Errors
/// If there is no such column, or it holds lists or structs.
pub fn split_by_column(batch: &RecordBatch, column: &str, parts: usize) -> Result<Vec<(usize, RecordBatch)>> {
    let names = || brief(batch.schema_ref().fields().iter().map(|field| field.name()));
    let keys = batch
        .column_by_name(column)
        .with_context(|| format!("no column is {column:?}; the columns are {}", names()))?;
    let (keys, mut rows) = (Column::new(String::new(), keys)?, vec![Vec::new(); parts.max(1)]);
    for row in 0..batch.num_rows() {
        let hash = match (&keys.values, keys.number(row)) {
            _ if keys.is_null(row) => 0,
            (_, Some(number)) => match (number.scaled(0), number.to_f64()) {
                (Some(whole), _) => xxh3_64(&whole.to_le_bytes()),
                (_, Some(float)) if !float.is_nan() => xxh3_64(&float.to_le_bytes()),
                _ => xxh3_64(number.to_string().trim_end_matches('0').as_bytes()),
            },
            (Values::Bool(values), _) => xxh3_64(&[values.value(row).into()]),
            (Values::Ticks(counts, tick), _) => xxh3_64(&(i128::from(counts[row]) * tick).to_le_bytes()),
            (Values::Text(texts) | Values::Folder(texts), _) => xxh3_64(texts.value(row).as_bytes()),
            (Values::Bytes(values), _) => xxh3_64(values.value(row)),
            _ => {
                return Err(Error::msg(format_args!(
                    "the column {column:?} is {}, which cannot be a key",
                    keys.data_type
                )));
            }
        };
        let position = ((u128::from(hash) * rows.len() as u128) >> 64) as usize;
        rows[position].push(u32::try_from(row)?);
    }
    let part = |(position, rows): (usize, Vec<u32>)| {
        Ok((position, take_record_batch(batch, &UInt32Array::from(rows))?))
    };
    rows.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty()).map(part).collect()
}
