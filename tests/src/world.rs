//! The MPI ranks of a launched test, which run many jobs for the price of one launch.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use rankflow::mpi::topology::{Color, SimpleCommunicator};
use rankflow::mpi::traits::*;
use rankflow::mpi::{Threading, initialize_with_threading};
use rankflow::{JobError, Network, Result, Settings};

pub(crate) fn host(test: impl FnOnce()) {
    let (universe, _) = initialize_with_threading(Threading::Funneled).unwrap();
    // Finalizing after a panic would wait for the other ranks for ever.
    if catch_unwind(AssertUnwindSafe(test)).is_err() {
        std::thread::sleep(Duration::from_millis(200));
        universe.world().abort(1);
    }
}

/// Runs a job on the first `ranks` ranks, while the others sleep.
pub(crate) fn run_on_first(
    ranks: usize,
    settings: Settings,
    program: &dyn Fn(&Network) -> Result<()>,
) -> Option<Result<(), JobError>> {
    let world = SimpleCommunicator::world();
    assert!(ranks <= world.size() as usize, "use `on_up_to` for a job of {ranks} ranks");
    let color = if (world.rank() as usize) < ranks { Color::with_value(0) } else { Color::undefined() };
    let result = world.split_by_color(color).map(|ranks| rankflow::try_run_on(&ranks, settings, program));
    let mut all_done = world.immediate_barrier();
    while let Err(pending) = all_done.test() {
        all_done = pending;
        std::thread::sleep(Duration::from_micros(500));
    }
    result
}
