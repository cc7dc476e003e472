//! From the paths and globs that a program names to the files that they stand for.

use std::cell::Cell;
use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use glob::Pattern;

use crate::files::input_file::{Listed, STDIN};
use crate::files::stamp::Stamp;
use crate::files::{InputFile, LOST_AND_FOUND, UNFINISHED};
use crate::{Context, Error, Result};

/// What desktops leave beside people's files.
const DESKTOP_FILES: [&str; 2] = ["Thumbs.db", "desktop.ini"];
/// The folders of tables whose files are not all part of them.
const TABLE_LOGS: [(&str, &str); 2] = [("_delta_log", "Delta Lake"), (".hoodie", "Hudi")];

/// The files and pipes of `paths`. Until it `opens` a file, NFS may give a stamp from before another
/// host wrote to it.
pub(super) fn walk(paths: impl IntoIterator<Item = impl AsRef<Path>>, opens: bool) -> Result<Vec<InputFile>> {
    Walk { found: Vec::new(), opens, may_vanish: false, named: 0 }.through(paths)
}

/// The same, for files that come and go. It leaves out what is not there, and pipes.
pub(super) fn walk_what_is_there(paths: &[PathBuf]) -> Result<Vec<InputFile>> {
    Walk { found: Vec::new(), opens: false, may_vanish: true, named: 0 }.through(paths)
}

pub(super) fn is_glob(path: &Path) -> bool {
    literal_components(path).is_some()
}

fn is_pattern(name: &OsStr) -> bool {
    name.as_bytes().iter().any(|byte| b"*?[".contains(byte))
}

/// The file or the folder that has all that `path` stands for.
pub(crate) fn root_of(path: &Path) -> PathBuf {
    path.iter().take(literal_components(path).unwrap_or(usize::MAX)).collect()
}

/// How many components of a glob come before its first pattern.
fn literal_components(path: &Path) -> Option<usize> {
    path.iter().position(is_pattern).filter(|_| fs::symlink_metadata(path).is_err())
}

struct Walk {
    found: Vec<InputFile>,
    may_vanish: bool,
    opens: bool,
    /// How many components the program gave of the path in hand.
    named: usize,
}

