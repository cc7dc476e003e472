//! A breadth-first search of a random graph: one partition, used for round after round.

use std::process::ExitCode;

use rankflow::{Batch, Partition, TaskId, allreduce_ranks, combine};

/// Searches a generated graph from vertex 0, and prints how many vertices are at each distance.
#[derive(clap::Parser)]
struct Args {
    /// How many vertices
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(1..))]
    vertices: u32,
    /// How many edges leave each vertex
    #[arg(long, default_value_t = 4)]
    degree: u8,
}

/// What one task knows of the search.
struct Search {
    seen: Vec<bool>,
    /// The neighbours of the vertices that were first reached in this round.
    frontier: Vec<u32>,
    reached: u64,
}

fn main() -> ExitCode {
    rankflow_examples::run(|net, Args { vertices, degree }| {
        // Vertex `v` belongs to task `v % tasks`, where it has the index `v / tasks`.
        let (plan, tasks) = (net.plan(net.ranks())?, net.ranks());
        let task = TaskId::new(net.rank().index());
        let neighbours = |vertex| {
            let mut random = fastrand::Rng::with_seed(u64::from(vertex));
            (0..degree).map(|_| random.u32(..vertices)).collect()
        };
        let adjacency: Vec<Vec<u32>> =
            (task.index() as u32..vertices).step_by(tasks).map(neighbours).collect();

        net.scope(|scope| {
            let start =
                |_task| Search { seen: vec![false; adjacency.len()], frontier: Vec::new(), reached: 0 };
            let mut visits = Partition::between(scope, &plan, &plan)
                .by(|&vertex: &u32| vertex as usize % tasks)
                .fold(start, |search, visited: Batch<u32>| {
                    for index in visited.iter().map(|&vertex| vertex as usize / tasks) {
                        if !std::mem::replace(&mut search.seen[index], true) {
                            search.frontier.extend(&adjacency[index]);
                            search.reached += 1;
                        }
                    }
                })?;

            let mut frontier = if net.is_root() { vec![0] } else { Vec::new() };
            for distance in 0.. {
                visits.send_all(task, frontier.drain(..))?;
                visits.finish_round()?;
                let mut reached = 0;
                for (_task, mut search) in visits.states() {
                    frontier.append(&mut search.frontier);
                    reached += std::mem::take(&mut search.reached);
                }
                match allreduce_ranks(net, reached, combine::sum)? {
                    0 => break,
                    reached if net.is_root() => println!("distance {distance}: {reached} vertices"),
                    _ => {}
                }
            }
            visits.finish().map(drop)
        })
    })
}
