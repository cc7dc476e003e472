//! The counters, against traffic that is known.

use std::time::Duration;

use rankflow::keyed::{Order, Sort};
use rankflow::pipeline::Pipeline;
use rankflow::sim::{Simulation, work};
use rankflow::statistics::OperationStatistics;
use rankflow::{Channel, Direct, Network, Partition, Rank, Settings, barrier};
use rankflow_tests::{SMALLEST_MEMORY, on_every_transport, smallest};

use crate::folder::{Folder, list, operation};

const RANKS: usize = 4;

#[track_caller]
fn counters(net: &Network, name: &str) -> OperationStatistics {
    net.statistics().operations.into_iter().find(|operation| operation.name == name).unwrap()
}

/// How many records of 8 bytes one rank sends another.
fn records(from: usize, to: usize) -> u64 {
    (5000 * from + 700 * to) as u64
}

fn known_traffic(net: &Network) -> rankflow::Result<()> {
    let (plan, here) = (net.plan(RANKS)?, net.rank().index());
    let mut known =
        Partition::<u64>::between(net, &plan, &plan).by(|&to| to as usize).named("known").collect()?;
    for to in 0..RANKS {
        known.send_all(plan.as_slice()[here], (0..records(here, to)).map(|_| to as u64))?;
    }
    known.finish().map(drop)
}

fn sent_by(rank: usize) -> u64 {
    (0..RANKS).map(|to| records(rank, to)).sum()
}

fn sent_to(rank: usize) -> u64 {
    (0..RANKS).map(|from| records(from, rank)).sum()
}

#[test]
fn each_rank_and_the_profile_count_exactly() {
    on_every_transport(|lab| {
        for settings in [Settings::new(), smallest().relay_above(3)] {
            let folder = Folder::new();
            let was_root = std::sync::OnceLock::new();
            lab.run_with(settings.profile(folder.path()), RANKS, |net| {
                known_traffic(net)?;
                let (counts, here) = (counters(net, "known"), net.rank().index());
                assert_eq!((counts.records_sent, counts.bytes_sent), (sent_by(here), 8 * sent_by(here)));
                assert_eq!(
                    (counts.records_received, counts.bytes_received),
                    (sent_to(here), 8 * sent_to(here))
                );
                assert!(counts.buffers_received > 0 && counts.buffer_capacity >= counts.bytes_sent);
                net.is_root().then(|| was_root.get_or_init(|| net.transport()));
                Ok(())
            });
            let Some(&transport) = was_root.get() else { continue };
            let (profile, all) = (folder.profile(), (0..RANKS).map(sent_by).sum::<u64>());
            assert_eq!((&profile["version"], &profile["ranks"]), (&1.into(), &RANKS.into()));
            assert_eq!(profile["transport"], transport);
            let known = operation(&profile, "known");
            assert_eq!(known["kind"], "partition");
            let fields = ["records_sent", "records_received", "bytes_sent", "bytes_received"];
            assert_eq!(fields.map(|field| known[field].as_u64().unwrap()), [all, all, 8 * all, 8 * all]);
            let received = |rank| operation(rank, "known")["records_received"].as_u64().unwrap();
            assert!(list(&profile["per_rank"]).iter().map(received).eq((0..RANKS).map(sent_to)));
            let sends = list(&profile["mpi_calls"]).iter().find(|calls| calls["name"] == "MPI_Isend");
            assert_eq!(sends.is_some_and(|sends| sends["count"].as_u64() > Some(0)), transport == "mpi");
        }
    });
}

#[test]
fn traffic_between_ranks_is_their_records_and_a_few_headers() {
    on_every_transport(|lab| {
        lab.run_with(Settings::new(), RANKS, |net| {
            known_traffic(net)?;
            let peers = net.statistics().peers;
            assert_eq!(peers.len(), RANKS);
            for to in peers {
                let payload = 8 * records(net.rank().index(), to.rank as usize);
                assert!((payload..=payload + 128 * to.buffers).contains(&to.bytes), "{payload}, {to:?}");
            }
            Ok(())
        });
    });
}

#[test]
fn flushed_and_large_records_count_once() {
    const LENGTHS: [usize; 4] = [0, 100, 300_000, 7];
    on_every_transport(|lab| {
        lab.run(2, |net| {
            let channel = Channel::<Vec<u8>>::open_named(net, "letters")?;
            for length in LENGTHS {
                if net.is_root() {
                    channel.send(Rank::new(1), &vec![1; length])?;
                } else {
                    channel.recv(Rank::ROOT)?;
                }
            }
            barrier(net)?;
            let counts = counters(net, "letters");
            let (records, bytes) = if net.is_root() {
                (counts.records_sent, counts.bytes_sent)
            } else {
                (counts.records_received, counts.bytes_received)
            };
            assert_eq!((records, bytes), (4, 300_107));
            Ok(())
        });
    });
}

