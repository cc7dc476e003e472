//! Parquet files.
//!
//! Each task writes whole row groups as if the file were its own. The footer lists those of all
//! tasks, moved to where they have come to lie.

use std::fs::File;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::{ArrowBinaryType, ArrowStringType, ArrowWriter, ProjectionMask};
use parquet::basic::{Compression, Type, ZstdLevel};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataReader, ParquetMetaDataWriter,
    RowGroupMetaData,
};
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::container::{BatchIter, Container, Encoder, Part, Style, too_large};
use crate::files::Section;
use crate::{Context, Result};

const MARK: &[u8] = b"PAR1";
/// Few enough that readers can share a file well.
const GROUP_ROWS: usize = 128 << 10;
const BATCH_ROWS: usize = 4096;

/// An open Parquet file.
pub struct ParquetFile {
    file: File,
    metadata: ArrowReaderMetadata,
}

impl Container for ParquetFile {
    const NAME: &'static str = "Parquet";
    const EXTENSION: &'static str = "parquet";
    const MARKS: &'static [&'static [u8]] = &[MARK];

    type Encoder = ParquetEncoder;

    fn can_cut(_: &[u8]) -> bool {
        true
    }

    fn open(file: File, is_for_rows: bool) -> Result<(Self, SchemaRef)> {
        // Views do not copy a value for each row that has it.
        let options = ArrowReaderOptions::new()
            .with_arrow_string_type(is_for_rows.then_some(ArrowStringType::Utf8View))
            .with_arrow_binary_type(is_for_rows.then_some(ArrowBinaryType::BinaryView));
        let mut metadata = ArrowReaderMetadata::load(&file, options).context("it is cut off or damaged")?;
        let mut are_int96 =
            metadata.parquet_schema().columns().iter().map(|leaf| leaf.physical_type() == Type::INT96);
        if are_int96.clone().any(|is_int96| is_int96) {
            let fields = Fields::from_iter(
                metadata.schema().fields().iter().map(|it| with_instants(it, &mut are_int96)),
            );
            let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
            metadata = ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)?;
        }
        let schema = metadata.schema().clone();
        Ok((Self { file, metadata }, schema))
    }

    fn batches(self, part: Part) -> Result<(BatchIter, Option<u64>)> {
        let all = self.metadata.metadata().row_groups();
        let count = |group: &RowGroupMetaData| usize::try_from(group.num_rows()).unwrap_or(0);
        let rows = part.share_of(all.iter().map(count).fold(0, usize::saturating_add));
        let mask = ProjectionMask::roots(self.metadata.parquet_schema(), part.columns.iter().copied());
        let (mut groups, mut end, mut skipped, mut widest) = (Vec::new(), 0_usize, 0, 1);
        for (at, group) in all.iter().enumerate().filter(|(_, group)| count(group) > 0) {
            let start = end;
            end = end.saturating_add(count(group));
            if start < rows.end && rows.start < end {
                skipped = skipped.max(rows.start.saturating_sub(start));
                let read = group.columns().iter().enumerate().filter(|(leaf, _)| mask.leaf_included(*leaf));
                let size = read.map(|(_, leaf)| size_in_memory(leaf)).fold(0, usize::saturating_add);
                widest = widest.max(size / count(group));
                groups.push(at);
            }
        }
        if widest > part.max_record {
            return Err(too_large("a row", part.max_record));
        }
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(self.file, self.metadata)
            .with_projection(mask)
            .with_row_groups(groups)
            .with_batch_size((part.batch_size / widest).clamp(1, BATCH_ROWS))
            .with_offset(skipped)
            .with_limit(rows.len());
        Ok((Box::new(reader.build()?.map(|batch| Ok(batch?))), Some(rows.start as u64)))
    }

    fn header(_: &SchemaRef, _: Style) -> Result<Vec<u8>> {
        Ok(MARK.to_vec())
    }

    fn encoder(schema: &SchemaRef, style: Style) -> Result<ParquetEncoder> {
        // The indexes of pages are left out, since they hold offsets.
        let properties = WriterProperties::builder()
            .set_compression(if style.is_zstd {
                Compression::ZSTD(ZstdLevel::default())
            } else {
                Compression::SNAPPY
            })
            .set_max_row_group_row_count(Some(GROUP_ROWS))
            .set_dictionary_page_size_limit(512 << 10)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        let mut writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties.build()))?;
        writer.sync()?;
        writer.inner_mut().clear();
        Ok(ParquetEncoder(writer))
    }

    fn footer(sections: &[Section]) -> Result<Vec<u8>> {
        let (mut groups, mut first) = (Vec::new(), None);
        for Section { start, summary } in sections {
            let own = ParquetMetaDataReader::decode_metadata(summary)?;
            for group in own.row_groups() {
                groups.push(moved(group, *start as i64 - MARK.len() as i64, groups.len())?);
            }
            first.get_or_insert(own);
        }
        let first = first.context("it has no section")?;
        let (own, rows) = (first.file_metadata(), groups.iter().map(RowGroupMetaData::num_rows).sum());
        let (creator, entries) = (own.created_by().map(str::to_owned), own.key_value_metadata().cloned());
        let file = FileMetaData::new(
            own.version(),
            rows,
            creator,
            entries,
            own.schema_descr_ptr(),
            own.column_orders().cloned(),
        );
        let mut footer = Vec::new();
        ParquetMetaDataWriter::new(&mut footer, &ParquetMetaData::new(file, groups)).finish()?;
        Ok(footer)
    }
}

/// Spark's timestamps are instants in microseconds. As nanoseconds, a year such as 9999 would wrap round.
fn with_instants(field: &FieldRef, are_int96: &mut impl Iterator<Item = bool>) -> FieldRef {
    let mut inner = |field| with_instants(field, are_int96);
    let data_type = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            DataType::List(inner(item))
        }
        DataType::Map(entry, is_sorted) => DataType::Map(inner(entry), *is_sorted),
        _ if are_int96.next() == Some(true) => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        other => other.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// Runs of equal values take next to nothing in the file.
fn size_in_memory(column: &ColumnChunkMetaData) -> usize {
    column.uncompressed_size().max(column.num_values().saturating_mul(8)) as usize
}

fn moved(group: &RowGroupMetaData, by: i64, ordinal: usize) -> Result<RowGroupMetaData> {
    let mut builder = group.clone().into_builder().set_ordinal(i32::try_from(ordinal)?);
    for column in builder.take_columns() {
        let (data, dictionary) =
            (column.data_page_offset() + by, column.dictionary_page_offset().map(|at| at + by));
        builder = builder.add_column_metadata(
            column
                .into_builder()
                .set_data_page_offset(data)
                .set_dictionary_page_offset(dictionary)
                .build()?,
        );
    }
    Ok(builder.set_file_offset(group.file_offset().unwrap_or_default() + by).build()?)
}

/// One task's row groups.
pub struct ParquetEncoder(ArrowWriter<Vec<u8>>);

impl ParquetEncoder {
    fn hand_over(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.0.sync()?;
        out.append(&mut std::mem::take(self.0.inner_mut()));
        Ok(())
    }
}

impl Encoder for ParquetEncoder {
    fn write(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        self.0.write(batch)?;
        self.hand_over(out)
    }

    fn held(&self) -> usize {
        self.0.memory_size()
    }

    fn release(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.0.flush()?;
        self.hand_over(out)
    }

    /// Its own footer, without the size and the mark at its end.
    fn summary(self) -> Result<Vec<u8>> {
        let mut footer = self.0.into_inner()?;
        footer.truncate(footer.len() - size_of::<u32>() - MARK.len());
        Ok(footer)
    }
}
