//! Ranks as MPI processes, with whichever library the launcher belongs to.

mod abi;
mod comm;
mod lane;
mod library;
mod links;
mod load;
mod requests;
mod window;

pub(crate) use library::Library;
pub(crate) use load::{Clues, Family};
