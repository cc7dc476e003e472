//! Outer joins, skew, and what a keyed reduce sends.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use rankflow::keyed::{Join, JoinKind, KeyedGather, KeyedReduce, Order, Sort, Values};
use rankflow::{Batch, Error, Network, Partition, Result, Settings, reduce};
use rankflow_tests::{on_every_transport, placed, smallest, sorted};

use crate::cases::{Pair, rounds};

#[test]
fn outer_joins_give_the_rows_that_sql_gives() {
    let lefts = [("both", 1), ("both", 2), ("left", 3), ("left", 4), ("one", 5)];
    let rights = [("both", "a"), ("right", "b"), ("both", "c"), ("right", "d"), ("one", "")];
    let inner = "both|1|a both|1|c both|2|a both|2|c one|5|";
    let (left, right) = ("left|3|NULL left|4|NULL", "right|NULL|b right|NULL|d");
    let expected = [
        (JoinKind::Inner, inner.to_owned()),
        (JoinKind::Left, format!("{inner} {left}")),
        (JoinKind::Right, format!("{inner} {right}")),
        (JoinKind::Full, format!("{inner} {left} {right}")),
    ];
    let program = |net: &Network| {
        let plan = net.plan(3)?;
        for ((kind, rows), is_merged) in expected.iter().flat_map(|case| [(case, false), (case, true)]) {
            let join = Join::<String, u64, String>::between(net, &plan, &plan, *kind);
            let mut join = if is_merged { join.sort_merge() } else { join }.receive(rounds)?;
            for source in plan.local() {
                for at in (source.index()..lefts.len()).step_by(plan.len()) {
                    join.send_left(source, lefts[at].0, &lefts[at].1)?;
                    join.send_right(source, rights[at].0, rights[at].1)?;
                }
            }
            let own = join.finish()?.into_iter().map(|(target, got)| (target, got.concat()));
            if let Some(got) = reduce(net, &plan, plan.first(), own, |a, b| [a, b].concat())? {
                let text = |value: Option<String>| value.unwrap_or("NULL".to_owned());
                let row = |(key, left, right): (_, Option<u64>, _)| {
                    format!("{key}|{}|{}", text(left.map(|left| left.to_string())), text(right))
                };
                let (mut got, mut rows): (Vec<_>, Vec<_>) =
                    (got.into_iter().map(row).collect(), rows.split(' ').collect());
                got.sort();
                rows.sort_unstable();
                assert_eq!(got, rows);
            }
        }
        Ok(())
    };
    on_every_transport(|lab| lab.run(2, program));
}

#[test]
fn zipf_keys_are_sorted_into_even_parts_that_do_not_depend_on_ranks() {
    const TASKS: usize = 6;
    const RECORDS: usize = 60_000;
    let parts: [OnceLock<Vec<u64>>; TASKS] = Default::default();
    let program = |net: &Network| {
        let plan = placed(net, TASKS, net.ranks() as u64)?;
        let mut sort = Sort::between(net, &plan, &plan, Order::<u64>::natural()).collect()?;
        // Three fifths of the keys are 1, and one source has nearly all of them.
        for source in plan.local() {
            let mut random = fastrand::Rng::with_seed(source.index() as u64);
            let count = if source.index() == 4 { RECORDS - 500 } else { 100 };
            sort.send_all(source, (0..count).map(|_| (1.0 - random.f64()).powf(-1.3).round() as u64))?;
        }
        for (target, keys) in sort.finish()? {
            assert!(keys.is_sorted() && keys.len() * TASKS * 4 <= RECORDS * 5, "{} keys", keys.len());
            assert!(*parts[target.index()].get_or_init(|| keys.clone()) == keys);
        }
        Ok(())
    };
    on_every_transport(|lab| {
        lab.run_with(Settings::new(), 1, program);
        lab.run_with(smallest(), 3, program);
        lab.run_with(Settings::new(), 4, program);
    });
}

#[test]
fn keys_that_one_partition_picked_fit_in_memory_as_well_as_any() {
    // Keys that clumped in a table would overflow it, and be sent twice or spilled.
    const KEYS: usize = 5000;
    on_every_transport(|lab| {
        lab.run_with(Settings::new().memory(2 << 20).buffer_size(4096), 2, |net| {
            let (sources, targets) = net.plan(2)?.split_at(1);
            let is_picked = |key: &String| Partition::<String>::position_of(key, 16).unwrap() == 0;
            let names = |prefix| (0..).map(move |key| format!("{prefix}{key}")).filter(is_picked);
            let keys: Vec<_> =
                names("").take(KEYS / 2).chain(names("a rather long key ").take(KEYS / 2)).collect();
            let mut counts = KeyedReduce::between(net, &sources, &targets, u64::wrapping_add).collect()?;
            for source in sources.local() {
                keys.iter()
                    .cycle()
                    .take(8 * KEYS)
                    .try_for_each(|key| counts.send_pair(source, key.as_str(), &1))?;
            }
            for (_, counts) in counts.finish()? {
                assert!(counts.iter().all(|&(_, count): &Pair| count == 8));
                assert!(sorted(counts).iter().map(|(key, _)| key).eq(keys.iter().collect::<BTreeSet<_>>()));
            }
            let once: usize = keys.iter().map(|key| key.len() + 10).sum();
            assert!(bytes_to_others(net) < once + once / 4);
            assert_eq!(net.budget().spilled(), 0);
            Ok(())
        });
    });
}

