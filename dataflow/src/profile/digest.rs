//! The ranks' statistics, added up. It serializes as `profile.json`, whose fields users rely on.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use serde::Serialize;

use super::streams::StreamDigest;
use crate::statistics::{OperationStatistics, Profile, RankStatistics, Times, both_streams};

/// Raised when a field is removed or changes its meaning.
const VERSION: u32 = 1;

#[derive(Serialize)]
pub(super) struct Digest<'p> {
    version: u32,
    pub(super) program: String,
    pub(super) transport: &'p str,
    pub(super) ranks: usize,
    /// The time of the rank that took longest.
    pub(super) seconds: f64,
    pub(super) error: Option<String>,
    /// Whether the job went on after this was written.
    pub(super) running: bool,
    pub(super) findings: Vec<Finding<'p>>,
    /// The costliest first.
    pub(super) operations: Vec<Operation<'p>>,
    pub(super) mpi_calls: Vec<Calls<'p>>,
    pub(super) per_rank: Vec<RankDigest<'p>>,
}

#[derive(Serialize)]
pub(super) struct Finding<'p> {
    pub(super) kind: Kind,
    pub(super) ranks: Vec<u32>,
    pub(super) operation: Option<&'p str>,
    pub(super) text: String,
    pub(super) advice: &'static str,
    /// The seconds that it cost the average rank.
    #[serde(skip)]
    pub(super) cost: f64,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Skew,
    SlowReceiver,
    SlowRank,
    Waiting,
    SmallBuffers,
    Spill,
    Checkpoints,
}

#[derive(Serialize)]
pub(super) struct RankDigest<'p> {
    pub(super) rank: u32,
    pub(super) host: &'p str,
    pub(super) seconds: Seconds,
    pub(super) peak_memory: u64,
    pub(super) bytes_spilled: u64,
    operations: Vec<Operation<'p>>,
    pub(super) sent_to: Vec<Sent>,
    mpi_calls: Vec<Calls<'p>>,
}

/// One operation, on one rank or on all.
#[derive(Serialize)]
pub(super) struct Operation<'p> {
    pub(super) name: &'p str,
    pub(super) kind: &'p str,
    pub(super) records_sent: u64,
    records_received: u64,
    pub(super) bytes_sent: u64,
    bytes_received: u64,
    pub(super) buffers_sent: u64,
    buffers_received: u64,
    pub(super) buffer_capacity: u64,
    peak_memory: u64,
    pub(super) bytes_spilled: u64,
    pub(super) seconds: Seconds,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) stream: Option<StreamDigest>,
    /// What it is the sum of, each with the place of its rank in [`Digest::per_rank`].
    #[serde(skip)]
    pub(super) parts: Vec<OnRank<'p>>,
}

type OnRank<'p> = (usize, &'p OperationStatistics);

#[derive(Clone, Copy, Serialize)]
pub(super) struct Seconds {
    pub(super) user: f64,
    pub(super) receivers: f64,
    pub(super) transport: f64,
    pub(super) waiting_for_credit: f64,
    pub(super) waiting_for_data: f64,
}

#[derive(Serialize)]
pub(super) struct Sent {
    pub(super) rank: u32,
    buffers: u64,
    pub(super) bytes: u64,
}

#[derive(Serialize)]
pub(super) struct Calls<'p> {
    name: &'p str,
    count: u64,
    seconds: f64,
}

impl<'p> Digest<'p> {
    /// It has no findings yet.
    pub(super) fn of(profile: &'p Profile) -> Self {
        let per_rank: Vec<_> = profile.statistics.iter().enumerate().map(RankDigest::of).collect();
        let program = PathBuf::from(std::env::args_os().next().unwrap_or_default());
        Self {
            version: VERSION,
            program: program.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            transport: profile.transport,
            ranks: profile.ranks,
            seconds: per_rank.iter().map(|rank| rank.seconds.total()).fold(0.0, f64::max),
            error: profile.error.as_ref().map(ToString::to_string),
            running: profile.is_running,
            findings: Vec::new(),
            operations: operations_of(&profile.statistics),
            mpi_calls: calls_of(&profile.statistics),
            per_rank,
        }
    }

    /// The time of the average rank.
    pub(super) fn mean_seconds(&self) -> Seconds {
        Seconds::mean(&self.per_rank)
    }

    /// Without what ranks sent to themselves.
    pub(super) fn bytes_between_ranks(&self) -> u64 {
        self.per_rank.iter().flat_map(RankDigest::sent_to_others).map(|sent| sent.bytes).sum()
    }

    pub(super) fn peak_memory(&self) -> u64 {
        self.per_rank.iter().map(|rank| rank.peak_memory).max().unwrap_or(0)
    }

    pub(super) fn bytes_spilled(&self) -> u64 {
        self.per_rank.iter().map(|rank| rank.bytes_spilled).sum()
    }

    /// The ranks that were too busy to answer a failure.
    pub(super) fn missing_ranks(&self) -> Vec<u32> {
        let is_missing = |rank: &u32| self.per_rank.binary_search_by_key(rank, |known| known.rank).is_err();
        (0..self.ranks as u32).filter(is_missing).collect()
    }
}

