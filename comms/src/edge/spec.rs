//! Describing an edge, and opening it.

use std::any::type_name;
use std::cell::{Cell, OnceCell};
use std::collections::{BTreeMap, BTreeSet};
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use rankflow_proto::EdgeDescriptor;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::lane::SMALLEST_CHUNK;
use super::marks::{self, Marks};
use super::receiver::{Port, Sink};
use super::{Edge, EdgeSender, Inbox, Outbox, Receiver, Results};
use crate::codec::{Record, size_of_record, without_modules};
use crate::engine::Engine;
use crate::error::error;
use crate::memory::{Account, Shares};
use crate::protocol::routes::Routes;
use crate::statistics::Counters;
use crate::{Budget, Context, Network, Rank, Reservation, Result, Scope, TaskId, Tasks};

/// An edge's minimum: this much, plus as much again for each local target and for each target
/// that the rank sends to. That covers its bookkeeping and one smallest chunk.
const MINIMUM_UNIT: usize = 2 * SMALLEST_CHUNK;
/// A window of this many buffers keeps a sender busy while its credit comes back.
const WINDOW_BUFFERS: usize = 8;

/// Whether ranks may open an edge on different lines of the program, or under different names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceLines {
    /// They may not, so no edge can be taken for another.
    MustAgree,
    /// They may, as in the two arms of `if net.is_root()`, unless an edge could then be taken for
    /// another that is just like it. This is the default.
    MayDiffer,
    /// They always may, since the edge only serves another.
    Ignored,
}

/// The tasks of an edge and its options. Every rank opens the same edges in the same order.
#[derive(Clone, Debug)]
#[must_use]
pub struct EdgeSpec {
    kind: String,
    name: Option<String>,
    location: &'static Location<'static>,
    sources: Tasks,
    targets: Tasks,
    links: Option<Rc<[(TaskId, TaskId)]>>,
    is_relayed: bool,
    lines: SourceLines,
    flush_interval: Option<Duration>,
}

impl EdgeSpec {
    /// An edge on which every source can send to every target. `kind` names the operation in
    /// reports, as `partition` does.
    #[track_caller]
    pub fn new(kind: impl Into<String>, sources: &Tasks, targets: &Tasks) -> Self {
        Self {
            kind: kind.into(),
            name: None,
            location: Location::caller(),
            sources: sources.clone(),
            targets: targets.clone(),
            links: None,
            is_relayed: true,
            lines: SourceLines::MayDiffer,
            flush_interval: None,
        }
    }

    /// Another edge of the same operation, between other tasks.
    pub fn stage(&self, sources: &Tasks, targets: &Tasks) -> Self {
        Self { sources: sources.clone(), targets: targets.clone(), links: None, ..self.clone() }
    }

    /// Gives it a name, for reports.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Has reports say that it was opened at `location`, for an edge that a library opens later on
    /// behalf of the program.
    pub fn opened_at(self, location: &'static Location<'static>) -> Self {
        Self { location, ..self }
    }

    /// Says whether ranks may open it in different places.
    pub fn source_lines(self, lines: SourceLines) -> Self {
        Self { lines, ..self }
    }

    /// How long a part-filled buffer may wait, in place of the job's setting.
    pub fn flush_interval(self, interval: Duration) -> Self {
        Self { flush_interval: Some(interval), ..self }
    }

    /// Says that records go only along these `(source, target)` pairs, so that other ranks
    /// exchange nothing and need not wait for each other.
    pub fn linked(self, links: impl IntoIterator<Item = (TaskId, TaskId)>) -> Self {
        Self { links: Some(links.into_iter().collect()), ..self }
    }

    /// Sends straight to each target's rank even in a job that routes in two hops, so that no rank
    /// which computes can hold records up. It suits a [`linked`](Self::linked) edge.
    pub fn unrelayed(self) -> Self {
        Self { is_relayed: false, ..self }
    }

    /// Its sources.
    pub fn sources(&self) -> &Tasks {
        &self.sources
    }

    /// Its targets.
    pub fn targets(&self) -> &Tasks {
        &self.targets
    }

    /// The rank's budget, for the operation's own state. Its profile shows what that takes.
    pub fn budget(&self, net: &Network) -> Budget {
        net.budget().of(self.counters(&net.engine))
    }

