//! Sending from one source, with no need to name it each time.

use std::cell::RefCell;
use std::rc::Rc;

use super::{AnyTarget, Route, Sender};
use crate::codec::Item;
use crate::{Record, Result, TaskId};

/// A [`Sender`] for one of this rank's sources. [`Sender::sources`] gives them.
pub struct SourceSender<'s, T, W> {
    task: TaskId,
    sender: Rc<RefCell<&'s mut Sender<T, W>>>,
}

impl<T: Record, W> Sender<T, W> {
    /// A handle for each of this rank's sources, in their order.
    pub fn sources(&mut self) -> impl Iterator<Item = SourceSender<'_, T, W>> {
        let (tasks, sender) = (self.edge.sources().to_vec(), Rc::new(RefCell::new(self)));
        tasks.into_iter().map(move |task| SourceSender { task, sender: sender.clone() })
    }
}

/// Each method is that of [`Sender`], from this source.
#[allow(clippy::missing_errors_doc, reason = "they are those of `Sender`")]
impl<T: Record, W: Route<T>> SourceSender<'_, T, W> {
    /// The source.
    #[inline]
    pub fn task(&self) -> TaskId {
        self.task
    }

    /// See [`Sender::send`].
    #[inline(always)]
    #[track_caller]
    pub fn send(&mut self, record: &Item<T>) -> Result<()> {
        self.sender.borrow_mut().send(self.task, record)
    }

    /// See [`Sender::send_to`].
    #[inline(always)]
    #[track_caller]
    pub fn send_to(&mut self, target: TaskId, record: &Item<T>) -> Result<()>
    where
        W: AnyTarget,
    {
        self.sender.borrow().send_to(self.task, target, record)
    }

    /// See [`Sender::try_send`].
    #[inline(always)]
    pub fn try_send(&mut self, record: &Item<T>) -> Result<bool> {
        self.sender.borrow_mut().try_send(self.task, record)
    }

    /// See [`Sender::send_slice`].
    #[track_caller]
    pub fn send_slice(&mut self, records: &[T]) -> Result<()> {
        self.sender.borrow_mut().send_slice(self.task, records)
    }

    /// See [`Sender::send_all`].
    #[inline]
    #[track_caller]
    pub fn send_all(&mut self, records: impl IntoIterator<Item = T>) -> Result<()> {
        self.sender.borrow_mut().send_all(self.task, records)
    }

    /// See [`Sender::end_round`].
    pub fn end_round(&mut self) -> Result<()> {
        self.sender.borrow().end_round(self.task)
    }
}
