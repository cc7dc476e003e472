//! Rows and batches, on their way into a columnar file.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::builder::Builder;
use super::column::{Column, spelled_out};
use super::container::{Container, Encoder};
use super::schema::{DEEPEST, depth, fields_of, plain};
use super::{Batches, Columnar, Settings};
use crate::files::formats::names::{aligned, brief, check_extension};
use crate::files::formats::shape::{Shape, is_positional, shape_at};
use crate::files::{OutputFormat, OutputName, Section};
use crate::{Context, Error, Result};

/// Rows are encoded when there are so many, or when they have so many bytes.
const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 1 << 20;

pub(super) struct Encoding<C: Container> {
    encoder: C::Encoder,
    /// The rows that are no batch yet.
    rows: Option<Builder>,
    /// Whether a record is the one value of its row.
    is_single: bool,
    /// The memory of the encoder and of the rows.
    held: [usize; 2],
    /// Whether rows have been lost to an error, which the program may have ignored.
    has_lost_rows: bool,
}

impl Settings {
    fn all_columns(&self) -> Result<&SchemaRef> {
        self.schema.as_ref().context("the format has not been prepared")
    }

    /// Without the column that the folder stands for, which other tools would find twice.
    fn stored_columns(&self) -> Result<SchemaRef> {
        let mut fields = self.all_columns()?.fields().to_vec();
        self.key.iter().for_each(|&(at, _)| drop(fields.remove(at)));
        Ok(Arc::new(Schema::new(fields)))
    }
}

impl<C: Container> Encoding<C> {
    fn encode(&mut self, settings: &Settings, mut columns: Vec<ArrayRef>, out: &mut Vec<u8>) -> Result<()> {
        let rows = columns.first().map_or(0, |column| column.len());
        if let Some((at, value)) = &settings.key {
            let column = Column::new(String::new(), &columns.remove(*at))?;
            if let Some(other) = (0..rows).map(|row| column.text(row)).find(|own| own != value) {
                return Err(Error::msg(format_args!(
                    "the key is {value:?} where the column {:?} has {other:?}; give the key another name",
                    settings.all_columns()?.field(*at).name()
                )));
            }
        }
        let options = RecordBatchOptions::new().with_match_field_names(false);
        if rows > 0 {
            self.encoder.write(
                &RecordBatch::try_new_with_options(settings.stored_columns()?, columns, &options)?,
                out,
            )?;
        }
        self.held = [self.encoder.held(), 0];
        Ok(())
    }

    fn encode_rows(&mut self, settings: &Settings, out: &mut Vec<u8>) -> Result<()> {
        let Some(rows) = self.rows.as_mut().filter(|rows| rows.rows() > 0) else { return Ok(()) };
        let encoded =
            rows.take().and_then(|rows| self.encode(settings, rows.as_struct().columns().to_vec(), out));
        encoded.inspect_err(|_| self.has_lost_rows = true)
    }
}

impl<T, C: Container> Columnar<T, C> {
    fn prepare_with(&mut self, fields: Fields, output: &OutputName<'_>) -> Result<()> {
        check_extension(output.extension, C::NAME, &["csv", "tsv", "txt", "json", "jsonl", "ndjson"])?;
        if output.compression.is_some() {
            return Err(Error::msg(format_args!(
                "{} packs its own columns, and cannot be read if it is packed whole",
                C::NAME
            )));
        }
        let names = Vec::from_iter(fields.iter().map(|field| field.name()));
        if let Some((unknown, _)) = self.settings.column_types.iter().find(|(name, _)| !names.contains(&name))
        {
            return Err(Error::msg(format_args!(
                "`column_type` names {unknown:?}, but the columns are {}",
                brief(&names)
            )));
        } else if let Some((_, twice)) =
            names.iter().enumerate().find(|(at, name)| names[..*at].contains(name))
        {
            return Err(Error::msg(format_args!("two columns are named {twice:?}; rename one of them")));
        } else if let Some(deep) = fields.iter().find(|field| depth(field.data_type()) > DEEPEST) {
            return Err(Error::msg(format_args!(
                "the column {:?} has more than {DEEPEST} levels; flatten it",
                deep.name()
            )));
        } else if names.is_empty() {
            return Err(Error::msg(format_args!("{} cannot hold rows with no columns", C::NAME)));
        }
        let place = |key: &crate::files::FolderKey| {
            Some((fields.find(&key.column).filter(|_| fields.len() > 1)?.0, key.value.clone()))
        };
        self.settings.key = output.key.and_then(place);
        self.settings.style.is_stream = output.extension == "arrows";
        self.settings.schema = Some(Arc::new(Schema::new(fields)));
        C::encoder(&self.settings.stored_columns()?, self.settings.style).map(drop)
    }

    #[inline]
    fn encoding(&mut self) -> Result<(&mut Encoding<C>, &Settings)> {
        let encoding = match &mut self.encoding {
            Some(encoding) => encoding,
            none => {
                let encoder = C::encoder(&self.settings.stored_columns()?, self.settings.style)?;
                none.insert(Encoding {
                    encoder,
                    rows: None,
                    is_single: false,
                    held: [0; 2],
                    has_lost_rows: false,
                })
            }
        };
        Ok((encoding, &self.settings))
    }
}

