//! The transfers of an allreduce: slices between ranks, on one edge that carries no marks.

use std::cell::{Ref, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use super::Element;
use crate::edge::{EdgeSender, EdgeSpec};
use crate::rank_tasks::task_of;
use crate::{Batch, Network, Rank, Receiver, Result, TaskId};

/// How many bytes of a peer's next slices are taken before their turn. In a loop over short vectors
/// a peer is often a step ahead, and declining is slow.
const EARLY_BYTES: usize = 1024;

pub(super) struct Peers<T> {
    net: Network,
    edge: EdgeSender<T>,
    incoming: Rc<RefCell<Incoming<T>>>,
}

/// The slice that this rank waits for. The edge holds most of what comes before its turn.
struct Incoming<T> {
    from: TaskId,
    missing: usize,
    elements: Vec<T>,
    early: BTreeMap<TaskId, VecDeque<T>>,
}

impl<T: Element> Peers<T> {
    /// `spec` has one task on each rank.
    pub(super) fn open(net: &Network, spec: EdgeSpec, links: Vec<(Rank, Rank)>) -> Result<Self> {
        let incoming =
            Incoming { from: task_of(net.rank()), missing: 0, elements: Vec::new(), early: BTreeMap::new() };
        let incoming = Rc::new(RefCell::new(incoming));
        let links = links.into_iter().map(|(from, to)| (task_of(from), task_of(to)));
        let (edge, results) = spec.linked(links).unrelayed().open(net, |_| Ok(Taker(incoming.clone())))?;
        results.detach();
        Ok(Self { net: net.clone(), edge, incoming })
    }

    /// Sends a slice and receives one of a given length, at the same time.
    #[inline]
    #[track_caller]
    pub(super) fn transfer(&self, send: Option<(Rank, &[T])>, receive: Option<(Rank, usize)>) -> Result<()> {
        if let Some((from, length)) = receive {
            let incoming = &mut *self.incoming.borrow_mut();
            (incoming.from, incoming.missing) = (task_of(from), length);
            incoming.elements.clear();
            if let Some(early) = incoming.early.get_mut(&incoming.from).filter(|early| !early.is_empty()) {
                incoming.elements.extend(early.drain(..length.min(early.len())));
                incoming.missing -= incoming.elements.len();
            }
        }
        if let Some((to, elements)) = send {
            let (source, lane) = (task_of(self.net.rank()), self.edge.lane_to(task_of(to))?);
            if let [only] = elements {
                self.edge.send_now(source, lane, only)?;
            } else {
                self.edge.send_slice(source, lane, elements)?;
                self.edge.flush()?;
            }
        }
        let Some((from, _)) = receive else { return Ok(()) };
        let what = || format!("the values of rank {from} in an allreduce");
        self.net.wait_for(what, || Ok(self.incoming.borrow().missing == 0))
    }

    /// Counts a call, so that a rank which skips one fails the job.
    #[inline]
    pub(super) fn count_call(&self) {
        self.edge.count_call("AllReducer::reduce");
    }

    /// Waits until all that was sent has left, so that no peer waits while this rank computes.
    #[inline]
    #[track_caller]
    pub(super) fn settle(&self) -> Result<()> {
        self.edge.settle()
    }

    /// The last slice received.
    #[inline]
    pub(super) fn received(&self) -> Ref<'_, [T]> {
        Ref::map(self.incoming.borrow(), |incoming| &incoming.elements[..])
    }
}

struct Taker<T>(Rc<RefCell<Incoming<T>>>);

impl<T: Element> Receiver<T> for Taker<T> {
    type Output = ();

    #[inline]
    fn receive(&mut self, source: TaskId, batch: Batch<'_, T>) -> Result<usize> {
        let incoming = &mut *self.0.borrow_mut();
        let taken = if source == incoming.from { incoming.missing.min(batch.len()) } else { 0 };
        incoming.elements.extend_from_slice(&batch[..taken]);
        incoming.missing -= taken;
        if taken == batch.len() {
            return Ok(taken);
        }
        let early = incoming.early.entry(source).or_default();
        if (early.len() + batch.len() - taken) * size_of::<T>() > EARLY_BYTES {
            return Ok(taken);
        }
        early.extend(&batch[taken..]);
        Ok(batch.len())
    }

    fn into_output(self) {}

    fn may_wait_outside(&self) -> bool {
        false
    }
}
