//! The orders that records can be sorted in.

use std::any::TypeId;
use std::cmp::Ordering;
use std::marker::PhantomData;
use std::rc::Rc;

use super::decoding::{ByBytes, ByComparison, ByComputed, Strictly};
use super::local::{ByNumber, Bytewise, Compare, OfKeys, Tagged};
use crate::codec::{Codec, KeyBytes, SortKey, View};
use crate::{Bytes, Record};

/// A record whose [`View`] is a [`SortKey`]: numbers, text, bytes, tuples and lists of these, and
/// derived types that are `Ord`.
#[diagnostic::on_unimplemented(
    note = "derive `Ord` for it, add `#[record(ordered)]`, or give the order with `sort_by_key` or `sort_by`"
)]
pub trait Ordered: Record {
    /// Its own order.
    #[doc(hidden)]
    fn natural<'r>() -> Order<'r, Self>;
}

impl<T: Record> Ordered for T
where
    for<'a> View<'a, T>: SortKey,
{
    fn natural<'r>() -> Order<'r, T> {
        let order = Order::by_sort_key(Whole);
        // These are encoded as they sort.
        let is_text = [TypeId::of::<String>(), TypeId::of::<Bytes>(), TypeId::of::<Vec<u8>>()]
            .contains(&TypeId::of::<T>());
        if is_text { Order { encoded: Rc::new(Bytewise), ..order } } else { order }
    }
}

type Comparison<'r, T> = Rc<dyn for<'a> Fn(&View<'a, T>, &View<'a, T>) -> Ordering + 'r>;
type Writer<'r, T> = Rc<dyn Fn(&View<'_, T>, &mut Vec<u8>) + 'r>;

/// How a [`Sort`](super::Sort) orders records of `T`. Its functions see views, so they borrow text.
pub struct Order<'r, T: Record> {
    pub(crate) encoded: Rc<dyn Compare + 'r>,
    /// The same order, in the forms that others are built from.
    comparison: Comparison<'r, T>,
    writer: Option<Writer<'r, T>>,
}

impl<'r, T: Record> Order<'r, T> {
    /// The records' own order. Text and bytes are sorted as they are encoded.
    pub fn natural() -> Self
    where
        T: Ordered,
    {
        T::natural()
    }

    /// The order of a key, which is computed a few times for each record, and not for each comparison.
    pub fn by_key<K: SortKey + 'r>(key: impl Fn(&View<'_, T>) -> K + 'r) -> Self {
        let key = Rc::new(key);
        let order = Self::by_sort_key(Computed(key.clone(), PhantomData));
        match K::BYTES {
            KeyBytes::None => Self { encoded: Rc::new(ByComputed(key, PhantomData::<fn(T) -> K>)), ..order },
            _ => order,
        }
    }

    /// The order of a key that lies in the record.
    pub fn by_key_ref<K: SortKey + ?Sized + 'r>(key: impl for<'a> Fn(&'a View<'_, T>) -> &'a K + 'r) -> Self {
        Self::by_sort_key(Lent(key, PhantomData))
    }

    /// The order of a comparison, which must be total.
    pub fn by(compare: impl for<'a> Fn(&View<'a, T>, &View<'a, T>) -> Ordering + 'r) -> Self {
        let compare = Rc::new(compare);
        Self {
            encoded: Rc::new(ByComparison(compare.clone(), PhantomData::<T>)),
            comparison: compare,
            writer: None,
        }
    }

    /// This order, and `next` among the records that it calls equal.
    #[must_use]
    pub fn then(self, next: Self) -> Self {
        let order = Self::by(move |left, right| {
            (self.comparison)(left, right).then_with(|| (next.comparison)(left, right))
        });
        match self.writer.zip(next.writer) {
            Some((first, second)) => order
                .written(move |view, out| [&first, &second].into_iter().for_each(|write| write(view, out))),
            None => order,
        }
    }

    fn written(self, write: impl Fn(&View<'_, T>, &mut Vec<u8>) + 'r) -> Self {
        let write = Rc::new(write);
        Self { encoded: Rc::new(ByBytes(write.clone(), PhantomData::<T>)), writer: Some(write), ..self }
    }

    fn by_sort_key<G: Getter<T> + 'r>(getter: G) -> Self {
        let [compared, written, counted] = std::array::repeat(Rc::new(getter));
        let order = Self::by(move |left, right| compared.order(left, right));
        if G::BYTES == KeyBytes::None {
            return order;
        }
        let order = order.written(move |view, out| written.write(view, out));
        if !matches!((G::BYTES, T::Codec::SIZE), (KeyBytes::Exactly(..=8), Some(_))) {
            return order;
        }
        let number = ByNumber(move |entry: Tagged<'_>| {
            let mut number = Number(0);
            T::Codec::view(entry.record).map(|view| counted.write(&view, &mut number)).map(|()| number.0)
        });
        Self { encoded: Rc::new(number), ..order }
    }
}

