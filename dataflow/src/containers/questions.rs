//! Questions to one container, and how many of them may be unanswered.

use rankflow_comms::mail::{Address, Asker};

use super::Placement;
use crate::codec::decode;
use crate::{Rank, Record, Reservation, Result};

/// How many questions are a window, until their answers have shown their size.
const FIRST_WINDOW: usize = 16;
/// A window with its answers takes this part of the budget, and at most so many bytes. Smaller ones are slower
/// between hosts, where a message takes several pumps on each side.
const SHARE: usize = 128;
const MOST_BYTES: usize = 3 << 18;
/// How many windows may be unanswered.
pub(crate) const WINDOWS: usize = 3;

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

/// A key as the program gives it: an index, or a borrowed key.
pub(super) type KeyOf<'a, L> = <<L as Lookup>::Placement as Placement>::Of<'a>;

/// Its user notes the rank of each question, and takes the answers in that order.
pub(crate) struct Questions<L: Lookup> {
    placement: L::Placement,
    pub(crate) asker: Asker,
    pub(crate) window: usize,
    /// How many have been answered since the window was set.
    answered: usize,
    most: usize,
    /// The bytes that a window should have at most.
    pub(crate) most_bytes: usize,
    memory: Reservation,
}

impl<L: Lookup> Questions<L> {
    /// As one of so many that share their memory, with windows of up to `most` questions.
    pub(crate) fn new(source: &L, among: usize, most: usize) -> Self {
        let (placement, address) = source.questions();
        let (placement, asker) = (placement.clone(), Asker::new(address));
        let budget = address.stream().budget();
        let (most_bytes, memory) = ((budget.total() / SHARE / among).min(MOST_BYTES), budget.charge(0));
        Self { placement, asker, window: FIRST_WINDOW, answered: 0, most, most_bytes, memory }
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn ask(&mut self, key: KeyOf<'_, L>) -> Result<Rank> {
        self.placement.post::<()>(self.asker.address(), key, &())
    }

    /// The next answer of `rank`. It pumps until that has come.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn answer(&mut self, rank: Rank) -> Result<L::Answer> {
        decode(self.asker.take::<L::Answer>(rank)?)
    }

    /// Fits the window to the size of the answers, of which so many more have been taken. Each had a `Note`.
    pub(crate) fn fit_window<Note>(&mut self, answered: usize) {
        self.answered += answered;
        if self.answered > self.window / 4 {
            let each = self.asker.take_bytes() / std::mem::take(&mut self.answered) + size_of::<Note>();
            self.window = (self.most_bytes / each).clamp(1, self.most.min(8 * self.window));
            self.memory.shrink(usize::MAX);
            self.memory.grow(WINDOWS * self.window * each);
        }
    }
}
