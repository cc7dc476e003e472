//! Feedback ends exactly when nothing is left in flight.

use std::collections::BTreeMap;

use rankflow::{Batch, Partition, TaskId, allreduce, combine};
use rankflow_tests::{SMALLEST_MEMORY, on_every_transport, smallest};

use crate::case::{Case, for_cases};

/// What a word gives rise to: a chain of ever shorter words, which forks twice.
fn offspring(word: &str) -> Vec<&str> {
    match word.len() {
        0 => vec![],
        5 | 8 => vec![&word[1..], &word[..word.len() - 1]],
        length => vec![&word[..length * 7 / 8]],
    }
}

fn plain_counts(case: &Case, target: TaskId, rounds: usize) -> BTreeMap<String, u32> {
    let mut pending: Vec<_> =
        (0..rounds).flat_map(|round| case.all_words(round)).map(|(_, word)| word).collect();
    let mut counts = BTreeMap::new();
    while let Some(word) = pending.pop() {
        pending.extend(offspring(&word).into_iter().map(String::from));
        if case.targets.position(target) == Some(word.len() % case.targets.len()) {
            *counts.entry(word).or_default() += 1;
        }
    }
    counts
}

#[test]
fn each_round_holds_all_that_its_records_gave_rise_to() {
    on_every_transport(|lab| {
        for_cases(lab, 15, |net, case| {
            net.scope(|scope| {
                let mut words = Partition::between(scope, &case.sources, &case.targets)
                    .by(|word: &str| word.len() % case.targets.len())
                    .feedback(
                        |_| BTreeMap::<String, u32>::new(),
                        |counts, words: Batch<String>, again| {
                            for word in words {
                                *counts.entry(word.into()).or_default() += 1;
                                offspring(word).into_iter().try_for_each(|child| again.send(child))?;
                            }
                            Ok(())
                        },
                    )?;
                for round in 0..case.rounds {
                    if round > 0 {
                        words.finish_round()?;
                        words
                            .states()
                            .for_each(|(task, counts)| assert_eq!(**counts, plain_counts(case, task, round)));
                    }
                    case.sources
                        .local()
                        .try_for_each(|source| words.send_all(source, case.words(source, round)))?;
                }
                let expected = case.targets.local().map(|task| (task, plain_counts(case, task, case.rounds)));
                assert_eq!(words.finish()?, Vec::from_iter(expected));
                Ok(())
            })
        });
    });
}

#[test]
fn feedback_that_outgrows_the_budget_spills_and_ends() {
    const DEPTH: u32 = 18;
    on_every_transport(|lab| {
        lab.run_with(smallest().buffer_size(2048), 2, |net| {
            let plan = net.plan(3)?;
            // The nodes of a full binary tree, numbered from 1.
            let mut nodes = Partition::between(net, &plan, &plan).feedback(
                |_| 0,
                |seen, nodes: Batch<u64>, again| {
                    *seen += nodes.iter().sum::<u64>();
                    let parents = nodes.into_iter().filter(|&node| node < 1 << DEPTH);
                    parents.flat_map(|node| [2 * node, 2 * node + 1]).try_for_each(|child| again.send(&child))
                },
            )?;
            if net.is_root() {
                nodes.send(plan.first(), &1)?;
            }
            let total = allreduce(net, &plan, nodes.finish()?, combine::sum)?;
            assert_eq!(total, Some((1..2 << DEPTH).sum()));
            let spilled = plan.local().map(|task| (task, net.budget().spilled()));
            assert!(allreduce(net, &plan, spilled, combine::max)? > Some(0));
            assert!(net.peak_memory() <= SMALLEST_MEMORY);
            Ok(())
        });
    });
}
