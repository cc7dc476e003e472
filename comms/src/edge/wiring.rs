//! How an edge connects this rank to the others.

use std::collections::BTreeSet;

use crate::error::error;
use crate::{Network, Rank, Result, TaskId, Tasks};

pub(super) struct Wiring {
    /// The targets that this rank sends to, with the job's numbers of their ranks.
    pub(super) lanes: Vec<(TaskId, Rank)>,
    /// How many ranks send marks to this one.
    pub(super) senders: usize,
    /// The most pairs of a sending rank and a target that any one rank is part of.
    pub(super) flows: usize,
}

impl Wiring {
    /// From every source to every target.
    pub(super) fn full(net: &Network, sources: &Tasks, targets: &Tasks) -> Self {
        let (senders, mut targets_on) = (sources.ranks(), vec![0; net.ranks()]);
        targets.iter().for_each(|task| targets_on[targets.rank_of(task).index()] += 1);
        let flows = (senders.len() * targets_on.into_iter().fold(0, usize::max)).max(targets.len()).max(1);
        let is_sender = senders.binary_search(&net.rank()).is_ok();
        let lane = |task| (task, net.world_rank(targets.rank_of(task)));
        let lanes: Vec<_> = targets.iter().filter(|_| is_sender).map(lane).collect();
        Self { lanes, senders: senders.len(), flows }
    }

    /// Only along `links`, each from a source to a target.
    pub(super) fn along(
        net: &Network,
        sources: &Tasks,
        targets: &Tasks,
        links: &[(TaskId, TaskId)],
    ) -> Result<Self> {
        let flow = |&(source, target)| match (sources.position(source), targets.position(target)) {
            (Some(_), Some(position)) => {
                Ok((sources.rank_of(source), position, target, targets.rank_of(target)))
            }
            _ => Err(error!(Usage, "the link from task {source} to task {target} is not in its edge")),
        };
        let (flows, mut load) =
            (links.iter().map(flow).collect::<Result<BTreeSet<_>>>()?, vec![[0; 2]; net.ranks()]);
        for &(from, _, _, to) in &flows {
            load[from.index()][0] += 1;
            load[to.index()][1] += 1;
        }
        let own = flows.iter().filter(|flow| flow.0 == net.rank());
        let lanes: Vec<_> = own.map(|&(_, _, target, to)| (target, net.world_rank(to))).collect();
        let senders: BTreeSet<_> =
            flows.iter().filter(|flow| flow.3 == net.rank()).map(|flow| flow.0).collect();
        let flows = load.into_iter().flatten().fold(1, usize::max);
        Ok(Self { lanes, senders: senders.len(), flows })
    }
}
