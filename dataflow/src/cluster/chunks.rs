//! The static split of work over ranks.

/// How much each rank gets of `jobs` jobs of `chunk_size` elements each, in elements.
///
/// Each rank gets `jobs / ranks` jobs. The remainder goes one each to ranks 1, 2, …, which spares
/// the root, or from rank 0 if there are fewer jobs than ranks.
///
/// ```
/// use rankflow::cluster::map_chunks;
///
/// assert_eq!(map_chunks(10, 1, 4), [2, 3, 3, 2]);
/// assert_eq!(map_chunks(2, 3, 4), [3, 3, 0, 0]);
/// ```
///
/// # Panics
/// If there are no ranks, or a share does not fit a `usize`.
#[track_caller]
pub fn map_chunks(jobs: usize, chunk_size: usize, ranks: usize) -> Vec<usize> {
    assert!(ranks > 0, "jobs cannot be split over no ranks");
    let first = usize::from(jobs >= ranks);
    let with_one_more = first..first + jobs % ranks;
    let share = |rank| jobs / ranks + usize::from(with_one_more.contains(&rank));
    (0..ranks).map(|rank| share(rank).checked_mul(chunk_size).expect("a share is too large")).collect()
}
