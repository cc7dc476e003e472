//! What the trees cost on many simulated ranks and hosts.

use rankflow::sim::Simulation;
use rankflow::{Broadcast, Gather, Network, Result, Settings, TaskId, allreduce, combine};
use rankflow_tests::placed;

use crate::combining::check_vectors;

const HOSTS: usize = 5;
const RANKS_PER_HOST: usize = 6;
const PAYLOAD: usize = 50_000;

/// How many payloads cross between hosts in all, while `program` runs.
fn crossings(program: impl Fn(&Network) -> Result<()> + Sync) -> u64 {
    let simulation = Simulation::new(Settings::new().ranks(HOSTS * RANKS_PER_HOST).relay_above(8))
        .ranks_per_host(RANKS_PER_HOST);
    let sent = simulation.run(1, |net| {
        program(net)?;
        let is_far = |(rank, _): &(usize, _)| rank / RANKS_PER_HOST != net.host_of(net.rank());
        Ok(net.traffic().into_iter().enumerate().filter(is_far).map(|(_, sent)| sent.bytes).sum::<u64>())
    });
    sent.unwrap().iter().sum::<u64>() / PAYLOAD as u64
}

#[test]
fn a_broadcast_enters_each_host_once_and_a_gathered_record_leaves_its_host_once() {
    let (root, payload) = (TaskId::new(20), vec![7_u8; PAYLOAD]);
    for placement in 0..2 {
        let broadcast = crossings(|net| {
            let plan = placed(net, 2 * net.ranks(), placement)?;
            let mut all = Broadcast::<Vec<u8>>::between(net, root, &plan)?.collect()?;
            if plan.is_local(root) {
                all.send(root, &payload)?;
            }
            assert!(all.finish()?.iter().map(|(_, got)| got.concat()).eq([payload.clone(), payload.clone()]));
            Ok(())
        });
        assert_eq!(broadcast, HOSTS as u64 - 1);

        let gather = crossings(|net| {
            let plan = placed(net, net.ranks(), placement)?;
            let mut all = Gather::<Vec<u8>>::between(net, &plan, root)?.collect()?;
            plan.local().try_for_each(|source| all.send(source, &payload))?;
            assert!(all.finish()?.iter().all(|(_, got)| got.len() == plan.len()));
            let traffic = net.traffic();
            let mut far = traffic
                .iter()
                .enumerate()
                .filter(|(rank, _)| rank / RANKS_PER_HOST != net.host_of(net.rank()));
            let is_leader = net.rank().index().is_multiple_of(RANKS_PER_HOST);
            assert!(is_leader || far.all(|(_, sent)| sent.bytes == 0), "one rank speaks for its host");
            Ok(())
        });
        assert_eq!(gather, ((HOSTS - 1) * RANKS_PER_HOST) as u64);
    }
}

#[test]
fn an_allreducer_keeps_its_bits_past_the_largest_team() {
    for (ranks, tasks, placement) in [(70, 70, 0), (65, 130, 1), (40, 97, 2)] {
        let program = |net: &Network| {
            let plan = placed(net, tasks, placement)?;
            check_vectors(net, &plan, 2, 2).and_then(|()| check_vectors(net, &plan, 2051, 1))
        };
        Simulation::new(Settings::new().ranks(ranks)).ranks_per_host(8).check(0..1, program).unwrap();
    }
}

#[test]
fn an_allreduce_on_1024_ranks_fits_16_mib_and_talks_to_few_peers() {
    const MEMORY: usize = 16 << 20;
    let simulation = Simulation::new(Settings::new().ranks(1024).memory(MEMORY)).ranks_per_host(32);
    let program = |net: &Network| {
        let plan = net.plan(1024)?;
        let own = plan.local().map(|task| (task, task.index()));
        assert_eq!(allreduce(net, &plan, own, combine::sum)?, Some(1023 * 512));
        check_vectors(net, &plan, 3, 1)?;
        assert!(net.traffic().iter().filter(|sent| sent.bytes > 0).count() <= 64);
        assert!(net.peak_memory() <= MEMORY);
        Ok(())
    };
    simulation.check(0..1, program).unwrap();
}
