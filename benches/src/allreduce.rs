//! Not written yet.

use rankflow::{Error, Network, Result};

pub(crate) fn run(_net: &Network, _count: u64, _length: u32) -> Result<u64> {
    Err(Error::msg("not written yet"))
}
