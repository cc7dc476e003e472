//! Memory of the caller's that a message can be received into.

use crate::Result;
use crate::codec::{Codec, Encoded, Excerpt, Record, field};
use crate::error::error;

/// What [`Channel::recv_into`](super::Channel::recv_into) can fill with a `T`: a `T`, or for a
/// vector also a slice or an array of its elements.
pub trait Destination<T> {
    /// Takes the next part of the message.
    ///
    /// # Errors
    /// If the bytes are not an encoding, or do not fit.
    fn accept(&mut self, excerpt: Excerpt<'_>) -> Result<()>;
}

impl<T: Record> Destination<T> for T {
    #[inline]
    fn accept(&mut self, excerpt: Excerpt<'_>) -> Result<()> {
        T::Codec::refill(self, excerpt)
    }
}

impl<T: Record> Destination<Vec<T>> for [T] {
    #[inline]
    fn accept(&mut self, Excerpt { bytes, offset, more }: Excerpt<'_>) -> Result<()> {
        let elements = Encoded::<T>::new(bytes)?.decode()?;
        let [first, more] =
            [offset, more].map(|bytes| field::stride::<T>().map_or(0, |stride| bytes / stride));
        let (end, length) = (first + elements.len(), self.len());
        let places = self.get_mut(first..end).filter(|_| more > 0 || end == length);
        let misfit = || {
            error!(
                Usage,
                "a message of {} elements was received into a slice of {length}; they must be equally long",
                end + more
            )
        };
        places.map(|places| elements.write_to(places)).ok_or_else(misfit)
    }
}

impl<T: Record, const LENGTH: usize> Destination<Vec<T>> for [T; LENGTH] {
    #[inline]
    fn accept(&mut self, excerpt: Excerpt<'_>) -> Result<()> {
        Destination::<Vec<T>>::accept(&mut self[..], excerpt)
    }
}
