//! Groups of ranks, and the collective calls on them.

mod calls;
mod mistakes;
mod random;
mod slices;
mod work;

use rankflow::{Network, Rank};

fn ranks(net: &Network) -> impl Iterator<Item = Rank> + Clone + use<> {
    (0..net.ranks()).map(Rank::new)
}
