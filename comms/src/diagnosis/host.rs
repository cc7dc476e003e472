//! What each host gives its ranks.

use std::collections::BTreeSet;
use std::fmt;

use crate::ids::name_ranks;
use crate::settings::show_size;
use crate::{Network, Result, machine};

const SMALL_BUDGET: usize = 64 << 20;
const HOSTS_NAMED: usize = 4;

#[derive(Clone, Debug)]
pub(super) struct Host {
    name: String,
    ranks: Vec<u32>,
    /// How many its ranks may run on.
    cores: usize,
    shares_memory: bool,
    budget: usize,
    spill_folder: String,
    /// The free bytes there, or `None` if it is on no disk.
    spill_room: Option<usize>,
}

/// Collective.
pub(super) fn survey(net: &Network) -> Result<Vec<Host>> {
    let (engine, hosts) = (&net.engine, net.hosts());
    let neighbours = &hosts[net.host_of(net.rank())];
    let shares_memory = !neighbours.iter().any(|&rank| engine.is_far(net.world_rank(rank)));
    let folder = engine.settings.spill_dir.clone().unwrap_or_else(std::env::temp_dir);
    let spill = (folder.display().to_string(), machine::room_on_disk(&folder));
    let own = (engine.layout.host_name.clone(), shares_memory, net.budget().total() as u64, spill);
    let (facts, cores) = (net.allgather(own)?, net.allgather(machine::allowed_cores())?);
    let host = |ranks: &Vec<crate::Rank>| {
        let (name, shares_memory, budget, (spill_folder, spill_room)) = facts[ranks[0].index()].clone();
        Host {
            name,
            ranks: ranks.iter().map(|&rank| net.world_rank(rank).0).collect(),
            cores: BTreeSet::from_iter(ranks.iter().flat_map(|rank| &cores[rank.index()])).len(),
            shares_memory,
            budget: budget as usize,
            spill_folder,
            spill_room: spill_room.map(|bytes| bytes as usize),
        }
    };
    Ok(hosts.iter().map(host).collect())
}

impl Host {
    fn faults(&self) -> [(bool, &'static str); 6] {
        let ranks = self.ranks.len();
        [
            (ranks > self.cores, "there are more ranks than cores. Start one rank for each core."),
            (
                2 * ranks < self.cores,
                "most cores have no rank. Start one for each core, unless yours use threads.",
            ),
            (
                !self.shares_memory,
                "the ranks share no memory. Leave RANKFLOW_SHARED_MEMORY on, and give /dev/shm 20 MiB for each.",
            ),
            (
                self.budget < SMALL_BUDGET,
                "the budget is under 64 MiB. Ask for more memory, or raise RANKFLOW_MEMORY.",
            ),
            (
                self.spill_room.is_none(),
                "the spill folder is on no disk. Set RANKFLOW_SPILL_DIR to one that is.",
            ),
            (
                self.spill_room.is_some_and(|room| room < ranks * self.budget),
                "the spill folder has less room than the budgets. Set RANKFLOW_SPILL_DIR to a larger disk.",
            ),
        ]
    }
}

/// A sentence for each fault that any host has.
pub(super) fn advice(hosts: &[Host]) -> impl Iterator<Item = String> {
    hosts[0].faults().into_iter().enumerate().filter_map(|(fault, (_, sentence))| {
        let names =
            Vec::from_iter(hosts.iter().filter(|host| host.faults()[fault].0).map(|host| &*host.name));
        let (named, others) = names.split_at(names.len().min(HOSTS_NAMED));
        let others = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        (!names.is_empty()).then(|| format!("On {}{others}, {sentence}", named.join(", ")))
    })
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, cores, spill_folder, .. } = self;
        let (ranks, budget) = (name_ranks(&self.ranks), show_size(self.budget));
        let noun = if *cores == 1 { "core" } else { "cores" };
        let room = self.spill_room.map_or("no disk".to_owned(), |room| format!("{} free", show_size(room)));
        write!(
            f,
            "host {name}: {ranks} on {cores} {noun}, a budget of {budget} each, spills to {spill_folder} ({room})"
        )
    }
}
