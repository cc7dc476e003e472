//! The end of the stage before one side of a join.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use super::task::{SharedTask, Way};
use crate::codec::{Message, Raw, decode, field, item};
use crate::keyed::join::{Input, Meeting};
use crate::keyed::local::split_framed_key;
use crate::pipeline::downstream::Downstream;
use crate::pipeline::signal::Stamp;
use crate::{Network, Record, Result, Step};

/// With so many bytes of pairs that make several rows each, it waits until those have been made.
const BACKLOG: usize = 64 << 10;

/// The stage after the join, for a side whose values are `V`, and those of the other side `W`.
pub(super) trait Onward<K, V, W> {
    fn push(&self, key: K, own: V, partner: Option<W>) -> Result<()>;
    fn is_behind(&self) -> bool;
    fn turn(&self) -> Result<()>;
}

/// The steps of a stage, and the function that makes their records.
pub(super) struct Steps<D, F, U>(pub(super) Rc<RefCell<D>>, pub(super) F, pub(super) PhantomData<fn(U)>);

impl<K, V, W, U, D: Downstream<U>, F: Fn(K, V, Option<W>) -> Option<U>> Onward<K, V, W> for Steps<D, F, U> {
    fn push(&self, key: K, own: V, partner: Option<W>) -> Result<()> {
        self.1(key, own, partner).map_or(Ok(()), |row| self.0.borrow_mut().push(row, Stamp::NONE))
    }

    fn is_behind(&self) -> bool {
        self.0.borrow().is_behind()
    }

    fn turn(&self) -> Result<()> {
        let steps = &mut *self.0.borrow_mut();
        // Steps that are behind catch up in their own stage's turn.
        if steps.is_behind() { Ok(()) } else { steps.turn() }
    }
}

pub(super) struct Arm<'r, K, V, W> {
    pub(super) net: Network,
    pub(super) side: Input,
    pub(super) task: SharedTask<K>,
    pub(super) onward: Box<dyn Onward<K, V, W> + 'r>,
    pub(super) encoded: Vec<u8>,
    /// Whether its pairs go past an index that is ready, and whether it has to wait.
    pub(super) is_probing: bool,
    pub(super) is_behind: bool,
}

impl<K: Record, V: Record, W: Record> Arm<'_, K, V, W> {
    #[inline(always)]
    fn encode(&mut self, append: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        self.encoded.clear();
        append(&mut self.encoded)?;
        if K::is_canonical() { Ok(()) } else { field::canonicalize::<K>(&mut &mut self.encoded[..]) }
    }

    #[inline(always)]
    fn route(&mut self, pair: impl Message<(K, V)>) -> Result<()> {
        self.encode(|bytes| field::append_bare(&pair, bytes))?;
        let task = &mut *self.task.borrow_mut();
        task.route(self.side, &self.encoded)?;
        self.is_behind |= self.is_probing && task.backlog > BACKLOG;
        Ok(())
    }

    /// Makes the row of the key that has been encoded, with no copy of `pair`. False if there are several.
    #[inline(always)]
    fn meet(&mut self, pair: impl FnOnce() -> Result<(K, V)>) -> Result<bool> {
        let partner =
            match self.task.borrow_mut().probe.as_mut().map(|probe| probe.meet(&self.encoded)).transpose()? {
                Some(Meeting::Nothing) => return Ok(true),
                Some(Meeting::Row(partner)) => partner.map(decode).transpose()?,
                Some(Meeting::Rows) | None => return Ok(false),
            };
        let (mut key, value) = pair()?;
        if !K::is_canonical() {
            key = decode(field::take::<K>(&mut &self.encoded[..])?)?;
        }
        self.onward.push(key, value, partner)?;
        self.is_behind |= self.onward.is_behind();
        Ok(true)
    }
}

impl<K: Record, V: Record, W: Record> Downstream<(K, V)> for Arm<'_, K, V, W> {
    #[inline]
    fn push(&mut self, pair: (K, V), _: Stamp) -> Result<()> {
        let mut pair = Some(pair);
        if let Some((key, _)) = pair.as_ref().filter(|_| self.is_probing && !self.is_behind) {
            self.encode(|bytes| field::append::<K>(item(key), bytes))?;
            if self.meet(|| Ok(pair.take().expect("it has just come")))? {
                return Ok(());
            }
        }
        pair.map_or(Ok(()), |pair| self.route(&pair))
    }

    #[inline]
    fn forward(&mut self, pair: &[u8]) -> Option<Result<()>> {
        let mut take = || {
            if self.is_probing && !self.is_behind {
                self.encode(|bytes| {
                    split_framed_key::<K>(pair).map(|(key, _)| bytes.extend_from_slice(key))
                })?;
                if self.meet(|| decode(pair))? {
                    return Ok(());
                }
            }
            self.route(Raw(pair))
        };
        Some(take())
    }

    #[inline]
    fn is_behind(&self) -> bool {
        self.is_behind || self.net.has_overdrawn()
    }

    fn turn(&mut self) -> Result<()> {
        let task = self.task.borrow();
        self.is_probing = task.probe.is_some() && task.sides[self.side as usize].way == Way::Past;
        if self.is_probing {
            self.onward.turn()?;
            self.is_behind = task.backlog > BACKLOG || self.onward.is_behind();
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<Step> {
        let task = &mut *self.task.borrow_mut();
        if std::mem::take(&mut task.sides[self.side as usize].has_input) {
            task.vote.iter().for_each(|vote| vote.end(self.side));
        }
        Ok(Step::Done)
    }
}
