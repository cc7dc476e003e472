//! Combining by key beyond memory: in a table while the keys fit, and by sorting once they do not.

use std::rc::Rc;

use super::table::append_value;
use super::{Share, Sorter, Table, Tagged, Tape, by_key_encoding, split_framed_key};
use crate::codec::{Encoded, decode};
use crate::{Record, Result};

/// The fraction of the square root of two, which spreads runs of numbers evenly.
const MULTIPLIER: u64 = 0x6a09_e667_f3bc_c909;

/// Add, then read to the end. After that it is empty, and can be used again.
///
/// Results come in an order that depends only on the keys.
pub(crate) struct Reducer<K, V, F> {
    combine: Rc<F>,
    share: Share,
    table: Table<K, V>,
    sorter: Sorter<'static>,
    is_sorting: bool,
    record: Vec<u8>,
}

impl<K: Record, V: Record, F: Fn(V, V) -> V> Reducer<K, V, F> {
    pub(crate) fn new(share: Share, combine: Rc<F>) -> Self {
        let (table, sorter) = (Table::new(&share, MULTIPLIER), Sorter::new(&share, by_key_encoding::<K>()));
        Self { combine, share, table, sorter, is_sorting: false, record: Vec::new() }
    }

    pub(crate) fn add(&mut self, records: Encoded<'_, (K, V)>) -> Result<()> {
        let taken = if self.is_sorting { 0 } else { self.table.add(records, &*self.combine)? };
        if taken < records.len() {
            self.start_sorting()?;
            records.iter().skip(taken).try_for_each(|record| self.sorter.push(Tagged { tag: 0, record }))?;
        }
        Ok(())
    }

    /// As [`Sorter::spill_early`].
    pub(crate) fn spill_early(&mut self) -> Result<()> {
        self.sorter.spill_early()
    }

    /// Takes out the next result, as an encoded `(K, V)`.
    #[inline]
    pub(crate) fn pull(&mut self) -> Result<Option<&[u8]>> {
        self.start_sorting()?;
        let Some(Tagged { record, .. }) = self.sorter.peek()? else {
            self.is_sorting = false;
            return Ok(None);
        };
        self.record.clear();
        self.record.extend_from_slice(record);
        self.sorter.advance();
        let (key, first) = split_framed_key::<K>(&self.record)?;
        let mut total = None;
        while let Some(value) = self.sorter.peek()?.and_then(|next| next.record.strip_prefix(key)) {
            total = Some((self.combine)(total.map_or_else(|| decode(first), Ok)?, decode(value)?));
            self.sorter.advance();
        }
        if let Some(total) = total {
            self.record.truncate(key.len());
            append_value(&total, &mut self.record)?;
        }
        Ok(Some(&self.record))
    }

    #[inline]
    fn start_sorting(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.is_sorting, true) {
            return Ok(());
        }
        // The sorter needs the memory that the table has until it is empty.
        let mut tape = Tape::new(&self.share);
        while self.table.drain_into(&mut self.record)? {
            tape.push(Tagged { tag: 0, record: &self.record })?;
        }
        self.sorter.push_all(&mut tape)
    }
}
