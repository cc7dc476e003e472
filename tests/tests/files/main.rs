//! Sources and sinks, on real files.

mod columns;
mod formats;
mod generated;
mod mounts;
mod pipes;
mod refusals;
mod replaced;
mod round_trip;
mod scratch;
mod sinks;
mod sources;
mod spreadsheets;
mod tables;
mod untyped;
