//! What a source is made of: splits, which are dealt to tasks.

use std::ops::Range;
use std::rc::Rc;

use super::lend::Lend;
use super::options::Options;
use super::runs::{Runs, end_to_end};
use crate::files::InputFile;
use crate::files::line_counter::LineCounter;
use crate::{Error, ErrorKind, Network, Rank, Record, Result, Step, TaskId, Tasks};

/// Input in parts that tasks can read by themselves: ranges of a file, its row groups, or the
/// shards of a database. Every [`Format`](crate::files::Format) is such input.
pub trait Splits: Clone {
    /// The type of a record. It may be `str` or a slice, which are lent from the reader.
    type Item: ?Sized + for<'a> Lend<'a>;

    /// What a task needs to open one part.
    type Split: Clone;

    /// An open split.
    type Reader;

    /// All splits, in the order of the input. Every rank calls it and must give the same, so
    /// broadcast what only one rank should look up.
    ///
    /// # Errors
    /// If the input cannot be listed.
    fn list(&self, listing: &Listing<'_>) -> Result<Vec<(Self::Split, Extent)>>;

    /// Opens a split when its task comes to it.
    ///
    /// # Errors
    /// If it cannot be read.
    fn open(&self, split: Self::Split) -> Result<Self::Reader>;

    /// Calls `each` with the next records, and stops after one for which that returns false. It
    /// must not block: only a [live](Extent::Live) split may say [`Step::Waiting`].
    ///
    /// # Errors
    /// If a record is bad, or `each` fails.
    fn read(
        reader: &mut Self::Reader,
        each: &mut impl FnMut(RecordOf<'_, Self>) -> Result<bool>,
    ) -> Result<Step>;

    /// False while [`read`](Self::read) would say [`Step::Waiting`].
    fn is_ready(_reader: &Self::Reader) -> bool {
        true
    }

    /// How much of its [size](Extent::Size) has been read, for the progress line.
    fn progress(_reader: &Self::Reader) -> u64 {
        0
    }

    /// How far it has been read, for the report of a job that was stopped. By default its progress tells.
    fn place(_reader: &Self::Reader) -> Option<String> {
        None
    }

    /// Where its next record is, such as an offset, for a checkpoint. By default a restarted job reads the
    /// split from its start, and drops as many records as it has had.
    fn position(_reader: &Self::Reader) -> Option<u64> {
        None
    }

    /// Has a split that has just been opened go on from a [`position`](Self::position).
    ///
    /// # Errors
    /// If it no longer has that position.
    fn seek(_reader: &mut Self::Reader, _position: u64) -> Result<()> {
        Err(Error::new(ErrorKind::Usage, "splits that have a `position` need `seek` too"))
    }

    /// Whether even its [live](Extent::Live) splits have positions. If not, a job that has any cannot have checkpoints.
    const HAS_LIVE_POSITIONS: bool = false;

    /// Has the reader give several lines as one record.
    #[doc(hidden)]
    fn join_lines(_reader: &mut Self::Reader) {}

    /// Whether one task can cut a split into blocks, for others to parse.
    #[doc(hidden)]
    fn has_blocks(&self) -> bool {
        false
    }

    /// Fills `block` with whole records of a little over `size` bytes, or leaves it empty for now.
    #[doc(hidden)]
    fn cut_block(_reader: &mut Self::Reader, _size: usize, _block: &mut Block) -> Result<Step> {
        Ok(Step::Done)
    }

    /// Has a reader of the same split read `block` next, as if it were all that is left.
    #[doc(hidden)]
    fn take_block(_reader: &mut Self::Reader, _block: Block) -> Result<()> {
        Ok(())
    }
}

/// A record of `S`, as a function gets it. For a format it is [`Format::Record`](crate::files::Format::Record).
pub type RecordOf<'a, S> = <<S as Splits>::Item as Lend<'a>>::Lent;

/// How much a split holds, which decides who reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Extent {
    /// So many bytes, or another measure that all splits share. Each task gets an equal run.
    Size(u64),
    /// It may pause, or never end. Such splits are dealt in turn, and a task reads its own by turns,
    /// after the others.
    Live,
    /// The same, but only rank 0 can read it, as it is with stdin.
    LiveOnRoot,
}

impl Extent {
    pub(super) fn size(self) -> Option<u64> {
        if let Self::Size(size) = self { Some(size) } else { None }
    }
}

/// Whole records of a split, as its bytes.
#[doc(hidden)]
#[derive(Default, Record)]
pub struct Block {
    pub(super) split: usize,
    pub(super) offset: u64,
    pub(super) lines: Option<LineCounter>,
    pub(super) bytes: Vec<u8>,
}

/// Some bytes of a file, or all of a pipe.
#[derive(Clone)]
pub struct FileRange {
    /// The file.
    pub file: Rc<InputFile>,
    /// Its bytes, which are `0..0` for a pipe.
    pub bytes: Range<u64>,
}

/// What [`Splits::list`] is given.
pub struct Listing<'a> {
    pub(super) net: &'a Network,
    pub(super) tasks: &'a Tasks,
    pub(super) files: Vec<Rc<InputFile>>,
    pub(in crate::files) options: &'a Options,
    pub(super) may_cut: bool,
}

