//! What to do with a file that has appeared. It may be a new log, or another carrier of a known one.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use super::sighting::Sighting;
use super::{Followed, Follower, Former, Known, LINGER, disown};
use crate::files::read::bytes::Decoding;
use crate::files::read::shards::Change;
use crate::files::read::tail::{Carrier, Decoder, MARK, Marks, Overlap, Phase, Tail, open_as};
use crate::files::read::window::{Feed, Window};
use crate::files::signatures::{agree, compression_of};
use crate::files::{Compression, Format, block_size};
use crate::{Context, Result};

/// How many of their first bytes two files must share to be taken for one log. A header is shorter.
const COMPARED: usize = 64 << 10;

/// What a rotated file is to the logs of its family.
enum Kinship {
    /// Perhaps a copy of one that has no need of it yet.
    Undecided,
    /// It has the rest of the log with that number, which was cut.
    Continues(u32),
    /// It has all that was read of a log that has ended, which is so many bytes.
    Repeats(u64),
    New,
}

impl<F: Format> Follower<F> {
    pub(super) fn admit(
        &mut self,
        newcomers: Vec<Sighting>,
        now: Duration,
        changes: &mut Vec<(u32, Change)>,
    ) -> Result<()> {
        // Numbers go by age, as rotated logs were written. But an original must be known before its copies are judged.
        let mut newcomers = Vec::from_iter(newcomers.into_iter().zip(0..));
        newcomers.sort_by_key(|(seen, order)| (seen.version.modified, *order));
        let mut newcomers =
            Vec::from_iter(newcomers.into_iter().map(|(seen, _)| seen).zip(self.last_number + 1..));
        newcomers.sort_by_key(|(seen, _)| {
            (seen.family != seen.file.path(), Compression::of(seen.file.path()).is_some())
        });
        let mut families = BTreeMap::<PathBuf, Vec<u32>>::new();
        for (&number, followed) in self.followed.iter().filter(|_| !newcomers.is_empty()) {
            families.entry(followed.family.clone()).or_default().push(number);
        }
        for (seen, number) in newcomers {
            let (name, family) = (seen.file.cannot_read(), families.entry(seen.family.clone()).or_default());
            let change = self.take_in(seen, (number, family), now).with_context(|| name)?;
            family.extend(change.filter(|change| change.1 != Change::Grown).map(|change| change.0));
            changes.extend(change);
        }
        Ok(())
    }

    /// If it is a new log, it gets `number`. `family` has those of the logs that it may be a rotation of.
    fn take_in(
        &mut self,
        seen: Sighting,
        (number, family): (u32, &[u32]),
        now: Duration,
    ) -> Result<Option<(u32, Change)>> {
        let decoding = Decoding::of(F::CONTENT, seen.file.path(), &self.common.options)?;
        let Some(mut carrier) = Self::carrier_of(&seen, decoding)? else { return Ok(None) };
        if self.resumed.is_spent(&seen) {
            self.known.insert(seen.id, Known::Done { version: seen.version, seen: now });
            return Ok(None);
        }
        let Ok(resumed) = self.resumed.claim(&seen, &mut carrier)? else { return Ok(None) };
        if seen.is_beside && self.next_listing.is_none() && !self.resumed.has_listed {
            return Ok(self.pass_over(seen, carrier, now).map(|()| None)?);
        }
        let is_rotated = resumed.is_none() && (seen.family != seen.file.path() || carrier.decoder.is_some());
        let given =
            match if is_rotated { self.kinship(&seen, &mut carrier, family, now)? } else { Kinship::New } {
                Kinship::Undecided => return Ok(None),
                Kinship::Continues(cut) => {
                    let followed = self.followed.get_mut(&cut).expect("it is of the family");
                    (followed.version, followed.since, followed.misses) = (seen.version, now, 0);
                    let mut tail = followed.tail.borrow_mut();
                    disown(&mut self.known, tail.carrier.id, cut);
                    (tail.carrier, tail.phase) = (carrier, Phase::Growing);
                    self.known.insert(seen.id, Known::Followed(cut));
                    return Ok(Some((cut, Change::Grown)));
                }
                Kinship::Repeats(read) if carrier.bytes_at(read, 1)?.is_none_or(|more| more.is_empty()) => {
                    self.known.insert(seen.id, Known::Done { version: seen.version, seen: now });
                    return Ok(None);
                }
                Kinship::Repeats(read) => read,
                Kinship::New => 0,
            };
        let (number, given) = resumed.as_ref().map_or((number, given), |log| (log.number, log.given));
        let resumed_at = resumed.map(|log| log.marks);
        let Sighting { file, id, version, family, .. } = seen;
        let tail = Rc::new(RefCell::new(Tail::new(carrier)));
        let window = Window::new(Feed::Growing(tail.clone()), block_size(&self.common.net));
        let parser = self.common.parser_on(Rc::new(file), decoding, window);
        self.followed.insert(
            number,
            Followed { parser, tail, family, version, since: now, misses: 0, given, resumed_at },
        );
        self.known.insert(id, Known::Followed(number));
        self.last_number = self.last_number.max(number);
        self.note_handle(number);
        Ok(Some((number, Change::Appeared { is_live: true })))
    }

