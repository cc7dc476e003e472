//! One side of a join in memory, grouped by key, in the order of the keys' hashes.
//!
//! A look-up reads a directory and then its group. A keyed reduce gives its results in that same
//! order, so when those are joined, both reads go through memory from start to end.

use std::ops::Range;
use std::rc::Rc;

use bytemuck::{Pod, Zeroable};

use crate::codec::field;
use crate::keyed::local::{Place, Share, hash_of_key, sort_places, split_framed_key};
use crate::snapshot::{Persist, Snapshot};
use crate::{Bytes, Record, Result};

/// The most memory that a pair takes beside its bytes: a header, a length, and its part of the directory.
pub(crate) const OVERHEAD: usize = size_of::<Header>() + 24;

pub(crate) struct Index {
    /// Each is a header, a key with its length, and values with theirs.
    groups: Vec<u8>,
    pub(super) keys: usize,
    /// By the leading bits of a hash: where its groups start. One more says where the last end.
    directory: Vec<usize>,
    shift: u32,
    memory: Share,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    end: usize,
    /// The last bits of the hash, and how many groups come before.
    check: u32,
    number: u32,
}

/// A key and its values, by their places in the index.
#[derive(Clone, Default)]
pub(super) struct Group {
    pub(super) number: usize,
    pub(super) key: Range<usize>,
    pub(super) values: Range<usize>,
}

/// The pairs that an index is about to be made of.
pub(crate) struct IndexBuilder {
    pairs: Vec<u8>,
    /// Where each starts, and where the last ends.
    starts: Vec<usize>,
    places: Vec<Place>,
    memory: Share,
}

impl IndexBuilder {
    /// Room for `count` pairs of `bytes` in all, which it takes from `share` even past the budget.
    pub(crate) fn new(share: &Share, [count, bytes]: [usize; 2]) -> Self {
        let mut memory = share.part();
        memory.hold(Self::memory([count, bytes]));
        Self { pairs: Vec::with_capacity(bytes), starts: vec![0], places: Vec::with_capacity(count), memory }
    }

    /// The most that it takes while the index is made.
    pub(super) fn memory([count, bytes]: [usize; 2]) -> usize {
        2 * bytes + count * (OVERHEAD + size_of::<usize>() + size_of::<Place>())
    }

    pub(crate) fn fits(share: &Share, contents: [usize; 2]) -> bool {
        contents[0] < u32::MAX as usize && Self::memory(contents) <= share.part().limit()
    }

    #[inline]
    pub(crate) fn push<K: Record>(&mut self, pair: &[u8]) -> Result<()> {
        let start = self.pairs.len();
        self.pairs.extend_from_slice(pair);
        if !K::is_canonical() {
            field::canonicalize::<K>(&mut &mut self.pairs[start..])?;
        }
        self.starts.push(self.pairs.len());
        let digit = hash_of_key::<K>(if K::is_canonical() { pair } else { &self.pairs[start..] })?;
        self.places.push(Place { digit, index: self.places.len() as u32 });
        Ok(())
    }

    pub(crate) fn finish<K: Record>(self) -> Rc<Index> {
        let Self { pairs, starts, mut places, mut memory } = self;
        let pair = |place: &Place| {
            let pair = &pairs[starts[place.index as usize]..starts[place.index as usize + 1]];
            split_framed_key::<K>(pair).expect("its key has been hashed")
        };
        sort_places(&mut places);
        let bits = places.len().max(2).next_power_of_two().ilog2();
        let (mut groups, mut keys) =
            (Vec::with_capacity(pairs.len() + places.len() * (size_of::<Header>() + 1)), 0);
        let mut directory = Vec::with_capacity((1 << bits) + 1);
        for alike in places.chunk_by_mut(|left, right| left.digit == right.digit) {
            directory.resize((alike[0].digit >> (u64::BITS - bits)) as usize + 1, groups.len());
            alike.sort_by_key(|place| pair(place).0);
            for group in alike.chunk_by(|left, right| pair(left).0 == pair(right).0) {
                let start = groups.len();
                groups.extend_from_slice(&[0; size_of::<Header>()]);
                groups.extend_from_slice(pair(&group[0]).0);
                group.iter().for_each(|place| field::append_bytes(pair(place).1, &mut groups));
                let header = Header { end: groups.len(), check: group[0].digit as u32, number: keys };
                groups[start..][..size_of::<Header>()].copy_from_slice(bytemuck::bytes_of(&header));
                keys += 1;
            }
        }
        directory.resize((1 << bits) + 1, groups.len());
        memory.hold(groups.len() + size_of_val(&directory[..]));
        Rc::new(Index { groups, keys: keys as usize, directory, shift: u64::BITS - bits, memory })
    }
}

impl Persist for Group {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        let Self { number, key, values } = self;
        [*number, key.start, key.end, values.start, values.end] =
            state.echo([*number, key.start, key.end, values.start, values.end])?;
        Ok(())
    }
}

impl Persist for Index {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        (self.keys, self.shift) = state.echo((self.keys, self.shift))?;
        state.bytes(&mut self.groups).and_then(|()| state.value(&mut self.directory))?;
        self.memory.hold(self.groups.len() + size_of_val(&self.directory[..]));
        Ok(())
    }
}

impl Index {
    #[inline(always)]
    fn header(&self, start: usize) -> Header {
        bytemuck::pod_read_unaligned(&self.groups[start..start + size_of::<Header>()])
    }

    /// The group that starts there, unless that is the end.
    #[inline(always)]
    pub(super) fn group_at<K: Record>(&self, start: usize) -> Result<Option<Group>> {
        if start == self.groups.len() {
            return Ok(None);
        }
        let (Header { end, number, .. }, start) = (self.header(start), start + size_of::<Header>());
        let middle = start + split_framed_key::<K>(&self.groups[start..end])?.0.len();
        Ok(Some(Group { number: number as usize, key: start..middle, values: middle..end }))
    }

    /// The group of the key that `pair` starts with.
    #[inline(always)]
    pub(super) fn find<K: Record>(&self, pair: &[u8]) -> Result<Option<Group>> {
        let (hash, key) = (hash_of_key::<K>(pair)?, split_framed_key::<K>(pair)?.0);
        let [mut start, end] = [0, 1].map(|next| self.directory[(hash >> self.shift) as usize + next]);
        while start < end {
            let (header, key_start) = (self.header(start), start + size_of::<Header>());
            if header.check == hash as u32 && self.groups[key_start..].starts_with(key) {
                let middle = key_start + key.len();
                return Ok(Some(Group {
                    number: header.number as usize,
                    key: key_start..middle,
                    values: middle..header.end,
                }));
            }
            start = header.end;
        }
        Ok(None)
    }

    pub(super) fn key(&self, group: &Group) -> &[u8] {
        &self.groups[group.key.clone()]
    }

    /// Takes the first of a group's values, which must have one left.
    #[inline(always)]
    pub(super) fn take_value(&self, group: &mut Group) -> Result<&[u8]> {
        let mut rest = &self.groups[group.values.clone()];
        field::take::<Bytes>(&mut rest).inspect(|_| group.values.start = group.values.end - rest.len())
    }
}
