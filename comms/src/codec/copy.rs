//! Copying the bytes of a message.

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

/// As `copy_from_slice`, with no call for the lengths that words and names have.
#[inline(always)]
pub(super) fn copy_short(to: &mut [u8], from: &[u8]) {
    /// The first `N` bytes and the last, which may overlap.
    #[inline(always)]
    fn ends<const N: usize>(to: &mut [u8], from: &[u8]) {
        let last = from.len() - N;
        to[..N].copy_from_slice(&from[..N]);
        to[last..][..N].copy_from_slice(&from[last..]);
    }
    match from.len() {
        4..8 => ends::<4>(to, from),
        8..=16 => ends::<8>(to, from),
        _ => to.copy_from_slice(from),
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
