//! The ordered encoding of keys: equal keys have equal bytes, and the order of the bytes is theirs.
//! No encoding is the start of another, so those of a key's parts can follow each other.

use std::borrow::Cow;
use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
use std::num::{NonZero, Saturating, Wrapping};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Timelike, Utc};

use super::{Batch, Codec, Record};
use crate::{Rank, TaskId};

/// What records can be sorted by. Most keys are written as bytes, which sort without comparisons.
///
/// Floats are in their numeric order, with both zeros equal and every NaN last.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a key to sort by",
    note = "for a type of yours, add `#[derive(Record)]` and `#[record(ordered)]`",
    note = "for any type with `Ord`, wrap the key in `rankflow::codec::ByOrd`, or use `sort_by`"
)]
pub trait SortKey {
    /// What [`write_key`](Self::write_key) gives.
    const BYTES: KeyBytes = KeyBytes::None;

    /// The order of two keys.
    fn order(&self, other: &Self) -> Ordering;

    /// Adds its encoding to `out`, each byte XORed with `flip`.
    fn write_key(&self, _flip: u8, _out: &mut impl Extend<u8>) {}
}

/// The size of a [`SortKey`]'s encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyBytes {
    /// It has none, and can only be compared.
    None,
    /// So many bytes.
    Exactly(usize),
    /// Any number.
    Varying,
}

impl KeyBytes {
    /// That of a key with these parts.
    pub const fn of_all(parts: &[Self]) -> Self {
        let [first, rest @ ..] = parts else { return Self::Exactly(0) };
        match (*first, Self::of_all(rest)) {
            (Self::None, _) | (_, Self::None) => Self::None,
            (Self::Exactly(first), Self::Exactly(rest)) => Self::Exactly(first + rest),
            _ => Self::Varying,
        }
    }
}

/// A key in the order of its `Ord`, for a type of another crate. It is compared, and so sorts more slowly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ByOrd<T>(pub T);

macro_rules! compared {
    ($($({$($part:ident),*})? $type:ty),*) => {$(
        impl$(<$($part: Ord),*>)? SortKey for $type {
            #[inline]
            fn order(&self, other: &Self) -> Ordering {
                self.cmp(other)
            }
        }
    )*};
}

compared!({T} ByOrd<T>, {T} BTreeSet<T>, {T} VecDeque<T>, {K, V} BTreeMap<K, V>, {A, B} Result<A, B>);
compared!(SystemTime, Path, PathBuf, OsStr, OsString, IpAddr, SocketAddr, SocketAddrV4, SocketAddrV6);

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl SortKey for $type {
            const BYTES: KeyBytes = KeyBytes::Exactly(size_of::<Self>());

            #[inline]
            fn order(&self, other: &Self) -> Ordering {
                self.cmp(other)
            }

            #[inline]
            fn write_key(&self, flip: u8, out: &mut impl Extend<u8>) {
                out.extend((self ^ Self::MIN).to_be_bytes().map(|byte| byte ^ flip));
            }
        }

        ordered_as! { NonZero<$type> as $type: |number| number.get(); }
    )*};
}

/// A key that has the order and the bytes of another.
macro_rules! ordered_as {
    ($($({$($bounds:tt)*})? $type:ty as $other:ty: |$key:ident| $convert:expr;)*) => {$(
        impl$(<$($bounds)*>)? SortKey for $type {
            const BYTES: KeyBytes = <$other as SortKey>::BYTES;

            #[inline]
            fn order(&self, other: &Self) -> Ordering {
                let $key = self;
                let left: &$other = &$convert;
                let $key = other;
                left.order(&$convert)
            }

            #[inline]
            fn write_key(&self, flip: u8, out: &mut impl Extend<u8>) {
                let $key = self;
                <$other as SortKey>::write_key(&$convert, flip, out);
            }
        }
    )*};
}

integers!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);

#[cfg(feature = "jiff")]
ordered_as! {
    jiff::Timestamp as i128: |time| time.as_nanosecond();
    jiff::SignedDuration as i128: |span| span.as_nanos();
}

