//! What keyed operations ask of an encoded value. Its tags tell them, with no need of its type.

use std::ops::Range;

use super::decoder::DEEPEST;
use super::token::{Fault, Tag, Tokens};
use crate::codec::Record;

/// Gives floats one spelling, and sorts maps and sets.
pub(super) fn canonicalize(bytes: &mut [u8]) -> Result<(), Fault> {
    canonicalize_at(bytes, 0, 0).map(drop)
}

/// Does so for the value at `start`, and returns where that ends.
fn canonicalize_at(bytes: &mut [u8], start: usize, depth: usize) -> Result<usize, Fault> {
    if depth > DEEPEST {
        return Err(Fault::new(format_args!("as a key it may nest {DEEPEST} deep")));
    }
    let mut tokens = Tokens(&bytes[start..]);
    let tag = tokens.pass()?;
    let mut end = bytes.len() - tokens.0.len();
    match tag {
        Tag::F32 => f32::canonicalize(&mut bytes[start + 1..end]).map_err(Fault::new)?,
        Tag::F64 => f64::canonicalize(&mut bytes[start + 1..end]).map_err(Fault::new)?,
        Tag::Some | Tag::Variant => return canonicalize_at(bytes, end, depth + 1),
        _ if tag.opens() => {
            let mut entries = Vec::new();
            while bytes.get(end) != Some(&(Tag::End as u8)) {
                let key = end..canonicalize_at(bytes, end, depth + 1)?;
                end = if tag == Tag::Map { canonicalize_at(bytes, key.end, depth + 1)? } else { key.end };
                entries.extend(matches!(tag, Tag::Map | Tag::Set).then_some((key, end)));
            }
            sort(bytes, entries);
            end += 1;
        }
        _ => {}
    }
    Ok(end)
}

/// Sorts entries that lie end to end, each given as its key and its end.
fn sort(bytes: &mut [u8], mut entries: Vec<(Range<usize>, usize)>) {
    let [(Range { start, .. }, _), .., (_, end)] = entries[..] else { return };
    entries.sort_by_key(|(key, _)| &bytes[key.clone()]);
    let mut sorted = Vec::with_capacity(end - start);
    entries.into_iter().for_each(|(key, end)| sorted.extend_from_slice(&bytes[key.start..end]));
    bytes[start..end].copy_from_slice(&sorted);
}

/// Whether there is a `None` outside its lists, sets and maps. `is_none` says so of a skipped field,
/// by its place in `bytes`.
pub(super) fn has_none(bytes: &[u8], is_none: impl Fn(usize) -> bool) -> Result<bool, Fault> {
    let mut tokens = Tokens(bytes);
    while !tokens.0.is_empty() {
        let mut ahead = tokens;
        match ahead.pass()? {
            Tag::None => return Ok(true),
            Tag::Absent if is_none(bytes.len() - tokens.0.len()) => return Ok(true),
            // A struct with a flattened field is written as a map that does not know its length.
            Tag::Map if tokens.0[1..5] == [0; 4] => tokens = ahead,
            Tag::List | Tag::Set | Tag::Map => tokens.pass_value()?,
            _ => tokens = ahead,
        }
    }
    Ok(false)
}
