//! Mail and containers at the budget.

use std::cell::Cell;

use rankflow::containers::{Array, Bag, Map, MultiMap};
use rankflow::{Mailbox, Network, Rank, Result, Settings, combine};
use rankflow_tests::{SMALLEST_MEMORY, on_every_transport, on_threads, smallest};

fn has_spilled_within(net: &Network, budget: usize) -> Result<()> {
    assert!(net.allreduce(net.budget().spilled(), combine::max)? > 0);
    assert!(net.peak_memory() <= budget, "{}", net.peak_memory());
    Ok(())
}

#[test]
fn what_handlers_post_spills_and_ends() {
    const DEPTH: u32 = 19;
    on_every_transport(|lab| {
        lab.run_with(smallest().buffer_size(2048), 2, |net| {
            let sum = Cell::new(0);
            net.scope(|scope| {
                // The nodes of a full binary tree, numbered from 1.
                let nodes = Mailbox::<u64>::open(scope, |node, again| {
                    sum.update(|sum| sum + node);
                    (0..2)
                        .filter(|_| node < 1 << DEPTH)
                        .try_for_each(|side| again.post(Rank::new(side), &(2 * node + side as u64)))
                })?;
                if net.is_root() { nodes.post(Rank::ROOT, &1) } else { Ok(()) }
            })?;
            assert_eq!(net.allreduce(sum.get(), combine::sum)?, (1..2 << DEPTH).sum::<u64>());
            has_spilled_within(net, SMALLEST_MEMORY)
        });
    });
}

#[test]
fn containers_of_many_times_the_budget_spill() {
    on_threads(|lab| {
        lab.run_with(smallest().buffer_size(2048), 2, |net| {
            let (map, lists, bag) =
                (Map::<u64, String>::new(net)?, MultiMap::<u64, u64>::new(net)?, Bag::<String>::new(net)?);
            let (keys, value) =
                ((net.rank().index() as u64..20_000).step_by(2), |key: u64| format!("{key:100}"));
            for key in keys.clone() {
                map.insert(&key, &value(key))
                    .and(lists.insert(&(key / 4), &key))
                    .and(bag.insert(&value(key)))?;
            }
            assert_eq!([map.len()?, lists.len()?, bag.len()?], [20_000; 3]);
            assert!(map.get_all(keys.clone())?.into_iter().eq(keys.map(|key| Some(value(key)))));
            has_spilled_within(net, SMALLEST_MEMORY)
        });
    });
}

#[test]
fn a_container_that_has_filled_the_budget_makes_room_for_the_next() {
    on_threads(|lab| {
        lab.run_with(Settings::new().memory(16 << 20), 1, |net| {
            let (first, second) = (Map::<u64, [u64; 32]>::new(net)?, Map::<u64, [u64; 32]>::new(net)?);
            (0..7000).try_for_each(|key| first.insert(&key, &[key; 32]))?;
            assert_eq!((first.len()?, net.budget().spilled()), (7000, 0));
            let array = Array::new(net, 5 << 20, |_| 0_u8)?;
            let spilled = net.budget().spilled();
            drop(array);
            net.quiet()?;
            (0..7000).try_for_each(|key| second.insert(&key, &[key; 32]))?;
            assert!(second.len()? == 7000 && spilled > 0 && net.budget().spilled() == spilled);
            assert_eq!(first.get(&7)?, Some([7; 32]));
            Ok(())
        });
    });
}

#[test]
fn containers_that_are_dropped_give_their_memory_back() {
    on_threads(|lab| {
        lab.run_with(smallest(), 2, |net| {
            let before = net.quiet().map(|()| net.budget().used())?;
            for _ in 0..50 {
                let array = Array::new(net, 30_000, |_| 0_u64)?;
                array.try_updater::<()>(net, |_, _, (), _| Ok(()))?.update(5, &())?;
            }
            net.quiet()?;
            assert!(net.budget().used() <= before + 1024, "{} after {before}", net.budget().used());
            Ok(())
        });
    });
}

#[test]
fn an_array_gets_its_memory_whatever_else_holds_that() {
    on_threads(|lab| {
        lab.run_with(Settings::new().memory(4 << 20), 1, |net| {
            let (bag, map) = (Bag::<u64>::new(net)?, Map::<u64, u64>::new(net)?);
            (0..200_000).try_for_each(|number| bag.insert(&number))?;
            let lists = Array::new(net, 10_000, |_| Vec::new())?;
            let push = lists.updater::<u64>(net, Vec::push)?;
            (0..12_000).try_for_each(|key| map.insert(&key, &key))?;
            map.for_each(|&key, value| (0..5).try_for_each(|_| push.update(key as usize % 10_000, value)))?;
            assert_eq!((lists.get(9999)?, bag.len()?), (vec![9999; 5], 200_000));
            assert_eq!(bag.top_by(1, |one, other| other.cmp(one))?, [199_999]);
            has_spilled_within(net, 4 << 20)
        });
    });
}

#[test]
fn many_containers_keep_to_one_budget() {
    on_threads(|lab| {
        lab.run_with(Settings::new().memory(8 << 20), 1, |net| {
            let maps: Vec<_> = (0..100).map(|_| Map::<u64, [u64; 32]>::new(net)).collect::<Result<_>>()?;
            (0..600).try_for_each(|key| maps.iter().try_for_each(|map| map.insert(&key, &[key; 32])))?;
            assert_eq!(maps[50].len()?, 600);
            has_spilled_within(net, 8 << 20)
        });
    });
}

#[test]
fn lists_that_have_spilled_are_added_to_without_being_read() {
    on_threads(|lab| {
        lab.run_with(smallest().buffer_size(2048), 1, |net| {
            let (lists, mut plain) = (MultiMap::<u64, u64>::new(net)?, vec![Vec::new(); 200]);
            let mut random = fastrand::Rng::with_seed(1);
            for value in 0..300_000 {
                // Keys take turns, so that some are erased in one run and added to in a later one.
                let (key, any) =
                    ((value as usize / 4000 * 50 + random.usize(..50)) % 200, random.usize(..200));
                match random.u32(..1000) {
                    0 => lists.erase(&(any as u64)).map(|()| plain[any].clear())?,
                    1 => assert_eq!(lists.get(&(any as u64))?, plain[any]),
                    _ => lists.insert(&(key as u64), &value).map(|()| plain[key].push(value))?,
                }
            }
            assert_eq!(lists.len()?, plain.concat().len() as u64);
            lists.for_each(|&key, list| {
                assert_eq!(list, std::mem::take(&mut plain[key as usize]));
                Ok(())
            })?;
            assert!(plain.concat().is_empty());
            assert!((1..6 * 8 * 300_000).contains(&net.budget().spilled()), "{}", net.budget().spilled());
            Ok(())
        });
    });
}
