//! Each operation gives what a plain sequential version gives, round after round.

use std::collections::BTreeMap;

use rankflow::keyed::{Join, JoinKind, Joined, KeyedGather, KeyedReduce, Order, Side, Sort};
use rankflow::{Batch, Partition, Record, codec, reduce};
use rankflow_tests::{on_every_transport, sorted};

use crate::cases::{Case, Pair, ROUNDS, for_cases, rounds};

const CASES: u64 = 9;

/// The values of each key that the target at `position` owns.
fn groups<K: Record + Ord, V>(
    case: &Case,
    position: usize,
    pairs: impl IntoIterator<Item = (K, V)>,
) -> BTreeMap<K, Vec<V>> {
    let mut groups = BTreeMap::<K, Vec<V>>::new();
    for (key, value) in pairs {
        if Partition::<K>::position_of(codec::item(&key), case.targets.len()).unwrap() == position {
            groups.entry(key).or_default().push(value);
        }
    }
    groups
}

#[test]
fn keyed_reduce_agrees_with_a_map() {
    on_every_transport(|lab| {
        for_cases(lab, CASES, |net, case| {
            let (sources, targets) = (&case.sources, &case.targets);
            let numbered = |(key, value): Pair| (key.trim_matches('\0').parse().unwrap_or(0_u32), value);
            let sums = KeyedReduce::between(net, sources, targets, u64::wrapping_add).receive(rounds)?;
            for (round, position, got) in case.drive(sums, numbered)? {
                let got = sorted(got);
                let groups = groups(case, position, case.all_pairs(round).into_iter().map(numbered));
                assert!(
                    got.into_iter().eq(groups.into_iter().map(|(key, values)| (key, values.iter().sum())))
                );
            }

            let append = |mut list: Vec<u64>, more| {
                list.extend(more);
                list
            };
            let lists = KeyedReduce::between(net, sources, targets, append).receive(rounds)?;
            for (round, position, mut got) in case.drive(lists, |(key, value)| (key, vec![value]))? {
                // Sources come in any order, but each one's values stay in theirs.
                got.iter_mut()
                    .for_each(|(_, list)| list.sort_by_key(|value| std::cmp::Reverse(value / 10_000)));
                assert!(sorted(got).into_iter().eq(groups(case, position, case.all_pairs(round))));
            }
            Ok(())
        });
    });
}

#[test]
fn keyed_gather_agrees_with_a_map_also_when_values_are_left_unread() {
    on_every_transport(|lab| {
        for_cases(lab, CASES, |net, case| {
            let wanted = |key: &str| key.len() % 3 * 5;
            let gather =
                KeyedGather::between(net, &case.sources, &case.targets, move |key: String, values| {
                    let some: Vec<u64> = values.take(wanted(&key)).collect();
                    Ok((key, some))
                });
            for (round, position, got) in case.drive(gather.in_key_order().receive(rounds)?, |pair| pair)? {
                let mut expected = groups(case, position, case.all_pairs(round));
                expected.iter_mut().for_each(|(key, values)| values.truncate(wanted(key)));
                assert!(got.into_iter().eq(expected));
            }
            Ok(())
        });
    });
}

#[test]
fn sort_agrees_with_a_stable_sort() {
    type PlainSort = fn(&mut Vec<Pair>);
    on_every_transport(|lab| {
        for_cases(lab, CASES, |net, case| {
            let orders: [(Order<Pair>, PlainSort); 6] = [
                (
                    Order::by_key(|pair: &(&str, u64)| pair.1 % 3).then(Order::of_keys(Order::natural())),
                    |all| {
                        all.sort_by(|left, right| (left.1 % 3, &left.0).cmp(&(right.1 % 3, &right.0)));
                    },
                ),
                (
                    Order::of_keys(Order::natural()).then(Order::by_key(|pair: &(&str, u64)| pair.1 % 3)),
                    |all| {
                        all.sort_by(|left, right| (&left.0, left.1 % 3).cmp(&(&right.0, right.1 % 3)));
                    },
                ),
                (Order::natural(), |all| all.sort()),
                (Order::of_keys(Order::natural()), |all| all.sort_by(|left, right| left.0.cmp(&right.0))),
                (Order::by_key(|pair: &(&str, u64)| 9 - pair.0.len() as i32), |all| {
                    all.sort_by_key(|pair| 9 - pair.0.len() as i32);
                }),
                (Order::<Pair>::by(|left, right| right.0.cmp(left.0)), |all| {
                    all.sort_by(|left, right| right.0.cmp(&left.0));
                }),
            ];
            for (order, plain_sort) in orders.into_iter().skip(case.sources.len() % 2).step_by(2) {
                let sort = Sort::between(net, &case.sources, &case.targets, order).receive(rounds)?;
                let results = case.drive(sort, |pair| pair)?;
                let target = |position: usize| case.targets.as_slice()[position];
                for round in 0..ROUNDS {
                    let parts = results.iter().filter(|result| result.0 == round);
                    let parts = parts.map(|(_, position, got)| (target(*position), got.clone()));
                    if let Some(got) = reduce(net, &case.targets, target(0), parts, |a, b| [a, b].concat())? {
                        let mut expected = case.all_pairs(round);
                        plain_sort(&mut expected);
                        assert!(got == expected);
                    }
                }
            }
            Ok(())
        });
    });
}

