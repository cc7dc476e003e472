//! Reduce and allreduce, whose results show the tree that made them.

use rankflow::combine::{max, min, product, sum};
use rankflow::{AllReduce, AllReducer, Network, Reduce, Result, TaskId, Tasks, allreduce};
use rankflow_tests::on_every_transport;

use crate::case::{Case, for_cases, log, tree, without_sources};

fn bracket(left: String, right: String) -> String {
    format!("({left} {right})")
}

fn batch_result(case: &Case, round: usize) -> Vec<String> {
    let folded = case.sources.iter().map(|source| case.words(source, round).into_iter().reduce(bracket));
    Vec::from_iter(tree(&Vec::from_iter(folded), &bracket))
}

fn stream_results(case: &Case, round: usize) -> Vec<String> {
    let sent: Vec<_> = case.sources.iter().map(|source| case.words(source, round)).collect();
    (0..)
        .map_while(|n| tree(&Vec::from_iter(sent.iter().map(|words| words.get(n).cloned())), &bracket))
        .collect()
}

#[test]
fn reductions_follow_one_tree_with_rounds_and_uneven_counts() {
    on_every_transport(|lab| {
        for_cases(lab, 18, |net, case| {
            let Case { sources, targets, .. } = case;
            let target = targets.as_slice()[0];
            let as_batch = |_, round, seen| assert_eq!(without_sources(seen), batch_result(case, round));
            let as_stream = |_, round, seen| assert_eq!(without_sources(seen), stream_results(case, round));
            let (to_one, to_all) = (
                || Reduce::between(net, sources, target, bracket),
                || AllReduce::between(net, sources, targets, bracket),
            );
            let checked = [
                case.check(sources, to_one()?.receive(log)?, as_batch)?,
                case.check(sources, to_one()?.streaming().receive(log)?, as_stream)?,
                case.check(sources, to_all().receive(log)?, as_batch)?,
                case.check(sources, to_all().streaming().receive(log)?, as_stream)?,
            ];
            let (one, all) = (usize::from(targets.is_local(target)), targets.local().count());
            assert_eq!(checked, [one, one, all, all]);

            let own = case.all_words(0).into_iter().filter(|(source, _)| sources.is_local(*source));
            assert_eq!(allreduce(net, sources, own, bracket)?, batch_result(case, 0).pop());
            Ok(())
        });
    });
}

/// Neither commutative nor associative, so that any other tree gives another number.
pub(crate) fn mix(left: u64, right: u64) -> u64 {
    (left.rotate_left(17) ^ right).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Checks `calls` calls of an allreducer for vectors of `length` against the plain tree.
pub(crate) fn check_vectors(net: &Network, sources: &Tasks, length: usize, calls: usize) -> Result<()> {
    let mut all = AllReducer::open(net, sources, length, mix)?;
    let mut total = vec![0; length];
    for call in 0..calls {
        let element = |source: TaskId, at: usize| (call << 48 | source.index() << 32 | at) as u64;
        let vector = |source| Vec::from_iter((0..length).map(|at| element(source, at)));
        all.reduce(&Vec::from_iter(sources.local().map(vector)), &mut total)?;
        // Ranks check different elements of a long vector, and the last of any.
        let step = 1 + length * sources.len() / 4000;
        for at in (net.rank().index() % step..length).step_by(step).chain(length.checked_sub(1)) {
            let leaves = Vec::from_iter(sources.iter().map(|source| Some(element(source, at))));
            assert_eq!(Some(total[at]), tree(&leaves, &mix), "element {at} of {length} from {sources}");
        }
    }
    Ok(())
}

#[test]
fn an_allreducer_follows_the_same_tree_whole_or_in_parts() {
    on_every_transport(|lab| {
        for_cases(lab, 15, |net, case| {
            for (length, calls) in [(0, 1), (1, 5), (301, 2), (2051, 2)] {
                check_vectors(net, &case.sources, length, calls)?;
            }
            // Past one block, with a last that has fewer elements than a team has ranks.
            if case.seed < 3 { check_vectors(net, &case.sources, (32 << 10) + 1, 1) } else { Ok(()) }
        });
    });
}

#[test]
fn the_ready_made_functions_work_on_numbers_arrays_and_vectors() {
    assert_eq!((sum(2, 3), product(2.0, 3.5), min(-2, 3), max(f64::NAN, 3.0)), (5, 7.0, -2, 3.0));
    assert_eq!(min([1, 5], [4, 2]), [1, 2]);
    assert_eq!(max(vec![1, 5, 0], vec![4, 2]), [4, 5, 0]);
    assert_eq!(product(vec![], vec![2_u8, 3]), [2, 3]);
}

#[test]
#[should_panic(expected = "a sum overflows")]
fn an_integer_sum_never_wraps() {
    sum(vec![200_u8], vec![100]);
}
