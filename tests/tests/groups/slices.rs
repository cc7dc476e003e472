//! The collective calls on slices, against what one thread computes.

use rankflow::sim::Simulation;
use rankflow::{Network, Rank, Result, Settings};
use rankflow_tests::{on_every_transport, smallest};

use crate::ranks;

/// The function `x -> a * x + b` as `[a, b]`, and a word that makes its size no power of two.
type Map = [u32; 3];

/// Associative, but not commutative.
fn then([a, b, n]: Map, [c, d, m]: Map) -> Map {
    [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d), n ^ m]
}

fn maps(from: Rank, to: Rank, length: usize) -> Vec<Map> {
    let mut random = fastrand::Rng::with_seed((from.index() * 1000 + to.index()) as u64);
    (0..length).map(|_| [random.u32(..) | 1, random.u32(..), random.u32(..)]).collect()
}

fn combined(vectors: &[Vec<Map>]) -> Option<Vec<Map>> {
    vectors
        .iter()
        .cloned()
        .reduce(|left, right| left.into_iter().zip(right).map(|(a, b)| then(a, b)).collect())
}

fn blank(like: &[Vec<Map>]) -> Vec<Vec<Map>> {
    like.iter().map(|part| vec![Map::default(); part.len()]).collect()
}

fn parts(vectors: &[Vec<Map>]) -> impl Iterator<Item = &[Map]> {
    vectors.iter().map(Vec::as_slice)
}

fn places(vectors: &mut [Vec<Map>]) -> impl Iterator<Item = &mut [Map]> {
    vectors.iter_mut().map(Vec::as_mut_slice)
}

pub(crate) fn calls_of_one_length(net: &Network, root: Rank, length: usize) -> Result<()> {
    let (all, here) = (Vec::from_iter(ranks(net).map(|rank| maps(rank, root, length))), net.rank().index());
    let after = |call: &dyn Fn(&mut [Map]) -> Result<()>| {
        let mut slice = all[here].clone();
        call(&mut slice).map(|()| Some(slice))
    };
    assert!(after(&|slice| net.broadcast_slice(root, slice))? == Some(all[root.index()].clone()));
    let reduced = if net.rank() == root { combined(&all) } else { Some(all[here].clone()) };
    assert!(after(&|slice| net.reduce_slice(root, slice, then))? == reduced);
    assert!(after(&|slice| net.allreduce_slice(slice, then))? == combined(&all));
    assert!(after(&|slice| net.scan_slice(slice, then))? == combined(&all[..=here]));
    let earlier = combined(&all[..here]).or(Some(vec![[1, 0, 0]; length]));
    assert!(after(&|slice| net.exclusive_scan_slice(slice, [1, 0, 0], then))? == earlier);
    Ok(())
}

pub(crate) fn calls_of_unequal_lengths(net: &Network, root: Rank, scale: usize) -> Result<()> {
    let (here, part) =
        (net.rank(), |from: Rank, to: Rank| maps(from, to, scale * ((from.index() + 2 * to.index()) % 3)));
    let all_for = |to| Vec::from_iter(ranks(net).map(|from| part(from, to)));
    let (for_root, from_here) = (all_for(root), Vec::from_iter(ranks(net).map(|to| part(here, to))));

    let mut gathered = blank(&for_root);
    net.gather_slices(root, &part(here, root), places(&mut gathered))?;
    assert!(gathered == if here == root { for_root.clone() } else { blank(&for_root) });
    let mut gathered = blank(&for_root);
    net.allgather_slices(&part(here, root), places(&mut gathered))?;
    assert!(gathered == for_root);
    let mut own = vec![Map::default(); part(root, here).len()];
    net.scatter_slices(root, parts(&from_here), &mut own)?;
    assert!(own == part(root, here));
    let mut exchanged = blank(&all_for(here));
    net.all_to_all_slices(parts(&from_here), places(&mut exchanged))?;
    assert!(exchanged == all_for(here));

    let share = |from, to: Rank| maps(from, to, scale * (to.index() % 3));
    let mut own = vec![Map::default(); share(here, here).len()];
    net.reduce_scatter_slices(parts(&Vec::from_iter(ranks(net).map(|to| share(here, to)))), &mut own, then)?;
    assert!(Some(own) == combined(&Vec::from_iter(ranks(net).map(|from| share(from, here)))));
    Ok(())
}

#[test]
fn each_call_fills_the_callers_memory_at_any_length() {
    on_every_transport(|lab| {
        for count in 1..=4 {
            lab.run(count, |net| {
                for (root, length) in ranks(net).cycle().zip([0, 1, 5, 1400, 23_000]) {
                    calls_of_one_length(net, root, length)?;
                    calls_of_unequal_lengths(net, root, length / 2 + 1)?;
                }
                Ok(())
            });
        }
    });
}

#[test]
fn so_it_does_on_many_ranks_and_hosts() {
    for (count, settings) in
        [5, 7, 8, 9, 12, 17].into_iter().zip([smallest(), Settings::new()].into_iter().cycle())
    {
        let program = |net: &Network| {
            [3, 1500].into_iter().try_for_each(|length| {
                calls_of_one_length(net, Rank::new(length % count), length)?;
                calls_of_unequal_lengths(net, Rank::new(length % count), length)
            })
        };
        Simulation::new(settings.ranks(count)).ranks_per_host(4).check(0..1, program).unwrap();
    }
}

#[test]
fn slices_far_larger_than_the_budget_take_none_of_it() {
    on_every_transport(|lab| {
        lab.run_with(Settings::new().memory(2 << 20), 3, |net| {
            let mut vector = vec![net.rank().index() as u64; 1 << 20];
            net.allreduce_slice(&mut vector, |a, b| a + b)?;
            net.scan_slice(&mut vector, |a, b| a + b)?;
            net.broadcast_slice(Rank::new(2), &mut vector)?;
            assert!(vector.iter().all(|&sum| sum == 9) && net.peak_memory() <= 2 << 20);
            Ok(())
        })
    });
}