/// The part of [`OutputFormat`] that does not depend on the record.
macro_rules! encoded {
    () => {
        const EXTENSION: &'static str = C::EXTENSION;

        #[inline]
        fn held(&self) -> usize {
            self.encoding.as_ref().map_or(0, |encoding| encoding.held.iter().sum())
        }

        fn release(&mut self, out: &mut Vec<u8>) -> Result<()> {
            let (encoding, settings) = self.encoding()?;
            encoding.encode_rows(settings, out)?;
            (encoding.held, encoding.rows) = ([0; 2], None);
            encoding.encoder.release(out)
        }

        fn finish(&mut self, out: &mut Vec<u8>) -> Result<Vec<u8>> {
            self.release(out)?;
            self.encoding
                .take()
                .filter(|it| !it.has_lost_rows)
                .context("an earlier write failed")?
                .encoder
                .summary()
        }

        fn file_header(&self) -> Vec<u8> {
            // A bad schema has been refused by `prepare`.
            self.settings
                .stored_columns()
                .and_then(|schema| C::header(&schema, self.settings.style))
                .unwrap_or_default()
        }

        fn file_footer(sections: &[Section]) -> Result<Vec<u8>> {
            C::footer(sections)
        }

        fn layout(&self) -> String {
            format!(
                "the columns {}",
                self.settings.schema.as_ref().map(ToString::to_string).unwrap_or_default()
            )
        }
    };
}

impl<T: Serialize + DeserializeOwned, C: Container> OutputFormat for Columnar<T, C> {
    type Item = T;

    encoded!();

    fn prepare(&mut self, output: &OutputName<'_>) -> Result<()> {
        let given = self.settings.schema.as_ref().map(|schema| schema.fields().clone());
        let fields = given.map_or_else(|| fields_of::<T>(&self.settings.column_types), Ok)?;
        let retyped = |field: &FieldRef| match self
            .settings
            .column_types
            .iter()
            .rfind(|(name, _)| name == field.name())
        {
            Some((_, chosen)) => plain(&Arc::new(field.as_ref().clone().with_data_type(chosen.clone()))),
            None => plain(field),
        };
        // A folder's column is read last, so a row that goes by position keeps its own.
        let output = OutputName { key: output.key.filter(|_| !is_positional::<T>()), ..*output };
        self.prepare_with(fields.iter().map(retyped).collect(), &output)?;
        builder(&self.settings).map(drop)
    }

    #[inline]
    fn write(&mut self, row: &T, out: &mut Vec<u8>) -> Result<()> {
        let (encoding, settings) = self.encoding()?;
        let rows = match &mut encoding.rows {
            Some(rows) => rows,
            none => {
                let has_columns = |shape| {
                    matches!(
                        shape,
                        Shape::Struct(_) | Shape::Tuple(_) | Shape::Map | Shape::List | Shape::Any
                    )
                };
                encoding.is_single = !shape_at::<T>(&[]).is_ok_and(|(shape, _)| has_columns(shape));
                none.insert(builder(settings)?)
            }
        };
        rows.push(row, encoding.is_single)?;
        encoding.held[1] = rows.size();
        if rows.rows() >= BATCH_ROWS || encoding.held[1] >= BATCH_BYTES {
            encoding.encode_rows(settings, out)
        } else {
            Ok(())
        }
    }
}

fn builder(settings: &Settings) -> Result<Builder> {
    Ok(Builder::new(&Arc::new(Field::new(
        "",
        DataType::Struct(settings.all_columns()?.fields().clone()),
        false,
    )))?)
}

impl<C: Container> OutputFormat for Columnar<Batches, C> {
    type Item = RecordBatch;

    encoded!();

    fn prepare(&mut self, output: &OutputName<'_>) -> Result<()> {
        let schema = self.settings.schema.clone().context("batches need a `schema`, such as the source's")?;
        let spelled = |field: &FieldRef| match field.data_type() {
            DataType::Dictionary(_, values) => {
                Arc::new(field.as_ref().clone().with_data_type(*values.clone()))
            }
            _ => field.clone(),
        };
        self.prepare_with(schema.fields().iter().map(spelled).collect(), output)
    }

    fn write(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let (encoding, settings) = self.encoding()?;
        let names =
            |schema: &Schema| Vec::from_iter(schema.fields().iter().map(|field| field.name().clone()));
        let (wanted, mut columns) = (settings.all_columns()?, Vec::new());
        for (field, at) in wanted
            .fields()
            .iter()
            .zip(aligned(&names(batch.schema_ref()), &names(wanted)).context("a batch")?)
        {
            let own = batch.column(at);
            let column =
                if own.as_any_dictionary_opt().is_some() { spelled_out(own, false)? } else { own.clone() };
            if !column.data_type().equals_datatype(field.data_type()) {
                let (name, found, wanted) = (field.name(), column.data_type(), field.data_type());
                return Err(Error::msg(format_args!(
                    "a batch's column {name:?} is {found}, but the schema's is {wanted}"
                )));
            }
            columns.push(column);
        }
        encoding.encode(settings, columns, out)
    }
}
