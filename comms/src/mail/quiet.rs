//! Waiting until no mail is left in a group.
//!
//! The ranks add up the blocks that they have sent and taken, in one wave after another. When a wave finds no
//! more sent than the wave before found taken, none is on its way (Mattern's four counters).

use std::any::Any;
use std::cell::RefCell;
use std::panic::Location;
use std::rc::Rc;

use super::lanes::{BY_HANDLER, BY_PROGRAM};
use super::office::{Office, Registered, StreamId};
use crate::edge::EdgeSender;
use crate::engine::PostOffice;
use crate::error::error;
use crate::{Network, Result};

/// Blocks sent and taken, the handlers that nothing can post to, and the calls that the ranks are in.
type Wave = (u64, u64, Vec<u32>, Vec<(String, u32)>);

impl Network {
    /// Waits until all that any rank has posted to the group's mailboxes and containers has been handled, and
    /// all that their handlers have posted. Every rank calls it.
    ///
    /// Your handlers then get nothing until this rank posts, asks, pumps or calls it again. So their states
    /// stay as they are while the rank makes collective calls. Only another rank's question is answered at
    /// once, after the updates before it.
    ///
    /// # Errors
    /// If the job fails, or the call comes from inside a handler.
    #[track_caller]
    pub fn quiet(&self) -> Result<()> {
        Office::of(self)?.wait_for_quiet("`quiet`", Location::caller())
    }

    /// Waits for quiet if the group has mail, and lists the containers of any group that this rank can still
    /// change: for each its id, how often this rank has changed it, and its label.
    #[doc(hidden)]
    #[track_caller]
    pub fn containers(&self) -> Result<Vec<(StreamId, u64, String)>> {
        if Office::if_open(self).is_some() {
            self.quiet()?;
        }
        let describe = |it: &Registered| {
            it.stream.changes().map(|(id, changes)| (id, changes, it.stream.label().to_string()))
        };
        let mut containers = Vec::new();
        for office in self.engine.offices().into_iter().filter_map(Office::behind) {
            let handlers = office.handlers.borrow();
            containers
                .extend(handlers.values().filter(|it| it.handle.strong_count() > 0).filter_map(describe));
        }
        Ok(containers)
    }
}

impl Office {
    fn if_open(net: &Network) -> Option<Rc<Self>> {
        net.engine.office(&net.group).and_then(Self::behind)
    }

    fn behind(office: Rc<dyn PostOffice>) -> Option<Rc<Self>> {
        (office as Rc<dyn Any>).downcast().ok()
    }

    /// Every rank of the group opens it together.
    #[track_caller]
    pub(super) fn of(net: &Network) -> Result<Rc<Self>> {
        net.engine.check_idle()?;
        if let Some(office) = Self::if_open(net) {
            return Ok(office);
        }
        let office = Self::open(net, Location::caller())?;
        net.engine.add_office(&net.group, office.clone());
        Ok(office)
    }

    /// All ranks must give the same `call`.
    pub(super) fn wait_for_quiet(&self, call: &str, location: &'static Location<'static>) -> Result<()> {
        let (net, engine) = (self.net.called_at(location), &self.net.engine);
        engine.resume_mail();
        engine.guarded(|| self.release())?;
        loop {
            // Waves would only hold up a rank that has mail to handle.
            let mut taken = None;
            while taken.replace(self.taken.get()) != Some(self.taken.get()) {
                engine.timed_pump()?;
            }
            self.flush()?;
            let is_unused = |(&number, it): (_, &Registered)| {
                let keeps_mail = || self.keeping.borrow().iter().any(|stream| Rc::ptr_eq(stream, &it.stream));
                (it.handle.strong_count() == 0 && !keeps_mail()).then_some(number)
            };
            let unused = self.handlers.borrow().iter().filter_map(is_unused).collect();
            let calls = vec![(call.to_owned(), engine.here.0)];
            engine.flush()?;
            let own = (self.sent.get(), self.taken.get(), unused, calls);
            let (sent, taken, unused, calls) = net.wave(own, both)?;
            if let [(first, one), (second, other)] = &calls[..] {
                return Err(engine.fail_later(error!(
                    Usage,
                    "rank {one} has come to {first}, but rank {other} to {second}; every rank must open the same \
                     mailboxes and containers, and make their collective calls, in the same order"
                )));
            }
            if self.taken_by_all.replace(taken) == sent {
                self.begin_epoch(&unused);
                return Ok(());
            }
        }
    }

    fn begin_epoch(&self, unused: &[u32]) {
        self.epoch.update(|epoch| epoch.wrapping_add(1));
        self.net.engine.rest_mail();
        self.handlers.borrow().values().for_each(|it| it.stream.lanes().shrink());
        for number in unused {
            let _dropped = self.handlers.borrow_mut().remove(number);
        }
    }
}

fn both((sent, taken, mut unused, mut calls): Wave, other: Wave) -> Wave {
    unused.retain(|number| other.2.binary_search(number).is_ok());
    calls.extend(other.3);
    calls.dedup_by(|later, first| later.0 == first.0);
    calls.truncate(2);
    (sent + other.0, taken + other.1, unused, calls)
}

impl PostOffice for Office {
    fn flush(&self) -> Result<()> {
        self.net.engine.guarded(|| {
            [BY_PROGRAM, BY_HANDLER].into_iter().try_for_each(|poster| self.send_unsent(poster).map(drop))?;
            self.net.engine.forgive_overdrafts(None);
            Ok(())
        })
    }

    fn wait_for_end(&self, of: &str) -> Result<()> {
        self.wait_for_quiet(&format!("the end of {of}"), self.location)
    }

    fn end(&self) {
        self.has_ended.set(true);
        self.edges.iter().for_each(EdgeSender::end);
    }

    fn close(&self) {
        drop((self.handlers.take(), self.keeping.take(), self.unsent.each_ref().map(RefCell::take)));
    }
}
