//! Collective calls: every rank of a group makes the same ones, in the same order.
//!
//! Each is written once, as an `async` function over the messages of the group's message queue. A call
//! that waits polls it on the stack, and one that does not leaves it to the pump.

mod allreducer;
mod call;
mod of_slices;
mod of_values;
mod slices;
mod split;
mod started;
mod values;

pub use allreducer::AllReducer;
use bytemuck::Pod;

use crate::codec::{Plain, Record};

/// What the collective calls on slices take: a number, an array or a `#[record(plain)]` struct.
pub trait Element: Record<Codec = Plain> + Pod {}

impl<T: Record<Codec = Plain> + Pod> Element for T {}

/// In a larger group, an allgather of little data goes over the tree and not between all pairs.
const FEW_RANKS: usize = 8;

/// A message of up to this many bytes fits any window, so a rank can send it first and then receive.
const FEW_BYTES: usize = 4096;
