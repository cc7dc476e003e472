//! A breadth-first search of a random graph: one partition, used for round after round.

use std::process::ExitCode;

use rankflow::{Batch, Partition, TaskId, combine};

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
    /// The indexes of the vertices that were first reached in this round.
    frontier: Vec<usize>,
}

fn main() -> ExitCode {
    rankflow_examples::run(|net, Args { vertices, degree }| {
        // Vertex `v` belongs to task `v % tasks`, where it has the index `v / tasks`.
        let (plan, tasks) = (net.plan(net.ranks())?, net.ranks());
        let owner = |vertex: u32| TaskId::new(vertex as usize % tasks);
        let neighbours = |vertex| {
            let mut random = fastrand::Rng::with_seed(u64::from(vertex));
            (0..degree).map(|_| random.u32(..vertices)).collect()
        };
        let adjacency: Vec<Vec<u32>> =
            (net.rank().index() as u32..vertices).step_by(tasks).map(neighbours).collect();

        let start = |_task| Search { seen: vec![false; adjacency.len()], frontier: Vec::new() };
        let mut visits =
            Partition::between(net, &plan, &plan).fold(start, move |search, visited: Batch<u32>| {
                for index in visited.iter().map(|&vertex| vertex as usize / tasks) {
                    if !std::mem::replace(&mut search.seen[index], true) {
                        search.frontier.push(index);
                    }
                }
            })?;

        if net.is_root() {
            visits.send_to(plan.first(), owner(0), &0)?;
        }
        visits.finish_round()?;
        for distance in 0.. {
            let frontier = visits.with_states(|_task, search| std::mem::take(&mut search.frontier)).concat();
            for mut out in visits.sources() {
                for vertex in frontier.iter().flat_map(|&index| &adjacency[index]) {
                    out.send_to(owner(*vertex), vertex)?;
                }
            }
            match visits.finish_round_with(frontier.len(), combine::sum)? {
                0 => break,
                reached if net.is_root() => println!("distance {distance}: {reached} vertices"),
                _ => {}
            }
        }
        visits.finish().map(drop)
    })
}