    /// `None` if it has moved on, or has too few bytes to tell its kind.
    fn carrier_of(seen: &Sighting, decoding: Decoding) -> Result<Option<Carrier>> {
        let Some(file) = open_as(seen.file.path(), seen.id)? else { return Ok(None) };
        let mut head = [0; MARK];
        let size = file.read_at(&mut head, 0)?;
        let head = &head[..size];
        let mut marks = Compression::ALL.iter().flat_map(|compression| compression.marks());
        if marks.any(|mark| mark.len() > size && agree(head, mark)) && !head.contains(&b'\n') {
            return Ok(None);
        }
        let decode: Decoder = Rc::new(move |file| decoding.apply(Box::new(file)));
        let decoder = decoding.changes(head).then(|| (decode, compression_of(head).is_some()));
        Ok(Some(Carrier::new(seen.file.path().to_owned(), seen.id, file, decoder)))
    }

    /// A rotation from before the job is not read, nor is it when it has been packed.
    fn pass_over(&mut self, seen: Sighting, mut carrier: Carrier, now: Duration) -> io::Result<()> {
        self.known.insert(seen.id, Known::Done { version: seen.version, seen: now });
        if carrier.decoder.is_none() {
            let (offset, size) = (seen.version.size, seen.version.size.min(MARK as u64));
            let mut bytes_at =
                |offset| carrier.bytes_at(offset, size as usize).map(Option::unwrap_or_default);
            let marks = Marks { offset, head: bytes_at(0)?, last: bytes_at(offset - size)? };
            self.remember(Former { family: seen.family, marks });
        }
        Ok(())
    }

    fn kinship(
        &mut self,
        seen: &Sighting,
        carrier: &mut Carrier,
        family: &[u32],
        now: Duration,
    ) -> io::Result<Kinship> {
        let start = carrier.bytes_at(0, COMPARED)?.unwrap_or_default();
        let (mut best, mut longest) = (Kinship::New, 0);
        if start.is_empty() && !(matches!(carrier.end, Some(Err(_))) && seen.version.age() >= LINGER) {
            return Ok(Kinship::Undecided);
        }
        for &number in family {
            let followed = self.followed.get_mut(&number).expect("it is of the family");
            let tail = &mut *followed.tail.borrow_mut();
            // In this order, a truncation at any moment shows in one of the two.
            let is_copy = matches!(tail.phase, Phase::Growing | Phase::Closing)
                && tail.carrier.bytes_at(0, start.len().min(MARK))?.is_none_or(|own| start.starts_with(&own))
                && tail.carrier.bytes_at(0, start.len())?.is_none_or(|own| {
                    own == start || tail.carrier.decoder.is_some() && start.starts_with(&own)
                });
            tail.check()?;
            match tail.phase {
                Phase::Growing | Phase::Closing if !is_copy => continue,
                Phase::Growing | Phase::Closing => {
                    let version = followed.version;
                    self.known.insert(
                        seen.id,
                        Known::Copy { version: seen.version, of: (number, version), seen: now },
                    );
                    return Ok(Kinship::Undecided);
                }
                Phase::Cut | Phase::Lost => {}
            }
            match tail.marks.overlap(carrier)? {
                Overlap::All if tail.phase == Phase::Cut && tail.marks.offset > longest => {
                    (best, longest) = (Kinship::Continues(number), tail.marks.offset);
                }
                Overlap::All if tail.phase == Phase::Cut => {}
                Overlap::All | Overlap::Start => return Ok(Kinship::Undecided),
                Overlap::None => {}
            }
        }
        for former in self.former.iter().filter(|former| former.family == seen.family) {
            let is_akin = former.marks.head.iter().zip(&start).all(|(one, other)| one == other);
            match if is_akin { former.marks.overlap(carrier)? } else { Overlap::None } {
                Overlap::All if former.marks.offset > longest => {
                    (best, longest) = (Kinship::Repeats(former.marks.offset), former.marks.offset);
                }
                Overlap::Start => {
                    self.known.insert(seen.id, Known::Done { version: seen.version, seen: now });
                    return Ok(Kinship::Undecided);
                }
                Overlap::All | Overlap::None => {}
            }
        }
        Ok(best)
    }
}
