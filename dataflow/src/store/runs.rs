//! All that a store has spilled: a few runs, of which a newer one overrules the older.

use std::cell::RefCell;
use std::ops::ControlFlow::{Break, Continue};

use super::Time;
use super::run::{Density, Row, Run, RunWriter, Spot};
use crate::snapshot::{Persist, Snapshot};
use crate::{Budget, Result};

const SMALLEST_PAGE: usize = 1 << 10;
const LARGEST_BLOCK: usize = 64 << 10;
/// With so many, a filter lets about one absent key in a hundred through.
const MOST_FILTER_BITS: usize = 12;

pub(super) struct Runs {
    /// The oldest first.
    runs: Vec<Run>,
    page: RefCell<Vec<u8>>,
    budget: Budget,
    /// Whether states are lists, and a new row continues the older ones. Then many rows do not mean that any
    /// is outdated.
    pub(super) is_appending: bool,
}

impl Runs {
    pub(super) fn new(budget: &Budget) -> Self {
        Self { runs: Vec::new(), page: RefCell::default(), budget: budget.clone(), is_appending: false }
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub(super) fn memory(&self) -> usize {
        self.runs.iter().map(Run::memory).sum()
    }

    pub(super) fn bytes(&self) -> usize {
        self.runs.iter().map(|run| run.bytes).sum()
    }

    pub(super) fn first_group(&self) -> Option<Time> {
        self.runs.iter().filter_map(|run| run.next).min().map(|spot| spot.0)
    }

    /// What `read` makes of a key's state, if it has one.
    pub(super) fn find<R>(&self, key: (Spot, &[u8]), read: impl Fn(&[u8]) -> Result<R>) -> Result<Option<R>> {
        let mut later = Vec::<Vec<u8>>::new();
        for run in self.runs.iter().rev() {
            let take = |row: Row<'_>| match row.state {
                Some(state) if !row.continues && later.is_empty() => {
                    read(state).map(|state| Break(Some(state)))
                }
                state => {
                    later.extend(state.map(<[u8]>::to_vec));
                    Ok(if row.continues { Continue(()) } else { Break(None) })
                }
            };
            match run.find(key, &mut self.page.borrow_mut(), take)? {
                Some(Break(None)) => break,
                Some(Break(found)) => return Ok(found),
                _ => {}
            }
        }
        later.reverse();
        (!later.is_empty()).then(|| read(&later.concat())).transpose()
    }

    /// Adds the run that `write` fills with about so many rows and bytes. The indexes of all runs keep
    /// within a part of `memory`, by getting coarser.
    pub(super) fn add(
        &mut self,
        size: [usize; 2],
        memory: usize,
        write: impl FnOnce(&mut RunWriter) -> Result<()>,
    ) -> Result<()> {
        let mut writer = self.writer(size, memory);
        write(&mut writer)?;
        self.runs.extend(writer.finish()?);
        let Some(first) = (0..self.runs.len()).find(|&at| self.is_outweighed(at)) else { return Ok(()) };
        self.merge(first, memory)
    }

    /// Makes one run of those from `first` on.
    fn merge(&mut self, first: usize, memory: usize) -> Result<()> {
        self.rewrite(
            first,
            memory,
            |row, run| if row.state.is_some() || first > 0 { run.push(row) } else { Ok(()) },
        )
    }

    pub(super) fn merge_all(&mut self, memory: usize) -> Result<()> {
        if self.runs.len() > 1 { self.merge(0, memory) } else { Ok(()) }
    }

    /// Replaces the runs from `first` on with the one that `copy` makes of their newest rows.
    pub(super) fn rewrite(
        &mut self,
        first: usize,
        memory: usize,
        mut copy: impl FnMut(Row<'_>, &mut RunWriter) -> Result<()>,
    ) -> Result<()> {
        let mut merged = self.runs.split_off(first);
        let mut writer = self.writer(size_of_all(&merged), memory);
        while pop(&mut merged, Time::MAX, |row| copy(row, &mut writer))?.is_some() {}
        self.runs.extend(writer.finish()?);
        Ok(())
    }

    /// Gives `each` all rows, outdated ones too.
    pub(super) fn scan(&self, mut each: impl FnMut(Row<'_>) -> Result<()>) -> Result<()> {
        self.runs.iter().try_for_each(|run| run.scan(&mut each))
    }

    /// Merging then keeps the runs few, and what is outdated within a multiple of what is not.
    fn is_outweighed(&self, at: usize) -> bool {
        let (run, [rows, bytes]) = (&self.runs[at], size_of_all(&self.runs[at + 1..]));
        rows >= 2 * run.rows && !self.is_appending || bytes >= 2 * run.bytes
    }

    fn writer(&self, [rows, bytes]: [usize; 2], memory: usize) -> RunWriter {
        let [other_rows, other_bytes] = size_of_all(&self.runs);
        let page = ((bytes + other_bytes) * Run::BYTES_PER_PAGE / (memory / 8)).max(SMALLEST_PAGE);
        let fair_bits = (memory / 4 * 8) as u128 * rows as u128 / (rows + other_rows).max(1) as u128;
        let filter_words = (rows * MOST_FILTER_BITS).min(fair_bits as usize) / 64;
        RunWriter::new(&self.budget, Density { page, block: (memory / 64).min(LARGEST_BLOCK), filter_words })
    }

    /// Takes out the first row, if its group is at most `last`.
    pub(super) fn pop<R>(
        &mut self,
        last: Time,
        read: impl FnOnce(Row<'_>) -> Result<R>,
    ) -> Result<Option<R>> {
        pop(&mut self.runs, last, read)
    }
}

impl Persist for Runs {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        state.list(&mut self.runs, Run::default, |run, state| run.persist(state, &self.budget))
    }
}

fn size_of_all(runs: &[Run]) -> [usize; 2] {
    runs.iter().fold([0; 2], |[rows, bytes], run| [rows + run.rows, bytes + run.bytes])
}

/// Gives `read` the newest row of the first key, after those that it continues, and drops all rows of that key.
#[inline]
fn pop<R>(runs: &mut Vec<Run>, last: Time, read: impl FnOnce(Row<'_>) -> Result<R>) -> Result<Option<R>> {
    let Some(spot) = runs.iter().filter_map(|run| run.next).min().filter(|spot| spot.0 <= last) else {
        return Ok(None);
    };
    let mut newest: Option<usize> = None;
    for at in 0..runs.len() {
        if runs[at].next == Some(spot) {
            runs[at].load()?;
            match newest {
                Some(other) if runs[other].first()?.key < runs[at].first()?.key => {}
                _ => newest = Some(at),
            }
        }
    }
    let (older, [newest, ..]) = runs.split_at_mut(newest.unwrap_or_default()) else { return Ok(None) };
    let (row, mut list, mut has_start) = (newest.first()?, Vec::new(), false);
    for run in older.iter_mut().filter(|run| run.next == Some(spot)) {
        let old = run.first()?;
        if old.key == row.key {
            if row.continues {
                list.truncate(if old.continues { list.len() } else { 0 });
                list.extend_from_slice(old.state.unwrap_or_default());
                has_start |= !old.continues;
            }
            run.drop_first()?;
        }
    }
    let value = if list.is_empty() && !has_start {
        read(row)?
    } else {
        list.extend_from_slice(row.state.unwrap_or_default());
        read(Row { state: Some(&list), continues: !has_start, ..row })?
    };
    newest.drop_first()?;
    runs.retain(|run| run.next.is_some());
    Ok(Some(value))
}
