//! Sending that need not wait: what the edge has no room for queues here, and the pump passes it on.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use super::request::Goal;
use crate::codec::{Item, Raw};
use crate::edge::{EdgeSender, EdgeSpec};
use crate::rank_tasks::task_of;
use crate::{Budget, Network, Rank, Record, RecordQueue, Result, Step, TaskId};

pub(super) struct Outgoing<T> {
    net: Network,
    budget: Budget,
    edge: EdgeSender<T>,
    source: TaskId,
    /// How many messages have been sent to each rank, those in its queue included.
    sent: Vec<Cell<u64>>,
    queues: RefCell<BTreeMap<Rank, RecordQueue<T>>>,
}

impl<T: Record> Outgoing<T> {
    pub(super) fn new(net: &Network, spec: &EdgeSpec, edge: EdgeSender<T>) -> Rc<Self> {
        let sent = vec![Cell::new(0); net.ranks()];
        Rc::new(Self {
            net: net.clone(),
            budget: spec.budget(net),
            edge,
            source: task_of(net.rank()),
            sent,
            queues: RefCell::default(),
        })
    }

    #[inline]
    #[track_caller]
    pub(super) fn send(self: &Rc<Self>, to: Rank, message: &Item<T>) -> Result<()> {
        if self.queues.borrow().contains_key(&to) {
            let count = self.start(to, message)?;
            return self.net.wait_for(|| Goal::Room(to).to_string(), || Ok(self.has_buffered(to, count)));
        }
        self.edge.send_now(self.source, to.index(), message)?;
        self.sent[to.index()].update(|sent| sent + 1);
        Ok(())
    }

    /// Returns how many messages have been sent to `to`, this one included.
    pub(super) fn start(self: &Rc<Self>, to: Rank, message: &Item<T>) -> Result<u64> {
        let queues = &mut *self.queues.borrow_mut();
        if !queues.contains_key(&to) && self.edge.try_send(self.source, to.index(), message)? {
            self.edge.flush()?;
        } else {
            if queues.is_empty() {
                let outgoing = self.clone();
                self.net.spawn(move || outgoing.pass_on());
            }
            queues.entry(to).or_insert_with(|| RecordQueue::new(&self.budget)).push(message)?;
        }
        self.sent[to.index()].update(|sent| sent + 1);
        Ok(self.sent[to.index()].get())
    }

    /// Whether the edge has taken the first `count` messages to `to`.
    pub(super) fn has_buffered(&self, to: Rank, count: u64) -> bool {
        let queued = self.queues.borrow().get(&to).map_or(0, RecordQueue::len);
        self.sent[to.index()].get() - queued as u64 >= count
    }

    fn pass_on(&self) -> Result<Step> {
        let (queues, mut step) = (&mut *self.queues.borrow_mut(), Step::Waiting);
        for (to, queue) in queues.iter_mut() {
            let try_send =
                |bytes: &[u8]| Ok(self.edge.try_send(self.source, to.index(), Raw(bytes))?.then_some(()));
            while queue.pop_with(try_send)?.is_some() {
                step = Step::Working;
            }
        }
        queues.retain(|_, queue| !queue.is_empty());
        self.edge.flush()?;
        Ok(if queues.is_empty() { Step::Done } else { step })
    }
}
