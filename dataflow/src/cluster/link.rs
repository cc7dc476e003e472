//! A cluster's one edge: along the tree, and between the root and each worker.
//!
//! Calls and stops go down the tree and all else goes straight, so they can overtake each other.
//! Each call or stop therefore ends a *turn*, and every letter names its turn: one from a past turn
//! is dropped, and one from a turn to come is kept.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::handlers::Key;
use super::tree;
use crate::codec::{Keyed, Serde, Via};
use crate::edge::{EdgeSender, EdgeSpec};
use crate::rank_tasks::{rank_of, task_of};
use crate::{Batch, Bytes, Error, ErrorKind, Network, Rank, Receiver, Result, Step, TaskId};

/// What a letter is, and so what its body holds.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Note {
    /// A command's argument, unless it is scattered.
    Call(Call),
    /// A scattered argument.
    Part,
    /// The value of a subtree.
    Reply,
    Stop,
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
    Report {
        sweep: u64,
        took: Duration,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Call {
    pub(super) key: Key,
    pub(super) is_scattered: bool,
}

pub(super) struct Letter {
    pub(super) from: Rank,
    turn: u64,
    pub(super) note: Note,
    pub(super) body: Bytes,
}

type Head = Via<Serde, (u64, Note)>;
type Letters = Rc<RefCell<VecDeque<Letter>>>;

pub(super) struct Link {
    pub(super) net: Network,
    pub(super) children: Vec<Rank>,
    /// How many sweeps the root has started.
    pub(super) sweeps: u64,
    /// Whether the root gave up half-way through a command, which leaves the ranks out of step.
    pub(super) is_broken: bool,
    edge: EdgeSender<(Head, Bytes)>,
    arrived: Letters,
    turn: u64,
    /// How many posted letters wait for the next pump.
    unsent: Rc<Cell<usize>>,
}

impl Link {
    #[track_caller]
    pub(super) fn open(net: &Network) -> Result<Self> {
        let (plan, arrived) = (net.plan(net.ranks())?, Letters::default());
        let above =
            |rank| tree::parent(rank).into_iter().flat_map(move |up| [(up, rank), (Rank::ROOT, rank)]);
        let pairs = (0..net.ranks()).map(Rank::new).flat_map(above);
        let links = pairs.flat_map(|(up, down)| [(task_of(up), task_of(down)), (task_of(down), task_of(up))]);
        let spec = EdgeSpec::new("cluster", &plan, &plan).linked(links);
        let (edge, results) = spec.open(net, |_| Ok(Letterbox(arrived.clone())))?;
        results.detach();
        Ok(Self {
            net: net.clone(),
            children: tree::children(net.rank(), net.ranks()),
            sweeps: 0,
            is_broken: false,
            edge,
            arrived,
            turn: 0,
            unsent: Rc::default(),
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
    pub(super) fn send(&self, to: Rank, note: Note, body: &[u8]) -> Result<()> {
        if to == self.net.rank() {
            return self.post(to, note, body);
        }
        if self.unsent.get() > 0 {
            self.net.progress()?;
        }
        let lane = self.edge.lane_to(task_of(to))?;
        self.edge.send(task_of(self.net.rank()), lane, Keyed(&(self.turn, note), body))?;
        self.edge.flush()
    }

    /// Sends a letter without waiting or pumping, so that a busy rank holds up nobody else.
    pub(super) fn post(&self, to: Rank, note: Note, body: &[u8]) -> Result<()> {
        let (from, turn) = (self.net.rank(), self.turn);
        if to == from {
            self.arrived.borrow_mut().push_back(Letter { from, turn, note, body: body.to_vec().into() });
            return Ok(());
        }
        let lane = self.edge.lane_to(task_of(to))?;
        if self.unsent.get() == 0 && self.edge.try_send(task_of(from), lane, Keyed(&(turn, note), body))? {
            return self.edge.flush();
        }
        // Chores run in order, and overdraw the lane where a send would wait.
        let (edge, unsent, body) = (self.edge.clone(), self.unsent.clone(), body.to_vec());
        unsent.update(|unsent| unsent + 1);
        self.net.spawn(move || {
            unsent.update(|unsent| unsent - 1);
            edge.send(task_of(from), lane, Keyed(&(turn, note), &body[..]))?;
            edge.flush().map(|()| Step::Done)
        });
        Ok(())
    }

    /// Sends a call or a stop to this rank's children, largest subtree first, and ends the turn.
    #[track_caller]
    pub(super) fn pass_on(&mut self, note: Note, body: &[u8]) -> Result<()> {
        for &child in self.children.iter().rev() {
            match note {
                Note::Stop => self.post(child, note, body)?,
                _ => self.send(child, note, body)?,
            }
        }
        self.turn += 1;
        Ok(())
    }

    /// The oldest letter of this turn that is `wanted`.
    pub(super) fn take(&self, wanted: impl Fn(&Letter) -> bool) -> Option<Letter> {
        let arrived = &mut *self.arrived.borrow_mut();
        while arrived.pop_front_if(|letter| letter.turn < self.turn).is_some() {}
        arrived.remove(arrived.iter().position(|letter| letter.turn == self.turn && wanted(letter))?)
    }

    /// Waits until there is a letter to [`take`](Self::take).
    #[track_caller]
    pub(super) fn wait(&self, what: &str, wanted: impl Fn(&Letter) -> bool) -> Result<Letter> {
        let mut letter = None;
        let has_come = || {
            letter = self.take(&wanted);
            Ok(letter.is_some())
        };
        self.net.wait_for(|| what.to_owned(), has_come)?;
        Ok(letter.expect("the wait ended when it came"))
    }
}

/// Takes all that arrives. The root bounds that, since each letter answers one of its own.
struct Letterbox(Letters);

impl Receiver<(Head, Bytes)> for Letterbox {
    type Output = ();

    fn receive(&mut self, source: TaskId, letters: Batch<'_, (Head, Bytes)>) -> Result<usize> {
        let from = rank_of(source);
        let own =
            |&((turn, note), body): &(_, &[u8])| Letter { from, turn, note, body: body.to_vec().into() };
        self.0.borrow_mut().extend(letters.iter().map(own));
        Ok(letters.len())
    }

    fn into_output(self) {}
}
