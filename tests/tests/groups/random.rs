//! Random programs of overlapping groups and collective calls, in the simulator.
//!
//! `RANKFLOW_TEST_SEEDS` says how many seeds to run, and `RANKFLOW_SEED` replays one.

use std::time::Duration;

use fastrand::Rng;
use rankflow::sim::{Simulation, work};
use rankflow::{Network, Partition, Rank, Result, Settings, TaskId, combine};
use rankflow_tests::seeds;

use crate::calls::every_call;
use crate::ranks;
use crate::slices::{calls_of_one_length, calls_of_unequal_lengths};
use crate::work::WORK;

/// What is left to check of something that was started.
type Rest = Box<dyn FnOnce() -> Result<()>>;

fn sum_later(group: &Network) -> Result<Rest> {
    let members = Vec::from_iter(ranks(group).map(|rank| group.world_rank(rank)));
    let request = group.start_allreduce(vec![members[group.rank().index()]], |a, b| [a, b].concat())?;
    Ok(Box::new(move || request.wait().map(|all| assert_eq!(all, members))))
}

/// A shuffle that stays open, with records under way, while other steps run.
fn shuffle_later(group: &Network, records: u64) -> Result<Rest> {
    let (plan, count) = (group.plan(group.ranks())?, group.ranks() as u64);
    let mut shuffle = Partition::<u64>::between(group, &plan, &plan).collect()?;
    for mut out in shuffle.sources() {
        (0..records * count)
            .try_for_each(|number| out.send_to(TaskId::new((number % count) as usize), &number))?;
    }
    assert_eq!(shuffle.finish_round_with(records, combine::sum)?, records * count);
    assert_eq!(shuffle.take_states()[0].1.len() as u64, records * count);
    for mut out in shuffle.sources() {
        (0..records).try_for_each(|number| out.send_to(plan.first(), &number))?;
    }
    shuffle.end();
    let expected = if group.is_root() { records * count } else { 0 };
    Ok(Box::new(move || shuffle.finish().map(|targets| assert_eq!(targets[0].1.len() as u64, expected))))
}

/// All ranks take the same steps, each on the group that it is in. With a `culprit`, that rank skips
/// a call.
fn program(net: &Network, seed: u64, culprit: Option<Rank>) -> Result<()> {
    let (mut shape, mut own) =
        (Rng::with_seed(seed), Rng::with_seed(seed ^ (net.rank().index() as u64 + 1) << 32));
    let mut unfinished = Vec::<Rest>::new();
    let steps = shape.usize(1..6);
    let fateful = shape.usize(..steps);
    for step in 0..steps {
        let mut order = Vec::from_iter(ranks(net));
        if shape.bool() {
            shape.shuffle(&mut order);
        }
        let (size, idle) = (shape.usize(2..=net.ranks().max(2)), shape.usize(..4));
        let at = order.iter().position(|&rank| rank == net.rank()).unwrap() / size;
        let group = net.select(order.chunks(size).nth(at).unwrap().iter().copied())?.unwrap();
        let mut choice = Rng::with_seed(shape.u64(..) ^ at as u64);
        work(Duration::from_micros(own.u64(..2) * own.u64(..3000)));
        if culprit.is_some() && step == fateful {
            let group = if net.ranks() % size == 1 { net } else { &group };
            let mut choice = Rng::with_seed(seed);
            let root = Rank::new(choice.usize(..group.ranks()));
            match choice.u8(..3) {
                _ if culprit == Some(net.rank()) => {}
                0 => drop(group.broadcast(root, Some(1_i8))?),
                1 => drop(group.gather(root, 1_i8)?),
                _ => drop(group.allreduce(1_i8, combine::sum)?),
            }
        }
        let (root, scale) = (Rank::new(choice.usize(..group.ranks())), choice.usize(..8) << choice.u8(..9));
        match choice.u8(..12) {
            _ if at == idle => {}
            0 | 1 => every_call(&group, root, scale / 4, own.bool())?,
            2 | 3 => calls_of_one_length(&group, root, scale)?,
            4 | 5 => calls_of_unequal_lengths(&group, root, scale / 2)?,
            6 | 7 => unfinished.push(sum_later(&group)?),
            8 | 9 => unfinished.push(shuffle_later(&group, scale as u64 / 4)?),
            _ => WORK[choice.usize(..WORK.len() - 1)](&group)?,
        }
    }
    own.shuffle(&mut unfinished);
    unfinished.into_iter().try_for_each(|rest| rest())
}

fn simulation(seed: u64) -> (Simulation, usize) {
    let mut random = Rng::with_seed(!seed);
    let ranks = if random.u8(..10) == 0 { random.usize(7..11) } else { random.usize(2..7) };
    let settings = Settings::new().ranks(ranks).buffer_size(random.usize(256..700) << (3 * random.u8(..2)));
    let simulation = Simulation::new(settings.memory(1 << random.u8(20..23)).relay_above(random.usize(..7)));
    (
        simulation
            .ranks_per_host(random.usize(1..5))
            .slow_down(Rank::new(random.usize(..ranks)), random.u32(1..10)),
        ranks,
    )
}

#[test]
fn random_programs_of_groups_give_every_result() {
    for seed in seeds(500) {
        simulation(seed).0.run(seed, |net| program(net, seed, None)).unwrap();
    }
}

#[test]
fn one_that_skips_a_call_anywhere_fails_with_a_line_of_the_program() {
    for seed in seeds(500).filter(|seed| seed % 4 == 0) {
        let (simulation, ranks) = simulation(seed);
        let culprit = Rank::new(seed as usize / 4 % ranks);
        let outcome = simulation.run(seed, |net| program(net, seed, Some(culprit)));
        let error = outcome.err().unwrap_or_else(|| panic!("seed {seed} did not fail"));
        let is_named = error.first().kind != rankflow::ErrorKind::Panic
            && ["tests/groups/", " at line "].iter().any(|place| error.to_string().contains(place));
        assert!(is_named, "{error}");
    }
}
