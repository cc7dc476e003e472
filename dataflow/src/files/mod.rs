//! Reading and writing files from many tasks, with or without a pipeline.
//!
//! A [`Source`] gives each task a [`Reader`] of its own part of the input, and a [`Sink`] gives
//! each task a [`Writer`]. A format says what the records are: [`Lines`], [`TextLines`], [`Csv`],
//! [`CsvRows`], [`JsonLines`], [`JsonArray`], with cargo features `Parquet` and `ArrowIpc`, or a
//! [`Format`] or [`Splits`] of your own.
//!
//! ```no_run
//! use rankflow::files::{Lines, Sink, Source};
//!
//! fn main() -> std::process::ExitCode {
//!     rankflow::run(|net| {
//!         let plan = net.plan(net.ranks())?;
//!         let (output, writers) = Sink::file(Lines, "errors.log").open(net, &plan)?;
//!         let input = Source::new(Lines, ["logs"]).open(net, &plan)?;
//!         for (reader, mut writer) in input.into_iter().zip(writers) {
//!             reader.for_each(|line| if line.starts_with(b"ERROR") { writer.write(line) } else { Ok(()) })?;
//!             writer.finish()?;
//!         }
//!         output.commit()
//!     })
//! }
//! ```

mod agree;
mod bgzf;
mod compression;
mod folder_key;
mod format;
mod formats;
mod input_file;
mod line_counter;
mod output_format;
mod places;
mod read;
mod signatures;
mod stamp;
mod write;

pub use compression::Compression;
pub use folder_key::FolderKey;
pub use format::{Content, Format, Parsed, Split};
pub use formats::*;
pub use input_file::InputFile;
pub use output_format::{OutputFormat, OutputName, Section};
pub use places::{BadRow, Place, WithBadRows, WithPlaces};
#[doc(hidden)]
pub use read::Block;
pub(crate) use read::{BlockParser, Change, Follower, Listed, Shards, has_files_in, root_of, version_of};
pub use read::{Extent, FileRange, Input, InputPath, Lend, Listing, Reader, RecordOf, Source, Splits};
pub(crate) use write::{HIDDEN, Keeping, Progress};
pub use write::{Output, Partitioned, Sink, Staged, Writer};

use std::ffi::OsString;
use std::path::Path;
use std::{fs, io};

use crate::Network;

/// A folder holds this name while parts are moved into it one by one.
const UNFINISHED: &str = ".rankflow-unfinished";
/// A folder that many file systems keep at their top.
const LOST_AND_FOUND: &str = "lost+found";

/// The bytes that a task reads or writes at a time: few enough to stay in the processor's cache.
fn block_size(net: &Network) -> usize {
    (net.budget().total() / 64).clamp(4 << 10, 128 << 10)
}

pub(crate) fn names_in(folder: &Path) -> io::Result<Vec<OsString>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect()
}
