//! What the root and its workers say to each other.
//!
//! An order is a broadcast, and a letter goes straight, so they can overtake each other. Each order
//! therefore ends a *turn*, and every letter names its turn: one from a past turn is dropped, and one
//! from a turn to come is kept.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::handlers::Key;
use crate::codec::{Serde, Via};
use crate::{Bytes, Channel, Error, ErrorKind, Network, Rank, Result};

/// What the root tells all ranks.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Order {
    /// A command, whose argument comes with it or else in a letter to each.
    Call {
        key: Key,
        is_scattered: bool,
    },
    Stop,
}

pub(super) type Broadcast = (Via<Serde, Order>, Bytes);

/// What a letter is, and so what its body holds.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Note {
    /// A rank's share of a scattered argument.
    Argument,
    /// A batch of jobs.
    Jobs {
        key: Key,
        sweep: u64,
        /// Whether to wait for the next batch before starting, so as not to hold up its sender.
        more_follow: bool,
    },
    /// Another worker is idle.
    Recall,
    /// The root wants no more results of this sweep.
    Cancel,
    /// What became of some jobs.
    Report { sweep: u64, took: Duration },
}

/// A letter's turn and its note.
type Heading = Via<Serde, (u64, Note)>;

pub(super) struct Letter {
    pub(super) from: Rank,
    turn: u64,
    pub(super) note: Note,
    pub(super) body: Bytes,
}

pub(super) struct Letters {
    pub(super) net: Network,
    pub(super) turn: u64,
    /// How many sweeps the root has started.
    pub(super) sweeps: u64,
    /// Whether the root gave up half-way through a command, which leaves the ranks out of step.
    pub(super) is_broken: bool,
    channel: Channel<(Heading, Bytes)>,
    /// The root bounds these, since each answers one of its own.
    arrived: RefCell<VecDeque<Letter>>,
}

impl Letters {
    #[track_caller]
    pub(super) fn open(net: &Network) -> Result<Self> {
        let channel = Channel::open(net)?;
        Ok(Self {
            net: net.clone(),
            turn: 0,
            sweeps: 0,
            is_broken: false,
            channel,
            arrived: RefCell::default(),
        })
    }

    pub(super) fn check_in_step(&self) -> Result<()> {
        if self.is_broken {
            return Err(Error::new(ErrorKind::Usage, "a cluster cannot be used after a command has failed"));
        }
        Ok(())
    }

    /// Sends a letter, and waits while there is no room for it.
    #[track_caller]
    pub(super) fn send(&self, to: Rank, note: Note, body: Vec<u8>) -> Result<()> {
        if to == self.net.rank() {
            return self.post(to, note, body);
        }
        self.channel.send(to, &((self.turn, note).into(), body.into()))
    }

    /// Sends a letter without waiting or pumping, so that a busy rank holds up nobody else.
    pub(super) fn post(&self, to: Rank, note: Note, body: Vec<u8>) -> Result<()> {
        if to == self.net.rank() {
            self.arrived.borrow_mut().push_back(Letter {
                from: to,
                turn: self.turn,
                note,
                body: body.into(),
            });
            return Ok(());
        }
        self.channel.start_send(to, &((self.turn, note).into(), body.into())).map(drop)
    }

    /// The oldest letter of this turn that is `wanted`.
    pub(super) fn take(&self, wanted: impl Fn(&Letter) -> bool) -> Result<Option<Letter>> {
        let arrived = &mut *self.arrived.borrow_mut();
        while let Some((from, (Via { value: (turn, note), .. }, body))) = self.channel.try_recv(None)? {
            arrived.push_back(Letter { from, turn, note, body });
        }
        while arrived.pop_front_if(|letter| letter.turn < self.turn).is_some() {}
        let place = arrived.iter().position(|letter| letter.turn == self.turn && wanted(letter));
        Ok(place.and_then(|place| arrived.remove(place)))
    }

    /// Waits until there is a letter to [`take`](Self::take).
    #[track_caller]
    pub(super) fn wait(&self, what: &str, wanted: impl Fn(&Letter) -> bool) -> Result<Letter> {
        let mut letter = None;
        let has_come = || {
            letter = self.take(&wanted)?;
            Ok(letter.is_some())
        };
        self.net.wait_for(|| what.to_owned(), has_come)?;
        Ok(letter.expect("the wait ended when it came"))
    }
}

/// The letters of a cancelled sweep may still be on their way.
impl Drop for Letters {
    fn drop(&mut self) {
        self.channel.discard_unreceived();
    }
}
