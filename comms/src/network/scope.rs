//! Receivers and chores that borrow.
#![allow(unsafe_code, reason = "the one pump must call receivers of every lifetime")]

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::Deref;
use std::panic::Location;
use std::rc::{Rc, Weak};

use crate::engine::{Chore, Engine, Handler, HandlerCode, OpenChore, OpenEdge, PostOffice};
use crate::error::error;
use crate::flow::AnyReceiver;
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

/// What has been opened in a scope, or `None` once it has ended.
type Tenants = Rc<RefCell<Option<Vec<Tenant>>>>;

/// Drops the code that borrows when it is dropped. Each has its own, so that a panic in one's
/// destructor spares none of the others.
enum Tenant {
    Edge(Rc<Engine>, Rc<OpenEdge>),
    Chore(Rc<OpenChore>),
    Handler(Weak<Handler>, Rc<dyn PostOffice>),
}

impl Tenant {
    fn is_running(&self) -> bool {
        match self {
            Self::Edge(_, open) => open.is_receiving(),
            Self::Chore(open) => !open.is_done(),
            Self::Handler(..) => true,
        }
    }
}

impl Drop for Tenant {
    fn drop(&mut self) {
        match self {
            Self::Edge(engine, open) if open.is_receiving() => {
                engine.abandon_edge(open);
                engine.close_inbox(open);
            }
            Self::Edge(..) => {}
            Self::Chore(open) => drop(open.work.take()),
            Self::Handler(handler, _) => drop(handler.upgrade().map(|handler| handler.take())),
        }
    }
}

/// Chores that have been [spawned](Scope::spawn_named) together.
pub struct Running(Vec<Rc<OpenChore>>);

impl Running {
    /// Whether all are done.
    pub fn is_done(&mut self) -> bool {
        while self.0.pop_if(|chore| chore.is_done()).is_some() {}
        self.0.is_empty()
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

    /// Has every pump on this rank call each of `chores`, until it is done or the scope ends. The
    /// profile and reports call them `name`, a `kind` opened at `location`.
    ///
    /// # Errors
    /// If the scope has ended, or the job has failed.
    pub fn spawn_named(
        &self,
        (kind, name, location): (&str, String, &'static Location<'static>),
        chores: impl IntoIterator<Item = impl Chore + 'r>,
    ) -> Result<Running> {
        let engine = &self.net.engine;
        let label = Rc::new(engine.label(&self.net.group, kind, Some(name), location));
        let spawn = |chore| {
            engine.check_running().and_then(|()| self.check_open())?;
            // SAFETY: as in `adopt`, with the open chore in the place of the inbox.
            let chore =
                unsafe { std::mem::transmute::<Box<dyn Chore + 'r>, Box<dyn Chore>>(Box::new(chore)) };
            let open = engine.add_chore(label.clone(), chore, true);
            self.admit(|| Tenant::Chore(open.clone()));
            Ok(open)
        };
        chores.into_iter().map(spawn).collect::<Result<_>>().map(Running)
    }

    /// Builds an edge of receivers that live for `'r`, and sees that it lets go of them in time.
    pub(crate) fn adopt(
        &self,
        receivers: Vec<(TaskId, Rc<dyn AnyReceiver + 'r>)>,
        build: impl FnOnce(Vec<(TaskId, Rc<dyn AnyReceiver>)>) -> OpenEdge,
    ) -> Result<Rc<OpenEdge>> {
        self.check_open()?;
        // SAFETY: only the lifetime changes, and only the inbox keeps the receivers. With no tenants
        // `'r` is `'static`. Otherwise `'r` outlasts `enter`, which has not returned, and which
        // closes the inbox on every way out.
        let receivers = unsafe {
            std::mem::transmute::<Vec<(TaskId, Rc<dyn AnyReceiver + 'r>)>, Vec<(TaskId, Rc<dyn AnyReceiver>)>>(
                receivers,
            )
        };
        let open = Rc::new(build(receivers));
        self.admit(|| Tenant::Edge(self.net.engine.clone(), open.clone()));
        Ok(open)
    }

    /// Keeps a handler of `office` that lives for `'r`, and sees that it is dropped in time.
    pub(crate) fn lodge(&self, code: HandlerCode<'r>, office: Rc<dyn PostOffice>) -> Result<Rc<Handler>> {
        self.check_open()?;
        // SAFETY: as in `adopt`, with the handler's cell in the place of the inbox.
        let code = unsafe { std::mem::transmute::<HandlerCode<'r>, HandlerCode<'static>>(code) };
        let handler = Rc::new(RefCell::new(Some(code)));
        self.admit(|| Tenant::Handler(Rc::downgrade(&handler), office));
        Ok(handler)
    }

    /// Waits until its handlers have had all their mail.
    pub(crate) fn finish_mail(&self) -> Result<()> {
        let mut offices = Vec::<Rc<dyn PostOffice>>::new();
        for tenant in
            self.tenants.as_ref().map(|tenants| tenants.borrow()).iter().flat_map(|it| it.iter().flatten())
        {
            if let Tenant::Handler(_, office) = tenant
                && !offices.iter().any(|known| Rc::ptr_eq(known, office))
            {
                offices.push(office.clone());
            }
        }
        offices.iter().try_for_each(|office| office.wait_for_end("a scope"))
    }

    fn check_open(&self) -> Result<()> {
        if self.tenants.as_ref().is_some_and(|tenants| tenants.borrow().is_none()) {
            return Err(error!(Usage, "an operation cannot be opened on a scope that has ended"));
        }
        Ok(())
    }

    fn admit(&self, tenant: impl FnOnce() -> Tenant) {
        if let Some(tenants) = &self.tenants
            && let Some(tenants) = &mut *tenants.borrow_mut()
        {
            if tenants.len() == tenants.capacity() {
                tenants.retain(Tenant::is_running);
            }
            tenants.push(tenant());
        }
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
