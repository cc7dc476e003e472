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
