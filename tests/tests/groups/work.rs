//! Everything that runs on a network runs on a group.

use rankflow::cluster::Cluster;
use rankflow::files::{Sink, Source, TextLines};
use rankflow::pipeline::Pipeline;
use rankflow::sim::Simulation;
use rankflow::{Channel, ErrorKind, Network, Partition, Rank, Result, Settings, TaskId, combine};
use rankflow_tests::on_every_transport;

use crate::calls::every_call;
use crate::ranks;

fn shuffle(net: &Network) -> Result<()> {
    let plan = net.plan(5)?;
    let mut shuffle = Partition::<u64>::between(net, &plan, &plan).collect()?;
    for mut out in shuffle.sources() {
        (0..1000).try_for_each(|number| out.send_to(TaskId::new(number as usize % 5), &number))?;
    }
    for (task, mut numbers) in shuffle.finish()? {
        numbers.sort_unstable();
        assert!(
            numbers.into_iter().eq((task.index() as u64..1000).step_by(5).flat_map(|number| [number; 5]))
        );
    }
    Ok(())
}

fn ring(net: &Network) -> Result<()> {
    let [next, previous] =
        [1, net.ranks() - 1].map(|step| Rank::new((net.rank().index() + step) % net.ranks()));
    let channel = Channel::<Rank>::open(net)?;
    channel.send(next, &net.world_rank(net.rank()))?;
    assert_eq!(channel.recv_any()?, (previous, net.world_rank(previous)));
    Ok(())
}

fn pipeline(net: &Network) -> Result<()> {
    let counts = Pipeline::new(net).iter(0..3000_u64).map(|number| number % 3).counts();
    assert_eq!(counts.filter(|&(_, count)| count == 1000).count().run()?, 3);
    Ok(())
}

fn farm(net: &Network) -> Result<()> {
    let mut cluster = Cluster::new(net)?;
    let square = cluster.job(|number: u64| Ok(number * number));
    let Some(mut root) = cluster.listen()? else { return Ok(()) };
    assert!(root.map(square, 0..200)?.into_iter().eq((0..200).map(|number| number * number)));
    assert_eq!(root.jobs_per_rank().len(), net.ranks());
    Ok(())
}

fn calls(net: &Network) -> Result<()> {
    ranks(net).try_for_each(|root| every_call(net, root, 5, true))
}

pub(crate) const WORK: [fn(&Network) -> Result<()>; 5] = [shuffle, ring, pipeline, farm, calls];

#[test]
fn a_group_works_while_the_other_ranks_do_something_else() {
    on_every_transport(|lab| {
        lab.run(4, |net| {
            let (half, side) = (net.split(|rank| rank.index() % 2)?, net.rank().index() % 2);
            assert_eq!((half.ranks(), half.rank().index()), (2, net.rank().index() / 2));
            (0..WORK.len() + side).try_for_each(|turn| WORK[(turn + 2 * side) % WORK.len()](&half))?;
            WORK.iter().try_for_each(|work| work(&half.world()))
        })
    });
}

#[test]
fn a_key_that_only_each_rank_knows_splits_as_in_mpi() {
    on_every_transport(|lab| {
        lab.run(4, |net| {
            let is_last = net.rank().index() == 3;
            let side = net.split(|_| if is_last { "last" } else { "rest" })?;
            assert_eq!(side.allreduce(1, combine::sum)?, if is_last { 1 } else { 3 });
            assert_eq!(side.group_rank(Rank::new(3)), is_last.then_some(Rank::ROOT));
            Ok(())
        })
    });
}

#[test]
fn or_while_they_have_returned() {
    on_every_transport(|lab| {
        lab.run(4, |net| {
            let Some(group) = net.select([3, 1, 2].map(Rank::new))? else { return Ok(()) };
            assert_eq!(group.is_root(), net.rank().index() == 3);
            WORK.iter().try_for_each(|work| work(&group))
        })
    });
}

