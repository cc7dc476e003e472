//! The order of bytes.

use std::rc::Rc;

use super::radix::{Place, digit, shared_prefix, sort_places};
use super::{Compare, OfKeys, Tagged};
use crate::{Record, Result};

/// Records that agree in this many digits are compared, which bounds the recursion.
const DEEPEST: usize = 32;
/// So few records are quicker to compare whole than digit by digit.
const FEW: usize = 4;
/// So many searches go step by step together, since each step waits for the one before.
const TOGETHER: usize = 8;

pub(crate) struct Bytewise;

/// The cheapest order of `(K, _)` that brings equal keys together.
pub(crate) fn by_key_encoding<K: Record>() -> Rc<dyn Compare> {
    OfKeys::<K>::order(Rc::new(Bytewise))
}

impl Compare for Bytewise {
    fn sort(&self, entries: &[Tagged<'_>]) -> Result<Vec<u32>> {
        let mut places = Vec::from_iter((0..entries.len() as u32).map(|index| Place { digit: 0, index }));
        sort(&mut places, entries, 0, 0);
        Ok(places.iter().map(|place| place.index).collect())
    }

    fn classify<'a>(&self, splitters: &[Tagged<'a>], entries: &[Tagged<'a>]) -> Result<Vec<u32>> {
        let ends = splitters.first().into_iter().chain(splitters.last());
        let start = shared_prefix(ends.chain(entries).map(|entry| entry.record));
        let mut digits = Vec::from_iter(splitters.iter().map(|splitter| digit(splitter.record, start)));
        // For each splitter, where those with its digit end.
        let ends = Vec::from_iter(digits.iter().map(|own| digits.partition_point(|other| other <= own)));
        digits.resize((splitters.len() + 1).next_power_of_two(), u64::MAX);
        let mut classes = Vec::with_capacity(entries.len());
        for entries in entries.chunks(TOGETHER) {
            let (mut wanted, mut found) = ([0; TOGETHER], [0; TOGETHER]);
            wanted.iter_mut().zip(entries).for_each(|(wanted, entry)| *wanted = digit(entry.record, start));
            for step in (0..digits.len().ilog2()).rev().map(|level| 1 << level) {
                for (found, wanted) in found.iter_mut().zip(wanted) {
                    *found += usize::from(digits[*found + step - 1] < wanted) * step;
                }
            }
            for ((entry, wanted), less) in entries.iter().zip(wanted).zip(found) {
                let Some(&end) = ends.get(less).filter(|_| digits[less] == wanted) else {
                    classes.push(2 * less as u32);
                    continue;
                };
                let tied = splitters[less..end].partition_point(|splitter| splitter.record < entry.record);
                let is_equal = splitters.get(less + tied).is_some_and(|next| next.record == entry.record);
                classes.push(2 * (less + tied) as u32 + u32::from(is_equal));
            }
        }
        Ok(classes)
    }
}

/// Sorts places that are in the order of their indexes, and whose records agree before `start`, as far as they go.
fn sort(places: &mut [Place], entries: &[Tagged<'_>], start: usize, depth: usize) {
    let record = |place: &Place| entries[place.index as usize].record;
    if places.len() <= FEW || depth == DEEPEST {
        return places.sort_by_key(record);
    }
    let start =
        start + shared_prefix(places.iter().map(|place| record(place).get(start..).unwrap_or_default()));
    if places.iter().all(|place| record(place).len() <= start) {
        return places.sort_by_key(|place| record(place).len());
    }
    places.iter_mut().for_each(|place| place.digit = digit(record(place), start));
    sort_places(places);
    for tied in places.chunk_by_mut(|left, right| left.digit == right.digit).filter(|tied| tied.len() > 1) {
        sort(tied, entries, start + size_of::<u64>(), depth + 1);
    }
}
