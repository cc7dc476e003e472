//! Following files as they grow, appear, and are rotated.
//!
//! A file is known by its inode, so a rename changes nothing. A log is known by its bytes, so if a copy
//! or a packed version of it appears, only what has not been read is taken from that.

mod newcomers;
mod resume;
mod sighting;

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use resume::Resumed;
use sighting::{Sighting, Version, sight};

use super::Source;
use super::bytes::{Common, Parser};
use super::shards::{Change, Shards, most_open};
use super::tail::{FileId, Marks, Phase, Tail};
use super::walk::{is_glob, walk};
use crate::files::Format;
use crate::statistics::{Meter, Unit};
use crate::{Error, ErrorKind, Network, Record, Result, Step};

/// The least time between two listings. They never take more than a twentieth of all time.
const BETWEEN_LISTINGS: Duration = Duration::from_millis(5);
/// How long a file that has been moved away or removed is watched for a writer that still has it open.
const LINGER: Duration = Duration::from_secs(30);
/// How long a log whose file is of no more use waits for a copy that is being renamed or packed.
const WAIT_FOR_COPY: Duration = Duration::from_secs(2);
/// A listing may miss a file that is being renamed, but not this many in a row.
const MISSES: u32 = 8;
/// How many files that are gone are remembered, in case a packed version of one appears.
const REMEMBERED: usize = 1024;

struct Followed<F> {
    parser: Parser<F>,
    tail: Rc<RefCell<Tail>>,
    family: PathBuf,
    version: Version,
    /// When it last changed, or was first missed.
    since: Duration,
    /// How many listings in a row have had no file with its bytes.
    misses: u32,
    /// How many bytes of its content an earlier split has given.
    given: u64,
    /// What an earlier run had read of it.
    resumed_at: Option<Marks>,
}

/// What a listed file is.
enum Known {
    Followed(u32),
    /// It has nothing new, as long as it stays so.
    Done {
        version: Version,
        seen: Duration,
    },
    /// The same, as long as the followed log that it is a copy of stays so too.
    Copy {
        version: Version,
        of: (u32, Version),
        seen: Duration,
    },
}

/// A log that has ended.
#[derive(Record)]
struct Former {
    family: PathBuf,
    marks: Marks,
}

