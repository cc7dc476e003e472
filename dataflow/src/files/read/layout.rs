//! Which task reads which bytes.
//!
//! The files lie end to end, and each task gets an equal run of the bytes, so the tasks' records
//! in their order are the input in its order. A file that cannot be split goes to the task whose
//! run holds its middle.

use std::collections::BTreeMap;
use std::ops::Range;

use super::listing::Listed;
use super::parser::Limits;
use super::piece::{Cut, Piece};
use crate::files::agree::share;
use crate::files::{Format, Split};
use crate::{Error, ErrorKind, Network, Rank, Result, TaskId, Tasks};

/// Some bytes of a file.
struct FileRange {
    file: usize,
    range: Range<Cut>,
}

pub(super) struct Layout {
    files: Vec<Listed>,
    /// In the order of the input.
    parts: Vec<(TaskId, FileRange)>,
    limits: Limits,
    has_many_tasks: bool,
}

impl Layout {
    #[track_caller]
    pub(super) fn new<F: Format>(
        net: &Network,
        tasks: &Tasks,
        files: Vec<Listed>,
        format: &F,
        limits: Limits,
    ) -> Result<Self> {
        let parts = divide(net, tasks, &files)?;
        let mut layout = Self { files, parts, limits, has_many_tasks: tasks.len() > 1 };
        if let Split::Scan { states } = format.split() {
            layout.find_states(net, tasks, format, states)?;
        }
        Ok(layout)
    }

    pub(super) fn needs_spreading(&self) -> bool {
        self.has_many_tasks && self.files.iter().any(|file| !file.can_split && file.size != Some(0))
    }

    pub(super) fn pieces_of<F: Format>(&self, task: TaskId, format: &F) -> Vec<Piece<F>> {
        self.parts
            .iter()
            .filter(|(owner, _)| *owner == task)
            .map(|(_, part)| self.piece(part, format))
            .collect()
    }

    fn piece<F: Format>(&self, part: &FileRange, format: &F) -> Piece<F> {
        let file = &self.files[part.file];
        Piece { cuts: file.can_split.then(|| part.range.clone()), ..Piece::whole(file, format, self.limits) }
    }

    /// Each part that another follows is scanned from every state. Chaining the outcomes from the
    /// start of the file gives the true state at each cut.
    #[track_caller]
    fn find_states<F: Format>(&mut self, net: &Network, tasks: &Tasks, format: &F, states: u8) -> Result<()> {
        let mut scanned = Vec::new();
        for (at, (task, part)) in self.parts.iter().enumerate() {
            let is_followed = self.parts.get(at + 1).is_some_and(|(_, next)| next.file == part.file);
            if is_followed && tasks.is_local(*task) {
                let range = part.range.start.offset..part.range.end.offset;
                let ends = self.piece(part, format).scan(net, range, states)?;
                scanned.push((at as u64, ends));
            }
        }
        for (at, ends) in share(net, scanned)?.into_iter().collect::<BTreeMap<_, _>>() {
            let range = &mut self.parts[at as usize].1.range;
            range.end.state = ends[usize::from(range.start.state)];
            self.parts[at as usize + 1].1.range.start = range.end;
        }
        Ok(())
    }
}

fn divide(net: &Network, tasks: &Tasks, files: &[Listed]) -> Result<Vec<(TaskId, FileRange)>> {
    let run = files.iter().filter_map(|file| file.size).sum::<u64>().div_ceil(tasks.len() as u64).max(1);
    let owner = |offset: u64| tasks.as_slice()[((offset / run) as usize).min(tasks.len() - 1)];
    let mut pipe_readers =
        tasks.iter().filter(|&task| net.world_rank(tasks.rank_of(task)) == Rank::ROOT).cycle();
    let (mut parts, mut base) = (Vec::new(), 0);
    for (at, file) in files.iter().enumerate() {
        let cut = |offset| Cut { offset, state: 0 };
        let mut add =
            |task, start, end| parts.push((task, FileRange { file: at, range: cut(start)..cut(end) }));
        match file.size {
            Some(size) if file.can_split => {
                let mut start = 0;
                while start < size {
                    let end = size.min((base + start + 1).next_multiple_of(run) - base);
                    add(owner(base + start), start, end);
                    start = end;
                }
            }
            Some(size) => add(owner(base + size / 2), 0, size),
            None => add(pipe_readers.next().ok_or_else(|| no_task_for(file))?, 0, 0),
        }
        base += file.size.unwrap_or(0);
    }
    Ok(parts)
}

fn no_task_for(pipe: &Listed) -> Error {
    Error::new(ErrorKind::Usage, format!("only rank 0 can read {pipe}, so the source needs a task there"))
}
