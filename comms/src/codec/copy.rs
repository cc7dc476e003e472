//! Copying the bytes of a message.

use std::hint::select_unpredictable;

/// From a little over this size, the C library copies with `rep movsb`. On AMD's processors that is
/// ten times as slow at some distances between the two sides, such as that between two `Vec`s.
const STEP: usize = 2048;
/// From this size on it has a better way, which goes past the cache.
const HUGE: usize = 1 << 20;

/// As `copy_from_slice`.
#[inline(always)]
pub(crate) fn copy<T: Copy>(to: &mut [T], from: &[T]) {
    if (STEP..HUGE).contains(&size_of_val(from)) {
        let step = STEP.div_ceil(size_of::<T>());
        to[..from.len()]
            .chunks_mut(step)
            .zip(from.chunks(step))
            .for_each(|(to, from)| to.copy_from_slice(from));
    } else {
        to.copy_from_slice(from);
    }
}

/// As `extend_from_slice`.
#[inline(always)]
pub(crate) fn append<T: Copy>(to: &mut Vec<T>, from: &[T]) {
    if (STEP..HUGE).contains(&size_of_val(from)) {
        to.reserve(from.len());
        from.chunks(STEP.div_ceil(size_of::<T>())).for_each(|from| to.extend_from_slice(from));
    } else {
        to.extend_from_slice(from);
    }
}

/// As `copy_from_slice`, with no branch on the lengths that words and names have. A wrong guess of one takes
/// longer than all these copies, which overlap.
#[inline(always)]
pub(super) fn copy_short(to: &mut [u8], from: &[u8]) {
    let len = from.len();
    if !(1..=16).contains(&len) || to.len() != len {
        return to.copy_from_slice(from);
    }
    for at in [0, len / 2, len - 1] {
        to[at] = from[at];
    }
    let mut unused = [0; 4];
    let to = select_unpredictable(len >= 4, to, &mut unused[..]);
    let from = select_unpredictable(len >= 4, from, &[0; 4][..]);
    let last = len.saturating_sub(4);
    for at in [0, last.min(4), last.saturating_sub(4), last] {
        to[at..at + 4].copy_from_slice(&from[at..at + 4]);
    }
}

/// As `extend_from_slice`, with no call for the lengths that small records have.
#[inline(always)]
pub(super) fn append_short(to: &mut Vec<u8>, from: &[u8]) {
    let (Some(last @ ..=16), Some(first)) = (from.len().checked_sub(16), from.first_chunk::<16>()) else {
        return to.extend_from_slice(from);
    };
    to.extend_from_slice(first);
    to.truncate(to.len() - 16 + last);
    to.extend_from_slice(&from[last..][..16]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_copy_of_any_length_is_whole() {
        for len in 0..40 {
            let (from, mut to) = (Vec::from_iter(1..=len), vec![0; len.into()]);
            copy_short(&mut to, &from);
            assert_eq!(to, from);
        }
    }
}
