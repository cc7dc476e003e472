//! `report.html`: one page with no script, which needs no other file.

use std::collections::BTreeSet;

use minijinja::value::{Serde, Value};
use minijinja::{Environment, UndefinedBehavior, context};

use super::charts::Charts;
use super::digest::{ACTIVITIES, Digest};
use super::{findings, wording};
use crate::Result;
use crate::statistics::{Profile, name_ranks};

pub(super) fn render(profile: &Profile, job: &Digest<'_>) -> Result<String> {
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.add_filter("bytes", wording::bytes);
    templates.add_filter("number", wording::count);
    templates.add_filter("counted", wording::counted);
    templates.add_filter("time", wording::time);
    templates.add_filter("percent", wording::percent);
    templates.add_filter("of", wording::share);

    let (missing, hosts) = (job.missing_ranks(), job.per_rank.iter().map(|rank| rank.host));
    let heaviest: Vec<_> =
        job.operations.iter().map(|operation| findings::heaviest(job, operation)).collect();
    let page = context! {
        style => Value::from_safe_string(include_str!("report.css").to_owned()),
        activities => Serde(ACTIVITIES),
        program => job.program.as_str(),
        transport => job.transport,
        ranks => job.ranks,
        hosts => hosts.collect::<BTreeSet<_>>().len(),
        seconds => job.seconds,
        busy => job.mean_seconds().busy(),
        bytes_between_ranks => job.bytes_between_ranks(),
        peak_memory => job.peak_memory(),
        bytes_spilled => job.bytes_spilled(),
        error => job.error.as_deref(),
        running => job.running,
        streams => Serde(Vec::from_iter(job.operations.iter().filter(|operation| operation.stream.is_some()))),
        missing => (!missing.is_empty()).then(|| name_ranks(&missing)),
        findings => Serde(&job.findings),
        operations => Serde(&job.operations),
        heaviest => Serde(heaviest),
        mpi_calls => Serde(&job.mpi_calls),
        charts => Serde(Charts::of(profile, job)),
    };
    // The name turns escaping on.
    Ok(templates.render_named_str("report.html", include_str!("report.html"), page)?)
}
