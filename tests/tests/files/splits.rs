//! A source of the user's own.

use std::ops::Range;

use rankflow::files::{Extent, Listing, Source, Splits};
use rankflow::pipeline::Pipeline;
use rankflow::{Network, Result, Step};
use rankflow_tests::on_every_transport;

use crate::scratch::assert_says;

/// So many hundreds of numbers. Live ones pause before each.
#[derive(Clone)]
struct Hundreds(u64, bool);

impl Splits for Hundreds {
    type Item = u64;
    type Split = Range<u64>;
    type Reader = (Range<u64>, Option<bool>);

    fn list(&self, _: &Listing<'_>) -> Result<Vec<(Range<u64>, Extent)>> {
        Ok((0..self.0)
            .map(|at| (100 * at..100 * (at + 1), if self.1 { Extent::Live } else { Extent::Size(100) }))
            .collect())
    }

    fn open(&self, numbers: Range<u64>) -> Result<Self::Reader> {
        Ok((numbers, self.1.then_some(false)))
    }

    fn read(
        (numbers, has_paused): &mut Self::Reader,
        each: &mut impl FnMut(u64) -> Result<bool>,
    ) -> Result<Step> {
        *has_paused = has_paused.map(|it| !it);
        if *has_paused == Some(true) {
            return Ok(Step::Waiting);
        }
        numbers.next().map_or(Ok(Step::Done), |number| each(number).map(|_| Step::Working))
    }
}

#[test]
fn splits_are_read_once_each_and_in_order_unless_they_are_live() {
    on_every_transport(|lab| {
        lab.run(3, |net| {
            for (count, is_live) in [(0, false), (1, false), (10, false), (7, true)] {
                let mut numbers = Pipeline::with_tasks(net, 4)?
                    .read_with(Source::of(Hundreds(count, is_live)), Ok)
                    .collect()
                    .run()?;
                if is_live {
                    numbers.sort_unstable();
                }
                assert!(numbers.into_iter().eq(0..if net.is_root() { 100 * count } else { 0 }));
            }
            Ok(())
        });
        let differently = |net: &Network| {
            Source::of(Hundreds(net.rank().index() as u64, false)).open(net, &net.plan(2)?).map(drop)
        };
        lab.fails(2, differently, |error| assert_says(error, "listed different splits"));
    });
}
