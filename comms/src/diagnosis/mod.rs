//! What a job finds on a cluster, and what to change.

mod host;
mod link;

use std::fmt;

use host::Host;
use link::Link;

use crate::launch::describe_launcher;
use crate::{Network, Result};

const HOSTS_SHOWN: usize = 16;

/// What [`diagnose`] has found. It displays as a report.
#[derive(Clone, Debug)]
pub struct Diagnosis {
    launcher: Option<String>,
    library: Option<String>,
    transport: &'static str,
    hosts: Vec<Host>,
    inside_hosts: Vec<Link>,
    between_hosts: Vec<Link>,
}

/// Looks at the launcher, the library and the hosts, and times messages inside and between the hosts.
/// Every rank calls it, and gets the same result. It takes about a second.
///
/// # Errors
/// If the job fails.
#[track_caller]
pub fn diagnose(net: &Network) -> Result<Diagnosis> {
    let hosts = net.hosts();
    let inside = hosts.iter().filter_map(|ranks| ranks.first_chunk().copied());
    let leaders = Vec::from_iter(hosts.iter().map(|ranks| ranks[0]));
    let mut between_hosts = link::measure(net, leaders.as_chunks().0)?;
    if let [first, _, .., last] = leaders[..]
        && leaders.len() % 2 == 1
    {
        between_hosts.extend(link::measure(net, &[[first, last]])?);
    }
    let library = net.engine.links.borrow().transport.library();
    Ok(Diagnosis {
        launcher: library.as_ref().and_then(|_| describe_launcher()),
        library,
        transport: net.transport(),
        hosts: host::survey(net)?,
        inside_hosts: link::measure(net, &Vec::from_iter(inside))?,
        between_hosts,
    })
}

impl Diagnosis {
    /// What to change, in a sentence each.
    pub fn advice(&self) -> Vec<String> {
        let mut advice = Vec::new();
        if cfg!(debug_assertions) {
            advice.push("This is a debug build. Build with `--release`.".to_owned());
        }
        let allotted = std::env::var("SLURM_JOB_NUM_NODES").ok().and_then(|count| count.parse().ok());
        if let Some(allotted) = allotted.filter(|&allotted: &usize| allotted > self.hosts.len()) {
            let used = self.hosts.len();
            advice.push(format!(
                "The job uses {used} of its {allotted} hosts. Start it with `srun` or `mpirun`."
            ));
        }
        advice.extend(host::advice(&self.hosts));
        advice.extend(link::advice(&self.between_hosts));
        advice
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "launcher: {}", self.launcher.as_deref().unwrap_or("none"))?;
        match &self.library {
            Some(library) => writeln!(f, "library: {library}")?,
            None => writeln!(f, "library: none; the transport is {}", self.transport)?,
        }
        self.hosts.iter().take(HOSTS_SHOWN).try_for_each(|host| writeln!(f, "{host}"))?;
        if let Some(more @ 1..) = self.hosts.len().checked_sub(HOSTS_SHOWN) {
            writeln!(f, "and {more} more hosts")?;
        }
        for (place, links) in [("inside a host", &self.inside_hosts), ("between hosts", &self.between_hosts)]
        {
            link::median(links).into_iter().try_for_each(|link| writeln!(f, "{place}: {link}"))?;
        }
        match &self.advice()[..] {
            [] => write!(f, "nothing to change"),
            advice => write!(f, "to change:\n- {}", advice.join("\n- ")),
        }
    }
}
