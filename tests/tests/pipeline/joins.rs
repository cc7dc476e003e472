//! Every way that a join can take, against nested loops.

use std::collections::BTreeMap;

use fastrand::Rng;
use rankflow::keyed::JoinKind;
use rankflow::pipeline::{Cached, Pipeline, Stream};
use rankflow::sim::Simulation;
use rankflow::{Network, Result, Settings};
use rankflow_tests::{on_every_transport, placed};

use crate::sorted;

type Key = Option<String>;
type Pair = (Key, u32);
type Row = (Key, Option<u32>, Option<u32>);

/// One side's pairs, kept as they were dealt and by key.
struct Table {
    plain: Vec<Pair>,
    dealt: Cached<Pair>,
    by_key: Cached<Pair>,
}

impl Table {
    fn new(pipeline: &Pipeline, random: &mut Rng, keys: u32) -> Result<Self> {
        let count = [0, 1, 30, 600, 3000][random.usize(..5)].min(40 * keys);
        let key = |number: u32| (number % 50 != 7).then(|| format!("{number:0>0$}", number as usize % 24));
        let plain = Vec::from_iter((0..count).map(|value| (key(random.u32(..keys)), value)));
        let (dealt, by_key) = pipeline.iter(plain.clone()).fork();
        let (dealt, by_key) = dealt.cache().and(by_key.partition_by_key().cache()).run()?;
        Ok(Self { plain, dealt, by_key })
    }

    fn stream(&self, pipeline: &Pipeline, random: &mut Rng) -> Stream<'_, Pair> {
        match random.usize(..5) {
            0 => pipeline.iter(self.plain.clone()).boxed(),
            1 => self.by_key.stream().filter(|_| true).boxed(),
            2 => self.by_key.stream().boxed(),
            _ => self.dealt.stream().boxed(),
        }
    }

    fn values(&self) -> impl Fn(&Key) -> Vec<u32> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        self.plain.iter().for_each(|(key, value)| groups.entry(key).or_default().push(*value));
        move |key| groups.get(key).filter(|_| key.is_some()).cloned().unwrap_or_default()
    }
}

/// The joined stream, and the rows that it must have.
fn join<'r>(
    pipeline: &Pipeline,
    random: &mut Rng,
    [left, right]: [&'r Table; 2],
) -> (Stream<'r, Row>, Vec<Row>) {
    let (lefts, rights) = (left.values(), right.values());
    let pairs = left
        .plain
        .iter()
        .flat_map(|(key, a)| rights(key).into_iter().map(|b| (key.clone(), Some(*a), Some(b))));
    let left_rows = |is_matched| {
        let own = left.plain.iter().filter(|(key, _)| rights(key).is_empty() != is_matched);
        Vec::from_iter(own.map(|(key, a)| (key.clone(), Some(*a), None)))
    };
    let right_alone = right.plain.iter().filter(|(key, _)| lefts(key).is_empty());
    let right_alone = right_alone.map(|(key, b)| (key.clone(), None, Some(*b)));

    let (left, right) = (left.stream(pipeline, random), right.stream(pipeline, random));
    let alone = |(key, a): Pair| (key, Some(a), None);
    match random.usize(..6) {
        0 => (left.join(right).map(|(key, (a, b))| (key, Some(a), Some(b))).boxed(), pairs.collect()),
        1 => (left.join_with(JoinKind::Left, right), pairs.chain(left_rows(false)).collect()),
        2 => (left.join_with(JoinKind::Right, right), pairs.chain(right_alone).collect()),
        3 => (
            left.join_with(JoinKind::Full, right),
            pairs.chain(left_rows(false)).chain(right_alone).collect(),
        ),
        4 => (left.semi_join(right).map(alone).boxed(), left_rows(true)),
        _ => (left.anti_join(right).map(alone).boxed(), left_rows(false)),
    }
}

