//! How a rank's memory budget is divided, and who holds how much of it.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use super::spill_file::SpillFile;
use crate::error::error;
use crate::settings::{show_size, transport_share};
use crate::statistics::Counters;
use crate::{Error, Result, Settings};

/// The fixed shares of the budget, in bytes. Queues may also use what operations leave.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shares {
    /// Buffers between this rank and others.
    pub(crate) transport: usize,
    /// Buffers from this rank to itself.
    pub(crate) loopback: usize,
    /// The minimums of open edges. They may take as much again from the operations.
    edges: usize,
    pub(crate) queues: usize,
    pub(crate) operations: usize,
}

impl Shares {
    fn kept(&self) -> usize {
        self.operations / 4 * 3
    }

    pub(crate) fn of(memory: usize) -> Self {
        let sixteenth = memory / 16;
        Self {
            transport: transport_share(memory),
            loopback: sixteenth,
            edges: 2 * sixteenth,
            queues: 2 * sixteenth,
            operations: 8 * sixteenth,
        }
    }
}

/// What a reservation is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Account {
    Edges,
    Queues,
    Operations,
    /// What outlives its job. It is a part of the share of operations.
    Kept,
}

/// What outlives its job, and can move to the disk to make room for another.
pub trait Evictable {
    /// The bytes that it could free now.
    fn evictable(&self) -> usize;

    /// Frees them.
    ///
    /// # Errors
    /// If it cannot spill.
    fn evict(&self) -> Result<()>;
}

/// A rank's memory budget. Operations reserve from it, and spill when it refuses.
///
/// Clones are handles to the same budget.
#[derive(Clone)]
pub struct Budget(Rc<Ledger>, Option<Rc<Counters>>);

struct Ledger {
    total: usize,
    shares: Shares,
    used: [Cell<usize>; 4],
    peak: Cell<usize>,
    /// Live reservations of operations, which split their share evenly.
    operations: Cell<usize>,
    file: SpillFile,
    /// The memory of the last large records, for the next.
    spares: RefCell<Vec<Vec<u8>>>,
    /// The bytes of what is kept and cannot spill.
    pinned: Cell<usize>,
    evictable: RefCell<Vec<Weak<dyn Evictable>>>,
}

impl Budget {
    pub(crate) fn new(settings: &Settings) -> Self {
        let ledger = Ledger {
            total: settings.memory,
            shares: Shares::of(settings.memory),
            used: Default::default(),
            peak: Cell::new(0),
            operations: Cell::new(0),
            spares: RefCell::default(),
            pinned: Cell::new(0),
            evictable: RefCell::default(),
            file: SpillFile::new(settings.spill_dir.clone().unwrap_or_else(std::env::temp_dir)),
        };
        Self(Rc::new(ledger), None)
    }

    /// The same budget, whose reservations and spills also count for one operation.
    pub(crate) fn of(&self, operation: Rc<Counters>) -> Self {
        Self(self.0.clone(), Some(operation))
    }

    pub(super) fn count_spill(&self, bytes: usize) {
        self.1.iter().for_each(|operation| operation.edit().bytes_spilled += bytes as u64);
    }

    /// An empty reservation for an operation's own state, such as a table or a run to sort.
    ///
    /// Half of the budget is for these, and those that live at the same time split it evenly.
    pub fn reserve(&self) -> Reservation {
        self.open(Account::Operations)
    }

    /// An empty reservation for what outlives its job, such as a cache. All of these together take at most
    /// three quarters of that half, so that later operations are not starved.
    pub fn reserve_to_keep(&self) -> Reservation {
        self.open(Account::Kept)
    }

    /// Lets [`evict`](Self::evict) find `holder` for as long as that lives.
    #[doc(hidden)]
    pub fn allow_eviction(&self, holder: Weak<dyn Evictable>) {
        let holders = &mut *self.0.evictable.borrow_mut();
        holders.retain(|known| known.strong_count() > 0);
        holders.push(holder);
    }

    /// How many holders it can evict.
    #[doc(hidden)]
    pub fn holders(&self) -> usize {
        self.0.evictable.borrow().iter().filter(|holder| holder.strong_count() > 0).count()
    }

