//! Describing an edge, and opening it.

use std::any::type_name;
use std::cell::Cell;
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use rankflow_proto::Descriptor;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::receiver::Port;
use super::wiring::Wiring;
use super::{EdgeSender, Receiver, Results};
use crate::codec::{Record, size_of_record, without_modules};
use crate::engine::{Engine, OpenEdge};
use crate::error::error;
use crate::flow::{AnyReceiver, Edge, Inbox, Label, Outbox, SMALLEST_CHUNK};
use crate::memory::Account;
use crate::protocol::rounds::SourceRounds;
use crate::protocol::segment::HEADER;
use crate::statistics::{Gauge, Unit};
use crate::{Budget, Context, Network, Reservation, Result, Scope, TaskId, Tasks};

/// An edge's minimum: this much, plus as much again for each local target and for each target
/// that the rank sends to. That covers its bookkeeping and one smallest chunk.
const MINIMUM_UNIT: usize = 512;
const SMALLEST_WINDOW: usize = 2 * (HEADER + SMALLEST_CHUNK);
/// A window of this many buffers keeps a sender busy while its credit comes back.
const WINDOW_BUFFERS: usize = 8;
const WINDOW_MESSAGES: usize = 4;

/// The tasks of an edge and its options. Every rank opens the same edges in the same order, each on
/// the same line or under the same name.
#[derive(Clone, Debug)]
#[must_use]
pub struct EdgeSpec {
    kind: String,
    name: Option<String>,
    location: &'static Location<'static>,
    sources: Tasks,
    targets: Tasks,
    links: Option<Rc<[(TaskId, TaskId)]>>,
    flush_interval: Option<Duration>,
}