type Row = Joined<String, u64, String>;

fn sided((key, value): Pair) -> (String, Side<u64, String>) {
    // Which side is the smaller depends on the number of sources.
    (key, if value % 5 < value / 10_000 + 2 { Side::Left(value) } else { Side::Right(value.to_string()) })
}

fn nested_loops(kind: JoinKind, key: &str, values: &[Side<u64, String>]) -> Vec<Row> {
    let (mut lefts, mut rights) = (Vec::new(), Vec::new());
    for value in values {
        match value {
            Side::Left(left) => lefts.push(Some(*left)),
            Side::Right(right) => rights.push(Some(right.clone())),
        }
    }
    if lefts.is_empty() && matches!(kind, JoinKind::Right | JoinKind::Full) {
        lefts.push(None);
    } else if rights.is_empty() && matches!(kind, JoinKind::Left | JoinKind::Full) {
        rights.push(None);
    }
    lefts
        .iter()
        .flat_map(|&left| rights.iter().map(move |right| (key.to_owned(), left, right.clone())))
        .collect()
}

#[test]
fn joins_agree_with_nested_loops() {
    on_every_transport(|lab| {
        for_cases(lab, CASES, |net, case| {
            let kinds = [JoinKind::Full, JoinKind::Left, JoinKind::Right, JoinKind::Inner];
            for (kind, is_merged) in kinds.into_iter().cycle().skip(case.targets.len()).zip([false, true]) {
                let join = Join::between(net, &case.sources, &case.targets, kind);
                let join = if is_merged { join.sort_merge() } else { join };
                for (round, position, mut got) in case.drive(join.receive(rounds)?, sided)? {
                    let groups = groups(case, position, case.all_pairs(round).into_iter().map(sided));
                    let mut expected: Vec<Row> =
                        groups.iter().flat_map(|(key, values)| nested_loops(kind, key, values)).collect();
                    if !is_merged {
                        got.sort();
                        expected.sort();
                    }
                    assert!(got == expected, "{kind:?}, merged: {is_merged}");
                }
            }
            Ok(())
        });
    });
}

#[test]
fn operations_feed_each_other_from_their_receivers() {
    on_every_transport(|lab| {
        for_cases(lab, 6, |net, case| {
            let (sources, targets) = (&case.sources, &case.targets);
            let by_sum = Order::by_key(|pair: &(&str, u64)| std::cmp::Reverse(pair.1));
            let (mut to_sort, ranked) =
                Sort::<Pair>::between(net, targets, targets, by_sum).collect()?.split();
            let mut sums = KeyedReduce::between(net, sources, targets, u64::wrapping_add).for_each(
                move |target, sums: Batch<Pair>| {
                    sums.iter().try_for_each(|(key, sum)| to_sort.send_pair(target, key, sum))
                },
            )?;
            sources.local().try_for_each(|source| sums.send_all(source, case.pairs(0, source)))?;
            sums.finish()?;
            if let Some(got) =
                reduce(net, targets, targets.as_slice()[0], ranked.finish()?, |a, b| [a, b].concat())?
            {
                let groups =
                    (0..targets.len()).flat_map(|position| groups(case, position, case.all_pairs(0)));
                let expected = groups.map(|(key, values)| (key, values.iter().sum()));
                assert!(got.is_sorted_by_key(|pair| std::cmp::Reverse(pair.1)));
                assert!(sorted(got) == sorted(expected.collect()));
            }
            Ok(())
        });
    });
}
