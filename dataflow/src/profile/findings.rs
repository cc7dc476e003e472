//! What held a job up, in plain words. The finding that cost the average rank most comes first.

use super::CHECKPOINTS;
use super::digest::{ACTIVITIES, Digest, Finding, Kind, Operation, Seconds};
use super::wording::{bytes, count, percent, share, time};
use crate::statistics::name_ranks;

const MOST_FINDINGS: usize = 8;
/// A loss is worth telling from this share of the job's time, and this many seconds.
const NOTABLE_SHARE: f64 = 0.15;
const NOTABLE_SECONDS: f64 = 0.01;
/// Ranks that took this share of the slowest one's time are slow with it.
const NEARLY_AS_SLOW: f64 = 0.75;
/// A rank is overloaded from this many times its share of an operation, and this many bytes.
const SKEW: f64 = 1.5;
const LEAST_SKEWED_BYTES: u64 = 16 << 10;
/// The operations that are uneven on purpose, or only carry others.
const UNEVEN_KINDS: [&str; 3] = ["load_balance", "channel", "mail"];

impl<'p> Finding<'p> {
    fn new(kind: Kind, operation: Option<&Operation<'p>>, text: String) -> Self {
        let advice = match kind {
            Kind::Skew => {
                "A few keys hold most of the records. Combine them before they are sent, or split them."
            }
            Kind::SlowReceiver => "Make the receiver cheaper, or spread its work over more ranks.",
            Kind::SlowRank => {
                "Divide the work more evenly. If it is even, look at what else runs on that host."
            }
            Kind::Waiting => {
                "The network or the input is slow, or ranks take turns or share cores. Use fewer rounds."
            }
            Kind::SmallBuffers => "Flush and end rounds less often, or raise RANKFLOW_FLUSH_INTERVAL.",
            Kind::Checkpoints => "Take them less often, keep less state, or use a faster disk.",
            Kind::Spill => "Raise RANKFLOW_MEMORY, or use more ranks.",
        };
        let operation = operation.map(|operation| operation.name);
        Self { kind, ranks: Vec::new(), operation, text, advice, cost: 0.0 }
    }

    /// Whether it says why the ranks of `holdup` are slow. A rank that is slow at everything also
    /// has slow receivers, so those must account for nearly all.
    fn explains(&self, holdup: &Holdup) -> bool {
        let enough = if self.kind == Kind::Skew { 0.5 } else { 0.9 };
        self.cost >= enough * holdup.cost && self.ranks.iter().any(|rank| holdup.ranks.contains(rank))
    }
}

pub(super) fn of<'p>(job: &Digest<'p>) -> Vec<Finding<'p>> {
    let routed = job.operations.iter().map(bytes_routed).sum();
    let mut findings: Vec<_> = job
        .operations
        .iter()
        .filter_map(|operation| match operation.kind {
            CHECKPOINTS => checkpoints(job, operation),
            _ => uneven(job, operation, routed),
        })
        .collect();
    findings.extend(slow_rank(job, &findings));
    if job.error.is_none() && findings.iter().all(|finding| finding.cost == 0.0) {
        findings.extend(all_waiting(job));
    }
    findings.extend(small_buffers(job));
    findings.extend(job.operations.iter().filter_map(spill));
    findings.sort_by(|a, b| b.cost.total_cmp(&a.cost));
    findings.truncate(MOST_FINDINGS);
    findings
}

/// Some ranks took much longer over something than the others, which had nothing to do meanwhile.
struct Holdup {
    ranks: Vec<u32>,
    /// The mean seconds that the slow ranks took, that the others took, and that those waited.
    slow: f64,
    others: f64,
    waited: f64,
    cost: f64,
}

