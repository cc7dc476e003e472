use std::cell::Cell;
use std::time::Duration;

use rankflow::cluster::{Cluster, FailedJob, map_chunks};
use rankflow::sim::work;
use rankflow::{Error, ErrorKind, Network, Result, Settings};
use rankflow_tests::{SMALLEST_MEMORY, on_every_transport, smallest};

fn every_form_gives_every_result(net: &Network) -> Result<()> {
    let mut cluster = Cluster::new(net)?;
    let mix = cluster.job_with_state(|(), index, number: u64| Ok(number * 3 + index as u64));
    let whose = cluster.job(|_: u64| Ok(net.rank().index() as u64));
    let Some(mut root) = cluster.listen()? else { return Ok(()) };
    for count in [0, 1, 2, 3000] {
        let expected: Vec<u64> = (0..count).map(|number| number * 4).collect();
        assert_eq!(root.map(mix, 0..count)?, expected);
        assert_eq!(root.queue(mix).in_order(0..count)?.collect::<Result<Vec<_>>>()?, expected);
        let mut finished =
            root.queue(mix).in_flight(70).as_finished(0..count)?.collect::<Result<Vec<_>>>()?;
        finished.sort_unstable();
        assert!(finished.into_iter().eq(expected.into_iter().enumerate()));
    }
    assert_eq!(root.jobs_per_rank().iter().sum::<u64>(), 3 * 3003);
    assert_eq!(root.jobs_per_rank()[0] > 0, net.ranks() == 1);
    assert!(root.queue(whose).root_works(true).map(0..100)?.contains(&0));
    for count in [2, 10, 50_001] {
        let shares = (0..).zip(map_chunks(count, 1, net.ranks()));
        let owners: Vec<u64> = shares.flat_map(|(rank, share)| vec![rank; share]).collect();
        assert!(root.map_static(whose, 0..count as u64)? == owners);
    }
    assert_eq!(root.queue(mix).in_flight(0).in_order(0..1).err().unwrap().kind(), ErrorKind::Usage);
    Ok(())
}

fn any_value_is_a_job(net: &Network) -> Result<()> {
    let mut cluster = Cluster::new(net)?;
    let (nothing, echo) = (cluster.job(|()| Ok(())), cluster.job(|text: Option<String>| Ok(text)));
    let Some(mut root) = cluster.listen()? else { return Ok(()) };
    assert_eq!(root.map(nothing, [(); 50])?.len(), 50);
    let sizes = [None, Some(0), Some(SMALLEST_MEMORY + 1), Some(1), Some(40_000), None];
    let texts = sizes.map(|size| size.map(|size| "x".repeat(size)));
    assert!(root.map(echo, texts.clone())? == texts);
    // The stop must find its way behind large jobs that nobody wants any more.
    root.queue(echo).root_works(true).as_finished(texts)?.next().unwrap().map(drop)
}

#[test]
fn results_come_in_every_form() {
    on_every_transport(|lab| {
        for ranks in [1, 2, 4] {
            lab.run(ranks, |net| every_form_gives_every_result(net).and_then(|()| any_value_is_a_job(net)));
        }
    });
}

fn failures_follow_the_policy(net: &Network) -> Result<()> {
    let (here, attempts) = (net.rank().index() as u64, Cell::new(0));
    let mut cluster = Cluster::new(net)?;
    let picky = cluster.job(|number: u64| match number {
        13 => Err(Error::msg(format!("unlucky on {here}"))),
        17 => panic!("prime"),
        _ => {
            work(Duration::from_micros(number % 3 * 100));
            Ok(number)
        }
    });
    let flaky = cluster.job(|number: u64| match net.ranks() {
        1 | 2 if number == 4 && attempts.replace(attempts.get() + 1) == 0 => Err(Error::msg("not yet")),
        3.. if here == 2 => Err(Error::msg("bad host")),
        _ => Ok(number),
    });
    let Some(mut root) = cluster.listen()? else { return Ok(()) };

    for _ in 0..5 {
        let error = root.map(picky, (10..17).chain(100..200)).unwrap_err();
        let FailedJob { index, rank, .. } = error.downcast_ref().unwrap();
        assert_eq!(
            (*index, error.to_string()),
            (3, format!("job 3 failed on rank {rank}: unlucky on {rank}"))
        );
        assert!(root.map(picky, 300..320)?.into_iter().eq(300..320));
    }
    assert!(root.map_static(picky, 0..15).unwrap_err().to_string().starts_with("job 13 failed"));

    let runs_before: u64 = root.jobs_per_rank().iter().sum();
    let all = root.queue(picky).retries(2).map_all(0..20)?;
    assert_eq!(root.jobs_per_rank().iter().sum::<u64>() - runs_before, 20 + 2 * 2);
    let lazy: Vec<_> = root.queue(picky).in_order(0..20)?.map(Result::ok).collect();
    let expected: Vec<_> = (0..20).map(|number| (number != 13 && number != 17).then_some(number)).collect();
    assert_eq!(all.iter().map(|outcome| outcome.clone().ok()).collect::<Vec<_>>(), expected);
    assert_eq!(lazy, expected);
    let panic = &all[17].as_ref().unwrap_err().message;
    assert!(
        panic.starts_with("panicked at tests/tests/cluster/jobs.rs") && panic.contains("prime"),
        "{panic}"
    );

    assert!(root.queue(flaky).retries(1).map(0..200)?.into_iter().eq(0..200));
    Ok(())
}

