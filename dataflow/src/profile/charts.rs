//! The report's pictures. In a large job neighbouring ranks are grouped, so that they keep their size.

use std::fmt::Write;
use std::ops::Range;

use serde::Serialize;

use super::digest::{ACTIVITIES, Digest, Seconds, seconds, split};
use super::wording::share;
use crate::statistics::{Profile, RankStatistics};

const MOST_GROUPS: usize = 32;
/// How many ranks are also shown alone, since a group's mean would hide them.
const BUSIEST: usize = 4;
const COLUMNS: usize = 120;

#[derive(Serialize)]
pub(super) struct Charts {
    ranks_per_group: usize,
    groups: Vec<String>,
    rows: Vec<Row>,
    busiest: Vec<Row>,
    columns: usize,
    /// Bytes, by the group that sent them and the group that got them.
    traffic: Vec<Vec<u64>>,
    most_traffic: u64,
}

/// The mean time of some ranks.
#[derive(Serialize)]
struct Row {
    label: String,
    host: String,
    seconds: [f64; ACTIVITIES.len()],
    busy: f64,
    /// For each activity, an SVG path around it and those below it, in a box of 100 by the columns.
    timeline: Vec<String>,
}

impl Charts {
    pub(super) fn of(profile: &Profile, job: &Digest<'_>) -> Self {
        let size = job.ranks.div_ceil(MOST_GROUPS);
        let groups: Vec<_> =
            (0..job.ranks).step_by(size).map(|first| first..job.ranks.min(first + size)).collect();
        let row = |ranks: Range<usize>| Row::of(profile, job, ranks);

        let mut busiest: Vec<_> = job.per_rank.iter().filter(|_| size > 1).collect();
        busiest.sort_by(|a, b| b.seconds.busy().total_cmp(&a.seconds.busy()));
        let busiest = busiest.iter().take(BUSIEST).map(|rank| rank.rank as usize);

        let mut traffic = vec![vec![0; groups.len()]; groups.len()];
        for rank in &job.per_rank {
            let from = &mut traffic[rank.rank as usize / size];
            rank.sent_to_others().for_each(|sent| from[sent.rank as usize / size] += sent.bytes);
        }
        Self {
            ranks_per_group: size,
            groups: groups.iter().map(label).collect(),
            rows: groups.into_iter().filter_map(row).collect(),
            busiest: busiest.filter_map(|rank| row(rank..rank + 1)).collect(),
            columns: COLUMNS,
            most_traffic: traffic.iter().flatten().copied().max().unwrap_or(0),
            traffic,
        }
    }
}

impl Row {
    /// `None` if none of the ranks has reported.
    fn of(profile: &Profile, job: &Digest<'_>, ranks: Range<usize>) -> Option<Self> {
        let place = |rank| job.per_rank.partition_point(|known| (known.rank as usize) < rank);
        let places = place(ranks.start)..place(ranks.end);
        let mean = Seconds::mean(&job.per_rank[places.clone()]);
        let statistics = &profile.statistics[places];
        Some(Self {
            label: label(&ranks),
            host: statistics.first()?.host.clone(),
            seconds: mean.split(),
            busy: mean.busy(),
            timeline: outlines(&columns(statistics, job.seconds)),
        })
    }
}

fn label(ranks: &Range<usize>) -> String {
    if ranks.len() == 1 { ranks.start.to_string() } else { format!("{}–{}", ranks.start, ranks.end - 1) }
}

/// Each activity's share of each column of a timeline of `length` seconds.
fn columns(ranks: &[RankStatistics], length: f64) -> [[f64; ACTIVITIES.len()]; COLUMNS] {
    let mut columns = [[0.0; ACTIVITIES.len()]; COLUMNS];
    let in_columns = |nanoseconds| share(seconds(nanoseconds), length) * COLUMNS as f64;
    for rank in ranks {
        for (index, step) in (0..).zip(&rank.timeline) {
            let (start, whole) = (in_columns(index * rank.timeline_step), split(step).iter().sum());
            let end = start + in_columns(whole);
            for (at, column) in columns.iter_mut().enumerate().take(end.ceil() as usize).skip(start as usize)
            {
                let weight = (end.min(at as f64 + 1.0) - start.max(at as f64)) / ranks.len() as f64;
                for (sum, time) in column.iter_mut().zip(split(step)) {
                    *sum += weight * share(time as f64, whole as f64);
                }
            }
        }
    }
    columns
}

fn outlines(columns: &[[f64; ACTIVITIES.len()]]) -> Vec<String> {
    let outline = |top: usize| {
        let heights: Vec<_> = columns
            .iter()
            .map(|column| (100.0 * column[..=top].iter().sum::<f64>()).round() as i32)
            .collect();
        let mut path = "M0 100".to_owned();
        for run in heights.chunk_by(PartialEq::eq) {
            let _ = write!(path, "V{}h{}", 100 - run[0], run.len());
        }
        path + "V100z"
    };
    (0..ACTIVITIES.len()).map(outline).collect()
}