ordered_as! {
    f64 as i64: |number| rank_of_float(*number);
    f32 as i32: |number| rank_of_single(*number);
    bool as u8: |is_true| u8::from(*is_true);
    char as u32: |letter| u32::from(*letter);
    Ordering as i8: |ordering| *ordering as i8;
    Rank as u32: |rank| rank.0;
    TaskId as u32: |task| task.0;
    Ipv4Addr as u32: |address| address.to_bits();
    Ipv6Addr as u128: |address| address.to_bits();
    Duration as (u64, u32): |time| (time.as_secs(), time.subsec_nanos());
    NaiveDate as i32: |date| date.num_days_from_ce();
    NaiveTime as (u32, u32): |time| (time.num_seconds_from_midnight(), time.nanosecond());
    NaiveDateTime as (NaiveDate, NaiveTime): |local| (local.date(), local.time());
    TimeDelta as (i64, i32): |span| (span.num_seconds(), span.subsec_nanos());
    DateTime<Utc> as NaiveDateTime: |instant| instant.naive_utc();
    () as [u8; 0]: |_unit| [];
    String as str: |text| text[..];
    Bytes as [u8]: |bytes| bytes[..];
    {T: SortKey} Vec<T> as [T]: |list| list[..];
    {T: SortKey} Wrapping<T> as T: |outer| outer.0;
    {T: SortKey} Saturating<T> as T: |outer| outer.0;
    {T: SortKey + ?Sized} &T as T: |pointer| **pointer;
    {T: SortKey + ?Sized} Box<T> as T: |pointer| **pointer;
    {T: SortKey + ?Sized} Rc<T> as T: |pointer| **pointer;
    {T: SortKey + ?Sized} Arc<T> as T: |pointer| **pointer;
    {T: SortKey + ToOwned + ?Sized} Cow<'_, T> as T: |pointer| **pointer;
    {'a, T: Record<Codec: Codec<T, View<'a>: SortKey>>} Batch<'a, T> as [super::View<'a, T>]: |list| list[..];
}

#[inline]
fn rank_of_float(number: f64) -> i64 {
    let size = number.abs().to_bits() as i64;
    if number.is_nan() {
        i64::MAX
    } else if number < 0.0 {
        -size
    } else {
        size
    }
}

#[inline]
fn rank_of_single(number: f32) -> i32 {
    let size = number.abs().to_bits() as i32;
    if number.is_nan() {
        i32::MAX
    } else if number < 0.0 {
        -size
    } else {
        size
    }
}

/// UTF-8 has no byte 255, so each can be raised by one, which leaves 0 for the end.
impl SortKey for str {
    const BYTES: KeyBytes = KeyBytes::Varying;

    #[inline]
    fn order(&self, other: &Self) -> Ordering {
        self.cmp(other)
    }

    #[inline]
    fn write_key(&self, flip: u8, out: &mut impl Extend<u8>) {
        out.extend(self.bytes().map(|byte| byte.wrapping_add(1) ^ flip));
        out.extend([flip]);
    }
}

impl<T: SortKey> SortKey for Option<T> {
    const BYTES: KeyBytes = KeyBytes::of_all(&[T::BYTES, KeyBytes::Varying]);

    #[inline]
    fn order(&self, other: &Self) -> Ordering {
        self.as_slice().order(other.as_slice())
    }

    #[inline]
    fn write_key(&self, flip: u8, out: &mut impl Extend<u8>) {
        self.is_some().write_key(flip, out);
        self.iter().for_each(|value| value.write_key(flip, out));
    }
}

impl<T: SortKey> SortKey for [T] {
    const BYTES: KeyBytes = <Option<T>>::BYTES;

    #[inline]
    fn order(&self, other: &Self) -> Ordering {
        let mut orderings = self.iter().zip(other).map(|(left, right)| left.order(right));
        orderings.find(|ordering| ordering.is_ne()).unwrap_or(self.len().cmp(&other.len()))
    }

    #[inline]
    fn write_key(&self, flip: u8, out: &mut impl Extend<u8>) {
        self.iter().map(Some).chain([None]).for_each(|element| element.write_key(flip, out));
    }
}

impl<T: SortKey, const LENGTH: usize> SortKey for [T; LENGTH] {
    const BYTES: KeyBytes = match T::BYTES {
        KeyBytes::Exactly(bytes) => KeyBytes::Exactly(LENGTH * bytes),
        bytes => bytes,
    };

    #[inline]
    fn order(&self, other: &Self) -> Ordering {
        self[..].order(other)
    }

    #[inline]
    fn write_key(&self, flip: u8, out: &mut impl Extend<u8>) {
        self.iter().for_each(|element| element.write_key(flip, out));
    }
}

impl<T: SortKey> SortKey for Reverse<T> {
    const BYTES: KeyBytes = T::BYTES;

    #[inline]
    fn order(&self, other: &Self) -> Ordering {
        other.0.order(&self.0)
    }

    #[inline]
    fn write_key(&self, flip: u8, out: &mut impl Extend<u8>) {
        self.0.write_key(!flip, out);
    }
}

macro_rules! tuples {
    ([$($done:tt)*]) => {};
    ([$($part:ident $at:tt)*] $next:ident $place:tt $($rest:tt)*) => {
        impl<$($part: SortKey,)* $next: SortKey> SortKey for ($($part,)* $next,) {
            const BYTES: KeyBytes = KeyBytes::of_all(&[$($part::BYTES,)* $next::BYTES]);

            #[inline]
            fn order(&self, other: &Self) -> Ordering {
                Ordering::Equal$(.then_with(|| self.$at.order(&other.$at)))*.then_with(|| self.$place.order(&other.$place))
            }

            #[inline]
            fn write_key(&self, flip: u8, out: &mut impl Extend<u8>) {
                $(self.$at.write_key(flip, out);)*
                self.$place.write_key(flip, out);
            }
        }

        tuples!([$($part $at)* $next $place] $($rest)*);
    };
}

tuples!([] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);
