//! Following on after a restart. Logs may have been rotated meanwhile, so each is found again by its bytes.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

use super::sighting::Sighting;
use super::{Follower, Former, Known};
use crate::files::Format;
use crate::files::read::tail::{Carrier, Marks, Overlap};
use crate::snapshot::{Persist, Snapshot};
use crate::{Record, Result};

/// A log that was being followed.
#[derive(Clone, Record)]
pub(super) struct Interrupted {
    pub(super) number: u32,
    family: PathBuf,
    inode: u64,
    pub(super) marks: Marks,
    /// How many of its bytes have been given as records.
    pub(super) given: u64,
}

/// A file with nothing new: its inode, size and time. Another host may number its device otherwise.
type Spent = (u64, u64, SystemTime);

#[derive(Default)]
pub(super) struct Resumed {
    /// Whether an earlier run has listed the files.
    pub(super) has_listed: bool,
    /// Those that have not been found again yet.
    logs: Vec<Interrupted>,
    spent: BTreeSet<Spent>,
}

impl Resumed {
    pub(super) fn is_spent(&self, seen: &Sighting) -> bool {
        self.spent.contains(&(seen.id.1, seen.version.size, seen.version.modified))
    }

    pub(super) fn families(&self) -> impl Iterator<Item = &PathBuf> {
        self.logs.iter().map(|log| &log.family)
    }

    /// Takes out the log that a file goes on with. It is `Err` if the file has only a part of one, as
    /// a copy that is being made does.
    pub(super) fn claim(
        &mut self,
        seen: &Sighting,
        carrier: &mut Carrier,
    ) -> io::Result<Result<Option<Interrupted>, ()>> {
        let (mut best, mut is_part) = (None, false);
        for (at, log) in self.logs.iter().enumerate() {
            let is_same_file = log.inode == seen.id.1;
            if is_same_file || log.family == seen.family && log.marks.offset > 0 {
                match log.marks.overlap(carrier)? {
                    Overlap::All => best = best.max(Some((log.marks.offset, is_same_file, at))),
                    Overlap::Start => is_part |= seen.family != seen.file.path(),
                    Overlap::None => {}
                }
            }
        }
        Ok(if best.is_none() && is_part {
            Err(())
        } else {
            Ok(best.map(|best| self.logs.swap_remove(best.2)))
        })
    }

    /// Those that no file has by now have ended.
    pub(super) fn give_up(&mut self) -> impl Iterator<Item = Former> + use<> {
        self.spent.clear();
        std::mem::take(&mut self.logs).into_iter().map(|Interrupted { family, marks, .. }| {
            log::warn!(
                "{} has gone while the job was not running; any end that it had is lost",
                family.display()
            );
            Former { family, marks }
        })
    }
}

impl<F: Format> Persist for Follower<F> {
    fn persist(&mut self, state: &mut Snapshot) -> Result<()> {
        let followed = self.followed.iter().map(|(&number, own)| {
            let (tail, given) = (own.tail.borrow(), own.parser.offset().max(own.given));
            Interrupted {
                number,
                family: own.family.clone(),
                inode: tail.carrier.id.1,
                marks: tail.marks.clone(),
                given,
            }
        });
        // One that is still being skipped has yet to come as far as its marks were.
        let followed = followed.map(|log| match &self.followed[&log.number].resumed_at {
            Some(marks) if marks.offset > log.marks.offset => Interrupted { marks: marks.clone(), ..log },
            _ => log,
        });
        let spent = self.known.iter().filter_map(|(id, known)| match known {
            Known::Done { version, .. } => Some((id.1, version.size, version.modified)),
            Known::Followed(_) | Known::Copy { .. } => None,
        });
        let has_listed = self.resumed.has_listed || self.next_listing.is_some();
        let logs = Vec::from_iter(followed.chain(self.resumed.logs.iter().cloned()));
        let spent = BTreeSet::from_iter(spent.chain(self.resumed.spent.iter().copied()));
        let (has_listed, logs, spent) = state.echo((has_listed, logs, spent))?;
        if state.is_loading() {
            self.resumed = Resumed { has_listed, logs, spent };
        }
        state.value(&mut self.last_number).and_then(|()| state.value(&mut self.former))
    }
}
