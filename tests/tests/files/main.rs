//! Sources and sinks, on real files.

#[cfg(feature = "parquet")]
mod columnar;
mod columns;
mod dialects;
mod folders;
mod formats;
mod generated;
mod json;
mod live;
mod mounts;
#[cfg(feature = "parquet")]
mod other_tools;
mod packed;
mod pipes;
mod places;
mod reading;
mod refusals;
mod replaced;
mod round_trip;
mod scratch;
mod sinks;
mod sources;
mod splits;
mod spreadsheets;
mod tables;
mod untyped;
