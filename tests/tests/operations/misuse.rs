//! Mistakes get an error that names them, and never a wrong result.

use rankflow::{
    AllGather, AllReducer, Broadcast, Direct, Gather, KeyedPartition, Network, Rank, Result, TaskId,
    broadcast, combine,
};
use rankflow_tests::on_every_transport;

fn sum_ones(net: &Network, length: usize, vectors: &[&[u32]]) -> Result<()> {
    AllReducer::open(net, &net.plan(2)?, length, combine::sum)?.reduce(vectors, &mut vec![0; length])
}

fn ranges(net: &Network, bounds: &[u8]) -> Result<()> {
    let plan = net.plan(3)?;
    KeyedPartition::<u8, u8>::between(net, &plan, &plan).by_range(bounds.to_vec()).map(drop)
}

#[test]
fn mistakes_are_named() {
    type Program = fn(&Network) -> Result<()>;
    let mistakes: [(&str, Program); 11] = [
        ("a target for each source, not 2 for 1", |net| {
            let (sources, targets) = net.plan(3)?.split_at(1);
            Direct::<u8>::between(net, &sources, &targets).collect().map(drop)
        }),
        ("needs at least one target", |net| {
            let (targets, sources) = net.plan(3)?.split_at(0);
            AllGather::<u8>::between(net, &sources, &targets).collect().map(drop)
        }),
        ("needs at least one target", |net| {
            Broadcast::<u8>::between(net, TaskId::new(0), &net.plan(3)?.split_at(0).0)?.collect().map(drop)
        }),
        ("task 7 is not in this plan", |net| {
            Gather::<u8>::between(net, &net.plan(3)?, TaskId::new(7)).map(drop)
        }),
        ("rank 1 gave no value", |net| broadcast(net, Rank::new(1), net.is_root().then_some(1_u8)).map(drop)),
        ("one bound fewer than the targets, not 1 for 3", |net| ranges(net, &[5])),
        ("in rising order", |net| ranges(net, &[5, 2])),
        ("vectors of 2 elements, not 1", |net| sum_ones(net, 2, &[&[1]])),
        ("for each local source, not 2 for 1", |net| sum_ones(net, 1, &[&[1], &[1]])),
        ("on something other than [u32]", |net| {
            let length = 1 + net.rank().index();
            sum_ones(net, length, &[&[1, 1][..length]])
        }),
        ("allreduce", |net| {
            let mut all = AllReducer::open(net, &net.plan(2)?, 1, combine::sum)?;
            (net.rank().index()..2).try_for_each(|_| all.reduce(&[[1_u32]], &mut [0]))
        }),
    ];
    on_every_transport(|lab| {
        for (message, program) in mistakes {
            let check = |error: &rankflow::JobError| assert!(error.to_string().contains(message), "{error}");
            lab.fails_with(rankflow::Settings::new(), 2, program, check);
        }
    });
}

/// Only `finish` hands out results, and it takes the operation. `states` shows what has come so far.
#[test]
fn there_is_no_result_before_an_operation_is_complete() {
    on_every_transport(|lab| {
        lab.run(2, |net| {
            let plan = net.plan(2)?;
            let mut all = Gather::<u8>::between(net, &plan, plan.first())?.collect()?;
            plan.local().try_for_each(|source| all.send(source, &(source.index() as u8)))?;
            if net.is_root() {
                all.end();
            }
            rankflow::barrier(net)?;
            assert!(!all.is_complete() && all.states().all(|(_, records)| records.is_empty()));
            rankflow::barrier(net)?;
            assert_eq!(all.finish()?.pop(), net.is_root().then(|| (plan.first(), vec![0, 1])));
            Ok(())
        });
        let finish_early = |net: &Network| {
            let plan = net.plan(2)?;
            let (_still_open, results) = Gather::<u8>::between(net, &plan, plan.first())?.collect()?.split();
            results.finish().map(drop)
        };
        lab.fails(2, finish_early, |error| assert!(error.to_string().contains("the end of the gather")));
    });
}