impl<'p> RankDigest<'p> {
    fn of((place, rank): (usize, &'p RankStatistics)) -> Self {
        let sent = rank.peers.iter().map(|to| Sent { rank: to.rank, buffers: to.buffers, bytes: to.bytes });
        Self {
            rank: rank.rank,
            host: &rank.host,
            seconds: Seconds::sum(&rank.times),
            peak_memory: rank.peak_memory,
            bytes_spilled: rank.bytes_spilled,
            operations: rank
                .operations
                .iter()
                .map(|part| Operation::sum(vec![(place, part)], age_of(rank)))
                .collect(),
            sent_to: sent.collect(),
            mpi_calls: calls_of(std::slice::from_ref(rank)),
        }
    }

    pub(super) fn sent_to_others(&self) -> impl Iterator<Item = &Sent> {
        self.sent_to.iter().filter(|sent| sent.rank != self.rank)
    }
}

impl<'p> Operation<'p> {
    /// `age` is how long the job has run, in nanoseconds.
    fn sum(parts: Vec<OnRank<'p>>, age: u64) -> Self {
        let each = || parts.iter().map(|&(_, part)| part);
        let sum = |counter: fn(&OperationStatistics) -> u64| each().map(counter).sum();
        Self {
            name: &parts[0].1.name,
            kind: &parts[0].1.kind,
            records_sent: sum(|part| part.records_sent),
            records_received: sum(|part| part.records_received),
            bytes_sent: sum(|part| part.bytes_sent),
            bytes_received: sum(|part| part.bytes_received),
            buffers_sent: sum(|part| part.buffers_sent),
            buffers_received: sum(|part| part.buffers_received),
            buffer_capacity: sum(|part| part.buffer_capacity),
            peak_memory: each().map(|part| part.peak_memory).max().unwrap_or(0),
            bytes_spilled: sum(|part| part.bytes_spilled),
            seconds: Seconds::sum(each().flat_map(|part| &part.times)),
            stream: each().filter_map(|part| part.stream).reduce(both_streams).map(|stream| {
                let span = |part: &OperationStatistics| {
                    if part.ended_at > 0 { part.ended_at } else { age }.saturating_sub(part.opened_at)
                };
                StreamDigest::of(stream, stream.records, seconds(each().map(span).max().unwrap_or(0)))
            }),
            parts,
        }
    }
}

fn operations_of(ranks: &[RankStatistics]) -> Vec<Operation<'_>> {
    let mut by_name = HashMap::<&str, Vec<_>>::new();
    for (place, rank) in ranks.iter().enumerate() {
        rank.operations.iter().for_each(|part| by_name.entry(&part.name).or_default().push((place, part)));
    }
    let age = ranks.iter().map(age_of).max().unwrap_or(0);
    let mut operations: Vec<_> = by_name.into_values().map(|parts| Operation::sum(parts, age)).collect();
    operations.sort_by(|a, b| b.seconds.total().total_cmp(&a.seconds.total()).then(a.name.cmp(b.name)));
    operations
}

fn age_of(rank: &RankStatistics) -> u64 {
    rank.times.iter().flat_map(split).sum()
}

fn calls_of(ranks: &[RankStatistics]) -> Vec<Calls<'_>> {
    let mut by_name = BTreeMap::<&str, (u64, u64)>::new();
    for calls in ranks.iter().flat_map(|rank| &rank.calls) {
        let (count, time) = by_name.entry(&calls.name).or_default();
        (*count, *time) = (*count + calls.count, *time + calls.time);
    }
    let row = |(name, (count, time))| Calls { name, count, seconds: seconds(time) };
    let mut calls: Vec<_> = by_name.into_iter().map(row).collect();
    calls.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    calls
}

/// What a rank can be doing, in the order of [`split`].
pub(super) const ACTIVITIES: [&str; 5] =
    ["user code", "receivers", "transport", "waiting for credit", "waiting for data"];

pub(super) fn split(times: &Times) -> [u64; 5] {
    [times.user, times.receivers, times.transport, times.waiting_for_credit, times.waiting_for_data]
}

pub(super) fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

impl Seconds {
    fn from_fn(of_activity: impl FnMut(usize) -> f64) -> Self {
        let [user, receivers, transport, waiting_for_credit, waiting_for_data] =
            std::array::from_fn(of_activity);
        Self { user, receivers, transport, waiting_for_credit, waiting_for_data }
    }

    pub(super) fn sum<'t>(times: impl IntoIterator<Item = &'t Times> + Clone) -> Self {
        Self::from_fn(|activity| seconds(times.clone().into_iter().map(|times| split(times)[activity]).sum()))
    }

    pub(super) fn mean(ranks: &[RankDigest<'_>]) -> Self {
        let sum = |activity: usize| ranks.iter().map(|rank| rank.seconds.split()[activity]).sum::<f64>();
        Self::from_fn(|activity| sum(activity) / ranks.len().max(1) as f64)
    }

    pub(super) fn split(self) -> [f64; 5] {
        [self.user, self.receivers, self.transport, self.waiting_for_credit, self.waiting_for_data]
    }

    pub(super) fn busy(self) -> f64 {
        self.user + self.receivers + self.transport
    }

    pub(super) fn waiting(self) -> f64 {
        self.waiting_for_credit + self.waiting_for_data
    }

    pub(super) fn total(self) -> f64 {
        self.busy() + self.waiting()
    }
}
