//! Every rank receives before it sends. Plain MPI would hang; this ends with a report.

use std::process::ExitCode;

use rankflow::{Channel, Rank};

fn main() -> ExitCode {
    rankflow::run(|net| {
        let ring = Channel::<u64>::open(net)?;
        let neighbour = |step: usize| Rank::new((net.rank().index() + step) % net.ranks());

        let token = ring.recv(neighbour(net.ranks() - 1))?;
        ring.send(neighbour(1), &(token + 1))
    })
}
