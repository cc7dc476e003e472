//! The binomial tree that commands go down and their values come up. Each subtree is a run of
//! neighbouring ranks, so values meet in rank order.

use super::handlers::{Handlers, Key};
use super::link::{Letter, Link, Note};
use crate::{Bytes, Rank, Result};

pub(super) fn parent(rank: Rank) -> Option<Rank> {
    Some(Rank::new(rank.index() & rank.index().checked_sub(1)?))
}

/// In rising order, which is that of their subtrees' sizes too.
pub(super) fn children(rank: Rank, ranks: usize) -> Vec<Rank> {
    let steps = (0..rank.index().trailing_zeros()).map(|level| 1 << level);
    steps.map(|step| rank.index() + step).take_while(|&child| child < ranks).map(Rank::new).collect()
}

/// Runs a command here, and passes the value of this rank's subtree to its parent and its caller.
#[track_caller]
pub(super) fn answer(link: &Link, handlers: &mut dyn Handlers, key: Key, argument: &[u8]) -> Result<Bytes> {
    let mut values = vec![Bytes::from(handlers.run_command(key, argument)?)];
    for &child in &link.children {
        let is_reply = |letter: &Letter| letter.note == Note::Reply && letter.from == child;
        values.push(link.wait("other ranks to finish a command", is_reply)?.body);
    }
    let value = if values.len() == 1 { values.remove(0) } else { handlers.merge(key, &values)?.into() };
    if let Some(parent) = parent(link.net.rank()) {
        link.send(parent, Note::Reply, &value)?;
    }
    Ok(value)
}
