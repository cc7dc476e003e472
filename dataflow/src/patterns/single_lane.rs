//! The route of operations in which each source sends to one fixed task.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::codec::{Encoded, Item, Raw};
use crate::edge::{EdgeSender, EdgeSpec, Results};
use crate::operation::{Route, Sender};
use crate::{Receiver, Record, Result, Scope, TaskId};

/// Sends all of a source's records down one lane.
#[derive(Clone)]
pub struct SingleLane {
    lanes: Rc<BTreeMap<TaskId, usize>>,
    last: Option<(TaskId, usize)>,
}

impl SingleLane {
    /// Opens an edge on which each source sends to the task `target_of(its position)`.
    pub(crate) fn open<'r, T: Record, R: Receiver<T> + 'r>(
        scope: &Scope<'r>,
        spec: EdgeSpec,
        target_of: impl Fn(usize) -> TaskId,
        make: impl FnMut(TaskId) -> Result<R>,
    ) -> Result<(Sender<T, Self>, Results<T, R>)> {
        let sources = spec.sources().clone();
        let links = || sources.iter().enumerate().map(|(position, source)| (source, target_of(position)));
        let (edge, results) = spec.linked(links()).open(scope, make)?;
        let local = links().filter(|&(source, _)| sources.is_local(source));
        let lanes =
            local.map(|(source, target)| Ok((source, edge.lane_to(target)?))).collect::<Result<_>>()?;
        Ok((Sender::new(edge, Self { lanes: Rc::new(lanes), last: None }), results))
    }

    /// A task that is no local source gets no lane, and the edge then says why.
    #[inline]
    fn lane_of(&mut self, source: TaskId) -> usize {
        match self.last {
            Some((last, lane)) if last == source => lane,
            _ => self.last.insert((source, self.lanes.get(&source).copied().unwrap_or(usize::MAX))).1,
        }
    }
}

impl<T: Record> Route<T> for SingleLane {
    #[inline]
    fn lane(&mut self, _: &EdgeSender<T>, source: TaskId, _: &Item<T>) -> Result<usize> {
        Ok(self.lane_of(source))
    }

    #[inline(always)]
    fn send_encoded(&mut self, edge: &EdgeSender<T>, source: TaskId, record: &[u8]) -> Option<Result<()>> {
        Some(edge.send(source, self.lane_of(source), Raw(record)))
    }

    #[track_caller]
    fn send_slice(&mut self, edge: &EdgeSender<T>, source: TaskId, records: &[T]) -> Result<()> {
        edge.send_slice(source, self.lane_of(source), records)
    }
}

impl<T: Record> Sender<T, SingleLane> {
    /// Sends records of `origin` on from the local source `relay`, without decoding them.
    #[track_caller]
    pub(crate) fn forward(&mut self, relay: TaskId, origin: TaskId, records: Encoded<'_, T>) -> Result<()> {
        self.edge.forward(relay, origin, self.route.lane_of(relay), records)
    }
}
