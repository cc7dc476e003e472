//! Reading many entries. The questions travel in batches, and the answers are handed over in the order asked.

use std::collections::VecDeque;

use rankflow_comms::mail::{Address, Asker};

use super::Placement;
use crate::codec::{Item, decode, item};
use crate::{Rank, Record, Reservation, Result};

/// How many questions are a window, until their answers have shown their size.
const FIRST_WINDOW: usize = 16;
/// A window with its answers takes this part of the budget, and at most so many bytes. Smaller ones are slower
/// between hosts, where a message takes several pumps on each side.
const SHARE: usize = 128;
const MOST_BYTES: usize = 3 << 19;
/// How many windows a program has on their way while it asks the next.
const WINDOWS_AHEAD: usize = 2;

/// What answers questions by key: a container, or a [`Service`](super::Service).
pub trait Lookup: Clone + 'static {
    /// What is asked for.
    type Key: Record;
    /// What comes back.
    type Answer: Record;

    #[doc(hidden)]
    type Placement: Placement<Key = Self::Key>;

    #[doc(hidden)]
    fn questions(&self) -> (&Self::Placement, &Address);
}

/// What stands for a key of `K` in a list of keys: the key, a reference to it, or a `&str` for a `String`.
pub trait AsKey<K: Record> {
    /// Borrows it for sending.
    fn as_key(&self) -> &Item<K>;
}

impl<K: Record> AsKey<K> for K {
    #[inline(always)]
    fn as_key(&self) -> &Item<K> {
        item(self)
    }
}

impl<K: Record> AsKey<K> for &K {
    #[inline(always)]
    fn as_key(&self) -> &Item<K> {
        item(*self)
    }
}

impl AsKey<String> for &str {
    #[inline(always)]
    fn as_key(&self) -> &str {
        self
    }
}

impl AsKey<String> for &&str {
    #[inline(always)]
    fn as_key(&self) -> &str {
        self
    }
}

/// A key as the program gives it: an index, or a borrowed key.
pub(super) type KeyOf<'a, L> = <<L as Lookup>::Placement as Placement>::Of<'a>;

/// Questions that have been asked, each with what its asker needs for the answer.
pub(crate) struct Unanswered<L: Lookup, C> {
    placement: L::Placement,
    asker: Asker,
    /// Those whose answers are handed over next, and those asked since. Each has at most a window.
    older: VecDeque<(Rank, C)>,
    newer: Vec<(Rank, C)>,
    window: usize,
    /// How many have been answered since the window was set.
    answered: usize,
    /// The bytes that a window should have at most.
    pub(crate) most_bytes: usize,
    memory: Reservation,
}

impl<L: Lookup, C> Unanswered<L, C> {
    /// As one of so many that share their memory.
    pub(crate) fn new(source: &L, among: usize) -> Self {
        let (placement, address) = source.questions();
        let (placement, asker) = (placement.clone(), Asker::new(address));
        let budget = address.stream().budget();
        let (most_bytes, memory) = ((budget.total() / SHARE / among).min(MOST_BYTES), budget.charge(0));
        Self {
            most_bytes,
            memory,
            placement,
            asker,
            older: VecDeque::new(),
            newer: Vec::new(),
            window: FIRST_WINDOW,
            answered: 0,
        }
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn ask(&mut self, key: KeyOf<'_, L>) -> Result<Rank> {
        self.placement.post::<()>(self.asker.address(), key, &())
    }

    /// Follows each [`ask`](Self::ask).
    #[inline(always)]
    pub(crate) fn note(&mut self, rank: Rank, context: C) {
        self.newer.push((rank, context));
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.older.is_empty() && self.newer.is_empty()
    }

    #[inline(always)]
    pub(crate) fn is_full(&self) -> bool {
        self.newer.len() >= self.window
    }

    /// Whether the first has been answered.
    #[inline(always)]
    pub(crate) fn has_next(&mut self) -> Result<bool> {
        if self.older.is_empty() {
            self.older = std::mem::replace(&mut self.newer, std::mem::take(&mut self.older).into()).into();
        }
        self.older.front().map_or(Ok(false), |first| self.asker.has_answer(first.0))
    }

    /// That one, which must have been.
    #[inline(always)]
    pub(crate) fn next(&mut self) -> Result<(C, L::Answer)> {
        let (rank, context) = self.older.pop_front().expect("it has been answered");
        self.answered += 1;
        Ok((context, decode(self.asker.take::<L::Answer>(rank)?)?))
    }

    /// Fits the window to the size that answers have had.
    pub(crate) fn fit_window(&mut self) {
        if self.answered >= self.window / 4 {
            let each =
                self.asker.take_bytes() / std::mem::take(&mut self.answered).max(1) + size_of::<(Rank, C)>();
            self.window = (self.most_bytes / each).clamp(1, 8 * self.window);
            self.memory.shrink(usize::MAX);
            self.memory.grow((WINDOWS_AHEAD + 1) * self.window * each);
        }
    }
}

/// Asks for one entry after another, and gives each answer to a function, in the same order. A container's
/// `lookups` makes it.
///
/// The function runs inside [`ask`](Self::ask) and [`finish`](Self::finish), as the program's own code. So it
/// may borrow, post and wait. An error in it fails the job.
#[must_use = "the last answers come only in `finish`"]
pub struct Lookups<L: Lookup, C, F> {
    unanswered: Unanswered<L, C>,
    /// The windows that are on their way.
    sent: VecDeque<Vec<(Rank, C)>>,
    each: F,
}

impl<L: Lookup, C, F: FnMut(C, L::Answer) -> Result<()>> Lookups<L, C, F> {
    pub(super) fn new(source: &L, each: F) -> Self {
        Self { unanswered: Unanswered::new(source, 1), sent: VecDeque::new(), each }
    }

