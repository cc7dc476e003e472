//! Output in a folder for each key.
//!
//! A task may have any number of keys, so it keeps one draft for them all: a log of runs of bytes,
//! each after the name of its folder. The commit deals the runs to their files.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::hash::Hash;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;
use std::rc::Rc;

use hashbrown::HashMap;
use serde::Serialize;
use serde_json::Value;

use super::disk;
use crate::files::{Compression, FolderKey, OutputFormat, OutputName, Section};
use crate::{Error, Network, Result};

/// What most file systems allow.
const LONGEST_NAME: usize = 255;

/// The format of [`Sink::partitioned`](super::Sink::partitioned).
pub struct Partitioned<F, K, C> {
    format: F,
    column: String,
    key: Rc<C>,
    extension: String,
    compression: Option<Compression>,
    positions: HashMap<K, usize>,
    /// In the order in which they began.
    parts: Vec<KeyPart<F>>,
    /// Unequal keys may be written alike.
    by_folder: HashMap<String, usize>,
    held: usize,
}

/// One task's file in one folder.
struct KeyPart<F> {
    folder: String,
    format: F,
    buffer: Vec<u8>,
    /// The size of its header, once that is in the log.
    header: Option<u64>,
}

impl<F: Clone, K, C> Clone for Partitioned<F, K, C> {
    fn clone(&self) -> Self {
        let fresh = Self::new(self.format.clone(), self.column.clone(), self.key.clone());
        Self { extension: self.extension.clone(), compression: self.compression, ..fresh }
    }
}

impl<F, K, C> Partitioned<F, K, C> {
    pub(super) fn new(format: F, column: String, key: Rc<C>) -> Self {
        let (positions, by_folder) = Default::default();
        Self {
            format,
            column,
            key,
            extension: String::new(),
            compression: None,
            positions,
            parts: Vec::new(),
            by_folder,
            held: 0,
        }
    }
}

impl<F: OutputFormat, K: Serialize, C> Partitioned<F, K, C> {
    #[cold]
    fn part_for(&mut self, key: &K) -> Result<usize> {
        let value = match serde_json::to_value(key)? {
            Value::Null => None,
            Value::String(text) => Some(text),
            value @ (Value::Bool(_) | Value::Number(_)) => Some(value.to_string()),
            value => {
                return Err(Error::msg(format_args!(
                    "the key {value} cannot name a folder; make it text or a number"
                )));
            }
        };
        let key = FolderKey { column: self.column.clone(), value, is_named: false };
        let folder = key.to_string();
        if let Some(&position) = self.by_folder.get(&folder) {
            return Ok(position);
        } else if folder.len() > LONGEST_NAME {
            return Err(Error::msg(format_args!(
                "the folder {folder:.60}… would have a name of more than {LONGEST_NAME} bytes"
            )));
        }
        let mut format = self.format.clone();
        format.prepare(&OutputName {
            extension: &self.extension,
            compression: self.compression,
            key: Some(&key),
        })?;
        self.by_folder.insert(folder.clone(), self.parts.len());
        self.parts.push(KeyPart { folder, format, buffer: Vec::new(), header: None });
        Ok(self.parts.len() - 1)
    }
}

impl<F: OutputFormat> KeyPart<F> {
    fn log(&mut self, compression: Option<Compression>, is_last: bool, out: &mut Vec<u8>) -> Result<()> {
        let mut bytes = std::mem::take(&mut self.buffer);
        let summary = if is_last {
            Some(self.format.finish(&mut bytes)?)
        } else {
            self.format.release(&mut bytes).map(|()| None)?
        };
        // Its only records may have been refused.
        if bytes.is_empty() && (self.header.is_none() || !is_last) {
            return Ok(());
        }
        if self.header.is_none() {
            let header = self.format.file_header();
            self.header = Some(header.len() as u64);
            bytes.splice(..0, header);
            F::check_start(&bytes[..bytes.len().min(super::part::HEAD)])?;
        }
        if let Some((summary, start)) = summary.zip(self.header) {
            bytes.extend(F::file_footer(&[Section { start, summary }])?);
        }
        if let Some(compression) = compression {
            let plain = std::mem::take(&mut bytes);
            compression.pack(&plain, &mut bytes)?;
            if is_last {
                compression.end(false, &mut bytes)?;
            }
        }
        out.extend(format!("{} {}\n", bytes.len(), self.folder).bytes().chain(bytes));
        Ok(())
    }
}

impl<F: OutputFormat, K: Serialize + Hash + Eq, C: Fn(&F::Item) -> K> OutputFormat for Partitioned<F, K, C> {
    type Item = F::Item;
    const EXTENSION: &'static str = F::EXTENSION;

    fn prepare(&mut self, output: &OutputName<'_>) -> Result<()> {
        (self.extension, self.compression) = (output.extension.to_owned(), output.compression);
        self.format.clone().prepare(output)
    }

    #[inline]
    fn write(&mut self, record: &F::Item, _: &mut Vec<u8>) -> Result<()> {
        let key = (self.key)(record);
        let position = match self.positions.get(&key) {
            Some(&position) => position,
            None => self.part_for(&key).inspect(|&position| _ = self.positions.insert(key, position))?,
        };
        let KeyPart { format, buffer, .. } = &mut self.parts[position];
        let (whole, before) = (buffer.len(), buffer.capacity() + format.held());
        let written = format.write(record, buffer).inspect_err(|_| buffer.truncate(whole));
        self.held = (self.held + buffer.capacity() + format.held()).saturating_sub(before);
        written
    }

    fn held(&self) -> usize {
        self.held
    }

    fn release(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.held = 0;
        self.parts.iter_mut().try_for_each(|part| part.log(self.compression, false, out))
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<Vec<u8>> {
        self.parts
            .drain(..)
            .try_for_each(|mut part| part.log(self.compression, true, out))
            .map(|()| Vec::new())
    }

    fn check(&self) -> Result<()> {
        if self.column.is_empty() {
            Err(Error::msg("the key's column has no name"))
        } else {
            self.format.check()
        }
    }
}

/// Adds each run of `log` to the file `name` in its folder under `output`.
pub(super) fn deal(net: &Network, mut log: &File, output: &Path, name: &str) -> Result<()> {
    log.rewind()?;
    let (mut log, mut folders, mut line) = (BufReader::new(log), BTreeSet::new(), String::new());
    while log.read_line(&mut line)? > 0 {
        let (size, folder) =
            line.trim_end_matches('\n').split_once(' ').ok_or_else(|| Error::msg("its draft is damaged"))?;
        let (size, folder) = (size.parse()?, output.join(folder));
        if folders.insert(folder.clone()) {
            fs::create_dir_all(&folder)?;
        }
        let mut file = File::options().create(true).append(true).open(folder.join(name))?;
        match io::copy(&mut log.by_ref().take(size), &mut file)? {
            copied if copied == size => disk::close(file)?,
            copied => return Err(disk::wrong_size(copied, size).into()),
        }
        line.clear();
        net.progress()?;
    }
    for folder in folders {
        disk::seal(File::options().append(true).open(folder.join(name))?)?;
        disk::sync_folder(&folder)?;
        net.progress()?;
    }
    Ok(())
}
