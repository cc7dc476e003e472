//! Kernels on an R-MAT graph.

use rankflow::pipeline::{Cached, Pipeline};
use rankflow::{Batch, Network, Partition, Record, Result};

use crate::{measure, mix, own_part};

const DEGREE: u64 = 16;
const ROUNDS: usize = 20;

fn edge(number: u64, scale: u32) -> (u32, u32) {
    let (mut from, mut to) = (0, 0);
    for lot in (0..scale.into()).map(|level: u64| mix(number * 32 + level) % 100) {
        (from, to) = (from << 1 | u32::from(lot >= 76), to << 1 | u32::from(matches!(lot, 57..76 | 95..)));
    }
    let scrambled = |vertex: u32| {
        let vertex = vertex.wrapping_mul(0x9e37_79b1) % (1 << scale);
        vertex ^ vertex >> (scale / 2)
    };
    (scrambled(from), scrambled(to))
}

fn lists(net: &Network, scale: u32) -> Result<Cached<(u32, Vec<u32>)>> {
    let edges =
        Pipeline::new(net).generate(|_| own_part(net, DEGREE << scale)).map(|number| edge(number, scale));
    let distinct = edges.filter(|(from, to)| from != to).distinct();
    distinct.group_by_key(|_, targets| Vec::from_iter(targets)).cache().run()
}

pub(crate) fn pagerank(net: &Network, scale: u32) -> Result<()> {
    let lists = lists(net, scale)?;
    let work = || {
        let mut scores = lists.stream().map_values(|_| 1.0).cache().run()?;
        for _ in 0..ROUNDS {
            let shares = lists.stream().join(scores.stream()).flat_map(|(_, (targets, score))| {
                let share = score / targets.len() as f64;
                targets.into_iter().map(move |target| (target, share))
            });
            let next =
                shares.reduce_by_key(|a, b| a + b).map_values(|sum| 0.15 + 0.85 * sum).cache().run()?;
            scores = next;
        }
        let mut checksum = 0;
        scores
            .stream()
            .for_each(|(vertex, score)| checksum += (score * 1000.0 + 0.4321) as u64 * u64::from(vertex))
            .run()?;
        Ok(checksum)
    };
    measure(net, work, Ok)
}

pub(crate) fn search(net: &Network, scale: u32) -> Result<()> {
    let lists = lists(net, scale)?;
    let work = || {
        let start = || Pipeline::new(net).iter([(0_u32, ())]).partition_by_key().cache().run();
        let (mut frontier, mut seen, mut checksum) = (start()?, start()?, 0);
        for level in 1.. {
            let reached = frontier.stream().join(lists.stream()).flat_map(|(_, ((), targets))| targets);
            let distinct = reached.map(|vertex| (vertex, ())).reduce_by_key(|(), ()| ());
            let next = distinct.anti_join(seen.stream()).cache().run()?;
            let all = seen.stream().union(next.stream()).cache();
            let add = next.stream().for_each(|(vertex, ())| checksum += level * u64::from(vertex));
            let ((all, ()), found) = all.and(add).and(next.stream().count()).run()?;
            if found == 0 {
                break;
            }
            (frontier, seen) = (next, all);
        }
        Ok(checksum)
    };
    measure(net, work, Ok)
}

#[derive(Clone, Copy, Record)]
enum Message {
    /// Make the wedges of an edge, which is that one in its vertex's list.
    Edge { vertex: u32, position: u32 },
    /// Is there such an edge?
    Wedge { middle: u32, last: u32 },
}

pub(crate) fn triangles(net: &Network, scale: u32) -> Result<()> {
    let (plan, ranks, here) = (net.plan(net.ranks())?, net.ranks() as u32, net.rank().index() as u32);
    let mut lists = vec![Vec::new(); (1 << scale) / ranks as usize + 1];
    for (from, to) in (0..DEGREE << scale).map(|number| edge(number, scale)) {
        if from != to && from.min(to) % ranks == here {
            lists[(from.min(to) / ranks) as usize].push(from.max(to));
        }
    }
    for list in &mut lists {
        list.sort_unstable();
        list.dedup();
    }
    let owner = |(Message::Edge { vertex, .. } | Message::Wedge { middle: vertex, .. }): &Message| {
        (vertex % ranks) as usize
    };
    let work = || {
        net.scope(|scope| {
            let messages = Partition::between(scope, &plan, &plan).by(owner);
            let mut messages = messages.feedback(
                |_| 0,
                |found, batch: Batch<Message>, again| {
                    batch.into_iter().try_for_each(|message| match message {
                        Message::Edge { vertex, position } => {
                            let rest = &lists[(vertex / ranks) as usize][position as usize..];
                            rest[1..]
                                .iter()
                                .try_for_each(|&last| again.send(&Message::Wedge { middle: rest[0], last }))
                        }
                        Message::Wedge { middle, last } => {
                            *found +=
                                u64::from(lists[(middle / ranks) as usize].binary_search(&last).is_ok());
                            Ok(())
                        }
                    })
                },
            )?;
            for mut out in messages.sources() {
                for (vertex, list) in (here..).step_by(ranks as usize).zip(&lists) {
                    out.send_all((0..list.len() as u32).map(|position| Message::Edge { vertex, position }))?;
                }
            }
            Ok(messages.finish()?[0].1)
        })
    };
    measure(net, work, Ok)
}
