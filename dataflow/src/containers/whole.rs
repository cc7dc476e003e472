//! What is done with a container as a whole.

use std::cmp::Ordering;

use rankflow_comms::mail::{Access, MailStream};

use crate::codec::{Item, Message, decode, encode, item};
use crate::keyed::Best;
use crate::{Record, Result};

/// What is changed by mail.
pub trait Posted: Clone + 'static {
    fn mail(&self) -> &MailStream;
}

/// A container, as a [pipeline](crate::pipeline::Pipeline::entries) and a
/// [checkpoint](crate::pipeline::RoundState::save_container) see it.
pub trait Container: Posted {
    /// What it holds: a key with its value, an index with its element, or a member.
    type Entry: Record;

    /// What must be the same of a container that is restored.
    #[doc(hidden)]
    fn kind(&self) -> String;

    /// Gives `each` the encoding of every local entry. It is collective.
    #[doc(hidden)]
    #[track_caller]
    fn visit_encoded(&self, call: &str, each: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>;

    /// The key of an encoded entry, if the entries of a key must keep their order.
    #[doc(hidden)]
    fn list_of(_entry: &[u8]) -> Result<Option<&[u8]>> {
        Ok(None)
    }

    /// Drops the local entries, if it can be without them.
    #[doc(hidden)]
    fn clear_local(&self);
}

/// A container or an updater that a [stream](crate::pipeline::Stream::insert_into) of `T` can be inserted into.
#[diagnostic::on_unimplemented(message = "records of `{T}` cannot be inserted into a `{Self}`")]
pub trait Insert<T: Record>: Posted {
    #[doc(hidden)]
    #[track_caller]
    fn insert_record(&self, record: &Item<T>) -> Result<()>;
}

/// Makes a function of encodings into one of what is encoded.
pub(super) fn encoding<T>(
    each: &mut dyn FnMut(&[u8]) -> Result<()>,
) -> impl FnMut(&dyn Message<T>) -> Result<()> {
    let mut bytes = Vec::new();
    move |entry| {
        bytes.resize(entry.size()?, 0);
        entry.encode(&mut bytes).and_then(|()| each(&bytes))
    }
}

/// Drops all entries, as a part of the collective call `call`.
#[track_caller]
pub(crate) fn clear(container: &impl Container, call: &str) -> Result<()> {
    container.mail().visit(call, Access::Write, || {
        container.clear_local();
        Ok(())
    })
}

#[track_caller]
pub(super) fn top_by<C: Container>(
    container: &C,
    count: usize,
    compare: impl Fn(&C::Entry, &C::Entry) -> Ordering,
) -> Result<Vec<C::Entry>> {
    let encoding = |entry: &C::Entry| encode::<C::Entry>(item(entry)).unwrap_or_default();
    let compare = |one: &C::Entry, other: &C::Entry| {
        compare(one, other).then_with(|| encoding(one).cmp(&encoding(other)))
    };
    let mut best = Best::new(count);
    container.visit_encoded("top", &mut |entry| decode(entry).map(|entry| best.offer(entry, compare)))?;
    container.mail().net().allreduce(best.take(compare), |one, other| {
        let mut best = Best::new(count);
        one.into_iter().chain(other).for_each(|entry| best.offer(entry, compare));
        best.take(compare)
    })
}

/// A method of every container.
macro_rules! top_by {
    () => {
        /// The first `count` entries in the order of `compare`, on every rank. Which of equal ones those are
        /// does not depend on the ranks. It is collective.
        #[track_caller]
        pub fn top_by(
            &self,
            count: usize,
            compare: impl Fn(&<Self as Container>::Entry, &<Self as Container>::Entry) -> std::cmp::Ordering,
        ) -> Result<Vec<<Self as Container>::Entry>> {
            super::whole::top_by(self, count, compare)
        }
    };
}

/// The methods of those that grow. `$local_len` counts the entries of this rank.
macro_rules! growing {
    ($own:ident => $local_len:expr) => {
        top_by!();

        /// How many entries it has on all ranks. It is collective.
        #[track_caller]
        pub fn len(&self) -> Result<u64> {
            let $own = self;
            self.mail().check_unvisited("len")?;
            self.mail().quiet("len")?;
            self.mail().net().allreduce($local_len, |one, other| one + other)
        }

        /// Whether it has none. It is collective.
        #[track_caller]
        pub fn is_empty(&self) -> Result<bool> {
            Ok(self.len()? == 0)
        }

        /// Drops all entries, and frees their memory. It is collective.
        #[track_caller]
        pub fn clear(&self) -> Result<()> {
            super::clear(self, "clear")
        }
    };
}

/// `Clone` for a handle, whatever its parameters are.
macro_rules! handle {
    ($name:ident<$($parameter:ident),+> { $($field:ident),+ }) => {
        impl<$($parameter),+> Clone for $name<$($parameter),+> {
            fn clone(&self) -> Self {
                Self { $($field: self.$field.clone()),+ }
            }
        }
    };
}
