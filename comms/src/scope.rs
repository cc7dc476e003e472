//! Receivers that borrow.
#![allow(unsafe_code, reason = "the one pump must call receivers of every lifetime")]

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::Deref;
use std::rc::Rc;

use crate::edge::{Inbox, Sink};
use crate::engine::Engine;
use crate::error::error;
use crate::{Network, Result, TaskId};

/// A [`Network`] on which receivers may borrow anything that lives for `'r`.
///
/// [`Network::scope`] makes one, as [`std::thread::scope`] does for threads. A `&Network` converts
/// to a `Scope<'static>`.
#[derive(Clone)]
pub struct Scope<'r> {
    net: Network,
    /// `None` if nothing is borrowed.
    tenants: Option<Tenants>,
    /// Invariant, so that the lifetime cannot shrink to one that ends inside the scope.
    borrows: PhantomData<fn(&'r ()) -> &'r ()>,
}

/// The inboxes opened in a scope, or `None` once it has ended.
type Tenants = Rc<RefCell<Option<Vec<Tenant>>>>;

/// Drops an inbox's receivers when it is dropped. Each has its own, so that a panic in one's
/// destructor spares none of the others.
struct Tenant(Rc<Engine>, Rc<Inbox>);

impl Drop for Tenant {
    fn drop(&mut self) {
        if !self.1.is_closed() {
            self.0.abandon(&self.1.edge);
            self.1.close(&self.0);
        }
    }
}

struct Eviction(Tenants);

impl Drop for Eviction {
    fn drop(&mut self) {
        self.0.take();
    }
}

impl<'r> Scope<'r> {
    pub(crate) fn enter<T>(net: &Network, body: impl FnOnce(&Self) -> T) -> T {
        let eviction = Eviction(Rc::new(RefCell::new(Some(Vec::new()))));
        body(&Self { net: net.clone(), tenants: Some(eviction.0.clone()), borrows: PhantomData })
    }

    pub(crate) fn engine(&self) -> &Rc<Engine> {
        &self.net.engine
    }

    /// Builds an inbox of receivers that live for `'r`, and sees that it lets go of them in time.
    pub(crate) fn adopt(
        &self,
        sinks: Vec<(TaskId, Rc<dyn Sink + 'r>)>,
        build: impl FnOnce(Vec<(TaskId, Rc<dyn Sink>)>) -> Inbox,
    ) -> Result<Rc<Inbox>> {
        if self.tenants.as_ref().is_some_and(|tenants| tenants.borrow().is_none()) {
            return Err(error!(Usage, "an operation cannot be opened on a scope that has ended"));
        }
        // SAFETY: only the lifetime changes, and only the inbox keeps the sinks. With no tenants
        // `'r` is `'static`. Otherwise `'r` outlasts `enter`, which has not returned, and which
        // closes the inbox on every way out.
        let sinks = unsafe {
            std::mem::transmute::<Vec<(TaskId, Rc<dyn Sink + 'r>)>, Vec<(TaskId, Rc<dyn Sink>)>>(sinks)
        };
        let inbox = Rc::new(build(sinks));
        if let Some(tenants) = &self.tenants
            && let Some(tenants) = &mut *tenants.borrow_mut()
        {
            if tenants.len() == tenants.capacity() {
                tenants.retain(|tenant| !tenant.1.is_closed());
            }
            tenants.push(Tenant(self.engine().clone(), inbox.clone()));
        }
        Ok(inbox)
    }
}

impl Deref for Scope<'_> {
    type Target = Network;

    fn deref(&self) -> &Network {
        &self.net
    }
}

impl From<&Network> for Scope<'static> {
    fn from(net: &Network) -> Self {
        Self { net: net.clone(), tenants: None, borrows: PhantomData }
    }
}

impl From<&Self> for Scope<'_> {
    fn from(scope: &Self) -> Self {
        scope.clone()
    }
}
