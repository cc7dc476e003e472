//! Operations that bring equal or neighbouring keys together: [`KeyedReduce`], [`KeyedGather`],
//! [`Sort`] and [`Join`].
//!
//! Each gives its results at the end of a round or of the stream, streams them to an ordinary
//! receiver, and spills to disk at the budget. Equal values are one key.

mod best;
mod canonical;
mod combiner;
mod decoding;
mod gather;
pub(crate) mod join;
pub(crate) mod local;
mod order;
mod reduce;
mod routes;
mod sort;
mod stage;

pub(crate) use best::Best;
pub(crate) use canonical::with_canonical_keys;
pub(crate) use combiner::Combiner;
pub(crate) use gather::Groups;
pub use gather::{KeyedGather, Values};
pub use join::{Join, JoinKind, Joined, Side};
pub use order::{Order, Ordered};
pub use reduce::KeyedReduce;
pub(crate) use routes::owner_of;
pub use routes::{ToKeyOwner, ToOwnRank};
pub use sort::Sort;
pub(crate) use sort::{Division, SortedRange, is_divided, new_round};
pub(crate) use stage::{Outlet, Stage, tag_of};