#[test]
fn time_is_split_by_what_a_rank_does() {
    const MILLISECOND: u64 = 1_000_000;
    let folder = Folder::new();
    let ranks = Simulation::new(folder.settings(2).buffer_size(1024)).run(0, |net| {
        let (source, target) = net.plan(2)?.split_at(1);
        let take =
            |(): &mut (), batch: rankflow::Batch<u64>| work(Duration::from_micros(10) * batch.len() as u32);
        let mut direct = Direct::<u64>::between(net, &source, &target).named("slow").fold(|_| (), take)?;
        for source in source.local() {
            work(Duration::from_millis(300));
            direct.send_all(source, 0..100_000)?;
        }
        direct.finish()?;
        Ok((net.statistics().times.unwrap(), counters(net, "slow").times.unwrap()))
    });
    let [(sender, sending), (receiver, receiving)] = ranks.unwrap()[..] else {
        panic!("there are two ranks")
    };
    assert_eq!((sender.user, sender.receivers), (300 * MILLISECOND, 0));
    assert_eq!((receiver.user, receiver.receivers), (0, 1000 * MILLISECOND));
    assert_eq!(
        (receiving.receivers, sending.waiting_for_credit),
        (receiver.receivers, sender.waiting_for_credit)
    );
    assert!((900..1050).contains(&(sender.waiting_for_credit / MILLISECOND)), "{sender:?}");
    assert!((295..350).contains(&(receiver.waiting_for_data / MILLISECOND)), "{receiver:?}");
}

#[test]
fn a_sort_is_charged_with_its_memory_and_its_spills() {
    let simulation = Simulation::new(Settings::new().ranks(2).memory(SMALLEST_MEMORY));
    let checked = simulation.check(0..1, |net| {
        let plan = net.plan(2)?;
        let mut sort = Sort::<u64>::between(net, &plan, &plan, Order::natural())
            .named("big")
            .fold(|_| (), |(), _| ())?;
        plan.local().try_for_each(|source| sort.send_all(source, (0..100_000).rev()))?;
        sort.finish()?;
        let counts = counters(net, "big");
        assert!(
            counts.bytes_spilled >= 800_000 && counts.bytes_spilled == net.budget().spilled(),
            "{counts:?}"
        );
        assert!(
            (SMALLEST_MEMORY / 4..=net.budget().peak()).contains(&(counts.peak_memory as usize)),
            "{counts:?}"
        );
        Ok(())
    });
    checked.unwrap();
}

#[test]
fn operations_are_named_by_the_program_or_after_its_lines() {
    let names = rankflow::try_run(Settings::new().ranks(2), |net| {
        let line = line!() + 1;
        let numbers = Pipeline::new(net).iter(0..100_u64);
        numbers.rebalance().map(|number| number + 1).named("spread").count().run()?;
        barrier(net)?;
        let mut names: Vec<_> =
            net.statistics().operations.into_iter().map(|op| (op.name, op.kind)).collect();
        names.sort();
        Ok((line, names))
    });
    let (line, names) = &names.unwrap()[0];
    let at = |step, line| format!("{step} at {}:{line}", file!());
    let expected = [
        (at("allreduce", line + 1), "allreduce"),
        (at("barrier", line + 2), "barrier"),
        (at("iter", *line), "stage"),
        ("spread".to_owned(), "load_balance"),
    ];
    assert_eq!(*names, expected.map(|(name, kind)| (name, kind.to_owned())));
}

#[test]
fn a_pipelines_waits_are_charged_to_its_exchange() {
    let folder = Folder::new();
    let ran = Simulation::new(folder.settings(2).buffer_size(1024)).run(0, |net| {
        let numbers = Pipeline::new(net).generate(|task| 0..100_000 * task.index() as u64);
        numbers.gather_streaming().named("funnel").for_each(|_| work(Duration::from_micros(10))).run()
    });
    ran.unwrap();
    let profile = folder.profile();
    let waited = &operation(&profile["per_rank"][1], "funnel")["seconds"]["waiting_for_credit"];
    assert!((0.9..1.1).contains(&waited.as_f64().unwrap()), "{}", profile["per_rank"][1]);
}
