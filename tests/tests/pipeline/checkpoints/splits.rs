//! Sources of the program's own.

use std::ops::Range;

use rankflow::files::{Extent, Listing, Source, Splits};
use rankflow::{Result, Settings, Step};
use rankflow_tests::{SMALLEST_MEMORY, seeds, sorted};

use super::{Site, budgets, slowly};

/// Five partitions of a log, with a hundred numbers each.
#[derive(Clone)]
struct Log<const IS_LIVE: bool, const HAS_POSITIONS: bool>;

impl<const IS_LIVE: bool, const HAS_POSITIONS: bool> Splits for Log<IS_LIVE, HAS_POSITIONS> {
    type Item = u64;
    type Split = u64;
    type Reader = Range<u64>;
    const HAS_LIVE_POSITIONS: bool = HAS_POSITIONS;

    fn list(&self, _: &Listing<'_>) -> Result<Vec<(u64, Extent)>> {
        Ok((0..5).map(|split| (split, if IS_LIVE { Extent::Live } else { Extent::Size(100) })).collect())
    }

    fn open(&self, split: u64) -> Result<Range<u64>> {
        Ok(100 * split..100 * (split + 1))
    }

    fn read(numbers: &mut Range<u64>, each: &mut impl FnMut(u64) -> Result<bool>) -> Result<Step> {
        numbers.next().map_or(Ok(Step::Done), |number| each(number).map(|_| Step::Working))
    }

    fn position(numbers: &Range<u64>) -> Option<u64> {
        HAS_POSITIONS.then_some(numbers.start)
    }

    fn seek(numbers: &mut Range<u64>, position: u64) -> Result<()> {
        numbers.start = position;
        Ok(())
    }
}

fn collect(net: &rankflow::Network, site: &Site, log: impl Splits<Item = u64> + 'static) -> Result<()> {
    let numbers = site.pipeline(net, 3)?.read_with(Source::of(log), Ok).inspect(slowly).collect().run()?;
    assert!(!net.is_root() || sorted(numbers).into_iter().eq(0..500));
    Ok(())
}

#[test]
fn splits_go_on_from_their_positions_or_by_their_counts() {
    let (budgets, mut resumed) = (budgets(SMALLEST_MEMORY), [0; 3]);
    for seed in seeds(20) {
        resumed[0] +=
            Site::new().survive(seed, &budgets, |net, site| collect(net, site, Log::<false, false>));
        resumed[1] += Site::new().survive(seed, &budgets, |net, site| collect(net, site, Log::<false, true>));
        resumed[2] += Site::new().survive(seed, &budgets, |net, site| collect(net, site, Log::<true, true>));
    }
    assert!(!resumed.contains(&0), "{resumed:?}");
}

#[test]
fn live_splits_without_positions_are_refused() {
    let site = Site::new();
    let error =
        site.run(Settings::new().ranks(2), |net| collect(net, &site, Log::<true, false>)).unwrap_err();
    assert!(error.to_string().contains("cannot be part of a checkpoint"), "{error}");
}
