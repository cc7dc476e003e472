use std::cell::Cell;
use std::time::Duration;

use rankflow::cluster::{Cluster, map_chunks};
use rankflow::sim::{Simulation, work};
use rankflow::{Channel, Error, ErrorKind, Network, Rank, Result, Settings, barrier};
use rankflow_tests::on_every_transport;

#[test]
fn the_static_split_spares_the_root() {
    assert_eq!(map_chunks(10, 1, 4), [2, 3, 3, 2]);
    assert_eq!(map_chunks(2, 3, 4), [3, 3, 0, 0]);
    assert_eq!(map_chunks(7, 2, 4), [2, 4, 4, 4]);
    assert_eq!(map_chunks(4, 1, 4), [1, 1, 1, 1]);
    assert_eq!(map_chunks(0, 5, 2), [0, 0]);
    assert_eq!(map_chunks(5, 2, 1), [10]);
}

fn state_lasts_and_values_come_in_rank_order(net: &Network) -> Result<()> {
    let (here, ranks) = (net.rank().index(), net.ranks());
    let mut cluster = Cluster::with_state(net, Vec::<u64>::new())?;
    let keep = cluster.command(|kept, part: Vec<u64>| {
        *kept = part;
        Ok(kept.len())
    });
    let shifted = cluster.command(|kept, by: u64| Ok(kept.iter().map(|n| n + by).collect::<Vec<_>>()));
    let names = cluster.reducing_command(
        |_, prefix: String| barrier(net).map(|()| format!("{prefix}{here}")),
        |left, right| left + &right,
    );
    if let Some(mut root) = cluster.listen()? {
        let data: Vec<u64> = (0..30_003).collect();
        assert_eq!(root.scatter(keep, &data[..2])?, map_chunks(2, 1, ranks));
        assert_eq!(root.scatter_chunks(keep, &data, 2).unwrap_err().kind(), ErrorKind::Usage);
        assert_eq!(root.scatter_chunks(keep, &data, 3)?, map_chunks(10_001, 3, ranks));
        for prefix in ["-".to_owned(), "long".repeat(5000)] {
            let expected: String = (0..ranks).map(|rank| format!("{prefix}{rank}")).collect();
            assert!(root.call(names, &prefix)? == expected);
        }
    }
    assert_eq!(cluster.state().len(), map_chunks(10_001, 3, ranks)[here]);
    if let Some(mut root) = cluster.listen()? {
        assert!(root.call(shifted, &5)?.concat().into_iter().eq(5..30_008));
    }
    Ok(())
}

/// A stop goes down the tree and jobs go straight, so a job could overtake the stop before it.
fn jobs_run_in_the_listen_that_they_were_sent_in(net: &Network) -> Result<()> {
    let listens = Cell::new(0);
    let mut cluster = Cluster::new(net)?;
    let which = cluster.job(|_: u64| Ok(listens.get()));
    for listen in 0..20_u64 {
        listens.set(listen);
        if let Some(mut root) = cluster.listen()? {
            assert_eq!(root.map(which, 0..8)?, [listen; 8]);
        }
    }
    Ok(())
}

fn an_error_on_the_root_frees_the_workers(net: &Network) -> Result<()> {
    let (mut cluster, mut other) = (Cluster::new(net)?, Cluster::new(net)?);
    let (_own, foreign) = (cluster.command(|(), ()| Ok(())), other.command(|(), ()| Ok(())));
    let mut session = || cluster.listen()?.map_or(Ok(Vec::new()), |mut root| root.call(foreign, &()));
    assert_eq!(session().err().map(|error| error.kind()), net.is_root().then_some(ErrorKind::Usage));
    barrier(net)
}

#[test]
fn commands_run_on_every_rank() {
    on_every_transport(|lab| {
        for ranks in [1, 3, 4] {
            lab.run(ranks, |net| {
                state_lasts_and_values_come_in_rank_order(net)?;
                jobs_run_in_the_listen_that_they_were_sent_in(net)?;
                an_error_on_the_root_frees_the_workers(net)
            });
        }
    });
}

