//! Ranks as MPI processes, with whichever library the launcher belongs to.

mod abi;
mod arrivals;
mod comm;
mod library;
mod lifeline;
mod links;
mod load;
mod messages;
mod requests;
mod window;

pub(crate) use library::Library;
pub(crate) use load::{Clues, Family};