    /// Evicts the largest holder if it has more than `bytes`, and says whether it has.
    #[doc(hidden)]
    pub fn evict(&self, bytes: usize) -> Result<bool> {
        let largest =
            self.0.evictable.borrow().iter().filter_map(Weak::upgrade).max_by_key(|it| it.evictable());
        largest.filter(|it| it.evictable() > bytes).map_or(Ok(false), |it| it.evict().map(|()| true))
    }

    /// Counts a small buffer of a fixed size, even past the budget. It takes no part in the split.
    pub fn charge(&self, bytes: usize) -> Reservation {
        let mut reservation = self.open(Account::Queues);
        reservation.grow(bytes);
        reservation
    }

    /// The whole budget, in bytes.
    pub fn total(&self) -> usize {
        self.0.total
    }

    /// The bytes that all reservations hold now.
    pub fn used(&self) -> usize {
        self.0.used.iter().map(Cell::get).sum()
    }

    /// The most that they have held.
    pub fn peak(&self) -> usize {
        self.0.peak.get()
    }

    /// The folder that it spills to.
    pub fn spill_folder(&self) -> &std::path::Path {
        &self.0.file.folder
    }

    /// The bytes written to spill files so far.
    pub fn spilled(&self) -> u64 {
        self.0.file.written()
    }

    pub(crate) fn open(&self, account: Account) -> Reservation {
        if account == Account::Operations {
            self.0.operations.update(|count| count + 1);
        }
        Reservation { budget: self.clone(), account, bytes: 0 }
    }

    /// A reservation of `bytes`, if the account has them.
    pub(crate) fn take(&self, account: Account, bytes: usize) -> Option<Reservation> {
        let mut reservation = self.open(account);
        reservation.try_grow(bytes).then_some(reservation)
    }

    /// An empty vector to put a record together in. Memory that is mapped is much faster to fill.
    #[inline]
    pub(crate) fn take_spare(&self) -> Vec<u8> {
        self.0.spares.borrow_mut().pop().unwrap_or_default()
    }

    #[inline]
    pub(crate) fn keep_spare(&self, mut spare: Vec<u8>) {
        let spares = &mut *self.0.spares.borrow_mut();
        if spares.len() < 2 && (1..=self.0.total / 16).contains(&spare.capacity()) {
            spare.clear();
            spares.push(spare);
        }
    }

    pub(super) fn file(&self) -> &SpillFile {
        &self.0.file
    }

    /// Checks that the minimums of the open edges fit in what they may take.
    #[inline]
    pub(crate) fn check_edges(&self) -> Result<()> {
        let needed = self.used_by(Account::Edges).get();
        if needed <= self.most_for_edges() { Ok(()) } else { Err(self.too_small_for_edges(needed)) }
    }

    /// Checks the minimum of a new edge, if that cannot be left to the next pump. There the error
    /// counts the edges that follow too.
    pub(crate) fn check_new_edge(&self, minimum: usize) -> Result<()> {
        let is_taken = minimum > self.available(Account::Edges) + self.available(Account::Queues)
            && self.check_edges().is_ok();
        if is_taken || minimum > self.most_for_edges() {
            return Err(self.too_small_for_edges(self.used_by(Account::Edges).get() + minimum));
        }
        Ok(())
    }

    #[inline]
    fn most_for_edges(&self) -> usize {
        2 * self.0.shares.edges
    }

    #[cold]
    fn too_small_for_edges(&self, needed: usize) -> Error {
        // Some ranks have more to do than others, so the advice leaves a margin.
        let enough = (needed * 12).next_power_of_two();
        error!(
            Memory,
            "the open operations need {}, and may take a quarter of the budget; raise RANKFLOW_MEMORY from \
             {} to {}",
            show_size(needed),
            show_size(self.total()),
            show_size(enough)
        )
    }

    fn used_by(&self, account: Account) -> &Cell<usize> {
        &self.0.used[account as usize]
    }

