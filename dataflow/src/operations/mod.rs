//! The operations, a file each.

mod barrier;
mod load_balance;
mod partition;
mod reduce;
mod single_lane;

pub use barrier::barrier;
pub use load_balance::LoadBalance;
pub use partition::Partition;
pub use reduce::{Reduce, reduce};

/// The routes of the built-in operations, for naming their senders' types.
pub mod routes {
    pub use super::load_balance::Turns;
    pub use super::partition::{ByFunction, ByHash, ByKey, ByKeyRef};
    pub use super::single_lane::SingleLane;
}