impl Listing<'_> {
    /// The ranks that list it together.
    pub fn net(&self) -> &Network {
        self.net
    }

    /// The tasks that will read it.
    pub fn tasks(&self) -> &Tasks {
        self.tasks
    }

    /// The files and pipes of the source's paths, on which all ranks agree.
    pub fn files(&self) -> &[Rc<InputFile>] {
        &self.files
    }

    /// The files, cut so that every task gets as many bytes, as far as `can_cut` allows. They stay whole
    /// if their records get an event time.
    pub fn ranges(&self, can_cut: impl Fn(&InputFile) -> bool) -> Vec<(FileRange, Extent)> {
        let sizes = self.files.iter().map(|file| file.size().unwrap_or(0));
        let (runs, mut ranges) = (Runs::new(sizes.clone().sum(), self.tasks.len()), Vec::new());
        for (file, place) in self.files.iter().zip(end_to_end(sizes)) {
            let mut add = |bytes: Range<u64>| {
                let extent =
                    file.size().map_or(Extent::LiveOnRoot, |_| Extent::Size(bytes.end - bytes.start));
                ranges.push((FileRange { file: file.clone(), bytes }, extent));
            };
            if runs.owners(&place).len() > 1 && self.may_cut && can_cut(file) {
                runs.cut(place).for_each(add);
            } else {
                add(0..place.end - place.start);
            }
        }
        ranges
    }

    /// The task that reads each split.
    pub(super) fn owners(&self, extents: &[Extent]) -> Result<Vec<TaskId>> {
        let (tasks, sizes) = (self.tasks, extents.iter().map(|extent| extent.size().unwrap_or(0)));
        let runs = Runs::new(sizes.clone().sum(), tasks.len());
        let mut anywhere = tasks.iter().cycle();
        let mut on_root =
            tasks.iter().filter(|&task| self.net.world_rank(tasks.rank_of(task)) == Rank::ROOT).cycle();
        let owner = |(extent, place): (&Extent, Range<u64>)| match extent {
            Extent::Size(size) => Some(tasks.as_slice()[runs.owner(place.start + size / 2)]),
            Extent::Live => anywhere.next(),
            Extent::LiveOnRoot => on_root.next(),
        };
        extents.iter().zip(end_to_end(sizes)).map(owner).collect::<Option<_>>().ok_or_else(|| {
            let pipe = self.files.iter().find(|file| file.size().is_none());
            let name = pipe.map_or("a live split".to_owned(), ToString::to_string);
            Error::new(
                ErrorKind::Usage,
                format!("only rank 0 can read {name}, so the source needs a task there"),
            )
        })
    }
}
