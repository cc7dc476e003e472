//! Maps, sets and arrays that are spread over the ranks of a group, and that any rank can change or read.
//!
//! ```
//! use rankflow::containers::Counter;
//!
//! fn main() -> std::process::ExitCode {
//!     rankflow::run(|net| {
//!         let letters = Counter::<char>::new(net)?;
//!         "abracadabra".chars().try_for_each(|letter| letters.insert(&letter))?;
//!         assert_eq!(letters.top(1)?, [('a', 5 * net.ranks() as u64)]);
//!         Ok(())
//!     })
//! }
//! ```
//!
//! A call that changes an entry posts a record to the rank that has it, and returns. One that reads an entry
//! sees all that its own rank has posted to that container before. A call that is marked *collective* is made
//! by every rank, and sees what all have posted.
//!
//! Clones are handles to the same container.
//!
//! # Errors
//! Each call fails if the job has, or if a record cannot be encoded or spilled. A handler may change entries,
//! but cannot read them or make a collective call.
#![allow(clippy::missing_errors_doc, reason = "the module lists them")]

#[macro_use]
mod whole;
#[macro_use]
mod lookups;
#[macro_use]
mod by_key;

mod array;
mod bag;
mod counter;
mod disjoint_set;
mod layout;
mod map;
mod multimap;
mod placement;
mod questions;
mod service;
mod set;
mod updater;

pub use array::Array;
pub use bag::Bag;
pub use counter::Counter;
pub use disjoint_set::DisjointSet;
pub use lookups::{AsKey, Lookups};
pub use map::Map;
pub use multimap::MultiMap;
pub(crate) use placement::Placement;
pub use questions::Lookup;
pub(crate) use questions::{Questions, WINDOWS};
pub use service::Service;
pub use set::Set;
pub use updater::Updater;
pub use whole::{Container, Insert};
pub(crate) use whole::{Posted, clear};
