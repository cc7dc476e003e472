//! Request and reply with a function of the program's.

use std::marker::PhantomData;
use std::rc::Rc;

use rankflow_comms::mail::{Address, MailStream};

use super::{Lookup, Placement};
use crate::codec::{Item, View, field, item};
use crate::{Rank, Record, Result, Scope};

/// A function on every rank that answers questions of `Q` with an `A`, for data that is in no container.
pub struct Service<Q: Record, A> {
    placement: ByFunction<Q>,
    address: Address,
    answers: PhantomData<fn() -> A>,
}

impl<Q: Record, A> Clone for Service<Q, A> {
    fn clone(&self) -> Self {
        Self { placement: self.placement.clone(), address: self.address.clone(), answers: PhantomData }
    }
}

impl<Q: Record, A: Record> Service<Q, A> {
    /// Opens it on the ranks of `net`, which is a `&Network`, or a [`Scope`] if `answer` borrows. It is collective.
    ///
    /// `owner` picks the rank for a question, and `answer` runs there as a [mailbox](crate::Mailbox)'s handler does.
    #[track_caller]
    pub fn open<'r>(
        net: impl Into<Scope<'r>>,
        owner: impl Fn(&Item<Q>) -> Rank + 'static,
        mut answer: impl FnMut(View<'_, Q>) -> Result<A> + 'r,
    ) -> Result<Self> {
        let scope = net.into();
        let stream = MailStream::open::<Self>(&scope, "service")?;
        let address = stream.serve(scope, |_| {
            move |mut questions, answers| {
                while !questions.is_empty() {
                    answers.push::<A>(item(&answer(field::read::<Q>(&mut questions)?)?))?;
                }
                Ok(())
            }
        })?;
        stream.quiet("open").map(|()| Self {
            placement: ByFunction(Rc::new(owner)),
            address,
            answers: PhantomData,
        })
    }

    lookups! {
        /// The answer to one question.
        &Item<Q>, Q => A
    }
}

impl<Q: Record, A: Record> Lookup for Service<Q, A> {
    type Key = Q;
    type Answer = A;
    type Placement = ByFunction<Q>;

    fn questions(&self) -> (&ByFunction<Q>, &Address) {
        (&self.placement, &self.address)
    }
}

type Owner<Q> = dyn Fn(&Item<Q>) -> Rank;

pub struct ByFunction<Q: Record>(Rc<Owner<Q>>);

impl<Q: Record> Clone for ByFunction<Q> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Q: Record> Placement for ByFunction<Q> {
    type Key = Q;
    type Of<'a> = &'a Item<Q>;

    #[inline(always)]
    fn lend(question: &Item<Q>) -> &Item<Q> {
        question
    }

    /// A service has no updaters, and so no arguments.
    #[inline(always)]
    fn post<A: Record>(&self, address: &Address, question: &Item<Q>, _: &Item<A>) -> Result<Rank> {
        let owner = self.0(question);
        address.post::<Q>(owner, question).map(|()| owner)
    }
}
