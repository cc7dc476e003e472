//! Counting triangles: each vertex asks for the lists of its neighbours.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::rc::Rc;

use rankflow::containers::{Counter, MultiMap};
use rankflow::{Network, Result, combine};

/// Counts the triangles of an undirected graph. Loops and repeated edges do not count.
#[derive(clap::Parser)]
struct Args {
    /// An edge list: two vertex numbers a line, and comments after `#`
    file: PathBuf,
}

fn main() -> ExitCode {
    rankflow_examples::run(|net, args: Args| {
        let (busier, mut triangles) = (busier_neighbours(net, &args.file)?, 0);
        let mut lookups = busier.lookups(|own: Rc<[u64]>, theirs: Vec<u64>| {
            triangles += count_common(&own, &theirs);
            Ok(())
        });
        busier.for_each(|_, list| {
            let own = Rc::<[u64]>::from(list);
            list.iter().try_for_each(|neighbour| lookups.ask(neighbour, own.clone()))
        })?;
        lookups.finish()?;

        let triangles = net.allreduce(triangles, combine::sum)?;
        if net.is_root() {
            println!("triangles: {triangles}");
        }
        Ok(())
    })
}

/// Each vertex's neighbours that have more edges than it has, in order. So a triangle is found once, and
/// lists are short.
fn busier_neighbours(net: &Network, file: &Path) -> Result<MultiMap<u64, u64>> {
    let (degrees, all) = (Counter::<u64>::new(net)?, MultiMap::<u64, u64>::new(net)?);
    rankflow_examples::edge_list(file).open(net, net.plan(net.ranks())?)?.for_each(
        |_task, [one, other]| {
            all.insert(&one, &other)?;
            all.insert(&other, &one)
        },
    )?;
    all.for_each_mut(|vertex, list| {
        list.sort_unstable();
        list.dedup();
        degrees.add(vertex, list.len() as u64)
    })?;

    // Answers come in the order asked, so the new lists are in order too.
    let busier = MultiMap::new(net)?;
    let mut lookups = degrees.lookups(|(own, vertex, other), theirs| {
        if (own, vertex) < (theirs, other) { busier.insert(&vertex, &other) } else { Ok(()) }
    });
    all.for_each(|&vertex, list| {
        list.iter().try_for_each(|other| lookups.ask(other, (list.len() as u64, vertex, *other)))
    })?;
    lookups.finish()?;
    net.quiet().map(|()| busier)
}

fn count_common(one: &[u64], other: &[u64]) -> u64 {
    let (mut here, mut there, mut common) = (0, 0, 0);
    while let (Some(first), Some(second)) = (one.get(here), other.get(there)) {
        common += u64::from(first == second);
        here += usize::from(first <= second);
        there += usize::from(second <= first);
    }
    common
}