#[test]
fn a_table_of_many_megabytes_keeps_every_sum() {
    const KEYS: u64 = 300_000;
    let program = |net: &Network| {
        let plan = net.plan(1)?;
        let mut sums = KeyedReduce::between(net, &plan, &plan, u64::wrapping_add).receive(rounds)?;
        sums.send_all(plan.first(), (0..2 * KEYS).map(|number| ((number % KEYS) as u32, number)))?;
        let expected = (0..KEYS).map(|key| (key as u32, 2 * key + KEYS));
        assert!(sorted(sums.finish()?[0].1.concat()).into_iter().eq(expected));
        Ok(net.budget().spilled())
    };
    assert_eq!(rankflow::try_run(Settings::new().ranks(1), program).unwrap(), [0]);
}

#[test]
fn the_order_of_reduced_keys_depends_only_on_the_keys() {
    let order = |memory: usize, step: u64| {
        let program = |net: &Network| {
            let plan = net.plan(1)?;
            let mut sums = KeyedReduce::between(net, &plan, &plan, u64::wrapping_add).collect()?;
            sums.send_all(
                plan.first(),
                (0..100_000).map(|number| {
                    (format!("{:0>1$}", number * step % 100_000, (number * step % 20) as usize), 1)
                }),
            )?;
            Ok(sums.finish()?.remove(0).1)
        };
        rankflow::try_run(smallest().ranks(1).memory(memory), program).unwrap()
    };
    assert!(order(256 << 20, 1) == order(1 << 20, 7919));
}

fn bytes_to_others(net: &Network) -> usize {
    net.traffic()[1 - net.rank().index()].bytes as usize
}

#[test]
fn a_sender_stops_combining_when_keys_rarely_repeat() {
    const KEYS: u64 = 20_000;
    on_every_transport(|lab| {
        lab.run_with(smallest().buffer_size(4096), 2, |net| {
            let (sources, targets) = net.plan(2)?.split_at(1);
            let mut counts =
                KeyedReduce::between(net, &sources, &targets, u64::wrapping_add).receive(rounds)?;
            for source in sources.local() {
                // The repeats would be combined, if the table were not resting by then.
                counts.send_all(source, (0..KEYS).chain([0; 1000]).map(|key| (key as u32, 1)))?;
            }
            for (_, got) in counts.finish()? {
                assert!(
                    sorted(got.concat())
                        .into_iter()
                        .eq((0..KEYS as u32).map(|key| (key, if key == 0 { 1001 } else { 1 })))
                );
            }
            assert!(!net.is_root() || bytes_to_others(net) >= (KEYS as usize + 1000) * 12);
            Ok(())
        });
    });
}

#[test]
fn a_sort_goes_on_when_some_ranks_end_their_stream_rounds_before_others() {
    on_every_transport(|lab| {
        lab.run(3, |net| {
            let plan = net.plan(3)?;
            let mut sort = Sort::between(net, &plan, &plan, Order::<u64>::natural()).receive(rounds)?;
            for source in plan.local() {
                for round in 0..=source.index() as u64 {
                    if round > 0 {
                        sort.end_round(source)?;
                    }
                    sort.send_all(source, (0..6).map(|key| 10 * round + key))?;
                }
            }
            for (target, got) in sort.finish()? {
                for (round, keys) in (0..).zip(&got) {
                    let first = 10 * round + 2 * target.index() as u64;
                    assert_eq!(*keys, [first, first + 1].map(|key| vec![key; 3 - round as usize]).concat());
                }
                assert_eq!(got.len(), 3);
            }
            Ok(())
        });
    });
}

#[test]
fn an_error_in_a_gather_fails_the_job() {
    let program = |net: &Network| {
        let plan = net.plan(2)?;
        let refuse = |key: String, _: Values<u64>| -> Result<u64> { Err(Error::msg(format!("no {key}"))) };
        let mut gather =
            KeyedGather::between(net, &plan, &plan, refuse).for_each(|_, _: Batch<u64>| Ok(()))?;
        plan.local().try_for_each(|source| gather.send_pair(source, "thanks", &1))?;
        gather.finish().map(drop)
    };
    on_every_transport(|lab| lab.fails(2, program, |error| assert!(error.to_string().contains("no thanks"))));
}
