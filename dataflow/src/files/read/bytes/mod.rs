//! The splits of a [`Format`]: ranges of the bytes of its files.

mod decode;
mod parser;
mod piece;
mod store;
mod transcode;

use std::collections::BTreeMap;
use std::io::{Cursor, Read};
use std::rc::Rc;

pub(super) use decode::Decoding;
pub(super) use parser::Parser;
pub(super) use piece::Common;
use piece::{Cut, Piece};

use super::lend::RecordsOf;
use super::options::Options;
use super::splits::{Block, Extent, FileRange, Listing, Splits};
use crate::files::agree::share;
use crate::files::signatures::{UTF_16_MARKS, starts_with_any};
use crate::files::{Compression, Format, InputFile, Split};
use crate::{Network, Result, Step};

impl<F: Format> Splits for F {
    type Item = RecordsOf<F>;
    type Split = Piece<F>;
    type Reader = Parser<F>;

    fn list(&self, listing: &Listing<'_>) -> Result<Vec<(Piece<F>, Extent)>> {
        let common = Common::new(listing.net, self, listing.options);
        let piece = |(FileRange { file, bytes }, extent)| {
            let cut = |offset| Cut { offset, ..Cut::default() };
            let is_whole = bytes == (0..file.size().unwrap_or(0));
            (
                Piece {
                    common: common.clone(),
                    file,
                    cuts: (!is_whole).then(|| cut(bytes.start)..cut(bytes.end)),
                },
                extent,
            )
        };
        let ranges = listing.ranges(|file| can_cut(self, file, listing.options).unwrap_or(false));
        let mut pieces = Vec::from_iter(ranges.into_iter().map(piece));
        // All ranks must follow the same header, and only rank 0 can read a pipe's.
        for file in listing.files.iter().filter(|file| file.size() > Some(0) && listing.files.len() > 1) {
            if read_header(&common, file.clone())? {
                break;
            }
        }
        match self.split() {
            Split::Scan { states } => survey(listing, &mut pieces, states)?,
            _ if F::NEEDS_LINES => survey(listing, &mut pieces, 0)?,
            _ => {}
        }
        Ok(pieces)
    }

    fn open(&self, piece: Piece<F>) -> Result<Parser<F>> {
        piece.open()
    }

    #[inline]
    fn read(parser: &mut Parser<F>, each: &mut impl FnMut(F::Record<'_>) -> Result<bool>) -> Result<Step> {
        parser.read(each)
    }

    fn is_ready(parser: &Parser<F>) -> bool {
        parser.is_ready()
    }

    fn progress(parser: &Parser<F>) -> u64 {
        let streamed = parser.store.as_ref().map(|store| store.stored.streamed()).filter(|&bytes| bytes > 0);
        streamed.unwrap_or(parser.window.consumed())
    }

    fn place(parser: &Parser<F>) -> Option<String> {
        Some(parser.place_in(&parser.file))
    }

    // The records of a format that cannot be split may depend on those before.
    fn position(parser: &Parser<F>) -> Option<u64> {
        (!parser.is_in_header && parser.format.split() != Split::Never).then(|| parser.offset())
    }

    fn seek(parser: &mut Parser<F>, position: u64) -> Result<()> {
        parser.skip_to(position)
    }

    fn join_lines(parser: &mut Parser<F>) {
        parser.joins_lines = true;
    }

    fn has_blocks(&self) -> bool {
        self.split() != Split::Never
    }

    fn cut_block(parser: &mut Parser<F>, size: usize, block: &mut Block) -> Result<Step> {
        parser.cut_block(size, block)
    }

    fn take_block(parser: &mut Parser<F>, block: Block) -> Result<()> {
        parser.take_block(block)
    }
}

fn can_cut<F: Format>(format: &F, file: &InputFile, options: &Options) -> Result<bool> {
    let (decoding, head) = (Decoding::of(F::CONTENT, file.path(), options)?, &file.listed.head);
    Ok(match format.split() {
        Split::Never => false,
        Split::Search | Split::Scan { .. } if decoding.can_share_members(head) => {
            let mut start = [0; 2];
            Compression::Gzip.unpack(Cursor::new(head.clone()))?.read_exact(&mut start)?;
            !starts_with_any(&start, UTF_16_MARKS)
        }
        _ => !decoding.changes(head),
    })
}

/// Each piece that another follows is scanned from every state. Chaining the outcomes from the
/// start of the file gives the true state at each cut, and its line.
fn survey<F: Format>(listing: &Listing<'_>, pieces: &mut [(Piece<F>, Extent)], states: u8) -> Result<()> {
    let owners = listing.owners(&Vec::from_iter(pieces.iter().map(|piece| piece.1)))?;
    let mut surveyed = Vec::new();
    for (at, (piece, _)) in pieces.iter().enumerate().filter(|&(at, _)| listing.tasks.is_local(owners[at])) {
        if let Some(cuts) = piece.cuts.as_ref().filter(|cuts| Some(cuts.end.offset) < piece.file.size()) {
            surveyed.push((at, piece.survey(cuts, states)?));
        }
    }
    for (at, (ends, lines)) in BTreeMap::from_iter(share(listing.net, surveyed)?) {
        if let [(Piece { cuts: Some(cuts), .. }, _), (Piece { cuts: Some(next), .. }, _), ..] =
            &mut pieces[at..]
        {
            cuts.end.state = ends.get(usize::from(cuts.start.state)).copied().unwrap_or_default();
            cuts.end.lines = cuts.start.lines.then(F::CONTENT, lines);
            next.start = cuts.end;
        }
    }
    Ok(())
}

/// The format once it has read the first header of `files`.
pub(super) fn first_header<F: Format>(
    net: &Network,
    format: &F,
    options: &Options,
    files: Vec<InputFile>,
) -> Result<Option<F>> {
    let common = Common::new(net, format, options);
    for file in files {
        if read_header(&common, Rc::new(file))? {
            break;
        }
    }
    Ok(common.first.get().cloned())
}

/// Says whether the file has one. What is read of a pipe is kept for its task.
fn read_header<F: Format>(common: &Rc<Common<F>>, file: Rc<InputFile>) -> Result<bool> {
    let mut parser = Piece { common: common.clone(), file: file.clone(), cuts: None }.open()?;
    parser.window.keeps_all = file.size().is_none();
    while parser.seek_header()? != Step::Done {
        common.net.wait_until(|| parser.is_ready())?;
    }
    if parser.window.keeps_all {
        common.options.begun.borrow_mut().push((file.path().to_owned(), parser.window.rewound()));
    }
    Ok(!parser.is_in_header)
}
