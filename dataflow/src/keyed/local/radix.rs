//! Sorting by 64-bit digits.

/// With fewer, the counts cost more than they save.
const FEW: usize = 64;

#[derive(Clone, Copy, Default)]
pub(crate) struct Place {
    pub(crate) digit: u64,
    pub(crate) index: u32,
}

/// The indexes of `numbers` in order.
pub(super) fn sort_numbers(numbers: Vec<u64>) -> Vec<u32> {
    let mut places =
        Vec::from_iter(numbers.into_iter().zip(0..).map(|(digit, index)| Place { digit, index }));
    sort_places(&mut places);
    places.iter().map(|place| place.index).collect()
}

/// A stable sort by digit.
pub(crate) fn sort_places(places: &mut [Place]) {
    if places.len() < FEW {
        return places.sort_by_key(|place| place.digit);
    }
    distribute(places, &mut vec![Place::default(); places.len()]);
}

/// Deals the places out by the highest bits in which they differ, and sorts each pile.
fn distribute(places: &mut [Place], spare: &mut [Place]) {
    let (least, most) =
        places.iter().fold((u64::MAX, 0), |(least, most), it| (it.digit.min(least), it.digit.max(most)));
    let Some(highest) = (most - least).checked_ilog2() else { return };
    let shift = (highest + 1).saturating_sub(places.len().ilog2().min(12));
    let pile = |place: &Place| ((place.digit - least) >> shift) as usize;
    let mut ends = vec![0_u32; ((most - least) >> shift) as usize + 1];
    places.iter().for_each(|place| ends[pile(place)] += 1);
    ends.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    for place in &*places {
        let end = &mut ends[pile(place)];
        spare[*end as usize] = *place;
        *end += 1;
    }
    places.copy_from_slice(&spare[..places.len()]);
    let mut start = 0;
    for end in ends.into_iter().map(|end| end as usize).take_while(|_| shift > 0) {
        match &mut places[std::mem::replace(&mut start, end)..end] {
            [] | [_] => {}
            pile if pile.len() < FEW => pile.sort_by_key(|place| place.digit),
            pile => distribute(pile, spare),
        }
    }
}

/// The eight bytes from `start` on, with zeros past the end.
#[inline(always)]
pub(super) fn digit(record: &[u8], start: usize) -> u64 {
    let rest = record.get(start..).unwrap_or_default();
    match (rest.first_chunk(), record.last_chunk()) {
        (Some(&first), _) => u64::from_be_bytes(first),
        (None, Some(&last)) => u64::from_be_bytes(last).unbounded_shl(64 - 8 * rest.len() as u32),
        (None, None) => rest.iter().rev().fold(0, |bytes, &byte| bytes >> 8 | u64::from(byte) << 56),
    }
}

/// How many bytes all start with.
#[inline]
pub(super) fn shared_prefix<'a>(mut records: impl Iterator<Item = &'a [u8]>) -> usize {
    let mut shared = records.next().unwrap_or_default();
    while let Some(record) = records.next().filter(|_| !shared.is_empty()) {
        if !record.starts_with(shared) {
            shared = &shared[..shared.iter().zip(record).take_while(|(left, right)| left == right).count()];
        }
    }
    shared.len()
}
