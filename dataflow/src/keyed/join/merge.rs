//! Sort-merge join: a key's right values are set aside, and read once for each of its left ones.

use std::marker::PhantomData;
use std::rc::Rc;

use super::side::{LEFT, RIGHT};
use super::{JoinKind, Made, Method, Row, is_null, side_of};
use crate::keyed::local::{Compare, Share, Sorter, Tagged, Tape, split_framed_key};
use crate::{Record, Result};

pub(super) struct MergeJoin<K> {
    kind: JoinKind,
    sorter: Sorter<'static>,
    /// The key being joined, and its right values.
    key: Vec<u8>,
    rights: Tape,
    right_count: usize,
    has_left: bool,
    /// The left value being joined, and how many right ones it has yet to meet.
    left: Vec<u8>,
    unmet: usize,
    key_type: PhantomData<fn(K)>,
}

impl<K: Record> MergeJoin<K> {
    pub(super) fn new(share: &Share, order: Rc<dyn Compare>, kind: JoinKind) -> Self {
        Self {
            kind,
            sorter: Sorter::new(share, order),
            key: Vec::new(),
            rights: Tape::new(share),
            right_count: 0,
            has_left: false,
            left: Vec::new(),
            unmet: 0,
            key_type: PhantomData,
        }
    }

    /// Reads the next pair, unless right values of the key before must go first.
    #[inline]
    fn read(&mut self) -> Result<Next> {
        let next = self.sorter.peek()?;
        let can_match = !self.key.is_empty() && !is_null::<K>(&self.key);
        let is_same_key = can_match && next.is_some_and(|next| next.record.starts_with(&self.key));
        if !is_same_key && self.right_count > 0 {
            return Ok(Next::KeyEnds);
        }
        let Some(Tagged { tag, record }) = next else {
            self.key.clear();
            return Ok(Next::End);
        };
        let (key, value) = split_framed_key::<K>(record)?;
        if !is_same_key {
            key.clone_into(&mut self.key);
        }
        self.has_left = side_of(tag) == LEFT;
        if self.has_left {
            value.clone_into(&mut self.left);
            self.unmet = self.right_count;
        } else {
            self.rights.push(Tagged { tag: 0, record: value })?;
            self.right_count += 1;
        }
        self.sorter.advance();
        Ok(Next::Pair)
    }
}

enum Next {
    Pair,
    KeyEnds,
    End,
}

impl<K: Record> Method for MergeJoin<K> {
    #[inline]
    fn push(&mut self, pair: Tagged<'_>) -> Result<()> {
        self.sorter.push(pair)
    }

    fn lull(&mut self) -> Result<()> {
        self.sorter.spill_early()
    }

    #[inline]
    fn step(&mut self) -> Result<Made<'_>> {
        if self.unmet > 0 {
            self.unmet -= 1;
            self.rights.pull()?;
            self.rights.push_pulled()?;
            return Ok(Made::Row(Row::new(&self.key, LEFT, &self.left, Some(self.rights.pulled().record))));
        }
        Ok(match self.read()? {
            Next::End => Made::End,
            Next::Pair if self.has_left && self.right_count == 0 && self.kind.keeps(LEFT) => {
                Made::Row(Row::new(&self.key, LEFT, &self.left, None))
            }
            Next::Pair => Made::Nothing,
            Next::KeyEnds => {
                self.right_count -= 1;
                match self.rights.pull()? {
                    Some(right) if !self.has_left && self.kind.keeps(RIGHT) => {
                        Made::Row(Row::new(&self.key, RIGHT, right.record, None))
                    }
                    _ => Made::Nothing,
                }
            }
        })
    }
}