    fn counters(&self, engine: &Engine) -> Rc<Counters> {
        let place = || format!("{} at {}:{}", self.kind, self.location.file(), self.location.line());
        engine.counters(&self.name.clone().unwrap_or_else(place), &self.kind)
    }

    /// Opens the edge, with a receiver from `make` on each local target. It never waits.
    ///
    /// `scope` is a `&Network`, or a [`Scope`] if the receivers borrow.
    ///
    /// # Errors
    /// If `make` fails, the budget cannot hold the edge's minimum, another rank opened something
    /// else, or the call comes from inside a receiver.
    pub fn open<'r, T: Record, R: Receiver<T> + 'r>(
        &self,
        scope: impl Into<Scope<'r>>,
        mut make: impl FnMut(TaskId) -> Result<R>,
    ) -> Result<(EdgeSender<T>, Results<T, R>)> {
        let port = |task| Ok((task, Rc::new(Port::new(make(task)?))));
        let ports: Vec<_> = self.targets.local().map(port).collect::<Result<_>>()?;
        let sinks = ports.iter().map(|(task, port)| (*task, port.clone() as Rc<dyn Sink + 'r>));
        let scope = scope.into();
        let (outbox, inbox) =
            self.open_ends(&scope, type_name::<T>(), size_of_record::<T>(), sinks.collect())?;
        Ok((
            EdgeSender::new(scope.engine(), outbox.clone()),
            Results::new(scope.engine(), outbox, inbox, ports),
        ))
    }

    fn open_ends<'r>(
        &self,
        scope: &Scope<'r>,
        record: &str,
        record_size: Option<usize>,
        sinks: Vec<(TaskId, Rc<dyn Sink + 'r>)>,
    ) -> Result<(Rc<Outbox>, Rc<Inbox>)> {
        let engine = scope.engine();
        engine.check_idle()?;
        let wiring = self.wiring(engine)?;
        let descriptor = self.describe(engine.opened(), record, record_size);
        let buffer = engine.settings.buffer_bytes();
        let window = (engine.settings.least_memory() / 8 / wiring.flows)
            .clamp(2 * SMALLEST_CHUNK, WINDOW_BUFFERS * buffer);
        let counters = self.counters(engine);
        let is_routed = self.links.is_none() && !self.sources.is_empty() && self.targets.len() > 1;
        if is_routed {
            counters.routes_to(sinks.len(), self.targets.len());
        }
        let edge = Rc::new(Edge {
            budget: engine.budget.of(counters.clone()),
            counters,
            is_routed,
            number: descriptor.number,
            check: descriptor.fingerprint as u32,
            place: descriptor.place,
            opened_elsewhere_by: Cell::new(None),
            twin: OnceCell::new(),
            calls: Cell::default(),
            kind: self.kind.clone(),
            name: self.name.clone(),
            location: self.location,
            routes: self.routes(engine),
            stride: record_size.filter(|&size| size > 0),
            window,
            fill: buffer.min(window / 2),
            flush_interval: self.flush_interval.unwrap_or(engine.settings.flush_interval),
            open_ends: Cell::new(2),
            _minimum: self.reserve_minimum(engine, wiring.lanes.len() + sinks.len())?,
        });
        log::debug!("rank {}: operation {} is {edge}", engine.here, edge.number);

        let sources = self.sources.local().collect();
        let outbox = Rc::new(Outbox::new(engine, edge.clone(), sources, &wiring.lanes, wiring.marks));
        let inbox = scope.adopt(sinks, |sinks| Inbox::new(edge, wiring.feeds, sinks))?;
        engine.register(descriptor, &outbox, &inbox)?;
        Ok((outbox, inbox))
    }

    fn routes(&self, engine: &Engine) -> Routes {
        if self.is_relayed { engine.routes } else { engine.routes.without_relays() }
    }

    fn wiring(&self, engine: &Engine) -> Result<Wiring> {
        if self.targets.is_empty() && !self.sources.is_empty() {
            return Err(error!(Usage, "a {} needs at least one target task", self.kind));
        }
        match &self.links {
            Some(links) => self.sparse_wiring(engine, links),
            None => Ok(self.full_wiring(engine)),
        }
    }

    fn full_wiring(&self, engine: &Engine) -> Wiring {
        let senders = self.sources.ranks();
        let placed = || self.targets.iter().map(|task| (task, self.targets.rank_of(task)));
        let lanes: Vec<_> = placed().filter(|_| senders.binary_search(&engine.here).is_ok()).collect();
        let mut targets_on = BTreeMap::<Rank, usize>::new();
        placed().for_each(|(_, rank)| *targets_on.entry(rank).or_default() += 1);
        let most_targets = targets_on.values().copied().max().unwrap_or(0);
        let (marks, feeds) = if self.routes(engine).relays() {
            marks::through_relays(engine.routes, engine.here, &senders, &lanes)
        } else {
            (Marks::direct(&lanes), senders.len())
        };
        Wiring { flows: (senders.len() * most_targets).max(self.targets.len()).max(1), lanes, marks, feeds }
    }

    fn sparse_wiring(&self, engine: &Engine, links: &[(TaskId, TaskId)]) -> Result<Wiring> {
        let mut flows = Vec::with_capacity(links.len());
        for &(source, target) in links {
            let (Some(_), Some(position)) = (self.sources.position(source), self.targets.position(target))
            else {
                return Err(error!(Usage, "the link from task {source} to task {target} is not in its edge"));
            };
            flows.push((self.sources.rank_of(source), position, target, self.targets.rank_of(target)));
        }
        flows.sort_unstable();
        flows.dedup();
        let (here, mut load) = (engine.here, vec![[0; 2]; engine.layout.ranks()]);
        for &(from, _, _, to) in &flows {
            load[from.index()][0] += 1;
            load[to.index()][1] += 1;
        }
        let lanes: Vec<_> = flows.iter().filter(|flow| flow.0 == here).map(|flow| (flow.2, flow.3)).collect();
        let feeds: BTreeSet<_> = flows.iter().filter(|flow| flow.3 == here).map(|flow| flow.0).collect();
        let flows = load.into_iter().flatten().fold(1, usize::max);
        Ok(Wiring { flows, marks: Marks::direct(&lanes), lanes, feeds: feeds.len() })
    }

    fn reserve_minimum(&self, engine: &Engine, targets: usize) -> Result<Reservation> {
        let minimum = MINIMUM_UNIT * (1 + targets);
        // If it could fit alone, the next pump reports it together with those that follow.
        if minimum > Shares::of(engine.settings.memory).edges {
            engine.budget.check_edges(minimum).with_context(|| format!("cannot open this {}", self.kind))?;
        }
        let mut reservation = engine.budget.open(Account::Edges);
        reservation.grow(minimum);
        Ok(reservation)
    }

    fn describe(&self, number: u64, record: &str, record_size: Option<usize>) -> EdgeDescriptor {
        let mut shape = Vec::new();
        for tasks in [&self.sources, &self.targets] {
            shape.push(tasks.len() as u32);
            shape.extend(tasks.iter().flat_map(|task| [task.0, tasks.rank_of(task).0]));
        }
        shape.extend(self.links.iter().flat_map(|links| links.iter()).flat_map(|link| [link.0.0, link.1.0]));
        let types =
            format!("{} {record} {record_size:?} {} {}", self.kind, self.links.is_some(), self.is_relayed);
        let anywhere = xxh3_64(&[types.as_bytes(), bytemuck::cast_slice(&shape)].concat());
        let location = format!("{}:{}", self.location.file(), self.location.line());
        let here = xxh3_64_with_seed(self.name.as_ref().unwrap_or(&location).as_bytes(), anywhere);
        let has_one_place = self.lines == SourceLines::MustAgree;
        EdgeDescriptor {
            number,
            signature: format!("{}<{}>", self.kind, without_modules(record)),
            sources: self.sources.to_string(),
            targets: self.targets.to_string(),
            fingerprint: if has_one_place { here } else { anywhere },
            place: if self.lines == SourceLines::MayDiffer { here as u32 | 1 } else { 0 },
            has_one_place,
            location,
            name: self.name.clone(),
        }
    }
}

/// How an edge connects this rank to the others.
struct Wiring {
    /// The targets that this rank sends to, with their ranks.
    lanes: Vec<(TaskId, Rank)>,
    marks: Marks,
    /// How many ranks send marks to this one.
    feeds: usize,
    /// The most pairs of a sending rank and a target that any one rank is part of.
    flows: usize,
}
