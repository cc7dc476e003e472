//! The sources whose records a stream holds as they are.

use serde::de::DeserializeOwned;

use super::{Form, Sendable};
use crate::Record;
use crate::files::{
    BadRow, Csv, Format, JsonArray, JsonLines, Lines, ParsedLines, Place, RecordOf, Splits, TextLines,
    WithBadRows, WithPlaces,
};

/// A format whose records a stream holds as they are. [`read_with`](super::Pipeline::read_with) takes any other.
pub trait Readable: Format + 'static {
    /// What the stream holds.
    type Form: Sendable + ?Sized;

    /// The record itself.
    fn form<'a>(record: Self::Record<'a>) -> <Self::Form as Form>::Of<'a>;
}

/// What [`read`](super::Pipeline::read) takes: a [`Readable`] format, Parquet, or Arrow IPC.
#[diagnostic::on_unimplemented(
    note = "a row needs `#[derive(Record, serde::Deserialize)]`; for any other source, use `read_with`"
)]
pub trait Streamable: Splits + 'static {
    /// What the stream holds.
    type Form: Sendable + ?Sized;

    /// The record itself.
    fn form<'a>(record: RecordOf<'a, Self>) -> <Self::Form as Form>::Of<'a>;
}

macro_rules! as_it_is {
    ($trait:ident($record:ty): $({$($generic:tt)*} $format:ty => $form:ty;)*) => {$(
        impl<$($generic)*> $trait for $format {
            type Form = $form;

            #[inline(always)]
            fn form<'a>(record: $record) -> <$form as Form>::Of<'a> {
                record
            }
        }
    )*};
}

as_it_is! {
    Readable(Self::Record<'a>):
    {} Lines => [u8];
    {} TextLines => str;
    {T: Record} ParsedLines<T> => T;
    {T: Record + DeserializeOwned} Csv<T> => T;
    {T: Record + DeserializeOwned} JsonLines<T> => T;
    {T: Record + DeserializeOwned} JsonArray<T> => T;
}

#[cfg(feature = "arrow")]
as_it_is! {
    Streamable(RecordOf<'a, Self>):
    {T: Record + DeserializeOwned} crate::files::ArrowIpc<T> => T;
    {} crate::files::ArrowIpc<crate::files::Batches> => crate::files::arrow::RecordBatch;
}

#[cfg(feature = "parquet")]
as_it_is! {
    Streamable(RecordOf<'a, Self>):
    {T: Record + DeserializeOwned} crate::files::Parquet<T> => T;
    {} crate::files::Parquet<crate::files::Batches> => crate::files::arrow::RecordBatch;
}

impl<F: Readable> Streamable for F {
    type Form = <F as Readable>::Form;

    #[inline(always)]
    fn form<'a>(record: RecordOf<'a, F>) -> <<F as Readable>::Form as Form>::Of<'a> {
        <F as Readable>::form(record)
    }
}

type Owned<F> = <<F as Readable>::Form as Sendable>::Owned;

#[inline]
fn owned<F: Readable>(record: F::Record<'_>) -> Owned<F> {
    F::Form::into_owned(F::form(record))
}

impl<F: Readable> Readable for WithPlaces<F> {
    type Form = (Place, Owned<F>);

    #[inline]
    fn form<'a>((place, record): Self::Record<'a>) -> <(Place, Owned<F>) as Form>::Of<'a> {
        (place, owned::<F>(record))
    }
}

impl<F: Readable> Readable for WithBadRows<F> {
    type Form = Result<Owned<F>, BadRow>;

    #[inline]
    fn form<'a>(record: Self::Record<'a>) -> <Result<Owned<F>, BadRow> as Form>::Of<'a> {
        record.map(owned::<F>)
    }
}