pub(crate) struct Follower<F> {
    common: Rc<Common<F>>,
    followed: BTreeMap<u32, Followed<F>>,
    known: BTreeMap<FileId, Known>,
    former: VecDeque<Former>,
    resumed: Resumed,
    first_listing: Option<Duration>,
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
            resumed: Resumed::default(),
            first_listing: None,
            last_number: 0,
            next_listing: None,
            handles: VecDeque::new(),
            most_open: most_open(net, 2),
            meter: net.meter("following", Unit::Bytes),
        })
    }

    fn list(&mut self, now: Duration, changes: &mut Vec<(u32, Change)>) -> Result<()> {
        let families =
            self.followed.values().map(|it| &it.family).chain(self.former.iter().map(|it| &it.family));
        let mut sightings =
            sight(&self.common.options.paths, families.chain(self.resumed.families()).cloned().collect())?;
        for (&number, followed) in &mut self.followed {
            followed.misses += 1;
            let tail = followed.tail.borrow();
            if matches!(tail.phase, Phase::Cut | Phase::Lost) {
                disown(&mut self.known, tail.carrier.id, number);
            }
        }
        sightings.retain(|seen| !self.recognize(seen, now, changes));
        self.known.retain(|_, known| match known {
            Known::Followed(_) => true,
            Known::Done { seen, .. } | Known::Copy { seen, .. } => now - *seen < LINGER,
        });
        self.admit(sightings, now, changes)?;
        if now - *self.first_listing.get_or_insert(now) >= LINGER {
            self.resumed.give_up().for_each(|former| self.remember(former));
        }
        self.watch_missing(now, changes)
    }

    /// False for a file that has to be looked at, even if its inode is known.
    fn recognize(&mut self, sighting: &Sighting, now: Duration, changes: &mut Vec<(u32, Change)>) -> bool {
        let stays = |(number, version): &(u32, Version)| {
            self.followed
                .get(number)
                .is_some_and(|it| it.version == *version && it.tail.borrow().phase == Phase::Growing)
        };
        let number = match self.known.get_mut(&sighting.id) {
            Some(&mut Known::Followed(number)) => number,
            Some(Known::Copy { of, .. }) if !stays(of) => return false,
            Some(Known::Done { version, seen } | Known::Copy { version, seen, .. }) => {
                *seen = now;
                return *version == sighting.version;
            }
            None => return false,
        };
        let followed = self.followed.get_mut(&number).expect("it is known");
        let tail = &mut *followed.tail.borrow_mut();
        if followed.misses > 1
            || followed.version != sighting.version
            || tail.carrier.path != sighting.file.path()
        {
            (followed.version, followed.since) = (sighting.version, now);
            sighting.file.path().clone_into(&mut tail.carrier.path);
            changes.push((number, Change::Grown));
        } else if matches!(tail.carrier.end, Some(Err(_))) && now - followed.since >= LINGER {
            // It is damaged, and not still being written.
            tail.phase = Phase::Closing;
            changes.push((number, Change::Grown));
        } else if tail.carrier.decoder.is_none() && tail.marks.offset != sighting.version.size {
            changes.push((number, Change::Grown));
        }
        followed.misses = 0;
        true
    }

    /// A file that the paths no longer stand for is read on through its handle, until it is quiet.
    fn watch_missing(&mut self, now: Duration, changes: &mut Vec<(u32, Change)>) -> Result<()> {
        let mut missing = self.followed.values().filter(|it| it.misses > 0).count();
        for (&number, followed) in self.followed.iter_mut().filter(|(_, it)| it.misses > 0) {
            let tail = &mut *followed.tail.borrow_mut();
            let file = tail.carrier.file.as_ref().filter(|_| tail.phase == Phase::Growing);
            let version = file.map(|file| file.metadata()).transpose()?.as_ref().map(Version::of);
            if followed.misses == 1 || version.is_some_and(|version| version != followed.version) {
                (followed.version, followed.since) = (version.unwrap_or(followed.version), now);
                changes.push((number, Change::Grown));
            }
            let limit = if version.is_some() { LINGER } else { WAIT_FOR_COPY };
            if followed.misses >= MISSES && (now - followed.since >= limit || missing > self.most_open / 2) {
                missing -= 1;
                if tail.phase == Phase::Growing
                    && version.is_none()
                    && tail.marks.offset < followed.version.size
                {
                    log::warn!("{} has gone before all of it was read", tail.carrier.path.display());
                }
                tail.phase = if version.is_some() || tail.phase == Phase::Closing {
                    Phase::Closing
                } else {
                    Phase::Lost
                };
                changes.push((number, Change::Grown));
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
            && let Some(Followed { tail, .. }) = self.followed.get(&oldest)
        {
            tail.borrow_mut().carrier.close();
        }
    }

    fn retire(&mut self, number: u32) {
        let Some(Followed { tail, family, version, .. }) = self.followed.remove(&number) else { return };
        self.handles.retain(|&other| other != number);
        let Tail { carrier, marks, .. } = &*tail.borrow();
        disown(&mut self.known, carrier.id, number);
        if carrier.is_complete() {
            self.known.insert(carrier.id, Known::Done { version, seen: self.common.net.now() });
        }
        self.remember(Former { family, marks: marks.clone() });
    }

    fn remember(&mut self, former: Former) {
        if self.former.len() == REMEMBERED {
            self.former.pop_front();
        }
        self.former.extend((former.marks.offset > 0).then_some(former));
    }
}

/// Says that a file no longer carries the log with that number.
fn disown(known: &mut BTreeMap<FileId, Known>, file: FileId, number: u32) {
    if matches!(known.get(&file), Some(&Known::Followed(own)) if own == number) {
        known.remove(&file);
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
        let Followed { parser, tail, given, .. } = self.followed.get_mut(&split).expect("it has not ended");
        let (before, mut has_failed) = (parser.offset(), false);
        let mut each = |record: F::Record<'_>| each(record).inspect_err(|_| has_failed = true);
        let step = match if before < *given { parser.skip_towards(*given) } else { parser.read(&mut each) } {
            Err(error) if !has_failed && parser.is_at_end() && tail.borrow().phase == Phase::Lost => {
                log::warn!("a truncation has left only a part of a record: {error}");
                Step::Done
            }
            step => step?,
        };
        self.meter.advance(parser.offset() - before);
        if step == Step::Done {
            self.retire(split)
        } else {
            self.note_handle(split)
        }
        Ok(step)
    }

    fn quiet_for(&self, split: u32) -> Duration {
        self.followed.get(&split).map(|it| it.version.age()).unwrap_or_default()
    }

    fn places(&self) -> Vec<String> {
        let listed = self.followed.values().rev().filter(|it| it.misses == 0);
        listed.map(|it| it.parser.place_in(&it.tail.borrow().carrier.path.display())).collect()
    }
}
