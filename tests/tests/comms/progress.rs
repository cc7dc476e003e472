//! A loop of calls that never have to wait still advances the rest of the rank's work.

use std::cell::Cell;
use std::rc::Rc;

use rankflow::{Channel, Network, Partition, Rank, Result, Settings, Step, TaskId, combine};
use rankflow_tests::on_every_transport;

/// Checks that a chore gets its turn before `step` has run `most` times.
fn pumps_within(net: &Network, most: usize, mut step: impl FnMut() -> Result<()>) -> Result<()> {
    let has_run = Rc::new(Cell::new(false));
    let flag = has_run.clone();
    net.spawn(move || {
        flag.set(true);
        Ok(Step::Done)
    });
    (0..most).try_for_each(|_| step())?;
    assert!(has_run.get(), "rank {} never pumped", net.rank());
    Ok(())
}

#[test]
fn ranks_can_count_with_allreduce_until_all_records_have_come() {
    on_every_transport(|lab| {
        for (ranks, waits) in [(1, true), (1, false), (2, true), (2, false)] {
            lab.run(ranks, |net| {
                let (plan, missing) = (net.plan(net.ranks())?, Rc::new(Cell::new(1_i64)));
                let own = missing.clone();
                let mut operation = Partition::<u8>::between(net, &plan, &plan)
                    .fold(|_| (), move |(), batch| own.set(own.get() - batch.len() as i64))?;
                for mut out in operation.sources() {
                    out.send_to(TaskId::new(0), &1)?;
                }
                let total = || match waits {
                    true => net.allreduce(missing.get(), combine::sum),
                    false => net.start_allreduce(missing.get(), combine::sum)?.wait(),
                };
                let mut turns = 0..1_000_000;
                while total()? > 0 {
                    turns.next().expect("the records never came");
                }
                operation.finish().map(drop)
            });
        }
    });
}

#[test]
fn a_rank_pumps_though_its_messages_are_always_there() {
    // The ranks take turns, so that neither ever waits in a call.
    let turns = std::sync::Barrier::new(2);
    let program = |net: &Network| {
        let channel = Channel::<u8>::open(net)?;
        net.barrier()?;
        pumps_within(net, 1000, || {
            if net.is_root() {
                channel.start_send(Rank::new(1), &1)?.wait()?;
            }
            turns.wait();
            if !net.is_root() {
                channel.recv(Rank::ROOT)?;
            }
            turns.wait();
            Ok(())
        })
    };
    rankflow::try_run(Settings::new().ranks(2), program).unwrap();
}

#[test]
fn a_message_to_the_rank_itself_is_there_after_a_barrier() {
    on_every_transport(|lab| {
        for ranks in [1, 2] {
            lab.run(ranks, |net| {
                let channel = Channel::<u8>::open(net)?;
                (0..100).try_for_each(|number| {
                    channel.send(net.rank(), &number).and_then(|()| net.barrier())?;
                    assert_eq!(channel.try_recv(None)?, Some((net.rank(), number)));
                    Ok(())
                })
            });
        }
    });
}
