//! Records that are their own bytes.

use bytemuck::Pod;

use super::{Codec, Record, Shape};
use crate::error::error;
use crate::{Rank, Result, TaskId};

/// The codec of plain old data: its bytes in memory. It adds none, and is received in place.
pub enum Plain {}

impl<T: Pod> Codec<T> for Plain {
    by_value!(T);
    const SIZE: Option<usize> = Some(size_of::<T>());
    const IN_PLACE: bool = size_of::<T>() > 0;

    #[inline]
    fn size(_: &T) -> Result<usize> {
        Ok(size_of::<T>())
    }

    #[inline]
    fn encode(item: &T, out: &mut [u8]) -> Result<()> {
        out.copy_from_slice(bytemuck::bytes_of(item));
        Ok(())
    }

    #[inline]
    fn view(bytes: &[u8]) -> Result<T> {
        bytemuck::try_pod_read_unaligned(bytes)
            .map_err(|_| error!(Codec, "a record of {} bytes has {}", size_of::<T>(), bytes.len()))
    }

    #[inline]
    fn bytes(item: &T) -> Option<&[u8]> {
        Some(bytemuck::bytes_of(item))
    }

    #[inline]
    fn slice_bytes(values: &[T]) -> Option<&[u8]> {
        (size_of::<T>() > 0).then(|| bytemuck::cast_slice(values))
    }

    #[inline]
    fn slice_bytes_mut(values: &mut [T]) -> Option<&mut [u8]> {
        (size_of::<T>() > 0).then(|| bytemuck::cast_slice_mut(values))
    }

    #[inline]
    fn append_copies(bytes: &[u8], values: &mut Vec<T>) -> bool {
        bytemuck::try_cast_slice(bytes).map(|more| super::copy::append(values, more)).is_ok()
    }

    #[inline]
    fn in_place<'a>(bytes: &'a [u8]) -> Option<&'a [Self::View<'a>]> {
        bytemuck::try_cast_slice(bytes).ok()
    }
}

macro_rules! plain_records {
    ($($type:ty),*) => {$(
        impl Record for $type {
            type Codec = Plain;
        }
    )*};
}

plain_records!((), u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, Rank, TaskId);

macro_rules! float_records {
    ($($type:ty),*) => {$(
        impl Record for $type {
            type Codec = Plain;

            #[inline]
            fn is_canonical() -> bool {
                false
            }

            /// As keys, both zeros are one, and so are all NaNs.
            #[inline]
            fn canonicalize(bytes: &mut [u8]) -> Result<()> {
                let number = <Plain as Codec<Self>>::view(bytes)?;
                Plain::encode(&if number.is_nan() { Self::NAN } else { number + 0.0 }, bytes)
            }
        }
    )*};
}

float_records!(f32, f64);

impl<T: Record<Codec = Plain> + Pod, const N: usize> Record for [T; N] {
    type Codec = Plain;

    #[inline]
    fn is_canonical() -> bool {
        T::is_canonical()
    }

    #[inline]
    fn canonicalize(bytes: &mut [u8]) -> Result<()> {
        bytes.chunks_exact_mut(size_of::<T>().max(1)).try_for_each(T::canonicalize)
    }

    fn describe(shape: &mut Shape) {
        shape.text("[");
        T::describe(shape);
        shape.text(&format!("; {N}]"));
    }
}

/// The codec of `bool` and `char`: their bytes in memory, checked when they arrive.
pub enum Checked {}

impl<T: bytemuck::NoUninit + bytemuck::CheckedBitPattern> Codec<T> for Checked {
    by_value!(T);
    const SIZE: Option<usize> = Some(size_of::<T>());

    #[inline]
    fn size(_: &T) -> Result<usize> {
        Ok(size_of::<T>())
    }

    #[inline]
    fn encode(item: &T, out: &mut [u8]) -> Result<()> {
        out.copy_from_slice(bytemuck::bytes_of(item));
        Ok(())
    }

    #[inline]
    fn view(bytes: &[u8]) -> Result<T> {
        bytemuck::checked::try_pod_read_unaligned(bytes)
            .map_err(|_| error!(Codec, "a record is not a {}", std::any::type_name::<T>()))
    }
}

impl Record for bool {
    type Codec = Checked;
}

impl Record for char {
    type Codec = Checked;
}
