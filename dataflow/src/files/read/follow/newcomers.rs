//! What to do with a file that has appeared: it may be new, a copy of a followed one, or its packed version.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use super::sighting::{Sighting, originals};
use super::{Followed, Follower, Known};
use crate::files::read::bytes::Decoding;
use crate::files::read::shards::Change;
use crate::files::read::tail::{MARK, Phase, Tail, bytes_at, open_as};
use crate::files::read::window::Feed;
use crate::files::signatures::agree;
use crate::files::{Compression, Format};
use crate::{Context, Result};

/// A file that can only be read whole is taken to be complete once it has not changed for so long.
const SETTLED: Duration = Duration::from_secs(2);

impl Sighting {
    /// `None` if it has moved on.
    pub(super) fn head(&self) -> io::Result<Option<Vec<u8>>> {
        open_as(self.file.path(), self.id)?.map(|file| bytes_at(&file, 0, MARK)).transpose()
    }

    /// The bytes that `file` has where this one has its first and its last.
    fn ends_in(&self, file: &File) -> io::Result<[Vec<u8>; 2]> {
        let size = self.version.size.min(MARK as u64);
        Ok([bytes_at(file, 0, size as usize)?, bytes_at(file, self.version.size - size, size as usize)?])
    }
}

/// A file that is seen together with its copy is read first, and the copy waits to be needed.
fn leave_out_copies(newcomers: &mut Vec<Sighting>) -> io::Result<()> {
    let by_path = BTreeMap::from_iter(newcomers.iter().map(|seen| (seen.file.path(), seen)));
    let mut copies = Vec::new();
    for (copy, original) in newcomers
        .iter()
        .filter_map(|it| Some((it, *originals(it.file.path()).find_map(|path| by_path.get(path))?)))
    {
        let ends =
            |seen: &Sighting| open_as(seen.file.path(), seen.id)?.map(|file| copy.ends_in(&file)).transpose();
        if ends(copy)? == ends(original)? {
            copies.push(copy.id);
        }
    }
    newcomers.retain(|seen| !copies.contains(&seen.id));
    Ok(())
}

impl<F: Format> Follower<F> {
    pub(super) fn admit(
        &mut self,
        mut newcomers: Vec<Sighting>,
        now: Duration,
        changes: &mut Vec<(u32, Change)>,
    ) -> Result<()> {
        self.move_to_copies(&mut newcomers, changes)?;
        self.settling.retain(|id, _| newcomers.iter().any(|it| it.id == *id));
        let mut by_path = BTreeMap::<PathBuf, Vec<u32>>::new();
        for (&number, followed) in self.followed.iter().filter(|_| !newcomers.is_empty()) {
            by_path.entry(followed.first_path.clone()).or_default().push(number);
        }
        if self.next_listing.is_some() {
            leave_out_copies(&mut newcomers)?;
        }
        for seen in newcomers {
            let related = Vec::from_iter(
                originals(seen.file.path()).filter_map(|path| by_path.get(path)).flatten().copied(),
            );
            let name = seen.file.cannot_read();
            if let Some(number) = self.take_in(seen, &related, now).with_context(|| name)? {
                changes.push((number, Change::Appeared { is_live: true }));
            }
        }
        Ok(())
    }

    /// Has each file that was cut before this listing go on in its copy, or end.
    fn move_to_copies(
        &mut self,
        newcomers: &mut Vec<Sighting>,
        changes: &mut Vec<(u32, Change)>,
    ) -> Result<()> {
        for (&number, followed) in &mut self.followed {
            let Some(mut tail) =
                followed.tail.as_ref().map(|tail| tail.borrow_mut()).filter(|it| it.phase == Phase::Cut)
            else {
                continue;
            };
            let is_related = |path: &Path| path == tail.path || path == followed.first_path;
            let copies =
                newcomers.iter().enumerate().filter(|(_, it)| originals(it.file.path()).any(is_related));
            let open = |(at, seen): (usize, &Sighting)| {
                let file = open_as(seen.file.path(), seen.id).ok()??;
                let head = bytes_at(&file, 0, MARK).ok().filter(|head| !head.is_empty())?;
                let is_whole = tail.is_in(&file).ok()?;
                let is_short =
                    seen.version.size < tail.offset && head.iter().zip(&tail.head).all(|(a, b)| a == b);
                (is_whole || is_short).then_some((at, is_whole.then_some(file), head))
            };
            let copy = copies.filter_map(open).min_by_key(|copy| copy.1.is_none());
            self.known.remove(&tail.id);
            changes.push((number, Change::Grown));
            tail.phase = Phase::Lost;
            let Some((at, file, head)) = copy else { continue };
            let seen = newcomers.remove(at);
            let known = if file.is_some() {
                (tail.id, tail.path, tail.file, tail.phase) =
                    (seen.id, seen.file.path().to_owned(), file, Phase::Growing);
                Known::Followed(number)
            } else {
                Known::Done { head, version: seen.version, misses: 0, was_read_whole: false }
            };
            self.known.insert(seen.id, known);
        }
        Ok(())
    }

