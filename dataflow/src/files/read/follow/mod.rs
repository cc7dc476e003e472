//! Following files as they grow, appear, and are rotated.
//!
//! A file is known by its inode, so a rename changes nothing. A copy or a packed version is known by
//! its name and its bytes, and only what has not been read of it is.

mod newcomers;
mod sighting;

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use sighting::{Sighting, Version, sight};

use super::Source;
use super::bytes::{Common, Parser};
use super::shards::{Change, Shards, most_open};
use super::tail::{FileId, Phase, Tail};
use super::walk::{is_glob, walk};
use crate::files::Format;
use crate::statistics::{Meter, Unit};
use crate::{Context, Error, ErrorKind, Network, Result, Step};

/// The least time between two listings. They never take more than a twentieth of all time.
const BETWEEN_LISTINGS: Duration = Duration::from_millis(5);
/// How long a file that has been moved away or removed is watched for a writer that still has it open.
const LINGER: Duration = Duration::from_secs(30);
/// A listing may miss a file that is being renamed, but not this many in a row.
const MISSES: u32 = 3;
/// How many files that are gone are remembered, in case a packed version of one appears.
const REMEMBERED: usize = 1024;

struct Followed<F> {
    parser: Parser<F>,
    /// `None` for one that can only be read whole.
    tail: Option<Rc<RefCell<Tail>>>,
    /// The path that it was found at.
    first_path: PathBuf,
    version: Version,
    /// When it last changed, or was first missed.
    since: Duration,
    misses: u32,
    /// How many bytes of its content an earlier split has given.
    given: u64,
}

/// What a listed file is.
enum Known {
    Followed(u32),
    /// Nothing more is to be read of it, as long as it starts so.
    Done {
        head: Vec<u8>,
        version: Version,
        misses: u32,
        was_read_whole: bool,
    },
}

/// A file that is gone.
struct Former {
    first_path: PathBuf,
    head: Vec<u8>,
    /// If it was truncated and no copy was found, how much of it has been given.
    cut_at: Option<u64>,
}

pub(crate) struct Follower<F> {
    common: Rc<Common<F>>,
    followed: BTreeMap<u32, Followed<F>>,
    known: BTreeMap<FileId, Known>,
    former: VecDeque<Former>,
    /// Files that can only be read whole, with when they last changed.
    settling: BTreeMap<FileId, (Version, Duration)>,
    last_number: u32,
    next_listing: Option<Duration>,
    /// The splits whose files are open, the one that was read longest ago first.
    handles: VecDeque<u32>,
    most_open: usize,
    meter: Meter,
}

impl<F: Format> Follower<F> {
    pub(crate) fn new(net: &Network, Source { format, options }: &Source<F>) -> Result<Self> {
        let usage = |problem: String| Err(Error::new(ErrorKind::Usage, problem));
        if let Some(name) = &options.encoding {
            return usage(format!(
                "a file in {name} cannot be followed; convert it to UTF-8 and `read` that as a pipe"
            ));
        }
        let given = walk(options.paths.iter().filter(|path| !is_glob(path) && !path.is_dir()), false)?;
        if let Some(pipe) = given.iter().find(|file| file.size().is_none()) {
            return usage(format!("{pipe} is a pipe, which `read` follows by itself"));
        }
        Ok(Self {
            common: Common::new(net, format, options),
            followed: BTreeMap::new(),
            known: BTreeMap::new(),
            former: VecDeque::new(),
            settling: BTreeMap::new(),
            last_number: 0,
            next_listing: None,
            handles: VecDeque::new(),
            most_open: most_open(net, 2),
            meter: net.meter("following", Unit::Bytes),
        })
    }

    fn list(&mut self, now: Duration, changes: &mut Vec<(u32, Change)>) -> Result<()> {
        let paths = &self.common.options.paths;
        let earlier = self.followed.values().map(|it| it.first_path.clone());
        let sightings = sight(paths, earlier.chain(paths.iter().filter(|path| !path.is_dir()).cloned()))?;
        for known in self.known.values_mut() {
            match known {
                Known::Followed(number) => {
                    self.followed.get_mut(number).into_iter().for_each(|it| it.misses += 1)
                }
                Known::Done { misses, .. } => *misses += 1,
            }
        }
        let mut newcomers = Vec::new();
        for sighting in sightings {
            if !self.recognize(&sighting, now, changes).with_context(|| sighting.file.cannot_read())? {
                newcomers.push(sighting);
            }
        }
        self.known.retain(|_, known| !matches!(known, Known::Done { misses: MISSES.., .. }));
        self.watch_missing(now, changes)?;
        self.admit(newcomers, now, changes)
    }

