//! Sort: each rank holds its records back until splitters are chosen, and each target then sorts
//! one range.

mod held;
mod progress;
mod range;
mod splitters;

use std::cell::Cell;
use std::marker::PhantomData;
use std::rc::Rc;

use self::held::Waiting;
pub(crate) use self::held::{Round, new_round};
pub(crate) use self::range::SortedRange;
use self::splitters::{Chooser, Dealer, Intake, Sampler, Tally};
use super::local::Compare;
use super::order::Order;
use super::routes::ToOwnRank;
use super::stage::{Chain, within_ranks};
use crate::edge::{EdgeSpec, Results};
use crate::operation::{Builder, Pattern, Sender};
use crate::{Receiver, Record, Result, Scope, TaskId, Tasks};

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
        let budget = &spec.budget(scope);
        let range = || SortedRange::new(scope, budget, spec.sources(), &self.order);
        let chain = Chain::ending_in(scope, spec, make)?.fed_by::<T, _>(spec, range)?;
        let round = is_divided(spec).then(|| new_round(budget, spec.sources()));
        Division { order: self.order, round, is_paused: Rc::default(), record: PhantomData }
            .lead_to(chain, scope, spec)
    }
}

/// Whether a sort has to choose splitters.
pub(crate) fn is_divided(spec: &EdgeSpec) -> bool {
    spec.targets().len() > 1 && !spec.sources().is_empty()
}

/// The first half of a sort: each target gets the records of its range, in no order.
pub(crate) struct Division<'r, T> {
    pub(crate) order: Rc<dyn Compare + 'r>,
    /// Where the records of the first round wait, if it [is divided](is_divided).
    pub(crate) round: Option<Round>,
    pub(crate) is_paused: Rc<Cell<bool>>,
    pub(crate) record: PhantomData<fn(T)>,
}

impl<'r, T: Record> Division<'r, T> {
    fn lead_to<R: Receiver<T>>(
        mut self,
        mut chain: Chain<'_, 'r, T, T, R>,
        scope: &Scope<'r>,
        spec: &EdgeSpec,
    ) -> Result<(Sender<T, ToOwnRank>, Results<T, R>)> {
        let (sources, targets, budget, order) =
            (spec.sources(), spec.targets(), &spec.budget(scope), &self.order);
        if self.round.is_some() {
            let waiting = Rc::new(Waiting { is_paused: self.is_paused, ..Waiting::default() });
            let (first, (root, _), targets) = (within_ranks(spec), targets.split_at(1), targets.len());
            let (up, down) = (spec.stage(first.targets(), &root), spec.stage(&root, first.targets()));
            let intake = || {
                let (sources, budget, waiting) = (sources.clone(), budget.clone(), waiting.clone());
                Intake { sources, targets, budget, waiting, round: self.round.take(), total: 0 }
            };
            chain = chain
                .fed_by(&down, || Dealer::new(scope, sources, order, &waiting))?
                .fed_by(&up, || Chooser::new(budget, order, targets))?
                .fed_by(&down, || Sampler::new(&waiting, targets))?
                .fed_by(&up, Tally::default)?
                .fed_by(&first, intake)?;
        }
        Ok((Sender::new(chain.edge, ToOwnRank), chain.results))
    }
}

impl<'r, T: Record> Pattern<'r> for Division<'r, T> {
    type In = T;
    type Out = T;
    type Route = ToOwnRank;

    fn open<R: Receiver<T> + 'r>(
        self,
        scope: &Scope<'r>,
        spec: &EdgeSpec,
        make: impl FnMut(TaskId) -> Result<R>,
    ) -> Result<(Sender<T, ToOwnRank>, Results<T, R>)> {
        self.lead_to(Chain::of(scope, spec, make)?, scope, spec)
    }
}
