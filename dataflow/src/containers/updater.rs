//! Changing an entry where it lies.

use std::marker::PhantomData;

use rankflow_comms::mail::{Address, MailStream};

use super::questions::KeyOf;
use super::{Insert, Lookup, Placement, Posted};
use crate::codec::{Item, item};
use crate::{Record, Result};

/// A function that every rank has given for the entries of the container `C`, with an argument of `A`.
pub struct Updater<C: Lookup, A> {
    placement: C::Placement,
    address: Address,
    arguments: PhantomData<fn(A)>,
}

impl<C: Lookup, A> Clone for Updater<C, A> {
    fn clone(&self) -> Self {
        Self::new(&self.placement, self.address.clone())
    }
}

impl<C: Lookup, A> Updater<C, A> {
    pub(super) fn new(placement: &C::Placement, address: Address) -> Self {
        Self { placement: placement.clone(), address, arguments: PhantomData }
    }

    /// Has all ranks agree that it is there.
    #[track_caller]
    pub(super) fn announced(self) -> Result<Self> {
        let (stream, argument) = (self.address.stream(), std::any::type_name::<A>());
        stream.watch();
        stream.quiet(&format!("updater<{}>", crate::codec::without_modules(argument)))?;
        Ok(self)
    }
}

impl<C: Lookup, A: Record> Updater<C, A> {
    /// Has the function called on the entry of `key`, on the rank that has it.
    #[inline(always)]
    #[track_caller]
    pub fn update(&self, key: KeyOf<'_, C>, argument: &Item<A>) -> Result<()> {
        self.placement.post::<A>(&self.address, key, argument).map(drop)
    }
}

impl<C: Lookup, A: Record> Posted for Updater<C, A> {
    fn mail(&self) -> &MailStream {
        self.address.stream()
    }
}

impl<C: Lookup, A: Record> Insert<(C::Key, A)> for Updater<C, A> {
    #[inline(always)]
    fn insert_record(&self, (key, argument): &(C::Key, A)) -> Result<()> {
        self.update(C::Placement::lend(item(key)), item(argument))
    }
}
