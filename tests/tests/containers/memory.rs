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
