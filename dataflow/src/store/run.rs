//! States on disk, in order. A run never changes, except that its first groups are taken out.

use std::collections::VecDeque;

use super::Time;
use super::key::stir;
use crate::codec::{decode, encode, field};
use crate::snapshot::Snapshot;
use crate::{Budget, Bytes, Record, Result, SpillBlock};

/// A group, and the hash of a key.
pub(super) type Spot = (Time, u64);

#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub(super) spot: Spot,
    pub(super) key: &'a [u8],
    /// `None` says that the state in an older run has been removed.
    pub(super) state: Option<&'a [u8]>,
    /// Whether the state is a list that goes after that in older runs, and not in its place.
    pub(super) continues: bool,
}

impl<'a> Row<'a> {
    /// The bytes beside a short key and state.
    pub(super) const FRAMING: usize = size_of::<Spot>() + 3;

    fn append_to(self, out: &mut Vec<u8>) {
        out.extend_from_slice(bytemuck::bytes_of(&[self.spot.0 as u64, self.spot.1]));
        out.push(u8::from(self.state.is_some()) + u8::from(self.continues));
        field::append_bytes(self.key, out);
        field::append_bytes(self.state.unwrap_or_default(), out);
    }

    #[inline(always)]
    fn take(rows: &mut &'a [u8]) -> Result<Self> {
        let (group, hash, kind) = field::read::<(Time, u64, u8)>(rows)?;
        let (key, state) = (field::take::<Bytes>(rows)?, field::take::<Bytes>(rows)?);
        Ok(Self { spot: (group, hash), key, state: (kind > 0).then_some(state), continues: kind == 2 })
    }
}

/// How much memory a run may spend on finding its rows.
#[derive(Clone, Copy)]
pub(super) struct Density {
    /// The bytes that a look-up reads, and that are written or scanned at once.
    pub(super) page: usize,
    pub(super) block: usize,
    pub(super) filter_words: usize,
}

/// All rows of one spot are on one page.
#[derive(Record)]
struct Page {
    first: Spot,
    block: u32,
    start: u32,
}

#[derive(Default)]
pub(super) struct Run {
    /// Those from the one that is being scanned on, and how many came before.
    blocks: VecDeque<SpillBlock>,
    dropped: usize,
    pages: Vec<Page>,
    /// A Bloom filter, with all of a spot's bits in one word.
    filter: Vec<u64>,
    last: Spot,
    /// The first block and how much of it has been taken, and the spot of the row after that.
    front: Vec<u8>,
    taken: usize,
    pub(super) next: Option<Spot>,
    pub(super) rows: usize,
    pub(super) bytes: usize,
    /// The pages and the filter, once a checkpoint has asked for them. It writes them only once.
    index: VecDeque<SpillBlock>,
}

impl Run {
    pub(super) const BYTES_PER_PAGE: usize = size_of::<Page>();

    pub(super) fn persist(&mut self, state: &mut Snapshot, budget: &Budget) -> Result<()> {
        (self.dropped, self.last, self.taken, self.next, self.rows, self.bytes) =
            state.echo((self.dropped, self.last, self.taken, self.next, self.rows, self.bytes))?;
        if self.index.is_empty() && !state.is_loading() {
            for bytes in [&encode::<Vec<Page>>(&self.pages)?, bytemuck::cast_slice(&self.filter)] {
                self.index.push_back(SpillBlock::write(budget, bytes)?);
            }
        }
        state.blocks(&mut self.blocks, budget).and_then(|()| state.blocks(&mut self.index, budget))?;
        if let (true, [pages, filter]) = (state.is_loading(), self.index.make_contiguous()) {
            let mut bytes = Vec::new();
            self.pages = pages.read(0..pages.size(), &mut bytes).and_then(|()| decode(&bytes))?;
            filter.read(0..filter.size(), &mut bytes)?;
            self.filter = bytemuck::pod_collect_to_vec(&bytes);
        }
        Ok(())
    }

    pub(super) fn memory(&self) -> usize {
        size_of_val(&self.pages[..]) + size_of_val(&self.filter[..]) + self.front.capacity()
    }

