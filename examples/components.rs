//! The connected components of a graph, by a union-find whose steps are records that are fed back.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::ExitCode;

use rankflow::{Batch, Network, Partition, Result, TaskId, Tasks, combine, reduce};

/// Counts the connected components of an undirected graph, and the vertices of the largest.
#[derive(clap::Parser)]
struct Args {
    /// An edge list: two vertex numbers a line, and comments after `#`
    file: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// The parent of each of a task's vertices. A root is its own.
type Forest = HashMap<u64, u64>;

fn main() -> ExitCode {
    rankflow_examples::run(|net, args: Args| {
        let plan = net.plan(net.ranks())?;
        let forests = link(net, &plan, &args)?;
        let summaries = measure(net, &plan, &forests)?
            .into_iter()
            .map(|(task, sizes)| (task, [sizes.len() as u64, sizes.into_values().max().unwrap_or(0)]));
        let merge = |a: [u64; 2], b: [u64; 2]| [combine::sum(a[0], b[0]), combine::max(a[1], b[1])];
        match reduce(net, &plan, plan.first(), summaries, merge)? {
            Some([components, largest]) if args.json => {
                println!("{}", serde_json::json!({ "components": components, "largest": largest }));
            }
            Some([components, largest]) => println!("components: {components}\nlargest: {largest}"),
            None => {}
        }
        Ok(())
    })
}

/// A parent comes before its children in this order. It is random, which keeps the trees shallow.
fn priority(vertex: u64) -> (u64, u64) {
    (fastrand::Rng::with_seed(vertex).u64(..), vertex)
}

/// Builds a tree for each component. The record `[a, b]` tells the task of `a` that it is joined to `b`.
fn link(net: &Network, plan: &Tasks, args: &Args) -> Result<HashMap<TaskId, Forest>> {
    let mut joins = Partition::between(net, plan, plan).by_key(|&[vertex, _]: &[u64; 2]| vertex).feedback(
        |_task| Forest::new(),
        |forest, joins: Batch<[u64; 2]>, again| {
            for [vertex, other] in joins {
                let parent = forest.entry(vertex).or_insert(vertex);
                // The earlier of the two becomes the parent, and the later must be joined to it.
                let [early, late] =
                    if priority(other) < priority(*parent) { [other, *parent] } else { [*parent, other] };
                *parent = early;
                if late != vertex && late != early {
                    again.send(&[late, early])?;
                }
            }
            Ok(())
        },
    )?;
    let edges = rankflow_examples::edge_list(&args.file).open(net, plan)?;
    edges.for_each(|task, [a, b]| joins.send_all(task, [[a, b], [b, b]]))?;
    Ok(joins.finish()?.into_iter().collect())
}

/// The size of each root's tree: every vertex is passed up until it reaches its root.
fn measure(
    net: &Network,
    plan: &Tasks,
    forests: &HashMap<TaskId, Forest>,
) -> Result<Vec<(TaskId, HashMap<u64, u64>)>> {
    net.scope(|scope| {
        let mut climbers = Partition::between(scope, plan, plan).feedback(
            |_task| HashMap::new(),
            |sizes, vertices: Batch<u64>, again| {
                let forest = &forests[&again.task()];
                for vertex in vertices {
                    match forest[&vertex] {
                        root if root == vertex => *sizes.entry(root).or_default() += 1,
                        parent => again.send(&parent)?,
                    }
                }
                Ok(())
            },
        )?;
        for task in plan.local() {
            let mut parents = Vec::from_iter(forests[&task].values().copied());
            // What is sent must not depend on a hash table's order, or a simulation cannot be replayed.
            parents.sort_unstable();
            climbers.send_slice(task, &parents)?;
        }
        climbers.finish()
    })
}
