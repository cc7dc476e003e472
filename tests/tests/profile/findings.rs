//! Each planted fault is the first finding, and a healthy job has none.

use std::time::Duration;

use rankflow::containers::Array;
use rankflow::pipeline::Pipeline;
use rankflow::sim::{Simulation, work};
use rankflow::{Channel, LoadBalance, Network, Rank, Result, Settings, barrier};
use serde_json::{Value, json};

use crate::folder::{Folder, list};
use crate::shuffle::{COST, HEALTHY, HOT_RANK, Shuffle};

/// The findings under each of some seeds.
fn findings(
    ranks: usize,
    plant: fn(Settings) -> Simulation,
    program: &(dyn Fn(&Network) -> Result<()> + Sync),
) -> Vec<Value> {
    let under = |seed| {
        let folder = Folder::new();
        plant(folder.settings(ranks)).run(seed, program).unwrap();
        folder.profile()["findings"].take()
    };
    (0..3).map(under).collect()
}

#[track_caller]
fn assert_first(runs: Vec<Value>, kind: &str, ranks: Value, words: &str) {
    for findings in runs {
        let first = &findings[0];
        assert_eq!((first["kind"].as_str(), &first["ranks"]), (Some(kind), &ranks), "{findings}");
        assert!(first["text"].as_str().unwrap().starts_with(words), "{findings}");
    }
}

#[test]
fn a_healthy_job_has_none() {
    let free = Shuffle { making: Duration::ZERO, taking: |_| Duration::ZERO, ..HEALTHY };
    for (ranks, shuffle) in [(1, HEALTHY), (2, HEALTHY), (8, HEALTHY), (4, free)] {
        for findings in findings(ranks, Simulation::new, &|net| shuffle.run(net)) {
            assert!(list(&findings).is_empty(), "{findings}");
        }
    }
}

#[test]
fn a_slow_rank_comes_before_its_slow_receivers() {
    let plant = |settings| Simulation::new(settings).slow_down(Rank::new(1), 4);
    for ranks in [2, 8] {
        assert_first(
            findings(ranks, plant, &|net| HEALTHY.run(net)),
            "slow_rank",
            json!([1]),
            "rank 1 worked for 4.0 s",
        );
    }
}

#[test]
fn a_hot_key_is_named_whether_or_not_its_records_cost_time() {
    let hot = Shuffle { hot: 48, ..HEALTHY };
    let words = "rank 2 received 61% of `by_word`, where 25% would be even; the others waited 960 ms for it";
    assert_first(findings(4, Simulation::new, &|net| hot.run(net)), "skew", json!([HOT_RANK]), words);
    let free = Shuffle { taking: |_| Duration::ZERO, ..hot };
    assert_first(
        findings(4, Simulation::new, &|net| free.run(net)),
        "skew",
        json!([HOT_RANK]),
        "rank 2 received 61%",
    );
}

#[test]
fn a_slow_receiver_is_named_with_its_operation() {
    let slow = Shuffle { taking: |rank| if rank == 3 { 6 * COST } else { COST }, ..HEALTHY };
    let words = "the receivers of `by_word` took 3.0 s on rank 3; the others waited 2.5 s for it";
    assert_first(findings(4, Simulation::new, &|net| slow.run(net)), "slow_receiver", json!([3]), words);
}

#[test]
fn receivers_that_hold_their_source_back_are_named_together() {
    let program = |net: &Network| {
        let (sources, targets) = net.plan(4)?.split_at(1);
        let mut balance = LoadBalance::<u64>::between(net, &sources, &targets)
            .named("jobs")
            .fold(|_| (), |(), batch| work(COST * batch.len() as u32))?;
        sources.local().try_for_each(|source| balance.send_all(source, 0..60_000))?;
        balance.finish().map(drop)
    };
    let plant = |settings: Settings| Simulation::new(settings.buffer_size(1024));
    assert_first(findings(4, plant, &program), "slow_receiver", json!([1, 2, 3]), "the receivers of `jobs`");
}

#[test]
fn ranks_that_take_turns_are_told_so() {
    let program = |net: &Network| {
        (0..net.ranks()).try_for_each(|turn| {
            work(Duration::from_secs((turn == net.rank().index()).into()));
            barrier(net)
        })
    };
    assert_first(
        findings(4, Simulation::new, &program),
        "waiting",
        json!([]),
        "even the busiest rank waited for 75%",
    );
}

#[test]
fn a_buffer_for_each_record_is_told() {
    let program = |net: &Network| {
        let channel = Channel::<u64>::open_named(net, "chatter")?;
        for index in 0..2000 {
            channel.send(Rank::ROOT, &index)?;
            net.progress()?;
            channel.recv(Rank::ROOT)?;
        }
        Ok(())
    };
    let plant = |settings| Simulation::new(settings).slow_down(Rank::ROOT, 100);
    assert_first(
        findings(1, plant, &program),
        "small_buffers",
        json!([]),
        "`chatter` sent 2,000 buffers of 8 B",
    );
}

#[test]
fn slow_checkpoints_are_named() {
    fn slowly<S: serde::Serializer>(sum: &u64, out: S) -> Result<S::Ok, S::Error> {
        work(Duration::from_millis(10));
        out.serialize_u64(*sum)
    }
    #[derive(Clone, rankflow::Record, serde::Serialize, serde::Deserialize)]
    #[record(serde)]
    struct Sum(#[serde(serialize_with = "slowly")] u64);

    let program = |net: &Network, folder: &std::path::Path| {
        let pipeline = Pipeline::new(net).checkpoint_as("", folder, Duration::from_millis(20))?;
        let numbers = pipeline.generate(|_| 0..500).inspect(|_| work(Duration::from_millis(1)));
        numbers.fold(Sum(0), |sum, number| sum.0 += number, |one, other| Sum(one.0 + other.0)).run().map(drop)
    };
    let folder = tempfile::tempdir().unwrap();
    let runs = findings(2, Simulation::new, &|net| program(net, folder.path()));
    assert_first(runs, "checkpoints", json!([]), "the job stood still for");
}

#[test]
fn a_hot_key_of_a_container_is_named() {
    let program = |net: &Network| {
        let array = Array::new(net, 4, |_| 0_u64)?;
        let add = array.updater::<u64>(net, |_, _| work(Duration::from_micros(10)))?;
        (0..5000).try_for_each(|number| add.update(2, &number))
    };
    assert_first(
        findings(4, Simulation::new, &program),
        "skew",
        json!([2]),
        "rank 2 received 100% of `array at",
    );
}