#[test]
fn a_failed_job_is_named_and_leaves_no_stale_result() {
    on_every_transport(|lab| {
        [1, 2, 4].into_iter().for_each(|ranks| lab.run(ranks, failures_follow_the_policy));
        let cannot_set_up = |net: &Network| {
            let mut cluster = Cluster::new(net)?;
            let job = cluster.job_with_setup(|()| Err(Error::msg("no model")), |(), _, n: u64| Ok(n));
            cluster.listen()?.map_or(Ok(()), |mut root| root.queue(job).map_all(0..3).map(drop))
        };
        lab.fails(2, cannot_set_up, |error| {
            assert_eq!(error.first().message, "cannot set up for jobs: no model")
        });
    });
}

fn an_endless_input_is_read_as_needed(net: &Network) -> Result<()> {
    let (set_ups, read) = (Cell::new(0), Cell::new(0));
    let mut cluster = Cluster::new(net)?;
    let set_up = |(): &mut ()| {
        work(Duration::from_millis(5));
        set_ups.update(|count| count + 1);
        Ok(100)
    };
    let add = cluster.job_with_setup(set_up, |offset, _, number: u64| Ok(number + *offset));
    let count_set_ups = cluster.command(|(), ()| Ok(set_ups.get()));
    let Some(mut root) = cluster.listen()? else { return Ok(()) };
    for (in_flight, count) in [(1, 30), (500, 30_000)] {
        let endless = (0..).inspect(|&number| read.set(number + 1));
        for (number, result) in (0..count).zip(root.queue(add).in_flight(in_flight).in_order(endless)?) {
            assert_eq!(result?, number + 100);
            assert!(read.get() <= number + in_flight as u64);
        }
    }
    let expected: Vec<u64> = root.jobs_per_rank().iter().map(|&jobs| jobs.min(1)).collect();
    let counted = root.call(count_set_ups, &())?;
    assert!(counted.iter().zip(expected).all(|(&set_ups, least): (&u64, _)| (least..=1).contains(&set_ups)));
    Ok(())
}

fn large_results_do_not_pile_up_behind_a_slow_job(net: &Network) -> Result<()> {
    let read = Cell::new(0);
    let mut cluster = Cluster::new(net)?;
    let large = cluster.job(|number: u64| {
        work(Duration::from_millis(if number == 0 { 100 } else { 0 }));
        Ok(Some("x".repeat(200_000)))
    });
    let Some(mut root) = cluster.listen()? else { return Ok(()) };
    root.queue(large).in_order((0..).inspect(|&number| read.set(number)))?.next().unwrap()?;
    assert!(read.get() < 10, "{} results of 200 kB in a budget of 512 KiB", read.get());
    Ok(())
}

#[test]
fn an_endless_input_takes_level_memory_and_one_set_up() {
    on_every_transport(|lab| {
        [1, 4].into_iter().for_each(|ranks| lab.run(ranks, an_endless_input_is_read_as_needed));
        lab.run_with(smallest().buffer_size(8 << 10), 3, large_results_do_not_pile_up_behind_a_slow_job);
    });
}

/// Job 0 lasts until all others are done, which only the other workers can bring about.
#[test]
fn other_workers_keep_busy_during_a_long_job() {
    on_every_transport(|lab| {
        lab.run_with(Settings::new(), 4, |net| {
            let release = rankflow::Channel::<()>::open(net)?;
            let mut cluster = Cluster::new(net)?;
            let job = cluster.job(|number: u64| {
                match number {
                    0 => release.recv(rankflow::Rank::ROOT)?,
                    _ => work(Duration::from_micros(if number.is_multiple_of(20) { 5000 } else { 100 })),
                }
                Ok(net.rank().index() as u64)
            });
            let Some(mut root) = cluster.listen()? else { return Ok(()) };
            let mut finished = root.queue(job).as_finished(0..200)?;
            let workers =
                finished.by_ref().take(199).map(|result| Ok(result?.1)).collect::<Result<Vec<_>>>()?;
            let absent = (1..4).find(|rank| !workers.contains(rank)).expect("one worker is in job 0");
            release.send(rankflow::Rank::new(absent as usize), &())?;
            assert_eq!(finished.next().unwrap()?, (0, absent));
            Ok(())
        });
    });
}
