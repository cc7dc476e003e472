//! From the records of files to those of a stream.

use std::rc::Rc;

use super::Form;
use super::readable::Streamable;
use crate::Result;
use crate::files::{RecordOf, Splits};

/// Makes a format's record into a stream's.
pub(super) trait Convert<F: Splits + 'static, T: Form + ?Sized>: Clone {
    fn convert<'a>(&self, record: RecordOf<'a, F>) -> Result<T::Of<'a>>;
}

#[derive(Clone)]
pub(super) struct AsItIs;

impl<F: Streamable> Convert<F, F::Form> for AsItIs {
    #[inline(always)]
    fn convert<'a>(&self, record: RecordOf<'a, F>) -> Result<<F::Form as Form>::Of<'a>> {
        Ok(F::form(record))
    }
}

impl<F: Splits + 'static, T, C: Fn(RecordOf<'_, F>) -> Result<T>> Convert<F, T> for Rc<C> {
    #[inline(always)]
    fn convert<'a>(&self, record: RecordOf<'a, F>) -> Result<<T as Form>::Of<'a>> {
        self(record)
    }
}
