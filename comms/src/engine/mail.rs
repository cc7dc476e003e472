//! What the engine knows of mail: the groups' post offices, and when handlers may run.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Engine, Group};
use crate::flow::{Dispatcher, Edge, Label};
use crate::{Rank, Result};

/// Some records for a handler.
#[derive(Clone, Copy)]
pub(crate) struct Parcel<'a> {
    pub(crate) from: Rank,
    /// What their answers go by, if they are questions.
    pub(crate) ticket: u32,
    pub(crate) records: &'a [u8],
}

pub(crate) type HandlerCode<'r> = Box<dyn FnMut(Parcel<'_>) -> Result<()> + 'r>;

/// `None` once its scope has ended.
pub(crate) type Handler = RefCell<Option<HandlerCode<'static>>>;

pub(crate) trait PostOffice: Any {
    /// Hands all that has been posted to its edges.
    fn flush(&self) -> Result<()>;

    /// Waits until its group is quiet, at the end `of` something on every rank.
    fn wait_for_end(&self, of: &str) -> Result<()>;

    /// Nothing more may be posted.
    fn end(&self);

    /// Drops all that refers back to it.
    fn close(&self);
}

#[derive(Default)]
pub(super) struct Mail {
    /// By the ids of their groups, so in the same order on all ranks.
    offices: RefCell<BTreeMap<u64, Rc<dyn PostOffice>>>,
    /// Whether a group has been quiet, and the program has done nothing since that asks for more mail.
    is_resting: Cell<bool>,
    /// Why the program may not post now.
    refusal: Cell<Option<&'static str>>,
}

impl Engine {
    pub(crate) fn office(&self, group: &Group) -> Option<Rc<dyn PostOffice>> {
        self.mail.offices.borrow().get(&group.id).cloned()
    }

    pub(crate) fn add_office(&self, group: &Group, office: Rc<dyn PostOffice>) {
        self.mail.offices.borrow_mut().insert(group.id, office);
    }

    pub(crate) fn offices(&self) -> Vec<Rc<dyn PostOffice>> {
        self.mail.offices.borrow().values().cloned().collect()
    }

    pub(crate) fn flush_mail(&self) -> Result<()> {
        self.offices().iter().try_for_each(|office| office.flush())
    }

    /// Handles the mail that is left when the program has returned.
    pub(super) fn finish_mail(&self) -> Result<()> {
        let offices = self.offices();
        offices.iter().try_for_each(|office| office.wait_for_end("its program"))?;
        self.resume_mail();
        // What a handler has posted in another group is still handled, but can post no more.
        self.flush_mail().map(|()| offices.iter().for_each(|office| office.end()))
    }

    pub(super) fn close_offices(&self) {
        self.mail.offices.take().values().for_each(|office| office.close());
    }

    pub(crate) fn rest_mail(&self) {
        self.mail.is_resting.set(true);
    }

    pub(crate) fn is_mail_resting(&self) -> bool {
        self.mail.is_resting.get()
    }

    #[inline]
    pub(crate) fn resume_mail(&self) {
        if self.mail.is_resting.take() {
            self.wake_chores();
        }
    }

    pub(crate) fn mail_refusal(&self) -> Option<&'static str> {
        self.mail.refusal.get()
    }

    pub(crate) fn refuse_mail(&self, reason: Option<&'static str>) {
        self.mail.refusal.set(reason);
    }

    /// A chore has something to do.
    pub(crate) fn wake_chores(&self) {
        self.chores.borrow_mut().are_busy = true;
        self.note_work();
    }

    /// Lets the code that is running be called again though it has overdrawn edges, other than `limit`.
    pub(crate) fn forgive_overdrafts(&self, limit: Option<&Rc<Edge>>) {
        self.pulse.overdrawn.borrow_mut().0.retain(|edge| limit.is_some_and(|limit| Rc::ptr_eq(edge, limit)));
    }

    /// Has a failure of `code` reported as one of `label`.
    pub(crate) fn blame(&self, label: &Rc<Label>, code: impl FnOnce() -> Result<()>) -> Result<()> {
        let outer = self.pulse.running.replace(Some(label.clone()));
        code().map(|()| self.pulse.running.set(outer))
    }
}
