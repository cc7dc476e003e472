//! Maps, sets and the other collections of `std`: their elements end to end, as a `Vec` has them.

use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, LinkedList, VecDeque};
use std::hash::{BuildHasher, Hash};

use super::{Codec, Encoded, Keyed, List, Message, Record, Shape, decode, field, item};
use crate::Result;

/// The codec of the collections other than `Vec`.
pub enum Collection {}

/// `$message` makes an element into what encodes as an `$element`.
macro_rules! collection {
    ($name:ident<$($part:ident),+ $(; $hasher:ident)?> of $element:ty, where [$($bounds:tt)*], $message:expr, $canonicalize:expr) => {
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

            fn is_canonical() -> bool {
                false
            }

            fn canonicalize(bytes: &mut [u8]) -> Result<()> {
                $canonicalize(bytes)
            }
        }
    };
}

collection!(VecDeque<T> of T, where [], item::<T>, in_order::<T>);
collection!(LinkedList<T> of T, where [], item::<T>, in_order::<T>);
collection!(BTreeSet<T> of T, where [T: Ord], item::<T>, in_order::<T>);
collection!(BinaryHeap<T> of T, where [T: Ord], item::<T>, in_any_order::<T>);
collection!(HashSet<T; S> of T, where [T: Eq + Hash], item::<T>, in_any_order::<T>);
collection!(BTreeMap<K, V> of (K, V), where [K: Ord], entry::<K, V>, in_order::<(K, V)>);
collection!(HashMap<K, V; S> of (K, V), where [K: Eq + Hash], entry::<K, V>, in_any_order::<(K, V)>);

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
