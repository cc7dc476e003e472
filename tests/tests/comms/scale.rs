//! Hundreds and thousands of simulated ranks.

use rankflow::sim::Simulation;
use rankflow::{Network, Partition, Rank, Settings, TaskId, Traffic, combine};

const MEMORY: usize = 16 << 20;
const RECORDS: u64 = 2000;

/// The most that any rank has of peers, bytes of memory, buffers sent and control messages sent.
fn shuffle(ranks: usize, records: u64) -> [u64; 4] {
    let costs = simulation(ranks).run(0, |net| {
        let (plan, own) = (net.plan(net.ranks())?, net.rank().index() as u64);
        let mut shuffle = Partition::<[u64; 3]>::between(net, &plan, &plan)
            .fold(|_| 0, |seen, batch| *seen += batch.len() as u64)?;
        shuffle.send_all(TaskId::new(own as usize), (0..records).map(|index| [own, index, 0]))?;
        let seen = shuffle.finish()?[0].1;
        Ok((seen, costs_so_far(net)))
    });
    let costs = costs.unwrap();
    assert_eq!(costs.iter().map(|(seen, _)| seen).sum::<u64>(), ranks as u64 * records);
    most(costs.into_iter().map(|(_, costs)| costs))
}

/// The same for one of each collective call that does not go from every rank to every other.
fn collectives(ranks: usize) -> [u64; 4] {
    let costs = simulation(ranks).run(0, |net| {
        let (own, all, root) = (net.rank().index() as u64, ranks as u64, Rank::new(ranks / 3));
        let at_root = |value| (net.rank() == root).then_some(value);
        net.barrier()?;
        assert_eq!(net.broadcast(root, at_root(7))?, 7);
        assert_eq!(net.reduce(root, 1, combine::sum)?, at_root(all));
        assert_eq!((net.scan(1, combine::sum)?, net.allreduce(1, combine::sum)?), (own + 1, all));
        assert!(net.gather(root, own)?.is_none_or(|gathered| gathered.into_iter().eq(0..all)));
        assert!(net.allgather(own)?.into_iter().eq(0..all));
        assert_eq!(net.scatter(root, 0..all)?, own);
        let mut vector = vec![1_u64; 8192];
        net.allreduce_slice(&mut vector, combine::sum)?;
        assert_eq!(vector, [all; 8192]);
        Ok(costs_so_far(net))
    });
    most(costs.unwrap())
}

fn simulation(ranks: usize) -> Simulation {
    let settings = Settings::new().ranks(ranks).memory(MEMORY);
    // With the usual buffers, so many ranks do not fit in one machine of 24 GB.
    Simulation::new(if ranks > 1024 { settings.buffer_size(4096) } else { settings }).ranks_per_host(32)
}

fn costs_so_far(net: &Network) -> [u64; 4] {
    let mut traffic = net.traffic();
    traffic.remove(net.rank().index());
    let sum = |count: fn(&Traffic) -> u64| traffic.iter().map(count).sum();
    [sum(|to| (to.buffers > 0).into()), net.peak_memory() as u64, sum(|to| to.buffers), sum(|to| to.controls)]
}

fn most(costs: impl IntoIterator<Item = [u64; 4]>) -> [u64; 4] {
    costs.into_iter().fold([0; 4], |most, own| std::array::from_fn(|cost| most[cost].max(own[cost])))
}

#[test]
fn messages_between_hosts_are_as_large_as_the_budget_allows() {
    for (ranks, memory, least) in [(2, 1 << 30, 1 << 20), (2, 16 << 20, 100 << 10), (21, 1 << 30, 500 << 10)]
    {
        let simulation = Simulation::new(Settings::new().ranks(ranks).memory(memory)).ranks_per_host(1);
        let program = |net: &Network| {
            let plan = net.plan(ranks)?;
            let mut spread =
                Partition::<[u64; 16]>::between(net, plan.split_at(1).0, &plan).fold(|_| (), |(), _| ())?;
            for mut out in spread.sources() {
                (0..50_000)
                    .try_for_each(|_| plan.iter().try_for_each(|target| out.send_to(target, &[0; 16])))?;
            }
            spread.finish().map(|_| (net.traffic()[1], net.peak_memory()))
        };
        let (Traffic { bytes, buffers, .. }, peak) = simulation.run(0, program).unwrap()[0];
        assert!(
            bytes / buffers >= least && peak <= memory,
            "{bytes} bytes in {buffers}, with {peak} at once"
        );
    }
}

#[test]
fn a_shuffle_on_1024_ranks_talks_to_few_peers_within_a_small_budget() {
    let [peers, memory, buffers, controls] = shuffle(1024, RECORDS);
    assert!(buffers + controls < 512, "{buffers} buffers, {controls} control messages");
    assert!(peers <= 2 * 32 && memory <= MEMORY as u64, "{peers} peers, {memory} bytes");
}

#[test]
fn collective_calls_on_1024_ranks_keep_to_a_small_budget() {
    let [_, memory, ..] = collectives(1024);
    assert!(memory <= MEMORY as u64, "{memory} bytes");
}

#[test]
fn opening_and_ending_cost_no_message_for_every_pair() {
    let [_, _, buffers, controls] = shuffle(256, 0);
    assert!(buffers + controls <= 5 * 16, "{buffers} buffers, {controls} control messages");
}

/// The buffers are small only so that all that is in flight fits in one machine.
#[test]
#[ignore = "slow"]
fn an_all_to_all_on_4096_ranks_keeps_to_a_small_budget() {
    let program = |net: &Network| {
        let own = net.rank().index() as u64;
        assert!(
            net.all_to_all((0..4096).map(|to| own ^ to))?.into_iter().eq((0..4096).map(|from| from ^ own))
        );
        assert!(net.peak_memory() <= MEMORY);
        Ok(())
    };
    let settings = Settings::new().ranks(4096).memory(MEMORY).buffer_size(256);
    Simulation::new(settings).ranks_per_host(32).run(0, program).unwrap();
}

#[test]
#[ignore = "slow, and needs 20 GB; it prints the table in docs/performance.md"]
fn costs_by_number_of_ranks() {
    for ranks in [16, 64, 256, 1024, 4096] {
        let works: [(_, fn(usize) -> _); 3] = [
            ("shuffle", |ranks| shuffle(ranks, 10_000)),
            ("empty shuffle", |ranks| shuffle(ranks, 0)),
            ("collectives", collectives),
        ];
        for (work, costs) in works {
            let [peers, memory, buffers, controls] = costs(ranks);
            println!(
                "{work} on {ranks}: {peers} peers, {:.1} MiB, {} messages",
                memory as f64 / 1048576.0,
                buffers + controls
            );
            assert!(memory <= MEMORY as u64);
        }
    }
}
