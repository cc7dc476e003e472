//! What one task does with more records than fit in memory. Nothing here knows of edges, and all
//! of it works on encodings.

mod buckets;
mod bytewise;
mod compare;
mod distinct;
mod prefetch;
mod radix;
mod reducer;
mod share;
mod sorter;
mod table;
mod tagged;
mod tape;

pub(crate) use bytewise::{Bytewise, by_key_encoding};
pub(crate) use compare::{ByNumber, Compare, Keys, OfKeys};
pub(crate) use prefetch::prefetch;
pub(crate) use radix::{Place, sort_places};
pub(crate) use reducer::{Reducer, hash_of_key};
pub(crate) use share::Share;
pub(crate) use sorter::Sorter;
pub(crate) use table::Table;
pub(crate) use tagged::{Tagged, append_entry, entries_of, split_framed_key};
pub(crate) use tape::Tape;