#[test]
fn a_busy_rank_with_messages_waiting_does_not_hold_up_a_group_without_it() {
    let (group_is_done, busy) = (std::sync::Barrier::new(2), Rank::new(2));
    let program = |net: &Network| {
        let channel = Channel::<u64>::open(net)?;
        let Some(pair) = net.select([0, 1].map(Rank::new))? else {
            group_is_done.wait();
            return (0..70).try_for_each(|_| channel.recv(Rank::ROOT).map(drop));
        };
        (0..if net.is_root() { 70 } else { 0 }).try_for_each(|number| channel.send(busy, &number))?;
        pair.barrier().and_then(|()| shuffle(&pair))?;
        net.is_root().then(|| group_is_done.wait());
        Ok(())
    };
    rankflow_tests::on_threads(|lab| lab.run_with(Settings::new(), 3, program));
}

#[test]
fn rows_columns_and_their_own_subgroups_overlap() {
    let program = |net: &Network| {
        let (row, column) = (net.split(|rank| rank.index() / 4)?, net.split(|rank| rank.index() % 4)?);
        let (pair, here) = (row.split(|rank| rank.index() / 2)?, net.rank().index());
        assert_eq!(column.allgather(here)?, [0, 4, 8].map(|first| first + here % 4));
        assert_eq!(pair.allreduce(here, combine::sum)?, 2 * (here & !1) + 1);
        assert_eq!(row.hosts().concat(), Vec::from_iter(ranks(&row)));
        WORK.iter().try_for_each(|work| [&row, &column, &pair].into_iter().try_for_each(work))
    };
    Simulation::new(Settings::new().ranks(12).relay_above(4)).ranks_per_host(5).check(0..3, program).unwrap();
}

#[test]
fn each_group_reads_and_writes_its_own_files() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str, side: usize| folder.path().join(format!("{name}-{side}"));
    let text = |side: usize| String::from_iter((0..5000).map(|line| format!("{side} {line}\n")));
    (0..2).for_each(|side| std::fs::write(path("in", side), text(side)).unwrap());
    let copy = |net: &Network| {
        let (half, side) = (net.split(|rank| rank.index() / 3)?, net.rank().index() / 3);
        let lines = Pipeline::new(&half).read(Source::file(TextLines::new(), path("in", side)));
        lines.write(Sink::file(TextLines::new(), path("out", side))).run().map(drop)
    };
    rankflow::try_run(Settings::new().ranks(5), copy).unwrap();
    (0..2).for_each(|side| assert!(std::fs::read_to_string(path("out", side)).unwrap() == text(side)));
}

#[test]
fn a_group_that_cannot_be_is_an_error_at_the_call() {
    let program = |net: &Network| {
        let (alone, plan) = (net.split(|rank| rank)?, net.plan(2)?);
        for (error, cause) in [
            (net.select([0, 0].map(Rank::new)).err(), "rank 0 is selected twice"),
            (net.select([Rank::new(2)]).err(), "there is no rank 2"),
            (net.split(|_| fastrand::u64(..)).err(), "not equal to itself"),
            (alone.broadcast(Rank::new(1), Some(1)).err(), "which numbers its own from 0 to 0"),
            (Partition::<u8>::between(&alone, &plan, &plan).collect().err(), "another group's plan"),
        ] {
            assert!(
                error.as_ref().is_some_and(
                    |error| error.kind() == ErrorKind::Usage && error.to_string().contains(cause)
                ),
                "{error:?}"
            );
        }
        net.barrier()
    };
    rankflow::try_run(Settings::new().ranks(2), program).unwrap();
}

#[test]
fn the_profile_keeps_the_work_of_two_groups_apart() {
    let folder = tempfile::tempdir().unwrap();
    let program = |net: &Network| shuffle(&net.split(|rank| rank.index() / 2)?);
    rankflow::try_run(Settings::new().ranks(4).profile(folder.path()), program).unwrap();
    let profile = std::fs::read_to_string(folder.path().join("profile.json")).unwrap();
    let profile: serde_json::Value = serde_json::from_str(&profile).unwrap();
    let operations = profile["operations"].as_array().unwrap().iter().map(ToString::to_string);
    let shuffles: Vec<_> = operations.filter(|operation| operation.contains("partition")).collect();
    assert_eq!(shuffles.len(), 2, "{shuffles:?}");
    for group in ["on ranks 0-1", "on ranks 2-3"] {
        assert!(shuffles.iter().any(|shuffle| shuffle.contains(group)), "{shuffles:?}");
    }
}