    /// False for a file that is new, even if it has the inode of an old one.
    fn recognize(
        &mut self,
        seen: &Sighting,
        now: Duration,
        changes: &mut Vec<(u32, Change)>,
    ) -> Result<bool> {
        match self.known.get_mut(&seen.id) {
            None => return Ok(false),
            Some(Known::Done { version, misses, .. }) if *version == seen.version => *misses = 0,
            Some(Known::Done { head, version, misses, was_read_whole }) => {
                if head.is_empty() || seen.head()?.is_some_and(|new| !new.starts_with(head)) {
                    self.known.remove(&seen.id);
                    return Ok(false);
                } else if *was_read_whole && version.size != seen.version.size {
                    return Err(Error::msg(
                        "it has grown, but a packed or UTF-16 file is read once, whole; move it in when it is complete",
                    ));
                }
                (*version, *misses) = (seen.version, 0);
            }
            Some(&mut Known::Followed(number)) => {
                let followed = self.followed.get_mut(&number).expect("it is known");
                followed.misses = 0;
                let Some(mut tail) = followed.tail.as_ref().map(|tail| tail.borrow_mut()) else {
                    return Ok(true);
                };
                if followed.version != seen.version
                    || tail.offset != seen.version.size
                    || tail.path != seen.file.path()
                {
                    (followed.version, followed.since) = (seen.version, now);
                    seen.file.path().clone_into(&mut tail.path);
                    changes.push((number, Change::Grown));
                }
            }
        }
        Ok(true)
    }

    /// A file that the paths no longer stand for is read on through its handle, until it is quiet.
    fn watch_missing(&mut self, now: Duration, changes: &mut Vec<(u32, Change)>) -> Result<()> {
        let mut missing = self.followed.values().filter(|it| it.misses > 0).count();
        for (&number, followed) in self.followed.iter_mut().filter(|(_, it)| it.misses > 0) {
            let Some(mut tail) = followed.tail.as_ref().map(|tail| tail.borrow_mut()) else { continue };
            let version =
                tail.file.as_ref().map(|file| file.metadata()).transpose()?.as_ref().map(Version::of);
            if followed.misses == 1 || version.is_some_and(|version| version != followed.version) {
                (followed.version, followed.since) = (version.unwrap_or(followed.version), now);
                changes.push((number, Change::Grown));
            }
            let is_over = version.is_none() || now - followed.since >= LINGER || missing > self.most_open / 2;
            if followed.misses >= MISSES && is_over {
                missing -= 1;
                if tail.phase == Phase::Growing {
                    tail.phase = Phase::Closing;
                    changes.push((number, Change::Grown));
                }
            }
        }
        Ok(())
    }

    /// Keeps the handles of the files that were read last, and of those that no path leads to.
    fn note_handle(&mut self, number: u32) {
        if self.handles.back() != Some(&number) {
            self.handles.retain(|&other| other != number);
            self.handles.push_back(number);
        }
        let is_listed = |number: &u32| self.followed.get(number).is_none_or(|it| it.misses == 0);
        if self.handles.len() > self.most_open
            && let Some(oldest) =
                self.handles.iter().position(is_listed).and_then(|at| self.handles.remove(at))
            && let Some(Followed { tail: Some(tail), .. }) = self.followed.get(&oldest)
        {
            tail.borrow_mut().file = None;
        }
    }

    fn retire(&mut self, number: u32) {
        let Some(Followed { parser, tail, first_path, .. }) = self.followed.remove(&number) else { return };
        self.handles.retain(|&other| other != number);
        let Some(tail) = tail else { return };
        let tail = tail.borrow();
        if matches!(self.known.get(&tail.id), Some(&Known::Followed(own)) if own == number) {
            self.known.remove(&tail.id);
        }
        if self.former.len() == REMEMBERED {
            self.former.pop_front();
        }
        let cut_at = (tail.phase == Phase::Lost).then(|| parser.offset());
        self.former.push_back(Former { first_path, head: tail.head.clone(), cut_at });
    }
}

impl<F: Format> Shards<F> for Follower<F> {
    const IS_ENDLESS: bool = true;

    fn look(&mut self, changes: &mut Vec<(u32, Change)>) -> Result<()> {
        let start = self.common.net.now();
        if self.next_listing.is_none_or(|next| start >= next) {
            self.list(start, changes)?;
            self.next_listing = Some(start + BETWEEN_LISTINGS.max(20 * (self.common.net.now() - start)));
        }
        Ok(())
    }

    #[inline]
    fn read(&mut self, split: u32, each: &mut impl FnMut(F::Record<'_>) -> Result<bool>) -> Result<Step> {
        let Followed { parser, given, .. } = self.followed.get_mut(&split).expect("it has not ended");
        let before = parser.offset();
        let step = if before < *given { parser.skip_towards(*given)? } else { parser.read(each)? };
        self.meter.advance(parser.offset() - before);
        if step == Step::Done {
            self.retire(split)
        } else {
            self.note_handle(split)
        }
        Ok(step)
    }

    fn quiet_for(&self, split: u32) -> Duration {
        self.followed.get(&split).and_then(|it| it.version.modified.elapsed().ok()).unwrap_or_default()
    }

    fn places(&self) -> Vec<String> {
        let place = |it: &Followed<F>| match &it.tail {
            Some(tail) => it.parser.place_in(&tail.borrow().path.display()),
            None => it.parser.place_in(&it.first_path.display()),
        };
        self.followed.values().rev().map(place).collect()
    }
}
