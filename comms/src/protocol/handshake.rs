//! At the start, each rank checks that its children run the same program with the same settings.

use rankflow_proto::control::Kind;
use rankflow_proto::{Hello, Welcome};

use super::Mail;
use super::tree::Tree;
use crate::error::error;
use crate::{Rank, Result};

pub(crate) struct Handshake {
    tree: Tree,
    own: Hello,
    /// This rank and its children, less those that have said hello.
    missing: usize,
    welcomed: bool,
}

impl Handshake {
    pub(crate) fn new(tree: Tree, own: Hello) -> Self {
        Self { tree, own, missing: tree.children().count() + 1, welcomed: false }
    }

    pub(crate) fn is_done(&self) -> bool {
        self.welcomed
    }

    /// Counts this rank, or a child whose hello has matched.
    pub(crate) fn arrive(&mut self, mail: &mut Mail) {
        self.missing = self.missing.wrapping_sub(1);
        match self.tree.parent() {
            _ if self.missing > 0 => {}
            Some(parent) => mail.push((parent, Kind::Hello(self.own.clone()))),
            None => self.handle_welcome(mail),
        }
    }

    pub(crate) fn handle_hello(&mut self, from: Rank, theirs: &Hello, mail: &mut Mail) -> Result<()> {
        let (here, own) = (self.tree.here, &self.own);
        if theirs.wire_version != own.wire_version {
            return Err(error!(
                Mismatch,
                "rank {from} speaks wire version {}, but rank {here} speaks {}; build the program \
                 once and give every host the same file",
                theirs.wire_version,
                own.wire_version
            ));
        }
        if theirs.build != own.build {
            return Err(error!(
                Mismatch,
                "rank {from} and rank {here} run different builds of the program; build it once \
                 and give every host the same file"
            ));
        }
        if let Some((theirs, own)) = theirs.settings.iter().zip(&own.settings).find(|(a, b)| a != b) {
            return Err(error!(
                Mismatch,
                "{} is {} on rank {from}, but {} on rank {here}; it must be the same on every rank \
                 (`mpirun -x NAME` passes a variable on)",
                own.variable,
                theirs.value,
                own.value
            ));
        }
        self.arrive(mail);
        Ok(())
    }

    pub(crate) fn handle_welcome(&mut self, mail: &mut Mail) {
        self.welcomed = true;
        mail.extend(self.tree.children().map(|child| (child, Kind::Welcome(Welcome {}))));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_wire_version_is_refused() {
        let own = Hello { wire_version: 1, ..Hello::default() };
        let mut root = Handshake::new(Tree { here: Rank(0), root: Rank(0), ranks: 2 }, own.clone());
        let mut mail = Mail::new();
        root.arrive(&mut mail);
        let newer = Hello { wire_version: 2, ..own.clone() };
        let message = root.handle_hello(Rank(1), &newer, &mut mail).unwrap_err().to_string();
        assert!(message.starts_with("rank 1 speaks wire version 2, but rank 0 speaks 1"));
        assert!(!root.is_done() && mail.is_empty());

        root.handle_hello(Rank(1), &own, &mut mail).unwrap();
        assert!(root.is_done() && mail.len() == 1);
    }
}
