//! Graph500's breadth-first search, on two arrays.

mod check;
mod generator;

use std::cell::{Cell, RefCell};
use std::process::ExitCode;

use rankflow::containers::Array;
use rankflow::{Network, Record, Result, combine};

/// Searches a generated graph from random roots, checks each tree, and prints the traversed edges per second.
#[derive(clap::Parser)]
struct Args {
    /// The graph has 2^scale vertices
    #[arg(long, default_value_t = 16, value_parser = clap::value_parser!(u32).range(1..32))]
    scale: u32,
    /// Edges for each vertex
    #[arg(long, default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..))]
    edge_factor: u16,
    /// How many searches
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..))]
    searches: u16,
}

/// How a search has come to a vertex.
#[derive(Clone, Copy, Record)]
struct Visit {
    parent: u32,
    level: u32,
}

impl Visit {
    const NONE: Self = Self { parent: u32::MAX, level: u32::MAX };

    fn is_reached(self) -> bool {
        self.parent != Self::NONE.parent
    }
}

fn main() -> ExitCode {
    rankflow_examples::run(|net, args: Args| {
        let graph = generate(net, &args)?;
        let roots = pick_roots(&graph, args.searches.into())?;
        let tree = Array::cyclic(net, graph.len(), |_| Visit::NONE)?;
        let mut seconds_per_edge = 0.0;
        graph.with_local(|lists| {
            for &root in &roots {
                let start = net.now();
                let levels = search(net, &tree, lists, root)?;
                let seconds = (net.now() - start).as_secs_f64();
                check::check(&tree, lists, root)?;

                let ends = tree.with_local(|visits| {
                    Ok(visits
                        .iter()
                        .zip(lists)
                        .filter(|(visit, _)| visit.is_reached())
                        .map(|(_, list)| list.len())
                        .sum::<usize>())
                })?;
                let edges = net.allreduce(ends, combine::sum)? / 2;
                seconds_per_edge += seconds / edges as f64;
                if net.is_root() {
                    println!("root {root}: {edges} edges, and by level {levels:?} vertices");
                }
            }
            Ok(())
        })?;
        if net.is_root() {
            println!(
                "{:.3e} traversed edges per second (harmonic mean)",
                roots.len() as f64 / seconds_per_edge
            );
        }
        Ok(())
    })
}

/// The neighbours of each vertex.
fn generate(net: &Network, args: &Args) -> Result<Array<Vec<u32>>> {
    let graph = Array::cyclic(net, 1 << args.scale, |_| Vec::new())?;
    let link = graph.updater::<u32>(net, Vec::push)?;
    for number in (net.rank().index() as u64..u64::from(args.edge_factor) << args.scale).step_by(net.ranks())
    {
        let [one, other] = generator::edge(args.scale, number);
        link.update(one as usize, &other)?;
        link.update(other as usize, &one)?;
    }
    net.quiet().map(|()| graph)
}

/// Random vertices with an edge to another, the same on every rank.
fn pick_roots(graph: &Array<Vec<u32>>, count: usize) -> Result<Vec<u32>> {
    let order = |(vertex, list): &(usize, Vec<u32>)| {
        (
            list.iter().all(|&other| other as usize == *vertex),
            fastrand::Rng::with_seed(*vertex as u64).u64(..),
        )
    };
    let first = graph.top_by(count, |one, other| order(one).cmp(&order(other)))?;
    Ok(first.iter().filter(|entry| !order(entry).0).map(|entry| entry.0 as u32).collect())
}

/// Fills `tree`, and gives the number of vertices on each level.
fn search(net: &Network, tree: &Array<Visit>, lists: &[Vec<u32>], root: u32) -> Result<Vec<usize>> {
    tree.with_local_mut(|visits| {
        visits.fill(Visit::NONE);
        Ok(())
    })?;
    let (level, reached, mut levels) = (Cell::new(0), RefCell::new(Vec::new()), Vec::new());
    net.scope(|scope| {
        let reach = tree.try_updater::<u32>(scope, |vertex, visit, parent, _| {
            if !visit.is_reached() {
                *visit = Visit { parent, level: level.get() };
                reached.borrow_mut().push(vertex as u32);
            }
            Ok(())
        })?;
        reach.update(root as usize, &root)?;
        loop {
            net.quiet()?;
            let frontier = reached.take();
            match net.allreduce(frontier.len(), combine::sum)? {
                0 => return Ok(levels),
                count => levels.push(count),
            }
            level.update(|level| level + 1);
            for vertex in frontier {
                for &neighbour in &lists[vertex as usize / net.ranks()] {
                    reach.update(neighbour as usize, &vertex)?;
                }
            }
        }
    })
}