#[test]
fn commands_go_down_a_tree() {
    let simulation = Simulation::new(Settings::new().ranks(13));
    simulation.check(0..2, state_lasts_and_values_come_in_rank_order).unwrap();
    simulation.check(0..5, jobs_run_in_the_listen_that_they_were_sent_in).unwrap();
    let reaches_few_ranks = |net: &Network| {
        let mut cluster = Cluster::new(net)?;
        let one = cluster.reducing_command(|(), ()| Ok(1), |a: u64, b| a + b);
        let Some(mut root) = cluster.listen()? else { return Ok(()) };
        assert_eq!(root.call(one, &())?, 13);
        assert_eq!(net.traffic().iter().filter(|traffic| traffic.buffers > 0).count(), 4);
        Ok(())
    };
    simulation.check(0..1, reaches_few_ranks).unwrap();
}

#[test]
fn faults_in_commands_end_the_program() {
    on_every_transport(|lab| {
        let fails_on_rank_2 = |net: &Network| {
            let mut cluster = Cluster::new(net)?;
            let fail_or_meet = |(): &mut (), ()| match net.rank().index() {
                2 => Err(Error::msg("no such shard")),
                _ => barrier(net),
            };
            let command = cluster.command(fail_or_meet);
            cluster.listen()?.map_or(Ok(()), |mut root| root.call(command, &()).map(drop))
        };
        lab.fails(4, fails_on_rank_2, |error| {
            assert_eq!((error.first().rank.index(), &*error.first().message), (2, "no such shard"));
        });

        let registers_other_types = |net: &Network| {
            let mut cluster = Cluster::new(net)?;
            if !net.is_root() {
                let _ = cluster.job(|n: f64| Ok(n));
            }
            let job = cluster.job(|n: u64| Ok(n));
            cluster.listen()?.map_or(Ok(()), |mut root| root.map(job, [1]).map(drop))
        };
        lab.fails(2, registers_other_types, |error| {
            assert_eq!(error.first().kind, ErrorKind::Mismatch);
            assert!(error.to_string().contains("as fn(f64) -> f64"));
        });

        lab.run_with(Settings::new(), 1, |net| {
            let mut cluster = Cluster::new(net)?;
            let command = cluster.command(|(), text: String| Ok(text.parse::<u8>()?));
            let mut root = cluster.listen()?.unwrap();
            assert_eq!(root.call(command, "x").unwrap_err().kind(), ErrorKind::Program);
            assert_eq!(root.call(command, "1").unwrap_err().kind(), ErrorKind::Usage);
            Ok(())
        });
    });
}

#[test]
fn only_a_real_deadlock_is_reported() {
    let simulation = Simulation::new(Settings::new().ranks(4));
    let program = |is_stuck: bool| {
        move |net: &Network| {
            let mut cluster = Cluster::new(net)?;
            let command = cluster.command(|(), ()| {
                let channel = Channel::<u64>::open(net)?;
                if is_stuck && net.rank().index() == 3 { channel.recv(Rank::new(1)) } else { Ok(0) }
            });
            let Some(mut root) = cluster.listen()? else { return Ok(()) };
            work(Duration::from_secs(20));
            net.sleep(Duration::from_secs(20))?;
            root.call(command, &()).map(drop)
        }
    };
    simulation.check(0..2, program(false)).unwrap();
    let error = simulation.check(0..1, program(true)).unwrap_err();
    assert_eq!(error.first().kind, ErrorKind::Deadlock);
    let report = error.to_string();
    assert!(report.contains("rank 3 waits for a message from rank 1, at tests/"), "{report}");
    assert!(report.contains("rank 0 waits for rank 3 in the gather called at tests/"), "{report}");
}
