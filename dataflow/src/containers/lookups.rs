//! Reading many entries. The questions travel in batches, and the answers are handed over in the order asked.

use std::collections::VecDeque;
use std::mem::needs_drop;

use rankflow_comms::mail::Asker;

use super::Placement;
use super::questions::{KeyOf, Lookup, Questions, WINDOWS};
use crate::codec::{Item, decode, item};
use crate::{Error, Rank, Record, Result};

/// The largest window of contexts that may own memory, since that cannot be measured.
const MOST_OWNERS: usize = 512;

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

/// Asks for one entry after another, and gives each answer to a function, in the same order. A container's
/// `lookups` makes it.
///
/// The function runs inside [`ask`](Self::ask) and [`finish`](Self::finish), as the program's own code. So it
/// may borrow, post and wait. An error in it fails the job.
#[must_use = "the last answers come only in `finish`"]
pub struct Lookups<L: Lookup, C, F> {
    questions: Questions<L>,
    /// Up to `next`, the newest questions. From there on the oldest, whose places the next ones take. So each
    /// question hands over one answer, and the two wait for memory together.
    window: Vec<(Rank, C)>,
    next: usize,
    /// How many the window had when it became this one.
    due: usize,
    /// The windows in between, which are on their way.
    sent: VecDeque<Vec<(Rank, C)>>,
    each: F,
}

impl<L: Lookup, C, F: FnMut(C, L::Answer) -> Result<()>> Lookups<L, C, F> {
    pub(super) fn new(source: &L, each: F) -> Self {
        Self {
            questions: Questions::new(source, 1, if needs_drop::<C>() { MOST_OWNERS } else { usize::MAX }),
            window: Vec::new(),
            next: 0,
            due: 0,
            sent: VecDeque::new(),
            each,
        }
    }

    /// Asks for `key`. `context` stays on this rank, and goes to the function with the answer.
    #[inline(always)]
    #[track_caller]
    pub fn ask(&mut self, key: KeyOf<'_, L>, context: C) -> Result<()> {
        let asked = (self.questions.ask(key)?, context);
        loop {
            if let Some(oldest) = self.window.get_mut(self.next) {
                self.next += 1;
                let oldest = std::mem::replace(oldest, asked);
                return self.hand_over(oldest);
            } else if self.next < self.questions.window {
                self.next += 1;
                self.window.push(asked);
                return Ok(());
            }
            self.begin_window()?;
        }
    }

    /// Waits for the last answers. To drop it before that fails the job.
    #[track_caller]
    pub fn finish(mut self) -> Result<()> {
        let oldest = self.window.split_off(self.next);
        self.send()?;
        self.sent.push_front(oldest);
        std::mem::take(&mut self.sent).into_iter().flatten().try_for_each(|asked| self.hand_over(asked))
    }

    #[inline(always)]
    #[track_caller]
    fn hand_over(&mut self, (rank, context): (Rank, C)) -> Result<()> {
        match self.questions.answer(rank) {
            Ok(answer) => (self.each)(context, answer),
            Err(error) => Err(error),
        }
        .map_err(|error| self.fail(error))
    }

    #[inline(never)]
    #[track_caller]
    fn begin_window(&mut self) -> Result<()> {
        self.send()?;
        self.questions.fit_window::<(Rank, C)>(self.due);
        if self.sent.len() >= WINDOWS
            && let Some(mut oldest) = self.sent.pop_front()
        {
            self.due = oldest.len();
            let excess = oldest.len().saturating_sub(self.questions.window);
            oldest.drain(..excess).try_for_each(|asked| self.hand_over(asked))?;
            self.window = oldest;
        }
        Ok(())
    }

    fn send(&mut self) -> Result<()> {
        self.sent.push_back(std::mem::take(&mut self.window));
        self.next = 0;
        self.questions.asker.send().map_err(|error| self.fail(error))
    }

    /// After an error, contexts and answers would no longer match.
    #[cold]
    fn fail(&self, error: Error) -> Error {
        self.questions.asker.address().stream().net().fail(error)
    }
}

impl<L: Lookup, C, F> Drop for Lookups<L, C, F> {
    fn drop(&mut self) {
        if !self.window.is_empty() || !self.sent.is_empty() {
            self.questions.asker.abandon("look-ups were dropped before their answers; call `finish`");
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
            (lookups.sent, lookups.window) = Default::default();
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
