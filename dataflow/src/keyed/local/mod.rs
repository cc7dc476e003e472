//! What one task does with more records than fit in memory. Nothing here knows of edges, and all
//! of it works on encodings.

mod compare;
mod merge;
mod prefetch;
mod reducer;
mod share;
mod sorter;
mod table;
mod tagged;
mod tape;

pub(crate) use compare::{Bytewise, Compare, OfKeys, Tie, by_key_encoding};
pub(crate) use reducer::Reducer;
pub(crate) use share::Share;
pub(crate) use sorter::Sorter;
pub(crate) use table::Table;
pub(crate) use tagged::{Tagged, split_framed_key};
pub(crate) use tape::Tape;
