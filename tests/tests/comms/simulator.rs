//! The simulator replays, searches and plants faults.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use rankflow::sim::Simulation;
use rankflow::{Channel, Error, Network, Rank, Result, Settings, barrier};

fn ranks(count: usize) -> Simulation {
    Simulation::new(Settings::new().ranks(count))
}

/// The order in which rank 0 hears from the others.
fn arrivals(net: &Network) -> Result<Vec<usize>> {
    let channel = Channel::<()>::open(net)?;
    if !net.is_root() {
        return channel.send(Rank::ROOT, &()).map(|()| Vec::new());
    }
    (1..net.ranks()).map(|_| Ok(channel.recv_any()?.0.index())).collect()
}

#[test]
fn a_seed_gives_the_same_run_and_other_seeds_give_others() {
    let run = |seed| ranks(4).run(seed, |net| Ok((arrivals(net)?, net.now(), net.traffic()))).unwrap();
    assert!((0..40).all(|seed| run(seed) == run(seed)));
    assert_eq!((0..200).map(|seed| run(seed).remove(0).0).collect::<BTreeSet<_>>().len(), 6);
}

#[test]
fn a_check_reports_the_first_failing_seed_and_that_seed_replays() {
    let racy =
        |net: &Network| if arrivals(net)? == [3, 2, 1] { Err(Error::msg("backwards")) } else { Ok(()) };
    let error = ranks(4).check(0..500, racy).unwrap_err();
    let seed = error.seed().unwrap();
    assert!(error.to_string().ends_with(&format!("RANKFLOW_SEED={seed}")));
    assert_eq!(ranks(4).run(seed, racy).unwrap_err().failures(), error.failures());
    ranks(4).check(0..seed, racy).unwrap();
}

#[test]
fn exploring_tries_every_order_and_says_whether_it_did() {
    let orders = Mutex::new(BTreeSet::new());
    let record = |net: &Network| {
        let order = arrivals(net)?;
        orders.lock().unwrap().extend(net.is_root().then_some(order));
        Ok(())
    };
    let coverage = ranks(3).explore(500, record).unwrap();
    assert!(coverage.is_complete, "{coverage:?}");
    assert_eq!(*orders.lock().unwrap(), BTreeSet::from([vec![1, 2], vec![2, 1]]));
    assert!(!ranks(3).explore(1, record).unwrap().is_complete);

    let racy = |net: &Network| if arrivals(net)? == [2, 1] { Err(Error::msg("backwards")) } else { Ok(()) };
    assert_eq!(ranks(3).explore(500, racy).unwrap_err().first().message, "backwards");
}

#[test]
fn a_slowed_rank_takes_longer() {
    let work = |net: &Network| {
        rankflow::sim::work(Duration::from_secs(1));
        Ok(net.now().as_secs())
    };
    assert_eq!(ranks(2).slow_down(Rank::new(1), 7).run(0, work).unwrap(), [1, 7]);
}

#[test]
fn a_crash_at_any_step_ends_the_job_and_names_the_rank() {
    for step in 0..30 {
        let error = ranks(3)
            .crash(Rank::new(2), step)
            .run(step, |net| (0..30).try_for_each(|_| barrier(net)))
            .unwrap_err();
        assert!(
            error.first().rank == Rank::new(2)
                && error.to_string().contains(&format!("crashed at step {step}"))
        );
    }
}