impl Holdup {
    /// `took` has the seconds of each of the job's ranks.
    fn find(job: &Digest<'_>, took: &[f64]) -> Option<Self> {
        let longest = took.iter().copied().fold(0.0, f64::max);
        let (slow, others): (Vec<_>, Vec<_>) =
            (0..took.len()).partition(|&at| took[at] >= NEARLY_AS_SLOW * longest);
        let mean = |places: &[usize], of: &dyn Fn(usize) -> f64| {
            share(places.iter().copied().map(of).sum(), places.len() as f64)
        };
        let idle = mean(&others, &|at| job.seconds - job.per_rank[at].seconds.busy());
        let [slow_took, others_took] = [&slow, &others].map(|places| mean(places, &|at| took[at]));
        let waited = idle.min(slow_took - others_took);
        let cost = waited * share(others.len() as f64, took.len() as f64);
        let ranks = slow.iter().map(|&at| job.per_rank[at].rank).collect();
        is_notable(job, cost).then_some(Self { ranks, slow: slow_took, others: others_took, waited, cost })
    }

    fn consequence(&self) -> String {
        let whom = if self.ranks.len() == 1 { "it" } else { "them" };
        format!("the others waited {} for {whom}", time(self.waited))
    }

    fn blame(self, finding: Finding<'_>) -> Finding<'_> {
        let text = format!("{}; {}", finding.text, self.consequence());
        Finding { text, ranks: self.ranks, cost: self.cost, ..finding }
    }
}

fn is_notable(job: &Digest<'_>, cost: f64) -> bool {
    cost >= NOTABLE_SECONDS.max(NOTABLE_SHARE * job.seconds)
}

fn bytes_routed(operation: &Operation<'_>) -> u64 {
    operation.parts.iter().map(|(_, part)| part.bytes_routed).sum()
}

/// The rank that got most for each of its targets, its share of the operation, and its fair share.
pub(super) fn heaviest(job: &Digest<'_>, operation: &Operation<'_>) -> Option<(u32, f64, f64)> {
    let targets = operation.parts.iter().filter(|(_, part)| part.local_targets > 0 && part.bytes_routed > 0);
    let (at, part) = targets.max_by_key(|(_, part)| part.bytes_routed / u64::from(part.local_targets))?;
    let got = share(part.bytes_routed as f64, bytes_routed(operation) as f64);
    Some((job.per_rank[*at].rank, got, share(part.local_targets.into(), part.targets.into())))
}

/// A skewed operation, or else one with slow receivers. Skew that held nobody up is told only of
/// an operation that has a good part of the job's `routed` bytes.
fn uneven<'p>(job: &Digest<'p>, operation: &Operation<'p>, routed: u64) -> Option<Finding<'p>> {
    let mut took = vec![0.0; job.per_rank.len()];
    operation.parts.iter().for_each(|(at, part)| took[*at] = Seconds::sum(&part.times).receivers);
    match (skew(job, operation), Holdup::find(job, &took)) {
        (Some(skew), Some(holdup)) if holdup.ranks.contains(&skew.ranks[0]) => {
            Some(Holdup { ranks: skew.ranks.clone(), ..holdup }.blame(skew))
        }
        (_, Some(holdup)) => {
            let (name, ranks) = (operation.name, name_ranks(&holdup.ranks));
            let text = format!("the receivers of `{name}` took {} on {ranks}", time(holdup.slow));
            Some(holdup.blame(Finding::new(Kind::SlowReceiver, Some(operation), text)))
        }
        (skew, None) => skew.filter(|_| bytes_routed(operation) >= routed / 4),
    }
}

fn skew<'p>(job: &Digest<'p>, operation: &Operation<'p>) -> Option<Finding<'p>> {
    let (rank, got, fair) = heaviest(job, operation).filter(|_| !UNEVEN_KINDS.contains(&operation.kind))?;
    let is_skewed = got >= SKEW * fair && got * bytes_routed(operation) as f64 >= LEAST_SKEWED_BYTES as f64;
    let text = format!(
        "rank {rank} received {} of `{}`, where {} would be even",
        percent(got),
        operation.name,
        percent(fair)
    );
    is_skewed.then(|| Finding { ranks: vec![rank], ..Finding::new(Kind::Skew, Some(operation), text) })
}

/// A few idle ranks among many busy ones, such as a root that hands out jobs, are no finding.
fn slow_rank<'p>(job: &Digest<'p>, known: &[Finding<'p>]) -> Option<Finding<'p>> {
    let busy: Vec<_> = job.per_rank.iter().map(|rank| rank.seconds.busy()).collect();
    let holdup = Holdup::find(job, &busy).filter(|holdup| 2 * holdup.ranks.len() <= busy.len())?;
    if known.iter().any(|finding| finding.explains(&holdup)) {
        return None;
    }
    let first = job.per_rank.iter().find(|rank| rank.rank == holdup.ranks[0])?.seconds;
    let (activity, _) =
        ACTIVITIES.into_iter().zip(first.split()).take(3).max_by(|a, b| a.1.total_cmp(&b.1))?;
    let text = format!(
        "{} worked for {}, mostly in {activity}, against {} elsewhere",
        name_ranks(&holdup.ranks),
        time(holdup.slow),
        time(holdup.others)
    );
    Some(holdup.blame(Finding::new(Kind::SlowRank, None, text)))
}

fn all_waiting<'p>(job: &Digest<'p>) -> Option<Finding<'p>> {
    let cost = job.seconds - job.per_rank.iter().map(|rank| rank.seconds.busy()).fold(0.0, f64::max);
    if cost < job.seconds / 2.0 || cost < 10.0 * NOTABLE_SECONDS {
        return None;
    }
    let waited = job.mean_seconds().waiting() * job.per_rank.len() as f64;
    let operation = job.operations.iter().find(|operation| operation.seconds.waiting() > waited / 2.0);
    let text = format!(
        "even the busiest rank waited for {} of the time{}",
        percent(cost / job.seconds),
        operation
            .map(|operation| format!(", and most waiting was for `{}`", operation.name))
            .unwrap_or_default()
    );
    Some(Finding { cost, ..Finding::new(Kind::Waiting, operation, text) })
}

