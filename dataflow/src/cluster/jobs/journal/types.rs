//! What a journal needs of the types of its jobs and results, which it otherwise sees only as bytes.

use xxhash_rust::xxh3::xxh3_64;

use crate::codec::{Serde, decode, encode, item};
use crate::{Record, Result};

#[derive(Clone, Copy)]
pub(super) struct Types {
    pub(super) hash_input: fn(&[u8]) -> Result<u64>,
    /// Whether a stored result is all that its type now holds, and no more.
    pub(super) fits_result: fn(&[u8]) -> bool,
    /// Version 1 had `serde` values in `postcard`.
    pub(super) hash_input_as_version_1: fn(&[u8]) -> Result<u64>,
    pub(super) result_from_version_1: fn(&[u8]) -> Result<Vec<u8>>,
}

impl Types {
    pub(super) fn of<J: Record, R: Record>() -> Self {
        Self {
            hash_input: |input| Ok(hash_input::<J>(input)),
            fits_result: fits::<R>,
            hash_input_as_version_1: |input| {
                let input = decode::<J>(input)?;
                Serde::as_postcard(|| encode::<J>(item(&input))).map(|bytes| xxh3_64(&bytes))
            },
            result_from_version_1: |result| encode::<R>(item(&Serde::as_postcard(|| decode::<R>(result))?)),
        }
    }
}

/// Equal inputs have one hash, whatever the order of their maps.
fn hash_input<J: Record>(input: &[u8]) -> u64 {
    if J::is_canonical() {
        return xxh3_64(input);
    }
    // An input that cannot be a key is still an input. At worst it is taken for another, and refused.
    let mut key = input.to_vec();
    xxh3_64(if J::canonicalize(&mut key).is_ok() { &key } else { input })
}

/// A shape ends at a field that is no record. But a `serde` value has the names of its fields, so
/// one of another shape does not come back the same.
fn fits<R: Record>(stored: &[u8]) -> bool {
    // The order of a map's entries may change, so the bytes are only counted.
    let count = |bytes: &[u8]| {
        let mut counts = [0_u32; 256];
        bytes.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
        counts
    };
    let again = || encode::<R>(item(&decode::<R>(stored)?));
    R::is_canonical() || again().is_ok_and(|again| again == stored || count(&again) == count(stored))
}
