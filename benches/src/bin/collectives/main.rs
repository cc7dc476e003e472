//! rankflow's side of `baseline/collectives.c`.

mod backlog;
mod calls;
mod jacobi;
mod round_trips;

use std::process::ExitCode;

/// Runs one workload, and prints a line of JSON.
#[derive(clap::Parser)]
struct Args {
    workload: Workload,
    /// Calls, round trips or steps
    count: u64,
    /// Numbers of 8 bytes, for each rank
    #[arg(default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    length: u32,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Workload {
    Barrier,
    Broadcast,
    Reduce,
    Allreduce,
    Gather,
    Allgather,
    Scatter,
    Scan,
    /// With `recv`
    RoundTrip,
    /// With `recv_into`
    RoundTripInto,
    /// With `recv_with`
    RoundTripView,
    /// With `recv` and `allreduce_ranks`
    Jacobi,
    /// With `start_recv` and `allreduce_ranks`
    JacobiRequests,
    JacobiAllreducer,
    JacobiBarrier,
    JacobiCount,
    /// Messages that have spilled
    Backlog,
    /// The same bytes from a file
    BacklogFile,
}

/// Its pages exist before the clock starts.
fn zeros<T: Default>(length: usize) -> Vec<T> {
    (0..length).map(|_| std::hint::black_box(T::default())).collect()
}

fn main() -> ExitCode {
    let Args { workload, count, length } = clap::Parser::parse();
    rankflow::run(|net| {
        let length = length as usize;
        let (mut own, mut all, words) = (zeros(length), zeros(net.ranks() * length), zeros(length));
        if matches!(workload, Workload::Backlog | Workload::BacklogFile) {
            return backlog::run(net, workload, count, words);
        }
        rankflow_bench::measure(net, &workload, count, || match workload {
            Workload::RoundTrip | Workload::RoundTripInto | Workload::RoundTripView => {
                round_trips::run(net, workload, count, words)
            }
            Workload::Jacobi
            | Workload::JacobiRequests
            | Workload::JacobiAllreducer
            | Workload::JacobiBarrier
            | Workload::JacobiCount => jacobi::run(net, workload, count),
            _ => calls::run(net, workload, count, &mut own, &mut all),
        })
    })
}
