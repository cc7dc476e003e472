//! The trees over ranks that gather and broadcast use. A tree has one branch into each host.
//!
//! Each layer is an edge between relays, which are the tasks of a plan with one task a rank.

use std::collections::BTreeMap;

use super::single_lane::SingleLane;
use crate::codec::Encoded;
use crate::edge::{EdgeSender, EdgeSpec, Results};
use crate::operation::Sender;
use crate::{Network, Rank, Receiver, Record, Result, Round, Scope, Step, TaskId, Tasks};

/// A parent on the way up passes each record on once, so it can have many children.
const FAN_IN: usize = 32;
/// On the way down it sends a copy to each.
const FAN_OUT: usize = 4;

/// The parent of each rank in one layer. A rank may be its own.
type Layer = BTreeMap<Rank, Rank>;

/// The layers from `ranks` up to `root`: first inside each host, then between hosts.
fn layers(net: &Network, mut ranks: Vec<Rank>, root: Rank, arity: usize) -> Vec<Layer> {
    let host = |rank: &Rank| net.host_of(*rank);
    ranks.sort_by_key(|rank| (host(rank) != host(&root), host(rank), *rank != root));
    let mut layers = Vec::new();
    loop {
        let hosts: Vec<_> = ranks.chunk_by(|a, b| host(a) == host(b)).collect();
        let kin = if hosts.len() < ranks.len() { hosts } else { vec![&ranks[..]] };
        let families: Vec<_> = kin.into_iter().flat_map(|kin| kin.chunks(arity)).collect();
        let is_far = ranks.len() > 1 && host(&ranks[0]) != host(&root) && host(&ranks[0]) == host(&ranks[1]);
        if families.len() <= 1 && !is_far {
            layers.push(ranks.iter().map(|&rank| (rank, root)).collect());
            return layers;
        }
        layers
            .push(families.iter().flat_map(|family| family.iter().map(|&rank| (rank, family[0]))).collect());
        ranks = families.iter().map(|family| family[0]).collect();
    }
}

fn relays_on(net: &Network, ranks: impl IntoIterator<Item = Rank>) -> Result<Tasks> {
    net.plan(net.ranks())?.select(ranks.into_iter().map(task_of))
}

/// Opens the way from the sources of `spec` to its one target.
pub(super) fn open_up<'r, T: Record, R: Receiver<T> + 'r>(
    scope: &Scope<'r>,
    spec: &EdgeSpec,
    make: impl FnMut(TaskId) -> Result<R>,
) -> Result<(Sender<T, SingleLane>, Results<T, R>)> {
    let (sources, target) = (spec.sources(), spec.targets().as_slice()[0]);
    let layers = layers(scope, sources.ranks(), spec.targets().rank_of(target), FAN_IN);
    let children_in = |depth: usize| match depth {
        0 => Ok(sources.clone()),
        _ => relays_on(scope, layers[depth].keys().copied()),
    };
    let mut parents = children_in(layers.len() - 1)?;
    let (mut up, mut results) =
        SingleLane::open(scope, spec.stage(&parents, spec.targets()), |_| target, make)?;
    for depth in (0..layers.len() - 1).rev() {
        let children = children_in(depth)?;
        let parent_of = |at: usize| task_of(layers[depth][&children.rank_of(children.as_slice()[at])]);
        let relay = |task| Ok(Relay::new(task, up.edge()));
        let (sender, relays) = SingleLane::open(scope, spec.stage(&children, &parents), parent_of, relay)?;
        results.attach(relays);
        (up, parents) = (sender, children);
    }
    Ok((up, results))
}

/// Opens the way from the one source of `spec` to all its targets. Send down every lane.
pub(super) fn open_down<'r, T: Record, R: Receiver<T> + 'r>(
    scope: &Scope<'r>,
    spec: &EdgeSpec,
    make: impl FnMut(TaskId) -> Result<R>,
) -> Result<(EdgeSender<T>, Results<T, R>)> {
    let (source, targets) = (spec.sources().as_slice()[0], spec.targets());
    let ranks = targets.ranks();
    let mut layers = layers(scope, ranks.clone(), spec.sources().rank_of(source), FAN_OUT);
    if ranks.len() < targets.len() {
        // Targets on one rank share the copy that comes to it.
        layers.insert(0, ranks.iter().map(|&rank| (rank, rank)).collect());
    }
    let stage = |depth: usize, children: &Tasks| {
        let above = layers.get(depth + 1);
        let parents =
            above.map_or(Ok(spec.sources().clone()), |above| relays_on(scope, above.keys().copied()));
        let parent_of = |child| above.map_or(source, |_| task_of(layers[depth][&children.rank_of(child)]));
        let links = children.iter().map(|child| (parent_of(child), child));
        parents.map(|parents| spec.stage(&parents, children).linked(links))
    };
    let mut below = stage(0, targets)?;
    let (mut down, mut results) = below.open(scope, make)?;
    for depth in 1..layers.len() {
        below = stage(depth, below.sources())?;
        let (sender, relays) = below.open(scope, |task| Ok(Relay::new(task, &down)))?;
        results.attach(relays);
        down = sender;
    }
    Ok((down, results))
}

/// Passes records and rounds on down every lane of an edge, without decoding them.
pub(super) struct Relay<T> {
    task: TaskId,
    onward: EdgeSender<T>,
}

impl<T: Record> Relay<T> {
    pub(super) fn new(task: TaskId, onward: &EdgeSender<T>) -> Self {
        Self { task, onward: onward.clone() }
    }

    /// Passes records on as its own. Only those of one source are sure to stay in order.
    pub(super) fn adopt(&mut self, records: Encoded<'_, T>) -> Result<()> {
        self.receive_encoded(self.task, records).map(drop)
    }
}

impl<T: Record> Receiver<T> for Relay<T> {
    type Output = ();

    fn receive_encoded(&mut self, origin: TaskId, records: Encoded<'_, T>) -> Result<usize> {
        for lane in 0..self.onward.lanes() {
            self.onward.forward(self.task, origin, lane, records)?;
        }
        Ok(records.len())
    }

    fn end_round(&mut self, round: Round) -> Result<Step> {
        self.onward.pass_round(self.task, round).map(|()| Step::Done)
    }

    fn into_output(self) {}
}

/// In a plan with one task on each rank, a task has its rank's number.
fn task_of(rank: Rank) -> TaskId {
    TaskId::new(rank.index())
}
