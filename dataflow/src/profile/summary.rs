//! The profile in a few lines.

use std::path::Path;

use super::digest::{ACTIVITIES, Digest};
use super::wording::{bytes, counted, percent, share, time};
use crate::statistics::name_ranks;

const FINDINGS_SHOWN: usize = 3;

pub(super) fn lines(job: &Digest<'_>, report: &Path) -> Vec<String> {
    let mean = job.mean_seconds();
    let part = |(activity, seconds)| format!("{} {activity}", percent(share(seconds, mean.total())));
    let notable = ACTIVITIES.into_iter().zip(mean.split()).filter(|(_, time)| *time >= mean.total() / 100.0);
    let parts: Vec<_> = notable.map(part).collect();
    let mut lines = vec![
        format!(
            "{} on {}; {} between them, at most {} in memory on one, {} spilled",
            time(job.seconds),
            counted(job.ranks as u64, "rank"),
            bytes(job.bytes_between_ranks()),
            bytes(job.peak_memory()),
            bytes(job.bytes_spilled())
        ),
        parts.join(", "),
    ];
    for (name, stream) in job.operations.iter().filter_map(|it| Some((it.name, it.stream.as_ref()?))) {
        lines.push(format!("{name}: {stream}, at most {}", bytes(stream.peak_state_bytes)));
    }
    let missing = job.missing_ranks();
    lines.extend((!missing.is_empty()).then(|| format!("it lacks {}", name_ranks(&missing))));
    lines.extend(job.findings.iter().take(FINDINGS_SHOWN).map(|finding| finding.text.clone()));
    lines.push(format!("see {}", report.display()));
    lines
}
