//! How a synchronous send learns that it has been matched.
//!
//! Messages from one rank are matched in order. So on a second edge the sender asks to hear when
//! its first `n` have been, and the messages themselves carry nothing extra.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use super::outgoing::Outgoing;
use crate::edge::{EdgeSpec, SourceLines};
use crate::rank_tasks::rank_of;
use crate::{Batch, Network, Rank, Receiver, Result, TaskId};

/// Whether it is a question, and a number of messages.
type Note = (bool, u64);

pub(super) struct Receipts {
    /// `None` once the channel has closed on this rank.
    outgoing: RefCell<Option<Rc<Outgoing<Note>>>>,
    peers: RefCell<Vec<Peer>>,
}

#[derive(Clone, Default)]
struct Peer {
    /// How many of its messages this rank has matched, and how many of ours it is known to have.
    matched_here: u64,
    matched_there: u64,
    questions: VecDeque<u64>,
}

impl Receipts {
    pub(super) fn open(net: &Network, spec: &EdgeSpec) -> Result<Rc<Self>> {
        let peers = RefCell::new(vec![Peer::default(); net.ranks()]);
        let receipts = Rc::new(Self { outgoing: RefCell::new(None), peers });
        let (edge, results) =
            spec.clone().source_lines(SourceLines::Ignored).open(net, |_| Ok(Reader(receipts.clone())))?;
        results.detach();
        receipts.outgoing.replace(Some(Outgoing::new(net, spec, edge)));
        Ok(receipts)
    }

    pub(super) fn ask(&self, rank: Rank, count: u64) -> Result<()> {
        self.tell(rank, (true, count))
    }

    pub(super) fn has_matched(&self, rank: Rank, count: u64) -> bool {
        self.peers.borrow()[rank.index()].matched_there >= count
    }

    /// This rank has matched one more message of `rank`.
    #[inline]
    pub(super) fn count_match(&self, rank: Rank) -> Result<()> {
        let peer = &mut self.peers.borrow_mut()[rank.index()];
        peer.matched_here += 1;
        self.answer(rank, peer)
    }

    #[inline]
    fn answer(&self, rank: Rank, peer: &mut Peer) -> Result<()> {
        while peer.questions.pop_front_if(|count| *count <= peer.matched_here).is_some() {
            self.tell(rank, (false, peer.matched_here))?;
        }
        Ok(())
    }

    fn tell(&self, rank: Rank, note: Note) -> Result<()> {
        self.outgoing.borrow().as_ref().map_or(Ok(()), |outgoing| outgoing.start(rank, &note).map(drop))
    }

    /// Answers ahead any question that is still on its way, and ends the edge.
    pub(super) fn close(&self) {
        for (rank, peer) in self.peers.borrow().iter().enumerate().filter(|(_, peer)| peer.matched_here > 0) {
            // It fails only if the job has.
            let _ = self.tell(Rank::new(rank), (false, peer.matched_here));
        }
        self.outgoing.take();
    }
}

struct Reader(Rc<Receipts>);

impl Receiver<Note> for Reader {
    type Output = ();

    fn receive(&mut self, source: TaskId, notes: Batch<'_, Note>) -> Result<usize> {
        let peer = &mut self.0.peers.borrow_mut()[source.index()];
        for &(is_question, count) in &notes {
            if is_question {
                peer.questions.push_back(count);
            } else {
                peer.matched_there = count;
            }
        }
        self.0.answer(rank_of(source), peer).map(|()| notes.len())
    }

    fn into_output(self) {}
}
