//! Asking for memory before it is needed.

/// Starts to load `items[at]`, which need not exist. It goes to the second-level cache, which can
/// wait for about twice as many lines at once as the first.
#[inline(always)]
pub(crate) fn prefetch<T>(items: &[T], at: usize) {
    branches::prefetch_read_data::<T, 1>(items.as_ptr().wrapping_add(at));
}
