//! Telling that alike channels, or alike collective calls, are out of step.
//!
//! Ranks may make one call in different places, as in the two arms of `if net.is_root()`. But if a
//! rank also makes one in the other rank's place, the two may have been taken for each other.

use std::fmt::Display;
use std::panic::Location;

use hashbrown::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::error;
use crate::{Rank, Result};

/// Names can be made at run time, so only this many sites are remembered.
pub(crate) const MOST_SITES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Verb {
    Channel,
    Barrier,
    Broadcast,
    Reduce,
    Allreduce,
    Gather,
    Allgather,
    Scatter,
    Scan,
    ExclusiveScan,
    ReduceScatter,
    AllToAll,
    /// A wave of the search for the end of all mail.
    Quiet,
}

const VERBS: [&str; 13] = [
    "channel",
    "barrier",
    "broadcast",
    "reduce",
    "allreduce",
    "gather",
    "allgather",
    "scatter",
    "scan",
    "exclusive_scan",
    "reduce_scatter",
    "all_to_all",
    "quiet",
];

impl Verb {
    pub(crate) fn name(self) -> &'static str {
        VERBS[self as usize]
    }
}

/// A place in the program, in the one word that a message has for it: 4 bits of verb, 12 of a hash
/// of the file, and 16 of the line. The hash of a name takes the place of the last two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Site(pub(crate) u32);

impl Site {
    pub(crate) fn new(verb: Verb, name: Option<&str>, location: &Location<'_>) -> Self {
        let by_line = || (xxh3_64(location.file().as_bytes()) as u32) << 16 | location.line() & 0xffff;
        Self(
            (verb as u32) << 28
                | name.map_or_else(by_line, |name| xxh3_64(name.as_bytes()) as u32) & 0x0fff_ffff,
        )
    }

    pub(crate) fn has_verb_of(self, other: Self) -> bool {
        self.0 >> 28 == other.0 >> 28
    }

    /// Another rank's site in words. It has the file's name only if that is one of `known`.
    pub(crate) fn describe<'a>(self, known: impl IntoIterator<Item = &'a Location<'a>>) -> String {
        let verb = VERBS.get(self.0 as usize >> 28).unwrap_or(&"call");
        let is_same_file =
            |near: &&Location<'_>| (Self::new(Verb::Channel, None, near).0 ^ self.0) & 0x0fff_0000 == 0;
        match known.into_iter().filter(is_same_file).max() {
            _ if self.0 >> 28 == Verb::Channel as u32 => "a channel".to_owned(),
            Some(near) => format!("the {verb} at {}:{}", near.file(), self.0 & 0xffff),
            None => format!("the {verb} at line {}", self.0 & 0xffff),
        }
    }
}

/// Sites are alike if their `likeness` is: a hash of the type and of the root.
pub(crate) struct Sites {
    here: Rank,
    /// Each in words.
    own: HashMap<(Site, u32), String>,
    /// Those that another rank had where this one had its own, which is given in words.
    foreign: HashMap<(Site, u32), (Rank, String)>,
    /// The first two barriers that were met as one though a rank has both.
    doubt: Option<String>,
}

impl Sites {
    pub(crate) fn new(here: Rank) -> Self {
        Self { here, own: HashMap::new(), foreign: HashMap::new(), doubt: None }
    }

    /// This rank has come to `site`.
    pub(crate) fn note(&mut self, site: Site, likeness: u32, words: &dyn Display) -> Result<()> {
        if self.own.len() < MOST_SITES {
            self.own.entry((site, likeness)).or_insert_with(|| words.to_string());
        }
        let problem =
            self.foreign.get(&(site, likeness)).map(|(rank, own)| self.out_of_step(own, *rank, words));
        problem.map_or(Ok(()), |problem| self.object(site, problem))
    }

    /// Where this rank has `own`, `rank` has another site.
    pub(crate) fn meet(&mut self, own: &dyn Display, rank: Rank, theirs: Site, likeness: u32) -> Result<()> {
        if let Some(words) = self.own.get(&(theirs, likeness)) {
            return self.object(theirs, self.out_of_step(own, rank, words));
        }
        if self.foreign.len() < MOST_SITES {
            self.foreign.entry((theirs, likeness)).or_insert_with(|| (rank, own.to_string()));
        }
        Ok(())
    }

    /// A barrier has no value to go astray, so that is only a hint for when one is left unmatched. A wave
    /// makes its own check.
    fn object(&mut self, site: Site, problem: String) -> Result<()> {
        if [Verb::Barrier, Verb::Quiet].map(|verb| verb as u32).contains(&(site.0 >> 28)) {
            self.doubt.get_or_insert(problem);
            return Ok(());
        }
        Err(error!(
            Mismatch,
            "{problem}, a line on which rank {} makes such a call too; every rank must make the same calls in the same order. If the \
             two are one call, write it on one line",
            self.here
        ))
    }

    /// What to add to the report of a call that nothing has matched.
    pub(crate) fn hint(&self) -> String {
        self.doubt.as_ref().map(|doubt| format!(" (earlier, {doubt})")).unwrap_or_default()
    }

    fn out_of_step(&self, own: &dyn Display, rank: Rank, theirs: &dyn Display) -> String {
        format!("where rank {} has {own}, rank {rank} has {theirs}", self.here)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_arms_are_one_call_until_a_rank_takes_both() {
        let (mut sites, [first, second]) = (Sites::new(Rank(1)), [Site(1), Site(2)]);
        sites.note(first, 0, &"the first").unwrap();
        sites.meet(&"the first", Rank(3), second, 0).unwrap();
        sites.note(second, 1, &"the second, from another root").unwrap();
        let error = sites.note(second, 0, &"the second").unwrap_err().to_string();
        assert!(error.starts_with("where rank 1 has the first, rank 3 has the second,"), "{error}");
        assert!(sites.meet(&"the second", Rank(3), first, 0).is_err());
    }

    #[test]
    fn a_site_names_its_verb_and_its_line() {
        let here = Location::caller();
        let site = Site::new(Verb::AllToAll, None, here);
        assert_eq!(site.describe(Some(here)), format!("the all_to_all at {}:{}", here.file(), here.line()));
        assert_eq!(site.describe(None), format!("the all_to_all at line {}", here.line()));
    }
}
