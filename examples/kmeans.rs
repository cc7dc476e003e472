//! k-means: one small job for each iteration, over points that are read once and cached.

use std::cmp::Ordering;
use std::path::PathBuf;
use std::process::ExitCode;

use rankflow::files::{Csv, Source};
use rankflow::pipeline::{Cached, Pipeline};
use rankflow::{Error, Result};
use rankflow_examples::Checkpointing;

/// Clusters points, and prints each cluster's size and centre, in the order of the centres. For a
/// given number of tasks, the result is the same on any number of ranks.
#[derive(clap::Parser)]
struct Args {
    /// A table with a header, and a point in each row. Without it, points are generated
    file: Option<PathBuf>,
    /// How many clusters to find
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..))]
    clusters: u16,
    /// The most iterations; it stops earlier if no centre moves
    #[arg(long, default_value_t = 100)]
    iterations: usize,
    /// How many tasks share the points
    #[arg(long, default_value_t = 8)]
    tasks: usize,
    #[command(flatten)]
    checkpointing: Checkpointing,
}

type Point = Vec<f64>;

fn main() -> ExitCode {
    rankflow_examples::run(|net, Args { file, clusters, iterations, tasks, checkpointing }| {
        let pipeline = checkpointing.of(Pipeline::with_tasks(net, tasks)?)?;
        let points = match file {
            Some(file) => pipeline.read(Source::new(Csv::<Point>::new(), [file])).try_map(finite).boxed(),
            None => pipeline.iter(0..100_000).map(generated).boxed(),
        };
        let points = points.cache().run()?;

        let (mut centres, mut sizes, mut done) = (first_centres(&points, clusters)?, Vec::new(), 0);
        let mut rounds = pipeline.rounds()?;
        if let Some(saved) = rounds.saved("state")? {
            (centres, sizes, done) = saved;
        }
        for iteration in done..iterations.max(1) {
            // For each centre, how many points are nearest to it, and their sum.
            let nothing = vec![(0_u64, vec![0.0; centres[0].len()]); centres.len()];
            let assign =
                |totals: &mut Vec<_>, point| add(&mut totals[nearest(&centres, &point).0], (1, point));
            let merge = |mut left: Vec<_>, right| {
                left.iter_mut().zip(right).for_each(|(total, more)| add(total, more));
                left
            };
            let totals = points.stream().fold(nothing, assign, merge).run()?;

            let before = centres.clone();
            for (centre, (size, sum)) in centres.iter_mut().zip(&totals).filter(|(_, total)| total.0 > 0) {
                *centre = sum.iter().map(|sum| sum / *size as f64).collect();
            }
            sizes = totals.into_iter().map(|(size, _)| size).collect();
            if centres == before {
                break;
            }
            rounds.end(|state| state.save("state", &(centres.clone(), sizes.clone(), iteration + 1)))?;
        }
        if net.is_root() {
            // The order in which they were drawn depends on where the file was cut.
            let mut clusters: Vec<_> = sizes.iter().zip(&centres).collect();
            clusters.sort_by(|a, b| a.1.partial_cmp(b.1).unwrap_or(Ordering::Equal));
            clusters.iter().for_each(|(size, centre)| println!("{size}\t{centre:?}"));
        }
        Ok(())
    })
}

/// k-means++: each centre is a point, drawn with the odds of its squared distance from the others.
fn first_centres(points: &Cached<Point>, clusters: u16) -> Result<Vec<Point>> {
    let mut centres = Vec::new();
    for draw in 0..u64::from(clusters) {
        let ticket = |seed: &mut u64, point| {
            let mut random = fastrand::Rng::with_seed(*seed);
            let odds = nearest(&centres, &point).1 / -random.f64().ln();
            *seed = random.get_seed();
            (odds, point)
        };
        let tickets = points.stream().scan(|task| draw << 32 | task.index() as u64, ticket);
        match tickets.reduce(|a, b| if b.0 > a.0 { b } else { a }).run()? {
            Some((odds, point)) if odds > 0.0 => centres.push(point),
            _ => {
                return Err(Error::msg(format!(
                    "there are only {draw} different points for {clusters} clusters"
                )));
            }
        }
    }
    Ok(centres)
}

/// The index of the nearest centre, and the square of its distance.
fn nearest(centres: &[Point], point: &Point) -> (usize, f64) {
    let distance = |centre: &Point| centre.iter().zip(point).map(|(a, b)| (a - b) * (a - b)).sum::<f64>();
    centres.iter().map(distance).enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or((0, 1.0))
}

fn add(total: &mut (u64, Point), (size, sum): (u64, Point)) {
    total.0 += size;
    total.1.iter_mut().zip(sum).for_each(|(total, more)| *total += more);
}

fn finite(point: Point) -> Result<Point> {
    if point.iter().all(|coordinate| coordinate.is_finite()) {
        return Ok(point);
    }
    Err(Error::msg(format!("the point {point:?} is not finite")))
}

/// A point near one of the corners of a square of side 10.
fn generated(index: u64) -> Point {
    let mut random = fastrand::Rng::with_seed(index);
    [index & 1, index >> 1 & 1].map(|corner| 10.0 * corner as f64 + random.f64() - random.f64()).to_vec()
}
