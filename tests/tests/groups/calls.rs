//! The collective calls on records, against what one thread computes.

use std::time::Duration;

use rankflow::sim::{Simulation, work};
use rankflow::{AllReducer, Network, Rank, Result, Settings, allreduce, combine};
use rankflow_tests::{on_every_transport, smallest};

use crate::ranks;

/// Of another length on each rank.
fn word(from: Rank, to: Rank, scale: usize) -> String {
    format!("{from}>{to};").repeat(scale * (from.index() % 3) + 1)
}

/// Associative, but not commutative.
fn join(left: String, right: String) -> String {
    left + &right
}

/// Makes every call, in the form that waits or the one that does not.
pub(crate) fn every_call(net: &Network, root: Rank, scale: usize, waits: bool) -> Result<()> {
    macro_rules! call {
        ($wait:ident, $start:ident $(, $argument:expr)*) => {
            if waits { net.$wait($($argument),*)? } else { net.$start($($argument),*)?.wait()? }
        };
    }
    let (here, is_root) = (net.rank(), net.rank() == root);
    let all: Vec<_> = ranks(net).map(|rank| word(rank, root, scale)).collect();
    let (own, before) = (|| all[here.index()].clone(), all[..here.index()].concat());
    let for_others = || ranks(net).map(|to| word(here, to, scale)).collect::<Vec<_>>();
    let for_here: Vec<_> = ranks(net).map(|from| word(from, here, scale)).collect();

    call!(barrier, start_barrier);
    assert_eq!(call!(broadcast, start_broadcast, root, is_root.then(own)), all[root.index()]);
    assert_eq!(call!(reduce, start_reduce, root, own(), join), is_root.then(|| all.concat()));
    assert_eq!(call!(allreduce, start_allreduce, own(), join), all.concat());
    assert_eq!(call!(gather, start_gather, root, own()), is_root.then(|| all.clone()));
    assert_eq!(call!(allgather, start_allgather, own()), all);
    assert_eq!(call!(scatter, start_scatter, root, for_others()), word(root, here, scale));
    assert_eq!(call!(scan, start_scan, own(), join), before.clone() + &own());
    assert_eq!(
        call!(exclusive_scan, start_exclusive_scan, own(), join),
        (here != Rank::ROOT).then_some(before)
    );
    assert_eq!(call!(reduce_scatter, start_reduce_scatter, for_others(), join), for_here.concat());
    assert_eq!(call!(all_to_all, start_all_to_all, for_others()), for_here);
    Ok(())
}

#[test]
fn each_call_gives_the_ranks_values_in_their_order() {
    on_every_transport(|lab| {
        for count in 1..=4 {
            lab.run(count, |net| {
                for (root, scale) in ranks(net).zip([0, 40, 3000, 1]) {
                    every_call(net, root, scale, true)?;
                    every_call(net, root, scale, net.rank().index() % 2 == 1)?;
                }
                Ok(())
            });
        }
    });
}

#[test]
fn so_it_does_on_many_ranks_and_hosts() {
    for count in [5, 7, 8, 9, 13, 16, 21] {
        let simulation = Simulation::new(smallest().ranks(count).relay_above(6)).ranks_per_host(3);
        let program = |net: &Network| {
            [0, count / 2, count - 1]
                .iter()
                .try_for_each(|&root| every_call(net, Rank::new(root), 30, root > 0))
        };
        simulation.check(0..2, program).unwrap();
    }
}

#[test]
fn no_rank_leaves_a_barrier_before_the_last_has_come() {
    let simulation = Simulation::new(Settings::new().ranks(6));
    for late in 0..6 {
        let program = |net: &Network| {
            work(Duration::from_secs(u64::from(net.rank().index() == late)));
            net.barrier().map(|()| assert!(net.now() >= Duration::from_secs(1)))
        };
        simulation.check(0..3, program).unwrap();
    }
}

#[test]
fn started_calls_go_on_during_other_waits_and_can_be_awaited_in_any_order() {
    on_every_transport(|lab| {
        lab.run(3, |net| {
            let here = net.rank().index() as u64;
            let sums = (0..20)
                .map(|call| net.start_allreduce(here + call, combine::sum))
                .collect::<Result<Vec<_>>>()?;
            let vector = net.start_allreduce_slice(vec![here; 50_000], combine::sum)?;
            assert_eq!(net.allgather(here)?, [0, 1, 2]);
            assert_eq!(vector.wait()?, [3; 50_000]);
            for (call, sum) in sums.into_iter().enumerate().rev() {
                assert_eq!(sum.wait()?, 3 + 3 * call as u64);
            }
            // The others need this rank's part, though it does not want the result.
            let request = net.start_allreduce(here, combine::max)?;
            if here > 0 {
                assert_eq!(request.wait()?, 2);
            }
            Ok(())
        })
    });
}

#[test]
fn every_form_of_a_sum_has_the_same_bits_on_every_rank_and_run() {
    fn pairwise(values: &[f64]) -> f64 {
        if let [value] = values {
            return *value;
        }
        let (left, right) = values.split_at(values.len().next_power_of_two() / 2);
        pairwise(left) + pairwise(right)
    }
    for count in 1..=11 {
        let mut random = fastrand::Rng::with_seed(count as u64);
        let values: Vec<_> =
            (0..count).map(|_| (random.f64() - 0.5) * 10_f64.powi(random.i32(..8).rem_euclid(8))).collect();
        let program = |net: &Network| {
            let (own, plan, root) = (values[net.rank().index()], net.plan(count)?, Rank::new(count / 2));
            let (mut short, mut long, mut at_root, mut part, mut total) =
                ([own], vec![own; 5000], [own], [0.0], [0.0]);
            net.allreduce_slice(&mut short, combine::sum)?;
            net.allreduce_slice(&mut long, combine::sum)?;
            net.reduce_slice(root, &mut at_root, combine::sum)?;
            net.reduce_scatter_slices(vec![own; count].chunks(1), &mut part, combine::sum)?;
            AllReducer::open(net, &plan, 1, combine::sum)?.reduce(&[[own]], &mut total)?;
            let mut sums = [short, part, total].concat();
            sums.extend(long);
            sums.extend((net.rank() == root).then_some(at_root[0]));
            sums.push(net.allreduce(own, combine::sum)?);
            sums.push(net.reduce_scatter(vec![own; count], combine::sum)?);
            sums.extend(net.reduce(root, own, combine::sum)?);
            sums.extend(allreduce(net, &plan, plan.local().map(|task| (task, own)), combine::sum)?);
            assert_eq!(
                sums.iter().position(|sum| sum.to_bits() != pairwise(&values).to_bits()),
                None,
                "{count} ranks"
            );
            Ok(())
        };
        Simulation::new(Settings::new().ranks(count)).ranks_per_host(3).check(0..3, program).unwrap();
    }
}

#[test]
fn a_root_that_runs_ahead_keeps_within_the_budget() {
    on_every_transport(|lab| {
        lab.run_with(smallest(), 2, |net| {
            if !net.is_root() {
                net.sleep(Duration::from_millis(20))?;
            }
            for call in 0..2000 {
                assert_eq!(net.broadcast(Rank::ROOT, Some(vec![call; 100]))?, [call; 100]);
            }
            assert!(net.peak_memory() <= rankflow_tests::SMALLEST_MEMORY);
            assert_eq!(net.budget().spilled(), 0);
            Ok(())
        })
    });
}
