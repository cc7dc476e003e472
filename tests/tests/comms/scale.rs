//! A thousand simulated ranks.

use rankflow::sim::Simulation;
use rankflow::{Partition, Settings, TaskId};

const MEMORY: usize = 16 << 20;
const RECORDS: u64 = 2000;

/// The most that any rank has of peers, bytes of memory, buffers sent and control messages sent.
fn shuffle(ranks: usize, records: u64) -> [u64; 4] {
    let costs =
        Simulation::new(Settings::new().ranks(ranks).memory(MEMORY)).ranks_per_host(32).run(0, |net| {
            let (plan, own) = (net.plan(net.ranks())?, net.rank().index() as u64);
            let mut shuffle = Partition::<[u64; 3]>::between(net, &plan, &plan)
                .fold(|_| 0, |seen, batch| *seen += batch.len() as u64)?;
            shuffle.send_all(TaskId::new(own as usize), (0..records).map(|index| [own, index, 0]))?;
            let seen = shuffle.finish()?[0].1;
            // A relay may still have others' records to pass on.
            net.sleep(std::time::Duration::from_millis(100))?;
            let mut traffic = net.traffic();
            traffic.remove(own as usize);
            let peers = traffic.iter().filter(|to| to.buffers > 0).count() as u64;
            let (buffers, controls) =
                traffic.iter().fold((0, 0), |sums, to| (sums.0 + to.buffers, sums.1 + to.controls));
            Ok((seen, [peers, net.peak_memory() as u64, buffers, controls]))
        });
    let costs = costs.unwrap();
    assert_eq!(costs.iter().map(|(seen, _)| seen).sum::<u64>(), ranks as u64 * records);
    std::array::from_fn(|cost| costs.iter().map(|(_, costs)| costs[cost]).max().unwrap())
}

#[test]
fn a_shuffle_on_1024_ranks_talks_to_few_peers_within_a_small_budget() {
    let [peers, memory, ..] = shuffle(1024, RECORDS);
    assert!(peers <= 2 * 32 && memory <= MEMORY as u64, "{peers} peers, {memory} bytes");
}

#[test]
fn opening_and_ending_cost_no_message_for_every_pair() {
    let [_, _, buffers, controls] = shuffle(256, 0);
    assert!(buffers + controls <= 3 * 16, "{buffers} buffers, {controls} control messages");
}

#[test]
#[ignore = "slow; it prints the table in docs/performance.md"]
fn costs_by_number_of_ranks() {
    for ranks in [16, 64, 256, 1024] {
        let ([peers, memory, buffers, controls], [.., marks, checks]) =
            (shuffle(ranks, 50_000), shuffle(ranks, 0));
        println!(
            "| {ranks} | {peers} | {:.1} MiB | {} | {} |",
            memory as f64 / 1048576.0,
            buffers + controls,
            marks + checks
        );
        assert!(memory <= MEMORY as u64);
    }
}
