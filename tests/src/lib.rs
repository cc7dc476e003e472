//! The harness of the integration tests: one test body, run on every transport.
#![doc(test(attr(deny(unused_must_use))))]

mod docs;
mod lab;
mod launch;
pub mod script;

pub use lab::{Lab, on_every_transport, on_threads, on_up_to, only_under_mpirun};
pub use launch::{Launch, OPEN_MPI, example, is_on_one_host, mpirun};
use rankflow::{Network, Result, Settings, TaskPlan};

/// The budget of [`smallest`].
pub const SMALLEST_MEMORY: usize = 512 << 10;

/// The smallest buffers, and about the smallest budget that holds a few open operations.
pub fn smallest() -> Settings {
    Settings::new().buffer_size(256).memory(SMALLEST_MEMORY)
}

/// A plan of `tasks` tasks in blocks, round-robin, or scattered by the seed `placement`.
///
/// # Errors
/// As [`Network::plan`].
pub fn placed(net: &Network, tasks: usize, placement: u64) -> Result<TaskPlan> {
    let mut random = fastrand::Rng::with_seed(placement);
    match placement % 3 {
        0 => net.plan(tasks),
        1 => net.plan_round_robin(tasks),
        _ => net.plan_with(tasks, |_| rankflow::Rank::new(random.usize(..net.ranks()))),
    }
}

/// A seeded property test's runner, which tries the same `cases` on every run and every rank.
pub fn cases(cases: u32) -> proptest::test_runner::TestRunner {
    use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha))
}

/// The seeds of a random test: `usual` many, unless `RANKFLOW_TEST_SEEDS` gives another number or a
/// range such as `500..900`, or `RANKFLOW_SEED` one to replay.
///
/// # Panics
/// If a variable is not of that form.
pub fn seeds(usual: u64) -> std::ops::Range<u64> {
    let number = |text: &str| text.parse::<u64>().expect("a seed is a number");
    match (std::env::var("RANKFLOW_SEED"), std::env::var("RANKFLOW_TEST_SEEDS")) {
        (Ok(seed), _) => number(&seed)..number(&seed) + 1,
        (_, Ok(seeds)) => seeds
            .split_once("..")
            .map_or_else(|| 0..number(&seeds), |(first, end)| number(first)..number(end)),
        _ => 0..usual,
    }
}

/// The same records, in order.
pub fn sorted<T: Ord>(mut records: Vec<T>) -> Vec<T> {
    records.sort();
    records
}
