//! Keyed state and timers, and the running reductions that are built on them.

use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use super::KeyContext;
use super::holder::Site;
use super::in_order::{GoesLast, InOrder};
use super::machine::{Machine, Rules};
use super::timeless::Timeless;
use crate::Record;
use crate::keyed::local::Share;
use crate::pipeline::time::to_length;
use crate::pipeline::{Flow, Stream};

/// A step with a state `A` for each key, which emits `U`. It becomes a stream when it is told the order
/// in which a key meets its values.
#[must_use = "it becomes a stream with `in_arrival_order` or `in_event_order`"]
pub struct Process<'r, K, V, A, U, F, S> {
    input: Stream<'r, (K, V), S>,
    name: &'static str,
    location: &'static Location<'static>,
    rules: Rules<'r, K, A, U, F>,
    pub(super) goes_last: Option<GoesLast>,
}

impl<'r, K: Record, V: Record, S: Flow<'r, (K, V)>> Stream<'r, (K, V), S> {
    /// Calls `on_record` with each pair's key, the state of that key, its value, and a context through
    /// which it emits and sets timers. A state starts as a copy of `start`, and spills at the budget.
    #[track_caller]
    pub fn process<A: Record + Clone, U: 'r, F: Fn(&K, &mut A, V, &mut KeyContext<'_, U>) + 'r>(
        self,
        start: A,
        on_record: F,
    ) -> Process<'r, K, V, A, U, F, S> {
        self.named_process("process", start, on_record)
    }

    #[track_caller]
    pub(super) fn named_process<A, U, F: Fn(&K, &mut A, V, &mut KeyContext<'_, U>)>(
        self,
        name: &'static str,
        start: A,
        on_record: F,
    ) -> Process<'r, K, V, A, U, F, S> {
        let rules = Rules {
            start,
            on_record,
            on_timer: [None, None],
            lifetime: None,
            has_event_time: self.about.has_event_time,
            is_in_event_order: false,
        };
        Process { input: self, name, location: Location::caller(), rules, goes_last: None }
    }
}

#[allow(clippy::type_complexity, reason = "a name would hide what the records are")]
impl<'r, K: Record + Clone, V: Record, S: Flow<'r, (K, V)>> Stream<'r, (K, V), S> {
    /// Folds each key's values into a copy of `start`, and emits the key and the state after each.
    #[track_caller]
    pub fn running_fold<A: Record + Clone>(
        self,
        start: A,
        step: impl Fn(&mut A, V) + 'r,
    ) -> Process<'r, K, V, A, (K, A), impl Fn(&K, &mut A, V, &mut KeyContext<'_, (K, A)>) + 'r, S> {
        self.named_process("running_fold", start, folding(step))
    }

    /// Combines each key's values, and emits the key and the result after each.
    #[track_caller]
    pub fn running_reduce(
        self,
        combine: impl Fn(V, V) -> V + 'r,
    ) -> Process<
        'r,
        K,
        V,
        Option<V>,
        (K, V),
        impl Fn(&K, &mut Option<V>, V, &mut KeyContext<'_, (K, V)>) + 'r,
        S,
    >
    where
        V: Clone,
    {
        self.named_process("running_reduce", None, reducing(combine))
    }

    /// Keeps the first pair of each key. With [`expire_after`](Process::expire_after), a key that has
    /// not come for that long is new again.
    #[track_caller]
    pub fn deduplicate(
        self,
    ) -> Process<'r, K, V, (), (K, V), impl Fn(&K, &mut (), V, &mut KeyContext<'_, (K, V)>) + 'r, S> {
        self.named_process("deduplicate", (), first_only::<K, V>)
    }
}

impl<'r, K, V, A, U, F, S> Process<'r, K, V, A, U, F, S>
where
    K: Record,
    V: Record,
    A: Record + Clone,
    U: 'r,
    F: Fn(&K, &mut A, V, &mut KeyContext<'_, U>) + 'r,
    S: Flow<'r, (K, V)>,
{
    /// The function for a key's [timers](KeyContext::set_timer) of event time. When the stream ends,
    /// those that are set fire, and can set no more.
    pub fn on_timer(mut self, on_timer: impl Fn(&K, &mut A, &mut KeyContext<'_, U>) + 'r) -> Self {
        self.rules.on_timer[0] = Some(Box::new(on_timer));
        self
    }

    /// The same for [those](KeyContext::set_processing_timer) of processing time.
    pub fn on_processing_timer(mut self, on_timer: impl Fn(&K, &mut A, &mut KeyContext<'_, U>) + 'r) -> Self {
        self.rules.on_timer[1] = Some(Box::new(on_timer));
        self
    }

    /// Drops a state that has no timer set, and that no record or timer has used for `lifetime`: of
    /// event time if the stream has that, and else on the rank's clock.
    pub fn expire_after(mut self, lifetime: Duration) -> Self {
        self.rules.lifetime = Some(to_length(lifetime));
        self
    }

    /// A key meets its values as they reach its task, with no delay. Those from one task keep their
    /// order, and none is late.
    pub fn in_arrival_order(self) -> Stream<'r, U, impl Flow<'r, U>> {
        let (input, rules) = (self.input, Rc::new(self.rules));
        input.about.node.keep_order();
        let pairs = input.on_key_owners(self.name).placed_at(self.location);
        pairs.about.node.describe(|| rules.description());
        if rules.lifetime.is_none() && rules.on_timer.iter().all(Option::is_none) {
            return pairs
                .holding(true, move |site| Timeless::<K, V, A, U, F>::new(site, rules.clone()))
                .either();
        }
        let machine =
            move |site: &Site| Machine::<K, V, A, U, F>::new(site, &Share::new(&site.budget), rules.clone());
        pairs.holding(true, machine).or()
    }

    /// A key meets its values and its timers in the order of their times, each once the watermark has
    /// reached it. It also gives the late pairs, which were before the watermark of their split.
    ///
    /// Both streams must end in one [`Job`](crate::pipeline::Job), which fails if there is no event time.
    pub fn in_event_order(self) -> (Stream<'r, U>, Stream<'r, (K, V)>) {
        let (rules, goes_last) = (Rc::new(Rules { is_in_event_order: true, ..self.rules }), self.goes_last);
        let pairs = self.input.on_key_owners(self.name).placed_at(self.location).needing_event_time();
        pairs.about.node.describe(|| rules.description());
        let outcomes = pairs.holding(true, move |site| {
            let share = Share::new(&site.budget);
            InOrder::new(Machine::<K, V, A, U, F>::new(site, &share, rules.clone()), &share, goes_last)
        });
        let about = outcomes.about.clone();
        outcomes.into_sides(about)
    }
}

// These closures are written outside the methods, for the reason given at `Then`.

fn folding<K: Clone, V, A: Clone>(
    step: impl Fn(&mut A, V),
) -> impl Fn(&K, &mut A, V, &mut KeyContext<'_, (K, A)>) {
    move |key, state, value, context| {
        step(state, value);
        context.emit((key.clone(), state.clone()));
    }
}

fn reducing<K: Clone, V: Clone>(
    combine: impl Fn(V, V) -> V,
) -> impl Fn(&K, &mut Option<V>, V, &mut KeyContext<'_, (K, V)>) {
    move |key, state, value, context| {
        let result = if let Some(before) = state.take() { combine(before, value) } else { value };
        *state = Some(result.clone());
        context.emit((key.clone(), result));
    }
}

fn first_only<K: Clone, V>(key: &K, (): &mut (), value: V, context: &mut KeyContext<'_, (K, V)>) {
    if context.is_new() {
        context.emit((key.clone(), value));
    }
}
