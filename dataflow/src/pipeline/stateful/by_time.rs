//! Windows of time.

use std::rc::Rc;
use std::time::Duration;

use super::fixed::{FixedWindows, Outcome};
use super::grid::Grid;
use super::in_order::InOrder;
use super::panes::{Panes, Portion};
use super::sessions::Sessions;
use super::{Window, Windows};
use crate::codec::Shape;
use crate::keyed::local::Share;
use crate::pipeline::time::{EventTime, to_length};
use crate::pipeline::{Flow, Stream};
use crate::{Record, Result};

/// The windows that close, and the late pairs.
type Windowed<'r, K, V, T, A> = (Stream<'r, (K, Window<T>, A)>, Stream<'r, (K, V)>);

impl<'r, K: Record, V: Record, S: Flow<'r, (K, V)>> Stream<'r, (K, V), S> {
    /// Folds each key's values in each window of [event time](Self::event_time) into a copy of
    /// `start`. A window closes when the watermark reaches its end, or the stream ends.
    ///
    /// It gives the closed windows, and the late records, which are in none. Both must end in one
    /// [`Job`](crate::pipeline::Job), which fails if the stream has no event time.
    #[track_caller]
    #[allow(clippy::type_complexity, reason = "a name would hide what the records are")]
    pub fn event_windows<A: Record + Clone, T: EventTime + 'r>(
        self,
        windows: Windows<Duration, T>,
        start: A,
        step: impl Fn(&mut A, &V) + 'r,
    ) -> (Stream<'r, (K, Window<T>, A)>, Stream<'r, (K, V)>) {
        self.named_windows("event_windows", windows, start, step)
    }

    /// Like [`event_windows`](Self::event_windows), for states that `combine` can merge, as those of
    /// [`fold_by_key`](Self::fold_by_key) are. Each task folds its own values by the stretches of
    /// time in which no window starts or ends, and only those states travel.
    ///
    /// So a value is folded once however many windows it is in, and a hot key is no burden to its task.
    /// Merging `start` into a state must change nothing.
    #[track_caller]
    #[allow(clippy::type_complexity, reason = "a name would hide what the records are")]
    pub fn fold_windows<A: Record + Clone, T: EventTime + 'r>(
        self,
        windows: Windows<Duration, T>,
        start: A,
        step: impl Fn(&mut A, &V) + 'r,
        combine: impl Fn(A, A) -> A + 'r,
    ) -> (Stream<'r, (K, Window<T>, A)>, Stream<'r, (K, V)>) {
        let Some(grid) = Grid::of(windows).filter(Grid::can_number_panes) else {
            return self.named_windows("fold_windows", windows, start, step);
        };
        let (step, nothing) = (Rc::new(step), start.clone());
        let add = adding(step.clone(), combine, start.clone());
        let panes = self.holding(false, move |site| Panes::new(site, grid, nothing.clone(), step.clone()));
        let (closed, late) = panes.named_windows("fold_windows", windows, start, add);
        (closed, late.try_map(single).unlisted().boxed())
    }

    /// Like [`event_windows`](Self::event_windows), by the time at which a record reaches the task
    /// of its key, on the clock of [`Network::now`](crate::Network::now). No record is late.
    #[track_caller]
    pub fn processing_windows<A: Record + Clone>(
        mut self,
        windows: Windows,
        start: A,
        step: impl Fn(&mut A, &V) + 'r,
    ) -> Stream<'r, (K, Window, A)> {
        self.about.has_event_time = false;
        let arrived = self.on_key_owners("processing_windows").processing_time().unlisted();
        arrived.windows::<K, V, _, _>(windows, start, step).filter_map(Result::ok).unlisted().boxed()
    }

    #[track_caller]
    pub(super) fn named_windows<A: Record + Clone, T: EventTime + 'r>(
        self,
        name: &'static str,
        windows: Windows<Duration, T>,
        start: A,
        fold: impl Fn(&mut A, &V) + 'r,
    ) -> Windowed<'r, K, V, T, A> {
        let outcomes = self.on_key_owners(name).needing_event_time().windows(windows, start, fold);
        let about = outcomes.about.clone();
        outcomes.into_sides(about)
    }
}

impl<'r, S: Flow<'r, [u8]>> Stream<'r, [u8], S> {
    #[track_caller]
    #[allow(clippy::type_complexity, reason = "a name would hide what the records are")]
    fn windows<K: Record, V: Record, T: EventTime + 'r, A: Record + Clone>(
        self,
        windows: Windows<Duration, T>,
        start: A,
        fold: impl Fn(&mut A, &V) + 'r,
    ) -> Stream<'r, Outcome<K, V, T, A>, impl Flow<'r, Outcome<K, V, T, A>>> {
        let (fold, Windows { size, step, offset, .. }) = (Rc::new(fold), windows);
        self.about.node.describe(|| format!("{size:?} {step:?} {offset} {}", Shape::of::<A>()));
        match Grid::of(windows) {
            Some(grid) => self
                .holding(true, move |site| FixedWindows::new(site, grid, start.clone(), fold.clone()))
                .either(),
            None => self
                .holding(true, move |site| {
                    let (share, gap) = (Share::new(&site.budget), to_length(windows.size));
                    InOrder::new(Sessions::new(site, &share, gap, start.clone(), fold.clone()), &share, None)
                })
                .or(),
        }
    }
}

fn adding<A: Clone, V>(
    step: Rc<impl Fn(&mut A, &V)>,
    combine: impl Fn(A, A) -> A,
    nothing: A,
) -> impl Fn(&mut A, &Portion<A, V>) {
    move |state, portion| match portion {
        Portion::Folded(other) => *state = combine(std::mem::replace(state, nothing.clone()), other.clone()),
        Portion::Single(value) => step(state, value),
    }
}

fn single<K, A, V>((key, portion): (K, Portion<A, V>)) -> Result<(K, V)> {
    match portion {
        Portion::Single(value) => Ok((key, value)),
        Portion::Folded(_) => {
            unreachable!("a pane is sent before the watermark that closes its first window")
        }
    }
}
