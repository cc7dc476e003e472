//! Reading and writing files from many tasks, with or without a pipeline.
//!
//! A [`Source`] gives each task a [`Reader`] of its own part of the input, and a [`Sink`] gives
//! each task a [`Writer`]. A format says what the records are: [`Lines`], [`TextLines`], [`Csv`],
//! [`CsvRows`], [`JsonLines`], or a [`Format`] of your own.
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
mod format;
mod formats;
mod read;
mod write;

pub use format::{Content, Format, OutputFormat, Parsed, Split};
pub use formats::*;
pub use read::{Input, InputPath, Reader, Source};
pub use write::{Output, Sink, Staged, Writer};

use crate::Network;

/// A folder holds this name while parts are moved into it one by one.
const UNFINISHED: &str = ".rankflow-unfinished";
/// A folder that many file systems keep at their top.
const LOST_AND_FOUND: &str = "lost+found";

/// The bytes that a task reads or writes at a time: few enough to stay in the processor's cache.
fn block_size(net: &Network) -> usize {
    (net.budget().total() / 64).clamp(4 << 10, 128 << 10)
}
