//! Reading a table, and finding its columns.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rankflow::files::{Content, CsvRows, Format, JsonArray, JsonLines, Parsed, Row, Source};
use rankflow::pipeline::{Cached, Pipeline, Stream};
use rankflow::{Context, Error, Network, Rank, Record, Result, Step};
use serde_json::value::RawValue;

use super::{Column, Kind, Layout, Table, Value};

#[derive(clap::Args)]
#[command(next_help_heading = "Reading tables")]
pub struct Reading {
    /// The input's format, if its name does not say so [default: csv]
    #[arg(long, value_enum, value_name = "FORMAT")]
    from: Option<Layout>,
    /// Such as windows-1252 [default: UTF-8, or UTF-16 with a mark]
    #[arg(long)]
    encoding: Option<String>,
    /// CSV's delimiter, if its header does not tell
    #[arg(long, value_name = "SIGN", value_parser = sign)]
    delimiter: Option<u8>,
    /// What CSV's fields are quoted with
    #[arg(long, value_name = "SIGN", value_parser = sign)]
    quote: Option<u8>,
    /// Quotes in CSV are text
    #[arg(long)]
    without_quotes: bool,
    /// What comes before a quote inside a field
    #[arg(long, value_name = "SIGN", value_parser = sign)]
    escape: Option<u8>,
    /// Skip the lines of CSV that start with this
    #[arg(long, value_name = "SIGN", value_parser = sign)]
    comment: Option<u8>,
    /// What stands for no value in CSV, in text columns too
    #[arg(long, value_name = "TEXT", value_delimiter = ',')]
    nulls: Vec<String>,
    /// CSV's numbers have a comma for their point
    #[arg(long)]
    decimal_comma: bool,
    /// How many lines stand above CSV's header
    #[arg(long, value_name = "LINES", default_value_t = 0)]
    skip_lines: usize,
}

fn sign(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"\\t" => Ok(b'\t'),
        &[sign] if sign.is_ascii_punctuation() || b" \t".contains(&sign) => Ok(sign),
        _ => Err("it must be one sign"),
    }
}

impl Reading {
    /// The table in `paths`, with the column `first` before the others. With `needs_kinds`, it finds
    /// the types of CSV's columns.
    pub fn table(
        &self,
        pipeline: &Pipeline,
        paths: &[PathBuf],
        first: Option<&str>,
        needs_kinds: bool,
    ) -> Result<Table> {
        let mut table = match self.layout(pipeline.net(), paths)? {
            Layout::Csv => return self.csv(pipeline, paths, first, needs_kinds),
            Layout::Jsonl => objects(
                pipeline
                    .read_with(self.source(JsonLines::<Box<RawValue>>::new(), paths), |json| value_of(&json))
                    .boxed(),
            )?,
            Layout::Json => objects(
                pipeline
                    .read_with(self.source(JsonArray::<Box<RawValue>>::new(), paths), |json| value_of(&json))
                    .boxed(),
            )?,
            #[cfg(feature = "parquet")]
            layout => super::columnar::read(pipeline, layout, paths)?,
            #[cfg(not(feature = "parquet"))]
            _ => return Err(super::needs_feature()),
        };
        if let Some(name) = first {
            let at = table.position(name).with_context(|| format!("cannot read {}", paths[0].display()))?;
            table.columns[..=at].rotate_right(1);
            let lead = move |mut row: Vec<Value>| {
                row[..=at].rotate_right(1);
                row
            };
            table.rows = table.rows.map(lead).boxed();
        }
        Ok(table)
    }

    fn source<F: Format>(&self, format: F, paths: &[impl AsRef<Path>]) -> Source<F> {
        self.encoding.iter().fold(Source::new(format, paths.iter().map(AsRef::as_ref)), Source::encoding)
    }

    /// Rank 0 looks at the first file. Many tools call JSON Lines `.json` too.
    fn layout(&self, net: &Network, paths: &[PathBuf]) -> Result<Layout> {
        let files = net.is_root().then(|| self.source(FirstSign, paths).files()).transpose()?;
        let first = files
            .map(|files| files.iter().find(|file| file.size() > Some(0)).map(|file| file.path().to_owned()));
        let first = net.broadcast(Rank::ROOT, first)?;
        let named = first.iter().chain(paths).find_map(|path| Layout::of(path));
        let (None, Some(Layout::Json), Some(first)) = (self.from, named, first) else {
            return Ok(self.from.or(named).unwrap_or(Layout::Csv));
        };
        let mut sign = None;
        for mut reader in self.source(FirstSign, &[first]).open(net, &net.plan(1)?)? {
            while sign.is_none() && reader.read_while(|own| Ok(sign.replace(own).is_some()))? != Step::Done {}
        }
        Ok(if net.broadcast(Rank::ROOT, net.is_root().then_some(sign))? == Some(b'[') {
            Layout::Json
        } else {
            Layout::Jsonl
        })
    }