    /// Gives `read` the row of a key, if it has one. It must not be in a group that has been taken out.
    #[inline]
    pub(super) fn find<R>(
        &self,
        (spot, key): (Spot, &[u8]),
        page: &mut Vec<u8>,
        read: impl FnOnce(Row<'_>) -> Result<R>,
    ) -> Result<Option<R>> {
        let (word, bits) = self.bits_of(spot);
        if self.next.is_none_or(|next| spot < next) || spot > self.last || self.filter[word] & bits != bits {
            return Ok(None);
        }
        let at = self.pages.partition_point(|page| page.first <= spot) - 1;
        let Page { block: number, start, .. } = self.pages[at];
        let block = &self.blocks[number as usize - self.dropped];
        let end = self.pages.get(at + 1).filter(|next| next.block == number).map(|next| next.start as usize);
        block.read(start as usize..end.unwrap_or(block.size()), page)?;
        let mut rows = &page[..];
        while !rows.is_empty() {
            let row = Row::take(&mut rows)?;
            if row.spot == spot && row.key == key {
                return read(row).map(Some);
            }
        }
        Ok(None)
    }

    /// Gives `each` the rows of one from which none has been taken out.
    pub(super) fn scan(&self, mut each: impl FnMut(Row<'_>) -> Result<()>) -> Result<()> {
        let mut bytes = Vec::new();
        for block in &self.blocks {
            block.read(0..block.size(), &mut bytes)?;
            let mut rows = &bytes[..];
            while !rows.is_empty() {
                each(Row::take(&mut rows)?)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn bits_of(&self, (group, hash): Spot) -> (usize, u64) {
        let hash = hash ^ stir(group as u64);
        let word = (u128::from(hash) * self.filter.len() as u128) >> 64;
        (word as usize, (0..5).fold(0, |bits, at| bits | 1 << (hash >> (6 * at) & 63)))
    }

    /// Makes [`first`](Self::first) ready, unless the run is empty.
    #[inline]
    pub(super) fn load(&mut self) -> Result<()> {
        match self.blocks.front().filter(|_| self.front.is_empty()) {
            Some(block) => block.read(0..block.size(), &mut self.front),
            None => Ok(()),
        }
    }

    #[inline]
    pub(super) fn first(&self) -> Result<Row<'_>> {
        Row::take(&mut &self.front[self.taken..])
    }

    #[inline]
    pub(super) fn drop_first(&mut self) -> Result<()> {
        let mut rest = &self.front[self.taken..];
        Row::take(&mut rest)?;
        let size = self.front.len() - rest.len() - self.taken;
        (self.taken, self.rows, self.bytes) = (self.taken + size, self.rows - 1, self.bytes - size);
        if self.taken == self.front.len() {
            self.blocks.pop_front();
            self.front.clear();
            (self.taken, self.dropped) = (0, self.dropped + 1);
            self.load()?;
        }
        self.next = if self.rows == 0 { None } else { Some(self.first()?.spot) };
        Ok(())
    }
}

pub(super) struct RunWriter {
    run: Run,
    density: Density,
    block: Vec<u8>,
    budget: Budget,
}

impl RunWriter {
    pub(super) fn new(budget: &Budget, density: Density) -> Self {
        let run = Run { filter: vec![0; density.filter_words.max(1)], ..Run::default() };
        Self { run, density, block: Vec::new(), budget: budget.clone() }
    }

    /// Rows come in the order of their spots, and then of their keys.
    #[inline]
    pub(super) fn push(&mut self, row: Row<'_>) -> Result<()> {
        let is_full = |page: &Page| self.block.len() - page.start as usize >= self.density.page;
        if self.run.pages.last().is_none_or(|page| is_full(page) && row.spot != self.run.last) {
            self.start_page(row.spot)?;
        }
        let (before, (word, bits)) = (self.block.len(), self.run.bits_of(row.spot));
        row.append_to(&mut self.block);
        let run = &mut self.run;
        run.filter[word] |= bits;
        (run.last, run.rows, run.bytes) = (row.spot, run.rows + 1, run.bytes + self.block.len() - before);
        Ok(())
    }

    fn start_page(&mut self, first: Spot) -> Result<()> {
        if self.block.len() >= self.density.block {
            self.write_block()?;
        }
        self.run.pages.push(Page {
            first,
            block: self.run.blocks.len() as u32,
            start: self.block.len() as u32,
        });
        Ok(())
    }

    fn write_block(&mut self) -> Result<()> {
        self.run.blocks.push_back(SpillBlock::write(&self.budget, &self.block)?);
        self.block.clear();
        Ok(())
    }

    /// `None` if it has no rows.
    pub(super) fn finish(mut self) -> Result<Option<Run>> {
        let Some(first) = self.run.pages.first() else { return Ok(None) };
        self.run.next = Some(first.first);
        self.run.pages.shrink_to_fit();
        self.write_block().map(|()| Some(self.run))
    }
}
