//! How well the queue uses its workers, in the simulator's virtual time.

use std::time::Duration;

use rankflow::cluster::Cluster;
use rankflow::sim::{Simulation, work};
use rankflow::{Error, Network, Settings};

const WORKERS: usize = 16;

/// When the last job ends if each goes, at no cost, to the worker that is free first.
fn ideal(workers: usize, micros: &[u64]) -> f64 {
    let mut free_at = vec![0; workers];
    for length in micros {
        *free_at.iter_mut().min().unwrap() += length;
    }
    free_at.into_iter().max().unwrap() as f64 / 1e6
}

/// The queue's time over the ideal one, and how many buffers the root sent.
fn measure(settings: Settings, seed: u64, micros: &[u64]) -> (f64, u64) {
    let program = |net: &Network| {
        let mut cluster = Cluster::new(net)?;
        let job = cluster.job(|micros: u64| {
            work(Duration::from_micros(micros));
            Ok(micros)
        });
        let Some(mut root) = cluster.listen()? else { return Ok((0.0, 0)) };
        let start = net.now();
        assert!(root.map(job, micros.iter().copied())? == micros);
        let buffers = net.traffic().iter().map(|traffic| traffic.buffers).sum();
        Ok(((net.now() - start).as_secs_f64() / ideal(net.ranks() - 1, micros), buffers))
    };
    let measured = Simulation::new(settings).run(seed, program).unwrap()[0];
    println!("seed {seed}: {measured:?}");
    measured
}

#[test]
fn uneven_jobs_finish_within_5_percent_of_an_ideal_greedy_queue() {
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let one_in_twenty = (0..1000).map(|_| if random.u8(..20) == 0 { 500_000 } else { 10_000 }).collect();
        let four_decades = (0..1000).map(|_| 10_f64.powf(2.0 + 4.0 * random.f64()) as u64).collect();
        for micros in [one_in_twenty, four_decades] as [Vec<u64>; 2] {
            assert!(measure(Settings::new().ranks(WORKERS + 1), seed, &micros).0 <= 1.05);
        }
    }
}

#[test]
fn so_do_those_of_a_job_that_is_large_enough_for_relays() {
    let mut random = fastrand::Rng::with_seed(0);
    let micros = Vec::from_iter((0..5000).map(|_| if random.u8(..20) == 0 { 500_000 } else { 10_000 }));
    assert!(measure(Settings::new().ranks(145).relay_above(128), 0, &micros).0 <= 1.05);
}

#[test]
fn tiny_jobs_are_batched() {
    assert!(measure(Settings::new().ranks(WORKERS + 1), 0, &[1; 20_000]).1 < 500);
}

/// Tiny jobs make the batches large, and then one batch holds all the long ones.
#[test]
fn a_worker_gives_back_long_jobs_when_others_are_idle() {
    let micros = [vec![1; 10_000], vec![1_000_000; 4 * WORKERS], vec![1; 5000]].concat();
    for seed in 0..2 {
        let ratio = measure(Settings::new().ranks(WORKERS + 1), seed, &micros).0;
        assert!(ratio < 1.6, "jobs that stayed in their batch would take 8 times the ideal or more");
    }
}

#[test]
fn a_retry_that_is_given_back_still_avoids_the_worker_that_it_failed_on() {
    let program = |net: &Network| {
        let mut cluster = Cluster::new(net)?;
        let job = cluster.job(|number: u64| {
            if net.rank().index() == 2 {
                return Err(Error::msg("bad host"));
            }
            work(Duration::from_micros(if number % 50 == 49 { 20_000 } else { 1 }));
            Ok(number)
        });
        let Some(mut root) = cluster.listen()? else { return Ok(()) };
        assert!(root.queue(job).retries(1).map(0..2000)?.into_iter().eq(0..2000));
        Ok(())
    };
    Simulation::new(Settings::new().ranks(4)).check(0..10, program).unwrap();
}
