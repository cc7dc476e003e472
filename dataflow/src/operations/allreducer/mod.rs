//! The allreduce of plain vectors, for loops: it is opened once, and a call allocates nothing.

mod peers;
mod schedule;

use std::ops::Range;

use bytemuck::Pod;
use peers::Peers;
use schedule::{Action, Place, Schedule};

use crate::codec::Plain;
use crate::edge::EdgeSpec;
use crate::{Error, ErrorKind, Network, Record, Result, Tasks};

/// From this many bytes on, it pays to send parts of a vector twice and not the whole once.
const SPLIT_FROM: usize = 16 << 10;
/// A vector is reduced in blocks of this many bytes, which stay in the cache from step to step.
const BLOCK: usize = 256 << 10;

/// What an [`AllReducer`] combines: a number, an array or a `#[record(plain)]` struct.
pub trait Element: Record<Codec = Plain> + Pod {}

impl<T: Record<Codec = Plain> + Pod> Element for T {}

/// Combines the sources' vectors element by element, again and again, and gives every rank the
/// result. It is `MPI_Allreduce`, with the same bits as [`reduce`](super::reduce) on any ranks.
///
/// It needs no finishing: drop it.
pub struct AllReducer<T, F> {
    peers: Peers<T>,
    schedule: Schedule,
    combine: F,
    length: usize,
    /// The values of subtrees that wait for their sibling, and a spare for the next.
    slots: Vec<Vec<T>>,
    spare: Vec<T>,
    /// Whether a call has begun and not ended, so that other ranks' values are half read.
    is_broken: bool,
}

impl<T: Element, F: Fn(T, T) -> T> AllReducer<T, F> {
    /// Opens one for vectors of `length` elements from `sources`. It never waits.
    ///
    /// # Errors
    /// If there is no source, or as [`EdgeSpec::open`]. Ranks that give different lengths have
    /// opened different operations.
    #[track_caller]
    pub fn open(net: &Network, sources: &Tasks, length: usize, combine: F) -> Result<Self> {
        if sources.is_empty() {
            return Err(Error::new(
                ErrorKind::Usage,
                "an allreduce of vectors needs at least one source task",
            ));
        }
        let splits = length.saturating_mul(size_of::<T>()) >= SPLIT_FROM;
        let mut schedule = Schedule::new(sources, &net.hosts().concat(), net.rank(), splits);
        let ranks = net.plan(net.ranks())?;
        let spec = EdgeSpec::new(format!("allreduce of {length} from {sources}"), &ranks, &ranks);
        let peers = Peers::open(net, spec, std::mem::take(&mut schedule.links))?;
        let spare = vec![T::zeroed(); if schedule.slots > 0 { length.min(Self::block()) } else { 0 }];
        Ok(Self {
            peers,
            slots: vec![spare.clone(); schedule.slots],
            spare,
            schedule,
            combine,
            length,
            is_broken: false,
        })
    }

    /// Fills `total` from the vectors of all sources. Every rank calls it, with one vector for
    /// each of its sources, in their order.
    ///
    /// # Errors
    /// If the number of vectors or a length is wrong, the job fails, or the call comes from inside
    /// a receiver.
    #[track_caller]
    pub fn reduce(&mut self, vectors: &[impl AsRef<[T]>], total: &mut [T]) -> Result<()> {
        let mut lengths = vectors.iter().map(|vector| vector.as_ref().len()).chain([total.len()]);
        if let Some(length) = lengths.find(|&length| length != self.length) {
            let problem = format!("this allreduce is for vectors of {} elements, not {length}", self.length);
            return Err(Error::new(ErrorKind::Usage, problem));
        }
        if vectors.len() != self.schedule.inputs {
            let (sources, given) = (self.schedule.inputs, vectors.len());
            let problem =
                format!("an allreduce takes a vector for each local source, not {given} for {sources}");
            return Err(Error::new(ErrorKind::Usage, problem));
        }
        if std::mem::replace(&mut self.is_broken, true) {
            return Err(Error::new(
                ErrorKind::Usage,
                "an allreduce cannot be used after a call of it has failed or panicked",
            ));
        }
        self.peers.count_call();
        for (number, total) in total.chunks_mut(Self::block()).enumerate() {
            self.reduce_block(|source| &vectors[source].as_ref()[number * Self::block()..], total)?;
        }
        self.is_broken = false;
        self.peers.settle()
    }

    fn block() -> usize {
        BLOCK.div_ceil(size_of::<T>().max(1))
    }

    #[track_caller]
    fn reduce_block<'a>(&mut self, input: impl Fn(usize) -> &'a [T], total: &mut [T]) -> Result<()> {
        let Self { peers, schedule, combine, slots, spare, .. } = self;
        let length = total.len();
        for action in &schedule.actions {
            match *action {
                Action::Transfer { send, receive } => {
                    let values = Values { input: &input, slots, other: total };
                    let send = send.map(|(to, place, part)| (to, values.at(place, part.range(length))));
                    peers.transfer(send, receive.map(|(from, part)| (from, part.range(length).len())))?;
                }
                Action::Combine { left, right, into, part } => {
                    let values = Values { input: &input, slots, other: &peers.received() };
                    let [left, right] = [left, right].map(|place| values.at(place, part.range(length)));
                    let out = if let Place::Slot(_) = into { &mut spare[..] } else { &mut *total };
                    for (out, (&left, &right)) in
                        out[part.range(length)].iter_mut().zip(left.iter().zip(right))
                    {
                        *out = combine(left, right);
                    }
                    if let Place::Slot(slot) = into {
                        std::mem::swap(spare, &mut slots[slot]);
                    }
                }
                Action::Keep { from, part } => {
                    let values = Values { input: &input, slots, other: &peers.received() };
                    total[part.range(length)].copy_from_slice(values.at(from, part.range(length)));
                }
            }
        }
        Ok(())
    }
}

/// The places that an action reads. `other` is the total for a send, and otherwise what came in.
struct Values<'v, T, I> {
    input: &'v I,
    slots: &'v [Vec<T>],
    other: &'v [T],
}

impl<'v, 'a: 'v, T: 'a, I: Fn(usize) -> &'a [T]> Values<'v, T, I> {
    #[inline]
    fn at(&self, place: Place, range: Range<usize>) -> &'v [T] {
        match place {
            Place::Input(source) => &(self.input)(source)[range],
            Place::Slot(slot) => &self.slots[slot][range],
            Place::Total => &self.other[range],
            Place::Incoming => self.other,
        }
    }
}
