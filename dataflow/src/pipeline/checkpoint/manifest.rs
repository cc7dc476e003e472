//! The file that makes a checkpoint whole. `docs/checkpoint-format.md` describes it.

use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use super::inputs::Inputs;
use super::journal::Chapter;
use crate::codec::{decode, encode};
use crate::snapshot::Part;
use crate::{Record, Result};

const TITLE: &str = "rankflow checkpoint ";
const VERSION: &str = "1";

#[derive(Record)]
pub(super) struct Manifest {
    pub(super) id: u64,
    pub(super) parameters: String,
    /// How long the job has run.
    pub(super) time: Duration,
    pub(super) chapters: Vec<Chapter>,
    /// That of the job that was running, if one was.
    pub(super) plan: Option<String>,
    pub(super) inputs: Inputs,
    /// By the positions of the tasks.
    pub(super) parts: Vec<Part>,
    /// The names in the folder that those need.
    pub(super) needs: Vec<String>,
}

#[derive(Record)]
pub(super) enum Unusable {
    Damaged(String),
    OtherVersion(String),
}

impl Manifest {
    pub(super) fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = [format!("{TITLE}{VERSION}\n").into_bytes(), encode::<Self>(self)?].concat();
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        Ok(bytes)
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Self, Unusable> {
        let damaged = |how: &str| Unusable::Damaged(format!("its manifest {how}"));
        let whole =
            bytes.split_last_chunk().filter(|(rest, checksum)| xxh3_64(rest).to_le_bytes() == **checksum);
        let rest = whole.ok_or_else(|| damaged("has a wrong checksum"))?.0;
        let rest = rest.strip_prefix(TITLE.as_bytes()).ok_or_else(|| damaged("has no title"))?;
        let (version, body) = rest.split_at(memchr::memchr(b'\n', rest).unwrap_or(rest.len()));
        if version != VERSION.as_bytes() {
            return Err(Unusable::OtherVersion(format!("{:.20}", version.escape_ascii().to_string())));
        }
        let manifest = decode::<Self>(body.get(1..).unwrap_or_default()).ok();
        manifest.filter(|manifest| !manifest.parts.is_empty()).ok_or_else(|| damaged("cannot be decoded"))
    }
}
