//! The patterns of the built-in operations, a file each.

mod allreduce;
mod broadcast;
pub mod combine;
mod direct;
mod feedback;
mod gather;
mod keyed_partition;
mod load_balance;
mod one_call;
mod partition;
mod reduce;
mod repeatable_sum;
mod single_lane;
mod to_all;
mod tree;

pub use allreduce::AllReduce;
pub use broadcast::Broadcast;
pub use direct::Direct;
pub use feedback::Feedback;
pub use gather::{AllGather, Gather};
pub use keyed_partition::KeyedPartition;
pub use load_balance::LoadBalance;
pub use one_call::{allgather, allreduce, allreduce_ranks, barrier, broadcast, gather, reduce};
pub use partition::Partition;
pub use reduce::Reduce;
pub use to_all::ToAll;

/// The routes of the built-in operations, for naming their senders' types.
pub mod routes {
    pub use super::keyed_partition::{KeyRange, KeyRule, OnKey};
    pub use super::load_balance::Turns;
    pub use super::partition::{ByFunction, ByHash, ByKey, ByKeyRef};
    pub use super::single_lane::SingleLane;
}
