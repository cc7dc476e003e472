//! Maps, sets and the other collections of `std`: their elements end to end, as a `Vec` has them.

use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, LinkedList, VecDeque};
use std::hash::{BuildHasher, Hash};

use super::{Codec, Encoded, Keyed, List, Message, Record, Shape, allocation, decode, field, heap, item};
use crate::Result;

/// The codec of the collections other than `Vec`.
pub enum Collection {}

/// `$message` makes an element into what encodes as an `$element`, and `$slots` says for how many there is room.
macro_rules! collection {
    ($name:ident<$($part:ident),+ $(; $hasher:ident)?> of $element:ty, where [$($bounds:tt)*], $message:expr, $canonicalize:expr, $slots:expr) => {
        impl<$($part: Record,)+ $($hasher: BuildHasher + Default + 'static)?> Record for $name<$($part,)+ $($hasher)?>
        where $($bounds)*
        {
            type Codec = Collection;

            fn describe(shape: &mut Shape) {
                shape.of_parts(stringify!($name), &[$($part::describe),+]);
            }
        }

        impl<$($part: Record,)+ $($hasher: BuildHasher + Default)?> Codec<$name<$($part,)+ $($hasher)?>> for Collection
        where $($bounds)*
        {
            by_value!($name<$($part,)+ $($hasher)?>);

            fn size(all: &Self::Item) -> Result<usize> {
                let size = |element| Message::<$element>::size(&$message(element));
                all.iter().map(|element| size(element).map(field::framed_size::<$element>)).sum()
            }

            fn encode(all: &Self::Item, mut out: &mut [u8]) -> Result<()> {
                all.iter().try_for_each(|element| field::write_message::<$element>(&$message(element), &mut out))
            }

            fn view(bytes: &[u8]) -> Result<Self::View<'_>> {
                Encoded::<$element>::new(bytes)?.iter().map(decode::<$element>).collect()
            }

            fn heap(all: &Self::Item) -> usize {
                let slots: fn(&Self::Item) -> usize = $slots;
                let pointed = if std::mem::needs_drop::<$element>() { all.iter().map(Element::heap).sum() } else { 0 };
                allocation(slots(all) * size_of::<$element>()) + pointed
            }

            fn is_canonical() -> bool {
                false
            }

            fn canonicalize(bytes: &mut [u8]) -> Result<()> {
                $canonicalize(bytes)
            }
        }
    };
}

collection!(VecDeque<T> of T, where [], item::<T>, in_order::<T>, |all| all.capacity());
collection!(LinkedList<T> of T, where [], item::<T>, in_order::<T>, |all| all.len() * (1 + 32 / size_of::<T>().max(1)));
collection!(BTreeSet<T> of T, where [T: Ord], item::<T>, in_order::<T>, |all| in_tree(all.len()));
collection!(BinaryHeap<T> of T, where [T: Ord], item::<T>, in_any_order::<T>, |all| all.capacity());
collection!(HashSet<T; S> of T, where [T: Eq + Hash], item::<T>, in_any_order::<T>, |all| in_table(all.capacity()));
collection!(BTreeMap<K, V> of (K, V), where [K: Ord], entry::<K, V>, in_order::<(K, V)>, |all| in_tree(all.len()));
collection!(HashMap<K, V; S> of (K, V), where [K: Eq + Hash], entry::<K, V>, in_any_order::<(K, V)>, |all| in_table(all.capacity()));

/// A node has room for eleven, and is at least half full.
fn in_tree(len: usize) -> usize {
    (2 * len).next_multiple_of(12)
}

/// An eighth of a table stays empty, and each slot has a byte beside it.
fn in_table(capacity: usize) -> usize {
    capacity + capacity.div_ceil(3)
}

/// What the iterator of a collection gives.
trait Element {
    fn heap(self) -> usize;
}

impl<T: Record> Element for &T {
    fn heap(self) -> usize {
        heap(self)
    }
}

impl<K: Record, V: Record> Element for (&K, &V) {
    fn heap(self) -> usize {
        heap(self.0) + heap(self.1)
    }
}

fn entry<'a, K: Record, V: Record>((key, value): (&'a K, &'a V)) -> Keyed<'a, K, V> {
    Keyed(item(key), item(value))
}

fn in_order<T: Record>(bytes: &mut [u8]) -> Result<()> {
    <List as Codec<Vec<T>>>::canonicalize(bytes)
}

/// The order of the elements says nothing, so a key has them sorted by their bytes.
fn in_any_order<T: Record>(bytes: &mut [u8]) -> Result<()> {
    in_order::<T>(bytes)?;
    let mut elements: Vec<_> = Encoded::<T>::new(bytes)?.iter().collect();
    elements.sort_unstable();
    let mut sorted = Vec::with_capacity(bytes.len());
    elements.into_iter().for_each(|element| Encoded::<T>::one(element).append_to(&mut sorted));
    // A length in more bytes than it needs is damage, and has been written shorter.
    field::end(&bytes[sorted.len()..]).map(|()| bytes.copy_from_slice(&sorted))
}