impl Walk {
    fn through(mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Vec<InputFile>> {
        for path in paths {
            let path = path.as_ref();
            match literal_components(path) {
                Some(literal) => self.add_glob(path, literal)?,
                None => {
                    self.named = path.iter().count();
                    self.add(path.to_owned(), !self.may_vanish)?;
                }
            }
        }
        Ok(self.found)
    }

    fn add(&mut self, path: PathBuf, may_be_pipe: bool) -> Result<()> {
        let is_gone = |error: &Error| {
            error.downcast_ref().map(std::io::Error::kind) == Some(std::io::ErrorKind::NotFound)
        };
        self.add_present(path, may_be_pipe)
            .or_else(|error| if self.may_vanish && is_gone(&error) { Ok(()) } else { Err(error) })
    }

    fn add_present(&mut self, path: PathBuf, may_be_pipe: bool) -> Result<()> {
        let fresh = |found: fs::Metadata| {
            if self.opens && found.is_file() { File::open(&path)?.metadata() } else { Ok(found) }
        };
        let look = || fs::metadata(&path).and_then(fresh).with_context(|| cannot_read(&path));
        let stamp = match (path.as_os_str() != STDIN).then(look).transpose()? {
            Some(found) if found.is_dir() => {
                return visible_in(&path)?.into_iter().try_for_each(|name| self.add(path.join(name), false));
            }
            found => found.filter(fs::Metadata::is_file).as_ref().map(Stamp::of),
        };
        if stamp.is_some() || may_be_pipe {
            let listed = Listed { path, named: self.named, size: stamp.map(|it| it.size), head: Vec::new() };
            self.found.push(InputFile { listed, stamp: Cell::new(stamp) });
        }
        Ok(())
    }

    /// Its first `literal` components have no pattern.
    fn add_glob(&mut self, glob: &Path, literal: usize) -> Result<()> {
        let (start, patterns) = (self.found.len(), Vec::from_iter(glob.iter().skip(literal)));
        self.named = literal;
        self.add_matches(glob.iter().take(literal).collect(), &patterns)
            .with_context(|| cannot_read(glob))?;
        // With `**`, a file may match in several ways.
        let (mut matches, mut seen) = (self.found.split_off(start), HashSet::new());
        matches.retain(|file| seen.insert(file.path().to_owned()));
        matches.sort_by_cached_key(|file| Vec::from_iter(file.path().iter().map(by_numbers)));
        if matches.is_empty() && !self.may_vanish {
            return Err(Error::msg(format_args!("{}: no file matches", cannot_read(glob))));
        }
        self.found.extend(matches);
        Ok(())
    }

    fn add_matches(&mut self, path: PathBuf, patterns: &[&OsStr]) -> Result<()> {
        let folder = if path.as_os_str().is_empty() { Path::new(".") } else { &path };
        let Some((&first, rest)) = patterns.split_first() else {
            return if folder.exists() { self.add(folder.to_owned(), false) } else { Ok(()) };
        };
        let text = first.to_string_lossy();
        if !is_pattern(first) || (first != "**" && path.join(first).exists()) {
            return self.add_matches(path.join(first), rest);
        } else if !folder.is_dir() {
            return Ok(());
        }
        let names = if text.starts_with(['.', '_']) { names_in(folder)? } else { visible_in(folder)? };
        if first == "**" {
            self.add_matches(path.clone(), rest)?;
            let mut folders = names
                .iter()
                .map(|name| path.join(name))
                .filter(|inner| inner.is_dir() && !inner.is_symlink());
            return folders.try_for_each(|inner| self.add_matches(inner, patterns));
        }
        let pattern = Pattern::new(&text)?;
        let mut matches = names.iter().filter(|name| pattern.matches(&name.to_string_lossy()));
        matches.try_for_each(|name| self.add_matches(path.join(name), rest))
    }
}

fn names_in(folder: &Path) -> Result<Vec<OsString>> {
    crate::files::names_in(folder).with_context(|| cannot_read(folder))
}

/// The names that hold data, in their order.
fn visible_in(folder: &Path) -> Result<Vec<OsString>> {
    let mut names = names_in(folder)?;
    let has = |wanted: &str| names.iter().any(|name| name == wanted);
    let refusal = match TABLE_LOGS.iter().find(|(log, _)| has(log)) {
        _ if has(UNFINISHED) => Some(format!(
            "it holds {UNFINISHED}, so a job is moving parts into it, or was killed while it did; write it again"
        )),
        log => log.map(|(_, kind)| {
            format!("it is a {kind} table, whose files hold deleted rows too; export it as Parquet")
        }),
    };
    if let Some(refusal) = refusal {
        return Err(Error::msg(format_args!("{}: {refusal}", cannot_read(folder))));
    }
    names.retain(|name| !is_litter(name));
    // Hadoop and its kin start their markers with `_`. A person's `_notes.txt` is like its neighbours.
    let is_marker = |name: &OsStr| name.as_bytes().starts_with(b"_") && !name.as_bytes().contains(&b'=');
    let extension = |name: &OsStr| Path::new(name).extension().map(OsStr::to_owned);
    let usual: HashSet<_> =
        names.iter().filter(|name| !is_marker(name)).map(|name| extension(name)).collect();
    names.retain(|name| {
        !is_marker(name) || extension(name).is_some_and(|own| usual.is_empty() || usual.contains(&Some(own)))
    });
    names.sort_by_cached_key(|name| by_numbers(name));
    Ok(names)
}

fn is_litter(name: &OsStr) -> bool {
    let bytes = name.as_bytes();
    bytes.starts_with(b".")
        || bytes.starts_with(b"~$")
        || bytes.ends_with(b"_$folder$")
        || name == LOST_AND_FOUND
        || DESKTOP_FILES.iter().any(|litter| name == *litter)
}

/// A key by which `2` comes before `10`.
fn by_numbers(name: &OsStr) -> Vec<u8> {
    let mut key = Vec::new();
    for run in name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            let digits = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
            key.extend([b'0', digits.len() as u8].iter().chain(digits));
        } else {
            key.extend(run);
        }
    }
    key.push(0);
    key.extend(name.as_bytes());
    key
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}
