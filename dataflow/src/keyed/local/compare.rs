//! Orders of encoded records. They work on many at a time, so that each is decoded only once.

use std::cmp::Ordering;
use std::marker::PhantomData;
use std::rc::Rc;

use super::Tagged;
use crate::codec::split_key;
use crate::{Record, Result};

/// A total order.
pub(crate) trait Compare {
    /// The indexes of `entries` in order. Equal ones keep theirs.
    fn sort(&self, entries: &[Tagged<'_>]) -> Result<Vec<u32>>;

    /// For each entry, twice the number of the sorted `splitters` that are less, plus one if any is equal.
    fn classify<'a>(&self, splitters: &[Tagged<'a>], entries: &[Tagged<'a>]) -> Result<Vec<u32>>;
}

/// An order that makes something of each record, and compares those.
pub(crate) trait Keys {
    type Key<'a>;

    fn key<'a>(&self, entry: Tagged<'a>) -> Result<Self::Key<'a>>;

    /// The same, in the memory of another key.
    #[inline(always)]
    fn key_into<'a>(&self, key: &mut Self::Key<'a>, entry: Tagged<'a>) -> Result<()> {
        self.key(entry).map(|new| *key = new)
    }

    fn compare<'a>(&self, left: &Self::Key<'a>, right: &Self::Key<'a>) -> Ordering;

    /// As [`Compare::sort`].
    fn sort(&self, entries: &[Tagged<'_>]) -> Result<Vec<u32>> {
        let (keys, mut order) = (keys_of(self, entries)?, Vec::from_iter(0..entries.len() as u32));
        order.sort_by(|&left, &right| self.compare(&keys[left as usize], &keys[right as usize]));
        Ok(order)
    }
}

fn keys_of<'a, O: Keys + ?Sized>(order: &O, entries: &[Tagged<'a>]) -> Result<Vec<O::Key<'a>>> {
    let mut keys = Vec::with_capacity(entries.len());
    entries.iter().try_for_each(|&entry| order.key(entry).map(|key| keys.push(key))).map(|()| keys)
}

impl<O: Keys> Compare for O {
    fn sort(&self, entries: &[Tagged<'_>]) -> Result<Vec<u32>> {
        Keys::sort(self, entries)
    }

    fn classify<'a>(&self, splitters: &[Tagged<'a>], entries: &[Tagged<'a>]) -> Result<Vec<u32>> {
        let Some(&first) = entries.first() else { return Ok(Vec::new()) };
        let (splitters, mut key, mut classes) =
            (keys_of(self, splitters)?, self.key(first)?, vec![0; entries.len()]);
        for (&entry, class) in entries.iter().zip(&mut classes) {
            self.key_into(&mut key, entry)?;
            let less = splitters.partition_point(|splitter| self.compare(splitter, &key).is_lt());
            let is_equal = splitters.get(less).is_some_and(|next| !self.compare(&key, next).is_lt());
            *class = 2 * less as u32 + u32::from(is_equal);
        }
        Ok(classes)
    }
}

/// The order of a number that a function makes of each entry.
pub(crate) struct ByNumber<F>(pub(crate) F);

impl<F: Fn(Tagged<'_>) -> Result<u64>> Keys for ByNumber<F> {
    type Key<'a> = u64;

    #[inline(always)]
    fn key(&self, entry: Tagged<'_>) -> Result<u64> {
        self.0(entry)
    }

    #[inline(always)]
    fn compare(&self, left: &u64, right: &u64) -> Ordering {
        left.cmp(right)
    }

    fn sort(&self, entries: &[Tagged<'_>]) -> Result<Vec<u32>> {
        Ok(super::radix::sort_numbers(keys_of(self, entries)?))
    }
}

/// Orders records of `(K, _)` by their keys.
pub(crate) struct OfKeys<'r, K>(Rc<dyn Compare + 'r>, PhantomData<fn(K)>);

impl<'r, K: Record> OfKeys<'r, K> {
    pub(crate) fn order(of_keys: Rc<dyn Compare + 'r>) -> Rc<dyn Compare + 'r> {
        Rc::new(Self(of_keys, PhantomData))
    }

    fn keys<'a>(pairs: &[Tagged<'a>]) -> Result<Vec<Tagged<'a>>> {
        let mut keys = pairs.to_vec();
        keys.iter_mut().try_for_each(|pair| split_key::<K>(pair.record).map(|(key, _)| pair.record = key))?;
        Ok(keys)
    }
}

impl<K: Record> Compare for OfKeys<'_, K> {
    fn sort(&self, pairs: &[Tagged<'_>]) -> Result<Vec<u32>> {
        self.0.sort(&Self::keys(pairs)?)
    }

    fn classify<'a>(&self, splitters: &[Tagged<'a>], pairs: &[Tagged<'a>]) -> Result<Vec<u32>> {
        self.0.classify(&Self::keys(splitters)?, &Self::keys(pairs)?)
    }
}
