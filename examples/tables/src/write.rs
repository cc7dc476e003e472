//! Writing a table in the format that its name says.

use std::path::Path;
use std::rc::Rc;

use rankflow::Result;
use rankflow::files::{Csv, JsonArray, JsonLines, OutputFormat, Sink};
use serde::{Serialize, Serializer};

use super::{Layout, Table, Value};

#[derive(clap::Args)]
#[command(next_help_heading = "Writing")]
pub struct Writing {
    /// Replace the output if it exists
    #[arg(long)]
    overwrite: bool,
    /// A table's format, if the output's name does not say so [default: csv]
    #[arg(long, value_enum, value_name = "FORMAT")]
    to: Option<Layout>,
    /// Whether to write ' before CSV text that a spreadsheet would run as a formula. Until you
    /// choose, such text stops the job
    #[arg(long, value_name = "true|false", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    for_spreadsheets: Option<bool>,
}

impl Writing {
    fn layout(&self, output: &Path) -> Layout {
        self.to.or(Layout::of(output)).unwrap_or(Layout::Csv)
    }

    /// Whether its format tells numbers from text.
    pub fn needs_kinds(&self, output: &Path) -> bool {
        self.layout(output) != Layout::Csv
    }

    pub fn sink<F: OutputFormat>(&self, format: F, output: &Path) -> Sink<F> {
        Sink::file(format, output).overwrite(self.overwrite)
    }

    pub fn write(&self, mut table: Table, output: &Path) -> Result<()> {
        if self.needs_kinds(output) {
            let columns = table.columns.clone();
            let typed = move |mut row: Vec<Value>| {
                for (value, column) in row.iter_mut().zip(&columns) {
                    column.typed(value).into_iter().for_each(|typed| *value = typed);
                }
                row
            };
            table.rows = table.rows.map(typed).boxed();
        }
        let names: Rc<[String]> = table.columns.iter().map(|column| column.name.clone()).collect();
        let shared = names.clone();
        let named = move |values| Named { names: shared.clone(), values };
        match self.layout(output) {
            Layout::Csv | Layout::Parquet | Layout::Arrow if names.is_empty() => {
                Err(rankflow::Error::msg("the input has no columns"))
            }
            Layout::Csv => {
                let format = self
                    .for_spreadsheets
                    .into_iter()
                    .fold(Csv::new().columns(&*names), Csv::for_spreadsheets);
                // CSV's readers seldom tell empty text from no value.
                let texts = |row: Vec<Value>| {
                    Vec::from_iter(row.into_iter().map(|value| value.into_text().unwrap_or_default()))
                };
                table.rows.map(texts).write(self.sink::<Csv<Vec<String>>>(format, output)).run()
            }
            Layout::Jsonl | Layout::Json
                if let Some(at) = (0..names.len()).find(|&at| names[..at].contains(&names[at])) =>
            {
                Err(rankflow::Error::msg(format_args!(
                    "two columns are named {:?}; rename one of them",
                    names[at]
                )))
            }
            Layout::Jsonl => table.rows.map(named).write(self.sink(JsonLines::<Named>::new(), output)).run(),
            Layout::Json => table.rows.map(named).write(self.sink(JsonArray::<Named>::new(), output)).run(),
            #[cfg(feature = "parquet")]
            layout => super::columnar::write(self, layout, table, output),
            #[cfg(not(feature = "parquet"))]
            _ => Err(super::needs_feature()),
        }
    }
}

struct Named {
    names: Rc<[String]>,
    values: Vec<Value>,
}

impl Serialize for Named {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.names.iter().zip(&self.values))
    }
}