impl EdgeSpec {
    /// An edge on which every source can send to every target. `kind` names the operation in
    /// reports, as `partition` does.
    #[track_caller]
    pub fn new(kind: impl Into<String>, sources: impl AsRef<Tasks>, targets: impl AsRef<Tasks>) -> Self {
        Self {
            kind: kind.into(),
            name: None,
            location: Location::caller(),
            sources: sources.as_ref().clone(),
            targets: targets.as_ref().clone(),
            links: None,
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

    /// How long a part-filled buffer may wait, in place of the job's setting.
    pub fn flush_interval(self, interval: Duration) -> Self {
        Self { flush_interval: Some(interval), ..self }
    }

    /// Says that records go only along these `(source, target)` pairs, so that other ranks
    /// exchange nothing and need not wait for each other.
    pub fn linked(self, links: impl IntoIterator<Item = (TaskId, TaskId)>) -> Self {
        Self { links: Some(links.into_iter().collect()), ..self }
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
        net.budget().of(self.label(net).counters)
    }

    /// Where a task shows the figures of a step on a stream, in the operation's own row of the profile.
    pub fn gauge(&self, net: &Network) -> Gauge {
        let counters = self.label(net).counters;
        let name = counters.edit().name.clone();
        Gauge::new(net.meter(name, Unit::Items), counters)
    }

    fn label(&self, net: &Network) -> Label {
        net.engine.label(&net.group, &self.kind, self.name.clone(), self.location)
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
        let receivers = ports.iter().map(|(task, port)| (*task, port.clone() as Rc<dyn AnyReceiver + 'r>));
        let scope = scope.into();
        let open = self.open_ends(&scope, type_name::<T>(), size_of_record::<T>(), receivers.collect())?;
        Ok((
            EdgeSender::new(&scope.engine, open.clone(), self.sources.local().collect()),
            Results::new(&scope, open, ports),
        ))
    }

    fn open_ends<'r>(
        &self,
        scope: &Scope<'r>,
        record: &str,
        record_size: Option<usize>,
        receivers: Vec<(TaskId, Rc<dyn AnyReceiver + 'r>)>,
    ) -> Result<Rc<OpenEdge>> {
        let (engine, group) = (&scope.engine, &scope.group);
        engine.check_idle()?;
        [&self.sources, &self.targets].into_iter().try_for_each(|tasks| scope.check_tasks(tasks))?;
        if self.targets.is_empty() && !self.sources.is_empty() {
            return Err(error!(Usage, "a {} needs at least one target task", self.kind));
        }
        // To go round a relay that computes takes time, so only ranks that take part anyway are relays.
        let is_on_all_ranks = |tasks: &Tasks| tasks.ranks().len() == engine.layout.ranks();
        let is_relayed = engine.routes.relays()
            && group.is_world()
            && self.links.is_none()
            && [&self.sources, &self.targets].into_iter().all(is_on_all_ranks);
        let routes = if is_relayed { engine.routes } else { engine.routes.without_relays() };
        let Wiring { lanes, senders, flows } = match &self.links {
            Some(links) => Wiring::along(scope, &self.sources, &self.targets, links)?,
            None => Wiring::full(scope, &self.sources, &self.targets),
        };
        let minimum = self.reserve_minimum(engine, lanes.len() + receivers.len())?;
        let (label, shape) = (Rc::new(self.label(scope)), self.shape(record, record_size));
        let (signature, tasks) = (
            format!("{}<{}>", self.kind, without_modules(record)),
            format!("from {} to {}", self.sources, self.targets),
        );
        let (number, id) = engine.announce(
            group,
            &label,
            shape,
            Descriptor { signature, tasks, ..Descriptor::default() },
        )?;
        log::debug!("rank {}: operation {number} is {label}", engine.here);

        let (buffer, message) = (engine.settings.buffer_bytes(), engine.settings.message_bytes());
        let widest = (WINDOW_BUFFERS * buffer).max(WINDOW_MESSAGES * message);
        let window = (engine.settings.least_memory() / 8 / flows).clamp(SMALLEST_WINDOW, widest);
        let is_routed = self.links.is_none() && !self.sources.is_empty() && self.targets.len() > 1;
        if is_routed {
            label.counters.routes_to(receivers.len(), self.targets.len());
        }
        let edge = Rc::new(Edge {
            budget: engine.budget.of(label.counters.clone()),
            stride: record_size.filter(|&size| size > 0),
            max_record: engine.settings.max_message,
            fill: message.min(window / 2),
            common_fill: (buffer - if is_relayed { HEADER } else { 0 }).min(window / 2),
            flush_timer: engine.settings.flush_timer(self.flush_interval),
            is_overdrawn: Cell::new(false),
            records: Default::default(),
            _minimum: minimum,
            id,
            label,
            is_routed,
            routes,
            window,
        });
        let outbox = Outbox::new(
            edge.clone(),
            &engine.links.borrow(),
            SourceRounds::new(self.sources.local()),
            &lanes,
        );
        let open = scope.adopt(receivers, |receivers| {
            let (inbox, targets) =
                (Inbox::new(edge.clone(), senders, receivers), lanes.iter().map(|&(task, _)| task).collect());
            OpenEdge::new(edge, group.clone(), [number, shape], targets, outbox, inbox)
        })?;
        engine.register(&open).map(|()| open)
    }

    fn reserve_minimum(&self, engine: &Engine, targets: usize) -> Result<Reservation> {
        let minimum = MINIMUM_UNIT * (1 + targets);
        engine.budget.check_new_edge(minimum).with_context(|| format!("cannot open this {}", self.kind))?;
        let mut reservation = engine.budget.open(Account::Edges);
        reservation.grow(minimum);
        Ok(reservation)
    }

    /// A hash of all that the ranks must agree on.
    fn shape(&self, record: &str, record_size: Option<usize>) -> u64 {
        let mut placement = Vec::new();
        for tasks in [&self.sources, &self.targets] {
            placement.push(tasks.len() as u32);
            placement.extend(tasks.iter().flat_map(|task| [task.0, tasks.rank_of(task).0]));
        }
        placement
            .extend(self.links.iter().flat_map(|links| links.iter()).flat_map(|link| [link.0.0, link.1.0]));
        let place =
            self.name.as_deref().map_or((self.location.file(), self.location.line()), |name| (name, 0));
        let words = format!("{} {record} {record_size:?} {} {place:?}", self.kind, self.links.is_some());
        xxh3_64_with_seed(bytemuck::cast_slice(&placement), xxh3_64(words.as_bytes()))
    }
}