    fn available(&self, account: Account) -> usize {
        let shares = &self.0.shares;
        let used = |account| self.used_by(account).get();
        let operations = shares
            .operations
            .saturating_sub(used(Account::Edges).saturating_sub(shares.edges) + used(Account::Kept));
        match account {
            Account::Edges => shares.edges.saturating_sub(used(Account::Edges)),
            Account::Queues => {
                (shares.queues + operations).saturating_sub(used(Account::Queues) + used(Account::Operations))
            }
            Account::Operations => {
                (operations.saturating_sub(used(Account::Operations))).min(self.available(Account::Queues))
            }
            Account::Kept => {
                shares.kept().saturating_sub(used(Account::Kept)).min(self.available(Account::Operations))
            }
        }
    }
}

/// Bytes of the [`Budget`] that someone holds, until this is dropped.
pub struct Reservation {
    budget: Budget,
    account: Account,
    bytes: usize,
}

impl Reservation {
    /// The bytes held.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// How many more bytes [`try_grow`](Self::try_grow) would grant now.
    pub fn available(&self) -> usize {
        let (ledger, free) = (&self.budget.0, self.budget.available(self.account));
        if self.account != Account::Operations {
            return free;
        }
        let even_share = ledger.shares.operations.saturating_sub(self.budget.used_by(Account::Kept).get())
            / ledger.operations.get();
        free.min(even_share.saturating_sub(self.bytes))
    }

    /// Takes `bytes` more if the budget has them.
    #[must_use]
    pub fn try_grow(&mut self, bytes: usize) -> bool {
        let granted = bytes <= self.available();
        if granted {
            self.grow(bytes);
        }
        granted
    }

    /// Takes `bytes` more even past the budget: for the least that an operation can work with.
    pub fn grow(&mut self, bytes: usize) {
        self.bytes += bytes;
        self.budget.1.iter().for_each(|operation| operation.reserved(bytes));
        self.budget.used_by(self.account).update(|used| used + bytes);
        self.budget.0.peak.update(|peak| peak.max(self.budget.used()));
    }

    /// Gives back `bytes`, or all that it holds if that is less.
    pub fn shrink(&mut self, bytes: usize) {
        let bytes = bytes.min(self.bytes);
        self.bytes -= bytes;
        self.budget.1.iter().for_each(|operation| operation.released(bytes));
        self.budget.used_by(self.account).update(|used| used - bytes);
    }
}

/// A reservation for what outlives its job and cannot spill. Others make room for it.
#[doc(hidden)]
pub struct Pinned(Reservation);

impl Pinned {
    /// An empty one.
    pub fn new(budget: &Budget) -> Self {
        Self(budget.reserve_to_keep())
    }

    /// The bytes held.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.0.bytes
    }

    /// Holds `bytes` in all for `what`.
    ///
    /// # Errors
    /// If all that is pinned would pass its share, or another cannot spill.
    pub fn resize(&mut self, bytes: usize, what: &str) -> Result<()> {
        let budget = self.0.budget.clone();
        let others = budget.0.pinned.get() - self.0.bytes;
        let left = budget.0.shares.kept() - others;
        if bytes > left {
            let [needed, total, left] = [bytes, budget.total(), left].map(show_size);
            let advice = "raise RANKFLOW_MEMORY, or use more ranks";
            return Err(error!(
                Memory,
                "{what} needs {needed} on this rank, and the budget of {total} has {left} for it; {advice}"
            ));
        }
        // Small holders would only spill again and again.
        while bytes.saturating_sub(self.0.bytes) > self.0.available() && budget.evict(budget.total() / 32)? {}
        self.0.shrink(usize::MAX);
        self.0.grow(bytes);
        budget.0.pinned.set(others + bytes);
        Ok(())
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        self.0.budget.0.pinned.update(|pinned| pinned - self.0.bytes);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink(self.bytes);
        if self.account == Account::Operations {
            self.budget.0.operations.update(|count| count - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operations_split_their_half_and_give_it_back() {
        let budget = Budget::new(&Settings::new().memory(1600));
        let mut first = budget.reserve();
        assert_eq!(first.available(), 800);
        let second = budget.reserve();
        assert!(first.try_grow(400) && !first.try_grow(1));
        drop(second);
        assert!(first.try_grow(400));
        assert_eq!(budget.open(Account::Queues).available(), 200);
        drop(first);
        assert_eq!((budget.used(), budget.peak()), (0, 800));
        assert_eq!(budget.open(Account::Queues).available(), 1000);
    }
}
