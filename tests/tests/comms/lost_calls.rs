//! A call that one rank skips, or makes out of turn, fails the job and is named.

use std::cell::Cell;
use std::rc::Rc;

use rankflow::{AllReducer, Batch, JobError, Network, Partition, TaskId, allreduce_ranks, barrier, combine};
use rankflow_tests::on_every_transport;

fn names(parts: &[&str]) -> impl Fn(&JobError) {
    move |error| assert!(parts.iter().all(|part| error.to_string().contains(part)), "{error}")
}

#[test]
fn a_skipped_collective_call_is_named_whichever_rank_skips_it() {
    on_every_transport(|lab| {
        for skipper in 0..3 {
            let calls = |net: &Network| 0..2 - usize::from(net.rank().index() == skipper);
            lab.fails(3, |net| calls(net).try_for_each(|_| barrier(net)), names(&["barrier", file!()]));
            let sum =
                |net: &Network| calls(net).try_for_each(|n| allreduce_ranks(net, n, combine::sum).map(drop));
            lab.fails(3, sum, names(&["allreduce", file!()]));

            let vectors = |net: &Network| {
                let mut sum = AllReducer::open(net, net.plan(1)?, 1, combine::sum)?;
                let own = Vec::from_iter(net.is_root().then_some([1_u8]));
                calls(net).try_for_each(|_| sum.reduce(&own, &mut [0]))
            };
            lab.fails(3, vectors, names(&["reduce", file!()]));

            let rounds = |net: &Network| {
                let plan = net.plan(3)?;
                let mut partition = Partition::<u8>::between(net, &plan, &plan).collect()?;
                calls(net).try_for_each(|_| partition.finish_round())?;
                partition.finish().map(drop)
            };
            lab.fails(
                3,
                rounds,
                names(&[&format!("rank {skipper} skipped a call of"), "finish_round", file!()]),
            );
        }
    });
}

#[test]
fn alike_operations_in_swapped_order_fail_before_a_record_reaches_the_wrong_one() {
    let program = |net: &Network| {
        let (plan, misled) = (net.plan(net.ranks())?, Rc::new(Cell::new(false)));
        let expect = |own: u8| {
            let misled = misled.clone();
            move |_, batch: Batch<u8>| {
                misled.set(misled.get() || batch.iter().any(|&number| number != own));
                Ok(())
            }
        };
        let use_prices = || {
            let mut prices = Partition::<u8>::between(net, &plan, &plan).for_each(expect(1))?;
            prices.send(TaskId::new(net.rank().index()), &1).and_then(|()| prices.finish())
        };
        let use_amounts = || {
            let mut amounts = Partition::<u8>::between(net, &plan, &plan).for_each(expect(2))?;
            amounts.send(TaskId::new(net.rank().index()), &2).and_then(|()| amounts.finish())
        };
        let outcome = match net.rank().index() {
            2 => use_amounts().and_then(|_| use_prices()),
            _ => use_prices().and_then(|_| use_amounts()),
        };
        assert!(!misled.get(), "a record went astray");
        outcome.map(drop)
    };
    on_every_transport(|lab| {
        lab.fails(3, program, |error| {
            names(&["the same order", file!()])(error);
            assert!(!error.to_string().contains("astray"), "{error}");
        });
    });
}
