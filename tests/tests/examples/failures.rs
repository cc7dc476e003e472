//! The examples that go wrong on purpose.

use rankflow_tests::{Launch, example};

use crate::{assert_fails, output};

#[test]
fn deadlock_ends_with_what_each_rank_waits_for() {
    for launch in Launch::all(3) {
        let run = launch.command(example("deadlock")).output().unwrap();
        for (rank, sender) in [(0, 2), (1, 0), (2, 1)] {
            assert_fails(&run, &format!("rank {rank} waits for a message from rank {sender}, at examples/"));
        }
    }
}

#[test]
fn find_race_prints_a_seed_that_replays_it() {
    let found = output(Launch::Threads(3), "find_race", &[]);
    let (_, seed) = found.trim_end().rsplit_once("RANKFLOW_SEED=").unwrap();
    let replay =
        Launch::Sim(3).command(example("find_race")).arg("--once").env("RANKFLOW_SEED", seed).output();
    assert_fails(&replay.unwrap(), "expected the header, but rank 2 sent the body");
}
