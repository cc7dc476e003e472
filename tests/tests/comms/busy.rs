//! A rank that computes delays only what is meant for it.

use std::cell::Cell;
use std::time::Duration;

use rankflow::sim::{Simulation, work};
use rankflow::{Channel, Network, Partition, Rank, Result, Settings, TaskId};
use rankflow_tests::on_every_transport;

const HOUR: Duration = Duration::from_secs(3600);

/// It needs the run over TCP to fail, since only there a message needs its sender's help.
#[test]
fn others_go_on_while_a_busy_ranks_large_messages_are_under_way() {
    let folder = tempfile::tempdir().unwrap();
    on_every_transport(|lab| {
        for sizes in [vec![200 << 10], vec![8, 200 << 10, 8, 300 << 10, 3 << 20, 8]] {
            lab.run_with(Settings::new(), 3, |net| {
                let name =
                    net.is_root().then(|| format!("{}/{}", folder.path().display(), fastrand::u64(..)));
                let all_done = std::path::PathBuf::from(net.broadcast(Rank::ROOT, name)?);
                let (channel, [first, busy, other]) =
                    (Channel::<Vec<u8>>::open(net)?, [0, 1, 2].map(Rank::new));
                net.barrier()?;
                if net.rank() == busy {
                    sizes.iter().try_for_each(|&size| channel.send(first, &vec![1; size]))?;
                    while !all_done.exists() {
                        work(Duration::from_millis(10));
                    }
                    return Ok(());
                }
                net.sleep(Duration::from_millis(50))?;
                if net.rank() == other {
                    let message = vec![2; 200 << 10];
                    return (0..20)
                        .try_for_each(|_| channel.send(first, &message).and(channel.recv(first).map(drop)));
                }
                let (mut from_busy, mut from_other) = (Vec::new(), 0);
                while from_busy.len() < sizes.len() || from_other < 20 {
                    match channel.recv_any()? {
                        (from, message) if from == busy => from_busy.push(message.len()),
                        (_, message) => channel.send(other, &message[..1]).map(|()| from_other += 1)?,
                    }
                    if from_other == 20 {
                        std::fs::write(&all_done, "")?;
                    }
                }
                assert_eq!(from_busy, sizes);
                Ok(())
            });
        }
    });
}

/// Each of the first `senders` ranks sends each rank a record. The ranks that are `busy` compute before
/// that, and the others say when they had the records of all others.
fn time_of_records(net: &Network, senders: usize, busy: fn(usize) -> bool) -> Result<Duration> {
    let (plan, missing) =
        (net.plan(net.ranks())?, Cell::new((0..senders).filter(|&rank| !busy(rank)).count()));
    net.scope(|scope| {
        let mut operation = Partition::<u8>::between(scope, plan.split_at(senders).0, &plan)
            .fold(|_| (), |(), batch| missing.update(|missing| missing - batch.len()))?;
        let mut time = Duration::ZERO;
        if busy(net.rank().index()) {
            work(HOUR);
        } else {
            for mut out in operation.sources() {
                plan.iter().try_for_each(|target| out.send_to(target, &1))?;
            }
            time = net.wait_until(|| missing.get() == 0).map(|()| net.now())?;
        }
        operation.finish().map(|_| time)
    })
}

#[test]
fn no_busy_rank_stands_between_two_others() {
    let relayed = Settings::new().ranks(20).relay_above(3);
    for (settings, senders) in [(Settings::new().ranks(145), 145), (relayed.clone(), 19), (relayed, 20)] {
        let program = |net: &Network| {
            net.barrier()?;
            time_of_records(net, senders, |rank| rank % 7 == 5)
        };
        let times = Simulation::new(settings).run(0, program).unwrap();
        assert!(times.iter().all(|&time| time < Duration::from_secs(1)));
    }
}

#[test]
fn a_relay_that_has_finished_has_nothing_more_to_pass_on() {
    let settings = Settings::new().ranks(9).relay_above(3).buffer_size(256).memory(64 << 10);
    let program = |net: &Network| {
        let plan = net.plan(9)?;
        let mut operation =
            Partition::<u64>::between(net, &plan, &plan).fold(|_| 0, |seen, batch| *seen += batch.len())?;
        // All go to the last column, so the other columns finish long before.
        for mut out in operation.sources() {
            (0..3000)
                .try_for_each(|number| out.send_to(TaskId::new(number as usize % 3 * 3 + 2), &number))?;
        }
        let seen = operation.finish()?[0].1;
        assert_eq!(seen, if net.rank().index() % 3 == 2 { 9000 } else { 0 });
        assert!(net.now() < HOUR, "rank {} waited for one that computed", net.rank());
        work(HOUR);
        Ok(())
    };
    Simulation::new(settings).check(0..20, program).unwrap();
}

/// The busy rank has ended its part, so nothing but its being a relay could make others wait for it.
#[test]
fn rounds_and_large_records_go_round_a_relay_that_computes_and_keep_their_order() {
    const BUSY: usize = 4;
    let settings = Settings::new().ranks(9).relay_above(3).buffer_size(256).memory(256 << 10);
    let letter = |number: usize| (number, vec![number as u8; number * 7 % 900]);
    let program = |net: &Network| {
        let (plan, own) = (net.plan(9)?, net.rank().index());
        let others = plan.filter(|task| task.index() != BUSY);
        let operation = Partition::<(usize, (usize, Vec<u8>))>::between(net, &plan, &plan).collect()?;
        if own == BUSY {
            operation.end();
            net.sleep(Duration::from_millis(20))?;
            work(HOUR);
            return operation.finish().map(drop);
        }
        for round in 0..4 {
            for number in 50 * round..50 * (round + 1) {
                let send = |target| operation.send_to(TaskId::new(own), target, &(own, letter(number)));
                others.iter().try_for_each(send)?;
            }
            operation.end_round(TaskId::new(own))?;
            net.sleep(Duration::from_millis(15))?;
        }
        operation.end();
        net.wait_until(|| operation.is_complete())?;
        assert!(net.now() < Duration::from_secs(3), "rank {own} waited for the one that computed");
        let got = operation.finish()?.remove(0).1;
        for source in others.iter() {
            let from_source = got.iter().filter(|record| record.0 == source.index());
            assert!(from_source.map(|record| record.1.clone()).eq((0..200).map(letter)));
        }
        Ok(())
    };
    Simulation::new(settings).check(0..20, program).unwrap();
}
