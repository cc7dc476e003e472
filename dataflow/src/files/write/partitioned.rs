//! Output in a folder for each key.
//!
//! A task may have any number of keys, so it keeps one draft for them all: a log of runs of bytes,
//! each after the name of its folder. The commit deals the runs to their files, and ends those.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::Hash;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::Path;
use std::rc::Rc;

use hashbrown::HashMap;
use serde::Serialize;
use serde_json::Value;

use super::destination::Destination;
use crate::codec::{decode, encode};
use crate::disk;
use crate::files::{Compression, FolderKey, OutputFormat, OutputName, Section};
use crate::{Error, Network, Record, Result};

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
    /// The decisions for each folder of the formats before this one.
    decided: BTreeMap<String, Vec<u8>>,
    held: usize,
}

/// One task's file in one folder.
struct KeyPart<F> {
    folder: String,
    format: F,
    buffer: Vec<u8>,
    /// Whether the log has a run of it.
    has_begun: bool,
}

/// What comes before the packed bytes of a run in the log.
#[derive(Record)]
struct Run {
    folder: String,
    size: u64,
    /// For the first run of a format and for its last. A checkpoint needs a new format.
    header: Option<Vec<u8>>,
    summary: Option<Vec<u8>>,
}

impl<F: Clone, K, C> Clone for Partitioned<F, K, C> {
    fn clone(&self) -> Self {
        let fresh = Self::new(self.format.clone(), self.column.clone(), self.key.clone());
        Self { extension: self.extension.clone(), compression: self.compression, ..fresh }
    }
}

impl<F, K, C> Partitioned<F, K, C> {
    pub(super) fn new(format: F, column: String, key: Rc<C>) -> Self {
        let (positions, by_folder, decided) = Default::default();
        Self {
            format,
            column,
            key,
            extension: String::new(),
            compression: None,
            positions,
            parts: Vec::new(),
            by_folder,
            decided,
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
        self.decided.get(&folder).map_or(Ok(()), |decisions| format.go_on_from(decisions))?;
        self.by_folder.insert(folder.clone(), self.parts.len());
        self.parts.push(KeyPart { folder, format, buffer: Vec::new(), has_begun: false });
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
        if bytes.is_empty() && (!self.has_begun || !is_last) {
            return Ok(());
        }
        let header = (!std::mem::replace(&mut self.has_begun, true)).then(|| self.format.file_header());
        if let Some(header) = &header {
            F::check_start(&Vec::from_iter(header.iter().chain(&bytes).copied().take(super::part::HEAD)))?;
        }
        let bytes = packed(compression, bytes)?;
        let run =
            encode::<Run>(&Run { folder: self.folder.clone(), size: bytes.len() as u64, header, summary })?;
        out.extend((run.len() as u64).to_le_bytes().into_iter().chain(run).chain(bytes));
        Ok(())
    }
}

fn packed(compression: Option<Compression>, bytes: Vec<u8>) -> Result<Vec<u8>> {
    let Some(compression) = compression.filter(|_| !bytes.is_empty()) else { return Ok(bytes) };
    let mut packed = Vec::new();
    compression.pack(&bytes, &mut packed).map(|()| packed).map_err(Error::from)
}

impl<F: OutputFormat, K: Serialize + Hash + Eq, C: Fn(&F::Item) -> K> OutputFormat for Partitioned<F, K, C> {
    type Item = F::Item;
    const EXTENSION: &'static str = F::EXTENSION;
    // This and the footer are for the files that the log is dealt to.
    const JOINT: &'static [u8] = F::JOINT;

    fn file_footer(sections: &[Section]) -> Result<Vec<u8>> {
        F::file_footer(sections)
    }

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

    fn decisions(&self) -> Result<Vec<u8>> {
        let mut all = self.decided.clone();
        for part in &self.parts {
            all.insert(part.folder.clone(), part.format.decisions()?);
        }
        encode::<BTreeMap<String, Vec<u8>>>(&all)
    }

    fn go_on_from(&mut self, decisions: &[u8]) -> Result<()> {
        decode(decisions).map(|all| self.decided = all)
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
pub(super) fn deal(
    net: &Network,
    mut log: &File,
    output: &Path,
    name: &str,
    format: &Destination,
) -> Result<()> {
    let compression = format.naming.compression;
    let open = |folder: &str| File::options().create(true).append(true).open(output.join(folder).join(name));
    log.rewind()?;
    let (mut log, mut files) = (BufReader::new(log), BTreeMap::<String, (Vec<u8>, Vec<Section>)>::new());
    while !log.fill_buf()?.is_empty() {
        let mut length = [0; size_of::<u64>()];
        log.read_exact(&mut length)?;
        let mut run = Vec::new();
        log.by_ref().take(u64::from_le_bytes(length)).read_to_end(&mut run)?;
        let Run { folder, size, header, summary } = decode(&run)?;
        if !files.contains_key(&folder) {
            fs::create_dir_all(output.join(&folder))?;
        }
        let (mut file, (first_header, sections)) = (open(&folder)?, files.entry(folder.clone()).or_default());
        if let Some(header) = header {
            if std::mem::replace(first_header, header.clone()) != header && !sections.is_empty() {
                return Err(Error::msg(format_args!(
                    "in {folder}, the format has another header after a checkpoint"
                )));
            }
            file.write_all(&packed(
                compression,
                if sections.is_empty() { header } else { format.joint.to_vec() },
            )?)?;
            sections.push(Section { start: file.metadata()?.len(), summary: Vec::new() });
        }
        sections.last_mut().zip(summary).into_iter().for_each(|(last, summary)| last.summary = summary);
        match io::copy(&mut log.by_ref().take(size), &mut file)? {
            copied if copied == size => disk::close(file)?,
            copied => return Err(disk::wrong_size(copied, size).into()),
        }
        net.progress()?;
    }
    for (folder, (_, sections)) in files {
        let (mut file, mut end) = (open(&folder)?, packed(compression, (format.footer)(&sections)?)?);
        compression.map_or(Ok(()), |compression| compression.end(false, &mut end))?;
        file.write_all(&end).and_then(|()| disk::seal(file))?;
        disk::sync_folder(&output.join(folder))?;
        net.progress()?;
    }
    Ok(())
}