fn small_buffers<'p>(job: &Digest<'p>) -> Option<Finding<'p>> {
    let operation = job.operations.iter().max_by_key(|operation| operation.buffers_sent)?;
    let (buffers, cost) = (operation.buffers_sent, job.mean_seconds().transport);
    let is_wasteful =
        buffers >= 1000 * job.ranks as u64 && operation.bytes_sent < operation.buffer_capacity / 10;
    (is_wasteful && is_notable(job, cost)).then(|| {
        let text = format!(
            "`{}` sent {} buffers of {} on average; the transport took {} of the time",
            operation.name,
            count(buffers),
            bytes(operation.bytes_sent / buffers),
            percent(cost / job.seconds)
        );
        Finding { cost, ..Finding::new(Kind::SmallBuffers, Some(operation), text) }
    })
}

/// All ranks stand still until the slowest has written its part.
fn checkpoints<'p>(job: &Digest<'p>, operation: &Operation<'p>) -> Option<Finding<'p>> {
    let cost =
        operation.parts.iter().map(|(_, part)| Seconds::sum(&part.times).receivers).fold(0.0, f64::max);
    let text = format!(
        "the job stood still for {}, {} of its time, to write {} in {} checkpoints",
        time(cost),
        percent(cost / job.seconds),
        bytes(operation.bytes_sent),
        count(operation.records_sent / operation.parts.len() as u64)
    );
    is_notable(job, cost).then(|| Finding { cost, ..Finding::new(Kind::Checkpoints, Some(operation), text) })
}

fn spill<'p>(operation: &Operation<'p>) -> Option<Finding<'p>> {
    let text = || format!("`{}` wrote {} to disk", operation.name, bytes(operation.bytes_spilled));
    (operation.bytes_spilled > 0).then(|| Finding::new(Kind::Spill, Some(operation), text()))
}
