//! Without the `mpi` feature the MPI half of every test fails, so that it is never skipped quietly.

use rankflow::{JobError, Network, Result, Settings};

const ADVICE: &str = "the tests need MPI; run scripts/test, or cargo test with `--features mpi`";

pub(crate) fn host(_: impl FnOnce()) {
    panic!("{ADVICE}");
}

pub(crate) fn run_on_first(
    _: usize,
    _: Settings,
    _: &dyn Fn(&Network) -> Result<()>,
) -> Option<Result<(), JobError>> {
    panic!("{ADVICE}");
}
