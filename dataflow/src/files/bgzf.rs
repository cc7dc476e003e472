//! BGZF: gzip in small members that give their sizes, so that reading can start at any of them.

use std::io::{self, Write};

use flate2::{Compression, GzBuilder};

use super::stamp::Stored;

pub(super) const HEADER: usize = 18;
const START: &[u8] = b"\x1f\x8b\x08\x04";
/// The extra field, with its own size before it. The member's size follows.
const EXTRA: &[u8] = b"\x06\0BC\x02\0";
const LARGEST_MEMBER: usize = 1 << 16;
/// So many bytes fit in a member even if they do not shrink.
const MOST_CONTENT: usize = 0xff00;
/// The empty member that says that a file is whole.
pub(super) const END: &[u8] = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0\x1b\0\x03\0\0\0\0\0\0\0\0\0";

/// The size of the member that starts with `head`.
pub(super) fn member_size(head: &[u8]) -> Option<usize> {
    let head = head
        .first_chunk::<HEADER>()
        .filter(|head| head.starts_with(START) && head[10..].starts_with(EXTRA))?;
    Some(usize::from(u16::from_le_bytes([head[16], head[17]])) + 1).filter(|&size| size >= END.len())
}

/// Where the first member from `offset` on starts, or else the file's end.
pub(super) fn next_member(stored: &Stored, offset: u64) -> io::Result<u64> {
    for start in (offset..stored.stamp.size).step_by(LARGEST_MEMBER) {
        let bytes = stored.bytes_at(start, 2 * LARGEST_MEMBER + HEADER)?;
        let is_followed =
            |end: usize| end == bytes.len() || bytes.get(end..).is_some_and(|it| it.starts_with(&START[..3]));
        let is_member = |&at: &usize| member_size(&bytes[at..]).is_some_and(|size| is_followed(at + size));
        let mut candidates = memchr::memmem::find_iter(&bytes, START).take_while(|&at| at < LARGEST_MEMBER);
        if let Some(at) = candidates.find(is_member) {
            return Ok(start + at as u64);
        }
    }
    Ok(stored.stamp.size)
}

/// Where the member starts that holds the unpacked byte `position`, or else the file's end.
pub(super) fn member_with(stored: &Stored, mut position: u64) -> io::Result<u64> {
    let mut start = 0;
    while let Some(size) = member_size(&stored.bytes_at(start, HEADER)?) {
        let end = start + size as u64;
        let content = stored.bytes_at(end - 4, 4)?.try_into().map_or(0, u32::from_le_bytes);
        let Some(rest) = position.checked_sub(content.into()) else { return Ok(start) };
        (start, position) = (end, rest);
    }
    Ok(stored.stamp.size)
}

/// A file that is cut off between two members is good gzip, and only lacks the empty one.
pub(super) fn check_end(stored: &Stored) -> io::Result<()> {
    let tail = stored.bytes_at(stored.stamp.size.saturating_sub(LARGEST_MEMBER as u64), LARGEST_MEMBER)?;
    let is_last = |at: usize| member_size(&tail[at..]) == Some(tail.len() - at);
    if !tail.ends_with(&[0; 4]) && memchr::memmem::find_iter(&tail, START).any(is_last) {
        return Err(io::Error::other(
            "the BGZF data has no end mark, so it is cut off; copy or download it again",
        ));
    }
    Ok(())
}

pub(super) fn pack(bytes: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    /// Nearly the ratio of gzip's default, at twice its speed.
    const LEVEL: u32 = 4;
    for content in bytes.chunks(MOST_CONTENT) {
        let start = out.len();
        let mut encoder =
            GzBuilder::new().extra([&EXTRA[2..], &[0; 2]].concat()).write(&mut *out, Compression::new(LEVEL));
        encoder.write_all(content)?;
        encoder.finish()?;
        let size = u16::try_from(out.len() - start - 1).map_err(io::Error::other)?;
        out[start + HEADER - 2..start + HEADER].copy_from_slice(&size.to_le_bytes());
    }
    Ok(())
}
