//! Load-balance: each record goes to whichever target has room.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use crate::codec::{Item, Message, Raw};
use crate::edge::{EdgeSender, EdgeSpec, Results};
use crate::operation::{AnyTarget, Builder, Pattern, Route, Sender};
use crate::{Receiver, Record, Result, Scope, TaskId, Tasks};

/// Spreads records over the targets. Each source takes the targets in turn and passes over those
/// that have no room, so a slow target gets less.
pub struct LoadBalance<T, const STRICT: bool = false>(PhantomData<fn(T)>);

impl<T: Record> LoadBalance<T> {
    /// A load-balance from `sources` to `targets`. `net` is a `&Network` or a [`Scope`].
    #[track_caller]
    pub fn between<'r>(
        net: impl Into<Scope<'r>>,
        sources: impl AsRef<Tasks>,
        targets: impl AsRef<Tasks>,
    ) -> Builder<'r, Self> {
        Builder::new(net, EdgeSpec::new("load_balance", sources, targets), Self(PhantomData))
    }
}

impl<'r, T> Builder<'r, LoadBalance<T>> {
    /// Waits for each target in turn, so that record `n` of the source at position `s` goes to
    /// the target at position `(s + n) % targets` on every run.
    pub fn round_robin(self) -> Builder<'r, LoadBalance<T, true>> {
        self.with(|_| LoadBalance(PhantomData))
    }
}

impl<'r, T: Record, const STRICT: bool> Pattern<'r> for LoadBalance<T, STRICT> {
    type In = T;
    type Out = T;
    type Route = Turns<STRICT>;

    fn open<R: Receiver<T> + 'r>(
        self,
        scope: &Scope<'r>,
        spec: &EdgeSpec,
        make: impl FnMut(TaskId) -> Result<R>,
    ) -> Result<(Sender<T, Turns<STRICT>>, Results<T, R>)> {
        let (edge, results) = spec.open(scope, make)?;
        let local = spec.sources().iter().enumerate().filter(|&(_, source)| spec.sources().is_local(source));
        let others = local.map(|(position, source)| (source, position % spec.targets().len())).collect();
        let turns = Turns { source: TaskId::new(usize::MAX), others };
        Ok((Sender::new(edge, turns), results))
    }
}

/// Whose turn it is, for each source.
#[derive(Clone)]
pub struct Turns<const STRICT: bool = false> {
    /// The source that sent last, whose turn the edge has.
    source: TaskId,
    others: BTreeMap<TaskId, usize>,
}

impl<const STRICT: bool> AnyTarget for Turns<STRICT> {}

impl<const STRICT: bool> Turns<STRICT> {
    #[inline(always)]
    fn switch_to<T: Record>(&mut self, edge: &EdgeSender<T>, source: TaskId) {
        if source != self.source {
            edge.set_turn(self.swap(edge.turn(), source));
        }
    }

    #[inline(always)]
    #[track_caller]
    fn deal<T: Record>(
        &mut self,
        edge: &EdgeSender<T>,
        source: TaskId,
        record: impl Message<T>,
    ) -> Result<()> {
        self.switch_to(edge, source);
        if !STRICT {
            return edge.send_any(source, record);
        }
        let lane = edge.turn();
        edge.send(source, lane, record).map(|()| edge.set_turn(lane + 1))
    }

    #[cold]
    fn swap(&mut self, turn: usize, source: TaskId) -> usize {
        self.others.insert(std::mem::replace(&mut self.source, source), turn);
        self.others.get(&source).copied().unwrap_or(0)
    }
}

impl<T: Record, const STRICT: bool> Route<T> for Turns<STRICT> {
    #[inline(always)]
    fn lane(&mut self, edge: &EdgeSender<T>, source: TaskId, _: &Item<T>) -> Result<usize> {
        self.switch_to(edge, source);
        Ok(edge.turn())
    }

    #[inline(always)]
    #[track_caller]
    fn send(&mut self, edge: &EdgeSender<T>, source: TaskId, record: &Item<T>) -> Result<()> {
        self.deal(edge, source, record)
    }

    #[inline(always)]
    fn send_encoded(&mut self, edge: &EdgeSender<T>, source: TaskId, record: &[u8]) -> Option<Result<()>> {
        Some(self.deal(edge, source, Raw(record)))
    }

    #[inline]
    fn try_send(&mut self, edge: &EdgeSender<T>, source: TaskId, record: &Item<T>) -> Result<bool> {
        let mut lane = self.lane(edge, source, record)?;
        for _ in 0..if STRICT { 1 } else { edge.lanes().max(1) } {
            if edge.try_send(source, lane, record)? {
                edge.set_turn(lane + 1);
                return Ok(true);
            }
            lane = (lane + 1) % edge.lanes();
        }
        Ok(false)
    }
}
