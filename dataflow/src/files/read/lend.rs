//! The type of a record that may borrow from its reader.
//!
//! A generic associated type would do, but then code that is generic over a format would need it to
//! be `'static`.

use std::marker::PhantomData;

use crate::files::Format;

/// What a [`Splits::Item`](super::Splits::Item) is handed over as: a sized type as itself, and `str`
/// or a slice by reference.
pub trait Lend<'a, Implied = &'a Self> {
    /// What a function gets.
    type Lent;
}

impl<T> Lend<'_> for T {
    type Lent = T;
}

impl<'a> Lend<'a> for str {
    type Lent = &'a str;
}

impl<'a, T> Lend<'a> for [T] {
    type Lent = &'a [T];
}

/// Stands for a format's records.
pub struct RecordsOf<F>(PhantomData<F>, #[allow(dead_code, reason = "it makes the type unsized")] [()]);

impl<'a, F: Format> Lend<'a> for RecordsOf<F> {
    type Lent = F::Record<'a>;
}