    /// Asks for `key`. `context` stays on this rank, and goes to the function with the answer.
    #[inline(always)]
    #[track_caller]
    pub fn ask(&mut self, key: KeyOf<'_, L>, context: C) -> Result<()> {
        let rank = self.unanswered.ask(key)?;
        self.unanswered.note(rank, context);
        if self.unanswered.is_full() {
            return self.advance(WINDOWS_AHEAD);
        }
        Ok(())
    }

    /// Waits for the last answers. To drop it before that fails the job.
    #[track_caller]
    pub fn finish(mut self) -> Result<()> {
        self.advance(0)
    }

    /// Sends the last questions, and hands over the answers to all but so many windows.
    #[inline(never)]
    #[track_caller]
    fn advance(&mut self, spared: usize) -> Result<()> {
        // After an error, contexts and answers would no longer match.
        self.try_advance(spared).map_err(|error| self.unanswered.asker.address().stream().net().fail(error))
    }

    #[inline(always)]
    #[track_caller]
    fn try_advance(&mut self, spared: usize) -> Result<()> {
        let Self { unanswered, sent, each } = self;
        sent.push_back(std::mem::take(&mut unanswered.newer));
        unanswered.asker.send()?;
        while sent.len() > spared
            && let Some(mut window) = sent.pop_front()
        {
            unanswered.answered += window.len();
            for (rank, context) in window.drain(..) {
                each(context, decode(unanswered.asker.take::<L::Answer>(rank)?)?)?;
            }
            unanswered.newer = window;
        }
        unanswered.fit_window();
        if spared > 0 { unanswered.asker.send() } else { Ok(()) }
    }
}

impl<L: Lookup, C, F> Drop for Lookups<L, C, F> {
    fn drop(&mut self) {
        if !self.unanswered.is_empty() || !self.sent.is_empty() {
            self.unanswered.asker.abandon("look-ups were dropped before their answers; call `finish`");
        }
    }
}

#[track_caller]
pub(super) fn get<L: Lookup>(source: &L, key: KeyOf<'_, L>) -> Result<L::Answer> {
    let (placement, address) = source.questions();
    let mut asker = Asker::new(address);
    asker.check_may_wait()?;
    let rank = placement.post::<()>(asker.address(), key, &())?;
    decode(asker.take::<L::Answer>(rank)?)
}

#[inline(always)]
#[track_caller]
pub(super) fn get_each<L: Lookup>(
    source: &L,
    keys: impl IntoIterator<Item: AsKey<L::Key>>,
    mut each: impl FnMut(L::Answer) -> Result<()>,
) -> Result<()> {
    let mut lookups = Lookups::new(source, move |(), answer| each(answer));
    for key in keys {
        if let Err(error) = lookups.ask(L::Placement::lend(key.as_key()), ()) {
            (lookups.sent, lookups.unanswered.newer) = Default::default();
            return Err(error);
        }
    }
    lookups.finish()
}

/// The methods of a [`Lookup`]. `$get` says what an answer is.
macro_rules! lookups {
    ($(#[$get:meta])* $lent:ty, $key:ty => $answer:ty) => {
        $(#[$get])*
        ///
        /// It waits for a round trip. For many, [`get_all`](Self::get_all) or [`lookups`](Self::lookups) is a
        /// hundred times as fast.
        #[track_caller]
        pub fn get(&self, key: $lent) -> Result<$answer> {
            super::lookups::get(self, key)
        }

        /// What [`get`](Self::get) gives for each of `keys`, in their order.
        #[track_caller]
        pub fn get_all(&self, keys: impl IntoIterator<Item: super::AsKey<$key>>) -> Result<Vec<$answer>> {
            let keys = keys.into_iter();
            let mut answers = Vec::with_capacity(keys.size_hint().0);
            super::lookups::get_each(self, keys, |answer| {
                answers.push(answer);
                Ok(())
            })?;
            Ok(answers)
        }

        /// The same, into a slice that has one place for each key.
        #[track_caller]
        pub fn get_into(
            &self,
            keys: impl IntoIterator<Item: super::AsKey<$key>>,
            answers: &mut [$answer],
        ) -> Result<()> {
            let mut keys = keys.into_iter();
            let (len, mut places) = (answers.len(), answers.iter_mut());
            super::lookups::get_each(self, keys.by_ref().take(len), |answer| {
                *places.next().expect("there are no more keys than places") = answer;
                Ok(())
            })?;
            let how = match (places.len(), keys.next()) {
                (0, None) => return Ok(()),
                (0, Some(_)) => "more",
                _ => "fewer",
            };
            Err(crate::Error::new(crate::ErrorKind::Usage, format!("`get_into` has {how} keys than its {len} places")))
        }

        /// A way to ask for one key at a time, as fast as for many. `each` gets the context that a key was
        /// asked with, and its answer.
        pub fn lookups<C, F: FnMut(C, $answer) -> Result<()>>(&self, each: F) -> super::Lookups<Self, C, F> {
            super::Lookups::new(self, each)
        }
    };
}
