//! Reading the other side of a join past an index.

use std::marker::PhantomData;
use std::rc::Rc;

use super::index::{Group, Index};
use super::{Input, Made, Row, Rule, is_null};
use crate::keyed::local::{Tape, split_framed_key};
use crate::snapshot::{Persist, Snapshot};
use crate::{Record, Result};

/// What a pair of the other side gives.
pub(crate) enum Meeting<'a> {
    Nothing,
    /// One row, with or without a partner's value.
    Row(Option<&'a [u8]>),
    Rows,
}

pub(crate) struct Probe<K> {
    index: Rc<Index>,
    /// The side that the index holds.
    side: Input,
    rule: Rule,
    /// For each key. It is empty unless rows are made of the index's pairs alone.
    is_matched: Vec<bool>,
    /// The values that have yet to give their rows.
    group: Group,
    /// Once the other side has ended: the group that is giving its own rows.
    checked: Group,
    key: PhantomData<fn(K)>,
}

impl<K: Record> Probe<K> {
    pub(crate) fn new(index: Rc<Index>, side: Input, rule: Rule) -> Self {
        let is_matched = vec![false; if rule.may_be_alone(side) { index.keys } else { 0 }];
        Self {
            index,
            side,
            rule,
            is_matched,
            group: Group::default(),
            checked: Group::default(),
            key: PhantomData,
        }
    }

    #[inline(always)]
    fn partners(&mut self, pair: &[u8]) -> Result<Option<Group>> {
        let group = self.index.find::<K>(pair)?.filter(|_| !is_null::<K>(pair));
        if let Some(is_matched) = group.as_ref().and_then(|group| self.is_matched.get_mut(group.number)) {
            *is_matched = true;
        }
        Ok(group)
    }

    /// Looks up the key that `pair` starts with. If that gives several rows, [`step`](Self::step) must make them.
    #[inline(always)]
    pub(crate) fn meet(&mut self, pair: &[u8]) -> Result<Meeting<'_>> {
        Ok(match self.partners(pair)? {
            group if self.rule.is_alone(self.side.other(), group.is_some()) => Meeting::Row(None),
            Some(mut group) if self.rule.makes_pairs() => {
                let first = self.index.take_value(&mut group)?;
                if group.values.is_empty() { Meeting::Row(Some(first)) } else { Meeting::Rows }
            }
            _ => Meeting::Nothing,
        })
    }

    /// Goes on with the pairs of `other`. It is [`Made::End`] when that has none.
    #[inline(always)]
    pub(crate) fn step<'a>(&'a mut self, other: &'a mut Tape) -> Result<Made<'a>> {
        let (side, mut is_alone) = (self.side.other(), false);
        if self.group.values.is_empty() {
            let Some(pair) = other.pull()? else { return Ok(Made::End) };
            match self.partners(pair.record)? {
                group if self.rule.is_alone(side, group.is_some()) => is_alone = true,
                Some(group) if self.rule.makes_pairs() => self.group = group,
                _ => return Ok(Made::Nothing),
            }
        }
        let (key, value) = split_framed_key::<K>(other.pulled().record)?;
        let partner = if is_alone { None } else { Some(self.index.take_value(&mut self.group)?) };
        Ok(Made::Row(Row::new(key, side, value, partner)))
    }

    /// Goes on with the rows of the index's pairs alone, once the other side has ended.
    pub(crate) fn step_alone(&mut self) -> Result<Made<'_>> {
        if self.is_matched.is_empty() {
            return Ok(Made::End);
        }
        if self.checked.values.is_empty() {
            let Some(group) = self.index.group_at::<K>(self.checked.values.end)? else {
                return Ok(Made::End);
            };
            self.checked = group;
            if !self.rule.is_alone(self.side, self.is_matched[self.checked.number]) {
                self.checked.values.start = self.checked.values.end;
                return Ok(Made::Nothing);
            }
        }
        let value = self.index.take_value(&mut self.checked)?;
        Ok(Made::Row(Row::new(self.index.key(&self.checked), self.side, value, None)))
    }
}

impl<K> Persist for Probe<K> {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        Rc::get_mut(&mut self.index).expect("a job with checkpoints shares no index").persist(state)?;
        self.side = Input::BOTH[usize::from(state.echo(self.side == Input::Right)?)];
        state.value(&mut self.is_matched)?;
        self.group.persist(state).and_then(|()| self.checked.persist(state))
    }
}
