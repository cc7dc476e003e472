//! Sources and sinks, on real files.

mod formats;
mod pipes;
mod scratch;
mod sinks;
mod sources;
mod tables;