    /// Gives its number, if it is to be read from now on. `related` are the files that it may be a rotation of.
    fn take_in(&mut self, seen: Sighting, related: &[u32], now: Duration) -> Result<Option<u32>> {
        let Some(file) = open_as(seen.file.path(), seen.id)? else { return Ok(None) };
        let (head, decoding) =
            (bytes_at(&file, 0, MARK)?, Decoding::of(F::CONTENT, seen.file.path(), &self.common.options)?);
        let done = |was_read_whole| Known::Done {
            head: head.clone(),
            version: seen.version,
            misses: 0,
            was_read_whole,
        };
        let may_be_packed = Compression::ALL
            .iter()
            .flat_map(|it| it.marks())
            .any(|it| it.len() > head.len() && agree(&head, it));
        if seen.is_beside && self.next_listing.is_none() {
            self.known.insert(seen.id, done(false));
            return Ok(None);
        } else if head.is_empty() || may_be_packed && !head.contains(&b'\n') {
            return Ok(None);
        }
        let (number, first_path, mut given) = (self.last_number + 1, seen.file.path().to_owned(), 0);
        let tail = if decoding.changes(&head) {
            let settling = self.settling.entry(seen.id).or_insert((seen.version, now));
            if settling.0 != seen.version {
                *settling = (seen.version, now);
            }
            if (now - settling.1).max(seen.version.modified.elapsed().unwrap_or_default()) < SETTLED {
                return Ok(None);
            }
            let mut content = Vec::new();
            decoding.apply(Box::new(file))?.take(MARK as u64).read_to_end(&mut content)?;
            let unread_from = self.unread_from(&seen, &content, related)?;
            self.known.insert(seen.id, done(unread_from.is_some()));
            let Some(start) = unread_from else { return Ok(None) };
            given = start;
            None
        } else if self.is_being_copied(&seen, &file, related)? {
            return Ok(None);
        } else {
            self.known.insert(seen.id, Known::Followed(number));
            let mut tail = Tail::new(first_path.clone(), seen.id);
            tail.file = Some(file);
            Some(Rc::new(RefCell::new(tail)))
        };
        let (path, id) = (first_path.clone(), seen.id);
        let whole = || {
            let open = move || decoding.apply(Box::new(open_as(&path, id)?.ok_or(io::ErrorKind::NotFound)?));
            Feed::Unopened(Some(Box::new(open)))
        };
        let parser =
            self.common.parser_on(Rc::new(seen.file), tail.clone().map_or_else(whole, Feed::Growing))?;
        self.followed.insert(
            number,
            Followed { parser, tail, first_path, version: seen.version, since: now, misses: 0, given },
        );
        self.last_number = number;
        self.note_handle(number);
        Ok(Some(number))
    }

    /// Whether it is a copy of a followed file, which is about to be truncated or has just been.
    fn is_being_copied(&self, seen: &Sighting, file: &File, related: &[u32]) -> io::Result<bool> {
        for tail in related.iter().filter_map(|number| self.followed[number].tail.as_ref()) {
            let tail = &mut *tail.borrow_mut();
            let has_its_name = originals(seen.file.path()).any(|path| path == tail.path);
            // In this order, a truncation at any moment shows in one of the two.
            let is_same = has_its_name
                && tail.open()?.map(|own| seen.ends_in(own)).transpose()? == Some(seen.ends_in(file)?);
            tail.check()?;
            if is_same && tail.phase != Phase::Lost || tail.phase == Phase::Cut {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Where the part of a packed file starts that no other split gives. Its `content` starts so.
    fn unread_from(&mut self, seen: &Sighting, content: &[u8], related: &[u32]) -> io::Result<Option<u64>> {
        let is_its_head = |head: &[u8]| !head.is_empty() && content.starts_with(head);
        for tail in related.iter().filter_map(|number| self.followed[number].tail.as_ref()) {
            if tail
                .borrow_mut()
                .open()?
                .map(|file| bytes_at(file, 0, MARK))
                .transpose()?
                .is_some_and(|it| is_its_head(&it))
            {
                return Ok(None);
            }
        }
        let is_related = |path: &PathBuf| originals(seen.file.path()).any(|original| original == path);
        let former =
            self.former.iter_mut().rev().find(|it| is_related(&it.first_path) && is_its_head(&it.head));
        Ok(former.map_or(Some(0), |former| former.cut_at.take()))
    }
}
