//! Sort-merge join: a key's right values are set aside, and read once for each of its left ones.

use std::marker::PhantomData;
use std::rc::Rc;

use super::{Input, Made, Method, Row, Rule, is_null};
use crate::keyed::local::{Compare, Share, Sorter, Tagged, Tape, split_framed_key};
use crate::snapshot::{Persist, Snapshot};
use crate::{Record, Result};

/// In a tag, it sorts left values after right ones.
const LEFT: u32 = 1 << 31;

pub(super) struct MergeJoin<K> {
    rule: Rule,
    sorter: Sorter<'static>,
    /// The key being joined, and its right values.
    key: Vec<u8>,
    rights: Tape,
    right_count: usize,
    has_left: bool,
    /// The left value being joined, and how many right ones it has yet to meet.
    left: Vec<u8>,
    unmet: usize,
    /// The right value that it meets.
    right: Vec<u8>,
    key_type: PhantomData<fn(K)>,
}

impl<K: Record> MergeJoin<K> {
    pub(super) fn new(share: &Share, order: Rc<dyn Compare>, rule: Rule) -> Self {
        Self {
            rule,
            sorter: Sorter::new(share, order),
            key: Vec::new(),
            rights: Tape::new(share),
            right_count: 0,
            has_left: false,
            left: Vec::new(),
            unmet: 0,
            right: Vec::new(),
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
        self.has_left = tag >= LEFT;
        if self.has_left {
            value.clone_into(&mut self.left);
            self.unmet = if self.rule.makes_pairs() { self.right_count } else { 0 };
        } else {
            self.rights.push(Tagged { tag: 0, record: value })?;
            self.right_count += 1;
        }
        self.sorter.advance();
        Ok(Next::Pair)
    }

    #[inline]
    pub(super) fn next_row(&mut self) -> Result<Made<'_>> {
        if self.unmet > 0 {
            self.unmet -= 1;
            self.rights.pull()?.into_iter().for_each(|right| right.record.clone_into(&mut self.right));
            self.rights.push(Tagged { tag: 0, record: &self.right })?;
            return Ok(Made::Row(Row::new(&self.key, Input::Left, &self.left, Some(&self.right))));
        }
        Ok(match self.read()? {
            Next::End => Made::End,
            Next::Pair if self.has_left && self.rule.is_alone(Input::Left, self.right_count > 0) => {
                Made::Row(Row::new(&self.key, Input::Left, &self.left, None))
            }
            Next::Pair => Made::Nothing,
            Next::KeyEnds => {
                self.right_count -= 1;
                match self.rights.pull()? {
                    Some(right) if self.rule.is_alone(Input::Right, self.has_left) => {
                        Made::Row(Row::new(&self.key, Input::Right, right.record, None))
                    }
                    _ => Made::Nothing,
                }
            }
        })
    }
}

impl<K> Persist for MergeJoin<K> {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        (self.right_count, self.has_left, self.unmet) =
            state.echo((self.right_count, self.has_left, self.unmet))?;
        state.bytes(&mut self.key).and_then(|()| state.bytes(&mut self.left))?;
        self.sorter.persist(state).and_then(|()| self.rights.persist(state))
    }
}

enum Next {
    Pair,
    KeyEnds,
    End,
}

impl<K: Record> Method for MergeJoin<K> {
    #[inline]
    fn push(&mut self, side: Input, Tagged { tag, record }: Tagged<'_>) -> Result<()> {
        if !self.rule.is_alone(side, false) && is_null::<K>(record) {
            return Ok(());
        }
        self.sorter.push(Tagged { tag: if side == Input::Left { LEFT | tag } else { tag }, record })
    }

    #[inline]
    fn step(&mut self, each: &mut impl FnMut(Row<'_>) -> Result<()>) -> Result<bool> {
        self.next_row()?.give(each)
    }
}