    fn csv(
        &self,
        pipeline: &Pipeline,
        paths: &[PathBuf],
        first: Option<&str>,
        needs_kinds: bool,
    ) -> Result<Table> {
        let mut format = CsvRows::new().starting_with(first).nulls(&self.nulls).skip_lines(self.skip_lines);
        format = self.delimiter.into_iter().fold(format, CsvRows::delimiter);
        format = self.quote.into_iter().fold(format, CsvRows::quote);
        format = self.escape.into_iter().fold(format, CsvRows::escape);
        format = self.comment.into_iter().fold(format, CsvRows::comment);
        format = if self.without_quotes { format.without_quotes() } else { format };
        let mut source = self.source(if self.decimal_comma { format.decimal_comma() } else { format }, paths);
        let names = source.columns(pipeline.net())?;
        let mut rows = pipeline.read_with(source, values_of).boxed();
        let mut kinds = vec![Kind::Unknown; names.len()];
        let point = if self.decimal_comma { ',' } else { '.' };
        if needs_kinds {
            let take_in = move |kinds: &mut Vec<Kind>, row: &Vec<Value>| {
                kinds.iter_mut().zip(row).for_each(|(kind, value)| kind.take_in(value, point))
            };
            let merge = |one: Vec<Kind>, other| {
                one.into_iter().zip(other).map(|(one, other)| one.merged(other)).collect()
            };
            let kept;
            (kept, kinds) = surveyed(rows, kinds, take_in, merge)?;
            rows = kept.stream().boxed();
        }
        Ok(Table {
            columns: names
                .into_iter()
                .zip(kinds)
                .map(|(name, kind)| Column { point, ..Column::new(name, kind) })
                .collect(),
            rows,
        })
    }
}

impl Table {
    /// The column spelled so, or else the one that differs only in its letter case.
    pub fn position(&self, name: &str) -> Result<usize> {
        let names = Vec::from_iter(self.columns.iter().map(|column| &column.name));
        let alike = Vec::from_iter((0..names.len()).filter(|&at| names[at].eq_ignore_ascii_case(name)));
        match Vec::from_iter(alike.iter().copied().filter(|&at| alike.len() == 1 || names[at] == name))[..] {
            [at] => Ok(at),
            _ => Err(Error::msg(format_args!(
                "{} columns are named {name:?}; the columns are {names:?}",
                alike.len()
            ))),
        }
    }
}

fn value_of(json: &RawValue) -> Result<Value> {
    Value::from_json(json.get()).with_context(|| format!("cannot read {:.60}", json.get()))
}

fn values_of(row: Row<'_>) -> Result<Vec<Value>> {
    // So a row with no values is written, since one of only delimiters is skipped.
    if row.fields().all(str::is_empty) {
        return Ok(vec![Value::Null; row.fields().len()]);
    }
    let value = |(column, text): (usize, &str)| match text {
        _ if row.is_quoted(column) => Value::Text(text.to_owned()),
        "" => Value::Null,
        _ => Value::Bare(text.to_owned()),
    };
    Ok(row.fields().enumerate().map(value).collect())
}

/// Keeps the records, which may come from a pipe, and folds them meanwhile.
fn surveyed<T: Record + Clone, K: Record + Clone>(
    records: Stream<'static, T>,
    start: K,
    take_in: impl Fn(&mut K, &T) + 'static,
    merge: impl Fn(K, K) -> K + 'static,
) -> Result<(Cached<T>, K)> {
    let (kept, looked_at) = records.fork();
    kept.in_order()
        .cache()
        .and(looked_at.fold(start, move |kind, record| take_in(kind, &record), merge))
        .run()
}

/// The columns are all names that some object has, in the order in which they first come.
fn objects(values: Stream<'static, Value>) -> Result<Table> {
    let (kept, kind) =
        surveyed(values, Kind::Object(Vec::new()), |kind, value| kind.take_in(value, '.'), Kind::merged)?;
    let Kind::Object(members) = kind else {
        return Err(Error::msg("a table in JSON must be objects, with at most 10,000 names in all"));
    };
    let places = HashMap::<_, _>::from_iter(members.iter().map(|member| member.0.clone()).zip(0..));
    let row = move |object| {
        let mut row = vec![Value::Null; places.len()];
        for (key, value) in if let Value::Object(entries) = object { entries } else { Vec::new() } {
            let name = key.into_text().unwrap_or_default();
            if std::mem::replace(&mut row[places[&name]], value) != Value::Null {
                return Err(Error::msg(format_args!("an object has the name {name:?} twice")));
            }
        }
        Ok(row)
    };
    let columns = members.into_iter().map(|(name, kind)| Column::new(name, kind)).collect();
    Ok(Table { columns, rows: kept.stream().try_map(row).boxed() })
}

/// The bytes that are not white space.
#[derive(Clone)]
struct FirstSign;

impl Format for FirstSign {
    type Record<'a> = u8;
    const CONTENT: Content = Content::Text;

    fn parse(&mut self, bytes: &[u8], _: bool) -> Result<Parsed<u8>> {
        Ok(if bytes[0].is_ascii_whitespace() { Parsed::Skip(1) } else { Parsed::Record(bytes[0], 1) })
    }
}
