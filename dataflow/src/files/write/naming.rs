//! What an output is: how it is laid out, and what its name says.

use std::path::Path;

use crate::files::{Compression, OutputName};

const PART: &str = "part-";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Arrangement {
    File,
    Stdout,
    Parts,
    /// Parts, in a folder for each key.
    Partitions,
    /// Parts that are published one by one.
    Rolling,
}

impl Arrangement {
    pub(super) fn is_folder(self) -> bool {
        matches!(self, Self::Parts | Self::Partitions | Self::Rolling)
    }
}

#[derive(Clone)]
pub(super) struct Naming {
    /// The one in the output's name.
    extension: String,
    pub(super) compression: Option<Compression>,
    /// That of a part, with its compression's.
    part_extension: String,
}

impl Naming {
    /// For a format whose extension is `own`. `chosen` is what the program has said of packing.
    pub(super) fn of(path: &Path, own: &str, chosen: Option<Option<Compression>>) -> Result<Self, String> {
        // A format whose extension is a compression's packs its own bytes.
        let named = Compression::of(path)
            .filter(|&named| Compression::of(Path::new("a").with_extension(own)) != Some(named));
        let compression = chosen.unwrap_or(named);
        if let Some((named, chosen)) = named.zip(compression).filter(|(named, chosen)| named != chosen) {
            return Err(format!("its name says {}, but the sink packs with {}", named.name(), chosen.name()));
        }
        let inner = if named.is_some() { path.with_extension("") } else { path.to_owned() };
        let extension = inner.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let own = if (own, &*extension) == ("csv", "tsv") { "tsv" } else { own };
        let part_extension = compression.map_or(own.to_owned(), |it| format!("{own}.{}", it.extensions()[0]));
        Ok(Self { extension, compression, part_extension })
    }

    pub(super) fn for_format(&self) -> OutputName<'_> {
        OutputName { extension: &self.extension, compression: self.compression, key: None }
    }

    /// All have as many digits, so that they sort in the order of their tasks.
    pub(super) fn part(&self, position: usize, parts: usize) -> String {
        let digits = (parts.ilog10() as usize + 1).max(5);
        format!("{PART}{position:0digits$}.{}", self.part_extension)
    }

    /// The file with that number of a rolling sink's task.
    pub(super) fn rolled(&self, number: u64, position: usize) -> String {
        format!("{PART}{number:08}-{position:05}.{}", self.part_extension)
    }
}

pub(super) fn rolled_number(name: &str) -> Option<u64> {
    let (number, task) = name.strip_prefix(PART)?.split('.').next()?.split_once('-')?;
    task.parse::<u32>().ok().and(number.parse().ok())
}

pub(super) fn is_part(name: &str) -> bool {
    name.strip_prefix(PART)
        .and_then(|name| name.split('.').next())
        .is_some_and(|number| number.parse::<u32>().is_ok())
}
