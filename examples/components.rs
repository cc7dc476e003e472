//! The connected components of a graph, on a disjoint set.

use std::path::PathBuf;
use std::process::ExitCode;

use rankflow::containers::DisjointSet;

/// Counts the connected components of an undirected graph, and the vertices of the largest.
#[derive(clap::Parser)]
struct Args {
    /// An edge list: two vertex numbers a line, and comments after `#`
    file: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn main() -> ExitCode {
    rankflow_examples::run(|net, args: Args| {
        let sets = DisjointSet::<u64>::new(net)?;
        let edges = rankflow_examples::edge_list(&args.file).open(net, net.plan(net.ranks())?)?;
        edges.for_each(|_task, [one, other]| sets.union(&one, &other))?;

        let sizes = sets.sizes()?;
        let (components, largest) = (sizes.len()?, sizes.top(1)?.first().map_or(0, |largest| largest.1));
        if net.is_root() && args.json {
            println!("{}", serde_json::json!({ "components": components, "largest": largest }));
        } else if net.is_root() {
            println!("components: {components}\nlargest: {largest}");
        }
        Ok(())
    })
}
