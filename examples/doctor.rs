//! The first job for a new cluster.

use std::process::ExitCode;

/// Prints the launcher, the MPI library, the hosts and the speed between them, and what to change.
///
/// Start it as you would start your own job.
#[derive(clap::Parser)]
struct Args {}

fn main() -> ExitCode {
    rankflow_examples::run(|net, Args {}| {
        let diagnosis = rankflow::diagnose(net)?;
        if net.is_root() { net.println(diagnosis) } else { Ok(()) }
    })
}
