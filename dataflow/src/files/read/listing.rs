//! Which files a source has, and that every rank sees the same.

use std::cell::Cell;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::rc::Rc;

use super::runs::{Runs, end_to_end};
use super::walk::walk;
use crate::files::InputFile;
use crate::{Context, Error, ErrorKind, Network, Rank, Result, Tasks};

/// Up to so many files, every rank lists them all. Of more, each looks only at those that it reads.
const FEW_FILES: usize = 256;
/// Enough of a file to tell its kind, and to unpack its first bytes.
const HEAD: usize = 512;

/// Rank 0's files, once the others have found the same.
#[track_caller]
pub(super) fn agree_on(net: &Network, tasks: &Tasks, paths: &[PathBuf]) -> Result<Vec<Rc<InputFile>>> {
    let mut files = if net.is_root() { walk(paths, false)? } else { Vec::new() };
    let shared = Vec::from_iter(
        readers(&files, tasks).enumerate().filter(|(_, tasks)| tasks.len() > 1).map(|it| it.0),
    );
    for &at in &shared {
        let head = files[at].stored().and_then(|stored| stored.bytes_at(0, HEAD));
        files[at].listed.head = head.with_context(|| files[at].cannot_read())?;
    }
    let own = || (paths.to_vec(), Vec::from_iter(files.iter().map(|file| file.listed.clone())));
    let (roots_paths, listed) = net.broadcast(Rank::ROOT, net.is_root().then(own))?;
    if !net.is_root() {
        files.extend(listed.into_iter().map(|listed| InputFile { listed, stamp: Cell::new(None) }));
        compare(net, tasks, paths, paths == roots_paths, &files)?;
    }
    if net.has_own_process() && files.iter().any(InputFile::is_stdin) {
        leave_stdin_to_root(net)?;
    }
    net.barrier()?;
    // The others looked between rank 0's two looks, so if those agree, all saw the same version.
    for &at in &shared {
        files[at].stored().with_context(|| files[at].cannot_read())?;
    }
    Ok(files.into_iter().map(Rc::new).collect())
}

/// For each file, the tasks that may read some of it.
fn readers<'a>(files: &'a [InputFile], tasks: &'a Tasks) -> impl Iterator<Item = &'a [crate::TaskId]> {
    let sizes = files.iter().map(|file| file.size().unwrap_or(0));
    let runs = Runs::new(sizes.clone().sum(), tasks.len());
    end_to_end(sizes).map(move |bytes| &tasks.as_slice()[runs.owners(&bytes)])
}

/// `srun` sends stdin to every rank, and stalls unless all read it. Other launchers send it to the first.
fn leave_stdin_to_root(net: &Network) -> Result<()> {
    if net.world_rank(Rank::ROOT) != Rank::ROOT || net.ranks() < net.world().ranks() {
        return Err(Error::new(
            ErrorKind::Usage,
            "under a launcher only the whole job can read stdin, and not a group",
        ));
    }
    if !net.is_root() && !io::stdin().is_terminal() {
        std::thread::Builder::new().spawn(|| io::copy(&mut io::stdin(), &mut io::sink()))?;
    }
    Ok(())
}

/// Gives rank 0's files this rank's stamps, if it finds them too.
fn compare(
    net: &Network,
    tasks: &Tasks,
    paths: &[PathBuf],
    has_roots_paths: bool,
    files: &[InputFile],
) -> Result<()> {
    let is_whole = files.len() <= FEW_FILES || !has_roots_paths;
    let (mut roots, mut pipes) = (Vec::new(), Vec::new());
    for (file, readers) in files.iter().zip(readers(files, tasks)) {
        if file.size().is_none() {
            pipes.push(file.path());
        } else if is_whole || readers.iter().any(|&task| tasks.is_local(task)) {
            roots.push(file);
        }
    }
    let opens = net.hosts().len() > 1;
    let ours = if is_whole {
        walk(paths.iter().filter(|path| !pipes.contains(&path.as_path())), opens)?
    } else {
        walk(roots.iter().map(|file| file.path()), opens)?
    };
    let show = |file: Option<&InputFile>| match file.map(|file| (file, file.size())) {
        Some((file, Some(size))) => format!("{file} with {size} bytes"),
        Some((file, None)) => format!("the pipe {file}"),
        None => "no more files".to_owned(),
    };
    for at in 0..ours.len().max(roots.len()) {
        match (ours.get(at), roots.get(at).copied()) {
            (Some(own), Some(root)) if (own.path(), own.size()) == (root.path(), root.size()) => {
                root.stamp.set(own.stamp.get())
            }
            (own, root) => {
                let (rank, own, root) = (net.rank(), show(own), show(root));
                let message = format!(
                    "rank {rank} sees {own} where rank 0 sees {root}; every rank must see the same input, and \
                     nothing may be writing to it"
                );
                return Err(Error::new(ErrorKind::Mismatch, message));
            }
        }
    }
    Ok(())
}
