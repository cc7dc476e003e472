//! Sort: each rank holds its records back until splitters are chosen, and each target then sorts
//! one range.

mod progress;
mod splitters;

use std::marker::PhantomData;
use std::rc::Rc;

use self::progress::Progress;
use self::splitters::{Chooser, Dealer, Intake, Sampler, Tally, Waiting};
use super::local::{Compare, Share, Sorter, Tagged};
use super::order::Order;
use super::routes::ToOwnRank;
use super::stage::{Chain, Outlet, Stage, tag_of, within_ranks};
use crate::codec::{Encoded, Raw};
use crate::edge::{EdgeSpec, Results};
use crate::operation::{Builder, Pattern, Sender};
use crate::{Receiver, Record, Result, Scope, Step, TaskId, Tasks};

/// Sorts across all targets: the first gets the least records in order, the next the following
/// ones, and so on.
///
/// It is stable: equal records come by source, and from each in the order sent. They may span
/// targets, so all targets get about as many, whatever the keys. What each gets does not depend on
/// ranks, placement or the budget.
pub struct Sort<'r, T> {
    order: Rc<dyn Compare + 'r>,
    record: PhantomData<fn(T)>,
}

impl<'r, T: Record> Sort<'r, T> {
    /// A sort from `sources` to `targets`. `net` is a `&Network` or a [`Scope`].
    #[track_caller]
    pub fn between(
        net: impl Into<Scope<'r>>,
        sources: impl AsRef<Tasks>,
        targets: impl AsRef<Tasks>,
        order: Order<'r, T>,
    ) -> Builder<'r, Self> {
        Builder::new(
            net,
            EdgeSpec::new("sort", sources, targets),
            Self { order: order.encoded, record: PhantomData },
        )
    }
}

impl<'r, T: Record> Pattern<'r> for Sort<'r, T> {
    type In = T;
    type Out = T;
    type Route = ToOwnRank;

    fn open<R: Receiver<T> + 'r>(
        self,
        scope: &Scope<'r>,
        spec: &EdgeSpec,
        make: impl FnMut(TaskId) -> Result<R>,
    ) -> Result<(Sender<T, ToOwnRank>, Results<T, R>)> {
        let (sources, targets, budget, order) =
            (spec.sources(), spec.targets(), &spec.budget(scope), &self.order);
        let range = || Range {
            sources: sources.clone(),
            sorter: Sorter::new(&Share::new(budget), order.clone()),
            held: 0,
            progress: Progress::new(scope, "sorting"),
        };
        let mut chain = Chain::ending_in(scope, spec, make)?.fed_by::<T, _>(spec, range)?;
        if targets.len() > 1 && !sources.is_empty() {
            let (first, (root, _), waiting) =
                (within_ranks(spec), targets.split_at(1), Rc::<Waiting>::default());
            let (up, down) = (spec.stage(first.targets(), &root), spec.stage(&root, first.targets()));
            chain = chain
                .fed_by(&down, || Dealer::new(scope, sources, order, &waiting))?
                .fed_by(&up, || Chooser::new(budget, order, targets.len()))?
                .fed_by(&down, || Sampler::new(&waiting, targets.len()))?
                .fed_by(&up, Tally::default)?
                .fed_by(&first, || Intake::new(budget, sources, &waiting, targets.len()))?;
        }
        Ok((Sender::new(chain.edge, ToOwnRank), chain.results))
    }
}

/// Sorts the records between two splitters.
struct Range<'r> {
    sources: Tasks,
    sorter: Sorter<'r>,
    held: u64,
    progress: Progress,
}

impl<T: Record> Stage<T, T> for Range<'_> {
    fn take(&mut self, source: TaskId, records: Encoded<'_, T>, _: &mut Outlet<T>) -> Result<usize> {
        let tag = tag_of(&self.sources, source);
        self.held += records.len() as u64;
        records.iter().try_for_each(|record| self.sorter.push(Tagged { tag, record })).map(|()| records.len())
    }

    fn give(&mut self, out: &mut Outlet<T>) -> Result<Step> {
        let mut given = 0;
        while out.has_room() {
            let Some(entry) = self.sorter.peek()? else {
                self.held = 0;
                self.progress.end(given);
                return Ok(Step::Done);
            };
            out.send(Raw(entry.record))?;
            self.sorter.advance();
            given += 1;
        }
        self.progress.advance(given, self.held);
        Ok(Step::Working)
    }
}