fn check(net: &Network, seed: u64) -> Result<()> {
    let random = &mut Rng::with_seed(seed);
    let pipeline = Pipeline::on(net, &*placed(net, random.usize(1..6), seed)?)?;
    let keys = [1, 20, 2000][random.usize(..3)];
    let tables = [Table::new(&pipeline, random, keys)?, Table::new(&pipeline, random, keys)?];
    // A cached side has an index from its second join on.
    for _ in 0..4 {
        let sides = [&tables[random.usize(..2)], &tables[random.usize(..2)]];
        let (rows, expected) = join(&pipeline, random, sides);
        let job = rows.collect();
        let (plan, rows) = (job.to_string(), job.run()?);
        if pipeline.tasks().is_local(pipeline.tasks().as_slice()[0]) {
            assert!(sorted(rows) == sorted(expected), "seed {seed}, {plan}");
        }
    }
    Ok(())
}

#[test]
fn random_joins_agree_with_nested_loops_in_the_simulator() {
    for seed in rankflow_tests::seeds(60) {
        let settings = match seed % 4 {
            0 => Settings::new(),
            1 => Settings::new().memory(1 << 20).buffer_size(256).relay_above(3),
            _ => Settings::new().memory(2 << 20).buffer_size(2048),
        };
        let simulation = Simulation::new(settings.ranks(1 + seed as usize % 5)).ranks_per_host(2);
        simulation.check(seed..seed + 1, |net| check(net, seed)).unwrap_or_else(|error| panic!("{error}"));
    }
}

#[test]
fn random_joins_agree_on_every_transport() {
    on_every_transport(|lab| {
        lab.run_with(Settings::new().memory(4 << 20), 3, |net| {
            (900..903).try_for_each(|seed| check(net, seed))
        });
    });
}

#[test]
fn a_large_side_stays_on_its_task_if_the_other_is_small() {
    let moved = |keys: u64| {
        let moved = rankflow::try_run(Settings::new().ranks(3).memory(16 << 20), |net| {
            let (pipeline, here) = (Pipeline::new(net), net.rank().index());
            let large = pipeline.generate(|_| (0..30_000).map(move |number| (number % keys, here)));
            let rows = pipeline.iter(0..keys).map(|key| (key, ())).join(large);
            rows.filter(|(_, ((), from))| *from != here).count().run()
        });
        moved.unwrap()[0]
    };
    assert_eq!(moved(1000), 0);
    assert_eq!(moved(30_000), 60_000);
}

#[test]
fn the_rows_of_one_key_stream_out_within_the_budget() {
    let outcome = rankflow::try_run(Settings::new().ranks(2).memory(2 << 20), |net| {
        let side = || Pipeline::new(net).iter(0..2000_u64).map(|value| (7_u8, value));
        let sum = side().join(side()).map(|(_, (a, b))| a * b).rebalance().reduce(|a, b| a + b).run()?;
        Ok((sum, net.budget().peak()))
    });
    for (sum, peak) in outcome.unwrap() {
        assert!(sum == Some(1_999_000 * 1_999_000) && peak <= 2 << 20, "{sum:?} in {peak} bytes");
    }
}

#[test]
fn a_cache_that_outgrows_the_budget_leaves_room_for_its_joins() {
    const PAIRS: u64 = 600_000;
    let spilled = rankflow::try_run(Settings::new().ranks(1).memory(8 << 20), |net| {
        let pairs = |count| Pipeline::new(net).iter(0..count).key_by(|key| *key);
        let (large, mut spilled) = (pairs(PAIRS).cache().run()?, Vec::new());
        for count in [10, 10, PAIRS] {
            let before = net.budget().spilled();
            assert_eq!(pairs(count).join(large.stream()).count().run()?, count);
            spilled.push((net.budget().spilled() - before) / (18 * PAIRS));
        }
        Ok(spilled)
    });
    assert!(matches!(spilled.as_ref().unwrap()[0][..], [0, 0, ..=5]), "{spilled:?}");
}
