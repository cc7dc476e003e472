//! Output that waits for checkpoints. It is committed once two have it: if the last is damaged, the
//! job goes on from the one before, and must not make it again.

use super::Snapshot;
use crate::Result;

pub(crate) struct Ripening<T> {
    /// The oldest first.
    all: Vec<T>,
    /// How many of them a whole checkpoint has, and how many the one that is being written has.
    in_one: usize,
    saved: usize,
}

impl<T> Default for Ripening<T> {
    fn default() -> Self {
        Self { all: Vec::new(), in_one: 0, saved: 0 }
    }
}

impl<T> Ripening<T> {
    pub(crate) fn push(&mut self, output: T) {
        self.all.push(output);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.all.iter()
    }

    pub(crate) fn into_all(self) -> Vec<T> {
        self.all
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// `persist` gets each when they are saved, and gives each when they are restored.
    pub(crate) fn persist(
        &mut self,
        state: &mut Snapshot,
        mut persist: impl FnMut(Option<T>, &mut Snapshot) -> Result<T>,
    ) -> Result<()> {
        let mut own = std::mem::take(&mut self.all).into_iter();
        self.saved = state.echo(own.len())?;
        for _ in 0..self.saved {
            self.all.push(persist(own.next(), state)?);
        }
        if state.is_loading() {
            self.in_one = self.saved;
        }
        Ok(())
    }

    /// Those to commit, now that another checkpoint is whole.
    pub(crate) fn harvest(&mut self) -> Vec<T> {
        let ripe = self.all.drain(..self.in_one).collect();
        self.saved -= self.in_one;
        self.in_one = self.saved;
        ripe
    }
}