impl<'r, K: Record, V: Record> Order<'r, (K, V)> {
    /// Pairs in the order of their keys. The values are never decoded.
    pub fn of_keys(Order { encoded, comparison, writer }: Order<'r, K>) -> Self {
        let mut order = Self::by(move |left, right| comparison(&left.0, &right.0));
        if let Some(write) = writer {
            order = order.written(move |pair, out| write(&pair.0, out));
        }
        Self { encoded: OfKeys::<K>::order(encoded), ..order }
    }
}

/// Records of `(K, _)` by their keys. Keys that `Ord` calls equal and that are not go by their encodings.
pub(super) fn grouped_in_key_order<K: Ordered>() -> Rc<dyn Compare> {
    let Order { encoded, comparison, writer } = K::natural();
    OfKeys::<K>::order(if writer.is_some() {
        encoded
    } else {
        Rc::new(Strictly(comparison, PhantomData::<K>))
    })
}

/// A way from a view to its [`SortKey`].
trait Getter<T: Record> {
    const BYTES: KeyBytes;

    fn order<'a>(&self, left: &View<'a, T>, right: &View<'a, T>) -> Ordering;
    fn write(&self, view: &View<'_, T>, out: &mut impl Extend<u8>);
}

struct Whole;

impl<T: Record> Getter<T> for Whole
where
    for<'a> View<'a, T>: SortKey,
{
    const BYTES: KeyBytes = <View<'static, T>>::BYTES;

    #[inline]
    fn order<'a>(&self, left: &View<'a, T>, right: &View<'a, T>) -> Ordering {
        left.order(right)
    }

    #[inline]
    fn write(&self, view: &View<'_, T>, out: &mut impl Extend<u8>) {
        view.write_key(0, out);
    }
}

struct Computed<F, K>(Rc<F>, PhantomData<fn() -> K>);

impl<T: Record, K: SortKey, F: Fn(&View<'_, T>) -> K> Getter<T> for Computed<F, K> {
    const BYTES: KeyBytes = K::BYTES;

    #[inline]
    fn order<'a>(&self, left: &View<'a, T>, right: &View<'a, T>) -> Ordering {
        self.0(left).order(&self.0(right))
    }

    #[inline]
    fn write(&self, view: &View<'_, T>, out: &mut impl Extend<u8>) {
        self.0(view).write_key(0, out);
    }
}

struct Lent<F, K: ?Sized>(F, PhantomData<fn(&K)>);

impl<T: Record, K: SortKey + ?Sized, F: for<'a> Fn(&'a View<'_, T>) -> &'a K> Getter<T> for Lent<F, K> {
    const BYTES: KeyBytes = K::BYTES;

    #[inline]
    fn order<'a>(&self, left: &View<'a, T>, right: &View<'a, T>) -> Ordering {
        self.0(left).order(self.0(right))
    }

    #[inline]
    fn write(&self, view: &View<'_, T>, out: &mut impl Extend<u8>) {
        self.0(view).write_key(0, out);
    }
}

/// A key of up to eight bytes.
struct Number(u64);

impl Extend<u8> for Number {
    #[inline(always)]
    fn extend<I: IntoIterator<Item = u8>>(&mut self, bytes: I) {
        self.0 = bytes.into_iter().fold(self.0, |number, byte| number << 8 | u64::from(byte));
    }
}
