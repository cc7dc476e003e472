//! The orders that records can be sorted in.

use std::any::{Any, TypeId};
use std::cmp::{Ordering, Reverse};
use std::marker::PhantomData;
use std::rc::Rc;

use super::local::{Bytewise, Compare, OfKeys, Tie};
use crate::codec::{Codec, View, own};
use crate::{Bytes, Record};

/// A record whose [`View`] is [`Ord`]: integers, text, bytes, tuples and lists of these, and
/// structs that derive `Ord`.
pub trait Ordered: Record {
    /// Compares two views.
    fn compare_views<'a>(left: &View<'a, Self>, right: &View<'a, Self>) -> Ordering;
}

impl<T: Record> Ordered for T
where
    for<'a> View<'a, T>: Ord,
{
    #[inline]
    fn compare_views<'a>(left: &View<'a, T>, right: &View<'a, T>) -> Ordering {
        left.cmp(right)
    }
}

/// How a [`Sort`](super::Sort) orders records of `T`. Its functions see views, so they borrow text.
pub struct Order<'r, T>(pub(super) Rc<dyn Compare + 'r>, PhantomData<fn(T)>);

impl<'r, T: Record> Order<'r, T> {
    fn new(compare: impl Compare + 'r) -> Self {
        Self(Rc::new(compare), PhantomData)
    }

    /// The records' own order. Text and bytes are sorted as they are encoded.
    pub fn natural() -> Self
    where
        T: Ordered,
    {
        if [TypeId::of::<String>(), TypeId::of::<Bytes>(), TypeId::of::<Vec<u8>>()]
            .contains(&TypeId::of::<T>())
        {
            return Self::new(Bytewise);
        }
        match digit_function::<T>() {
            Some(digit) => {
                Self::new(ByNumber(move |view: View<'_, T>| digit(&own::<T>(view)), PhantomData::<T>))
            }
            None => Self::by(T::compare_views),
        }
    }

    /// The order of a key. An integer key, or the [`Reverse`] of one, is computed once for each
    /// record; any other at every comparison.
    pub fn by_key<K: Ord + 'static>(key: impl Fn(&View<'_, T>) -> K + 'r) -> Self {
        match digit_function::<K>() {
            Some(digit) => Self::new(ByNumber(move |view: View<'_, T>| digit(&key(&view)), PhantomData::<T>)),
            None => Self::by(move |left, right| key(left).cmp(&key(right))),
        }
    }

    /// The order of a comparison, which must be total.
    pub fn by(compare: impl for<'a> Fn(&View<'a, T>, &View<'a, T>) -> Ordering + 'r) -> Self {
        Self::new(ByComparison(compare, PhantomData::<T>))
    }

    /// This order, and `next` among the records that it calls equal.
    #[must_use]
    pub fn then(self, next: Self) -> Self {
        Self::new(Then(self.0, next.0))
    }
}

impl<'r, K: Record, V: Record> Order<'r, (K, V)> {
    /// Pairs in the order of their keys. The values are never decoded.
    pub fn of_keys(keys: Order<'r, K>) -> Self {
        Self::new(OfKeys::<K, _>::new(keys.0))
    }
}

/// Records of `(K, _)` by their keys, and by the keys' encodings where `Ord` calls two equal.
pub(super) fn grouped_in_key_order<K: Ordered>() -> Rc<dyn Compare> {
    Rc::new(OfKeys::<K, _>::new(Box::new(Strict(Order::<K>::natural().0))))
}

/// If `K` is an integer of up to 64 bits or its reverse: a number in the same order.
fn digit_function<K: 'static>() -> Option<fn(&K) -> u64> {
    macro_rules! functions {
        ($($type:ty),*) => {[$(
            &((|&key| (key as i128 - <$type>::MIN as i128) as u64) as fn(&$type) -> u64) as &dyn Any,
            &((|key| (<$type>::MAX as i128 - key.0 as i128) as u64) as fn(&Reverse<$type>) -> u64),
        )*]};
    }
    let functions = functions!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);
    functions.iter().find_map(|function| function.downcast_ref().copied())
}

// In both of these a damaged record sorts first, and is reported when its receiver decodes it.

struct ByNumber<T, F>(F, PhantomData<T>);

impl<T: Record, F: Fn(View<'_, T>) -> u64> Compare for ByNumber<T, F> {
    fn compare(&self, left: &[u8], right: &[u8]) -> Ordering {
        self.digit(left, 0).cmp(&self.digit(right, 0))
    }

    #[inline]
    fn digit(&self, record: &[u8], _: usize) -> u64 {
        T::Codec::view(record).map_or(0, &self.0)
    }

    fn tie(&self, _: u64, _: usize) -> Tie {
        Tie::Equal
    }

    fn is_one_digit(&self) -> bool {
        true
    }
}

struct ByComparison<T, F>(F, PhantomData<T>);

impl<T: Record, F: for<'a> Fn(&View<'a, T>, &View<'a, T>) -> Ordering> Compare for ByComparison<T, F> {
    fn compare<'a>(&self, left: &'a [u8], right: &'a [u8]) -> Ordering {
        match (T::Codec::view(left), T::Codec::view(right)) {
            (Ok(left), Ok(right)) => self.0(&left, &right),
            (left, right) => left.is_ok().cmp(&right.is_ok()),
        }
    }
}

/// The digits of the second order count only if it is known where those of the first end.
struct Then<'r>(Rc<dyn Compare + 'r>, Rc<dyn Compare + 'r>);

impl Compare for Then<'_> {
    fn compare<'a>(&self, left: &'a [u8], right: &'a [u8]) -> Ordering {
        self.0.compare(left, right).then_with(|| self.1.compare(left, right))
    }

    fn digit(&self, record: &[u8], depth: usize) -> u64 {
        match depth {
            1.. if self.0.is_one_digit() => self.1.digit(record, depth - 1),
            _ => self.0.digit(record, depth),
        }
    }

    fn tie(&self, digit: u64, depth: usize) -> Tie {
        match (self.0.is_one_digit(), depth) {
            (true, 0) => Tie::Deeper,
            (true, _) => self.1.tie(digit, depth - 1),
            (false, _) if self.0.tie(digit, depth) == Tie::Deeper => Tie::Deeper,
            (false, _) => Tie::Open,
        }
    }
}

/// An order in which only equal encodings are equal.
struct Strict(Rc<dyn Compare>);

impl Compare for Strict {
    fn compare(&self, left: &[u8], right: &[u8]) -> Ordering {
        if left == right {
            Ordering::Equal
        } else {
            self.0.compare(left, right).then_with(|| left.cmp(right))
        }
    }

    fn digit(&self, record: &[u8], depth: usize) -> u64 {
        self.0.digit(record, depth)
    }

    fn tie(&self, digit: u64, depth: usize) -> Tie {
        self.0.tie(digit, depth)
    }
}
