//! PageRank: a join and a keyed sum for each round, over lists of links that are read once and cached.

use std::ops::Add;
use std::path::PathBuf;
use std::process::ExitCode;

use rankflow::combine::RepeatableSum;
use rankflow::pipeline::{Cached, Pipeline};
use rankflow::{Error, Result};

/// Prints the vertices with the highest scores. All scores add up to 1, and have the same bits on any
/// number of ranks.
#[derive(clap::Parser)]
struct Args {
    /// An edge list: two vertex numbers a line, and comments after `#`. An edge counts once
    file: PathBuf,
    /// How many rounds to run
    #[arg(long, default_value_t = 20)]
    rounds: usize,
    /// The odds of following a link, and not jumping to any vertex
    #[arg(long, default_value_t = 0.85)]
    damping: f64,
    /// How many vertices to print
    #[arg(long, default_value_t = 10)]
    top: usize,
}

type Lists = Cached<(u64, Vec<u64>)>;
type Scores = Cached<(u64, f64)>;

fn main() -> ExitCode {
    rankflow_examples::run(|net, Args { file, rounds, damping, top }| {
        if !(0.0..=1.0).contains(&damping) {
            return Err(Error::msg(format!("--damping must be from 0 to 1, not {damping}")));
        }
        // A vertex that links to none has a list too.
        let links = Pipeline::new(net)
            .read(rankflow_examples::edge_list(&file))
            .flat_map(|[from, to]| [(from, Some(to)), (to, None)]);
        let lists: Lists =
            links.distinct().group_by_key(|_, links| links.flatten().collect()).cache().run()?;
        let vertices = lists.stream().count().run()? as f64;

        let mut scores = lists.stream().map_values(|_| 1.0 / vertices).cache().run()?;
        for _ in 0..rounds {
            scores = round(&lists, &scores, damping, vertices)?;
        }
        let best = scores.stream().top_k(top, |a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        best.try_for_each(|(vertex, score)| net.println(format_args!("{vertex}\t{score}"))).run()
    })
}

fn round(lists: &Lists, scores: &Scores, damping: f64, vertices: f64) -> Result<Scores> {
    let shares = lists.stream().join(scores.stream()).flat_map(|(vertex, (links, score))| {
        let share = RepeatableSum::new(damping * score / links.len() as f64);
        links.into_iter().map(move |link| (link, share)).chain([(vertex, RepeatableSum::default())])
    });
    let sums = shares.reduce_by_key(Add::add).cache().run()?;

    // What did not go down a link is spread evenly.
    let followed = sums.stream().values().reduce(Add::add).run()?.unwrap_or_default();
    let jump = (1.0 - followed.value()).max(0.0) / vertices;
    sums.stream().map_values(|sum| sum.value() + jump).cache().run()
}
