//! Finding a table's header, and from it the delimiter.

use super::formula::unmarked;
use super::options::Options;
use super::syntax::{DELIMITERS, Syntax, can_delimit};
use crate::files::Parsed;
use crate::files::formats::lines::{first_line, text};
use crate::files::formats::names::{brief, columns_like};
use crate::{Error, Result};

/// How far down the header is looked for.
const MOST_TITLE_LINES: usize = 32;

/// The columns that the program knows of, by which the header is told from a title.
pub(super) struct Wanted<'a> {
    pub(super) names: Vec<&'a str>,
    /// A struct's fields may be optional, or aliases of each other.
    pub(super) needs_all: bool,
}

#[derive(Clone)]
pub(super) struct Header {
    pub(super) syntax: Syntax,
    pub(super) names: Vec<String>,
    /// For each column, whether its name has spaces around it. Then its values lose theirs.
    pub(super) is_padded: Vec<bool>,
}

impl Header {
    /// Reads the first row of `bytes` as a header.
    fn read(options: &Options, delimiter: u8, bytes: &[u8], is_last: bool) -> Result<Option<(Self, usize)>> {
        let (syntax, mut fields) = (Syntax { is_padded: true, ..options.syntax(delimiter) }, Vec::new());
        let Some(size) = syntax.split_row(bytes, is_last, &mut fields)?.map(|end| end.size) else {
            return Ok(None);
        };
        let row = text(&bytes[..size])?;
        let name = |field| {
            let name = syntax.text(field, row);
            if options.for_spreadsheets == Some(true) { unmarked(name.trim()) } else { name.trim() }
                .to_owned()
        };
        let names = fields.iter().map(name).collect();
        let is_padded: Vec<_> = (fields.iter())
            .map(|field| {
                let (start, end, quote) = (field.range.start, field.range.end, usize::from(field.is_quoted));
                let around = [row[..start - quote].ends_with(' '), row[end + quote..].starts_with(' ')];
                let name = &row[start..end];
                delimiter != b' '
                    && if field.is_quoted { around != [false; 2] } else { name != name.trim_ascii() }
            })
            .collect();
        let syntax = Syntax { is_padded: is_padded.contains(&true), ..syntax };
        Ok(Some((Self { syntax, names, is_padded }, size)))
    }

    /// How well it fits as the header. 0 is not at all.
    fn score(&self, wanted: &Wanted<'_>) -> usize {
        let found = wanted.names.iter().filter(|name| !columns_like(&self.names, name).is_empty()).count();
        match wanted.names.len() {
            0 => 1 + usize::from(self.names.len() > 1),
            all if wanted.needs_all && found < all => 0,
            _ => found,
        }
    }

    fn filled(&self) -> usize {
        self.names.iter().filter(|name| !name.is_empty()).count()
    }
}

/// Reads up to the end of the header. With no header, it learns from the first row and takes none.
pub(super) fn find(
    options: &mut Options,
    wanted: &Wanted<'_>,
    bytes: &[u8],
    is_last: bool,
) -> Result<Parsed<Header>> {
    let Some((line, size)) = first_line(bytes, is_last) else { return Ok(Parsed::Incomplete) };
    match line {
        _ if options.skipped_lines > 0 => options.skipped_lines -= 1,
        // Excel reads this line, so exports meant for it have one.
        &[b's', b'e', b'p', b'=', delimiter] if can_delimit(delimiter) => {
            options.delimiter = options.delimiter.or(Some(delimiter))
        }
        [first, ..] if options.comment == Some(*first) => {}
        _ if line.iter().all(|byte| *byte == b' ' || DELIMITERS.contains(byte)) => {}
        _ => return search(options, wanted, bytes, is_last),
    }
    Ok(Parsed::Skip(size))
}

fn search(options: &Options, wanted: &Wanted<'_>, bytes: &[u8], is_last: bool) -> Result<Parsed<Header>> {
    let delimiters = options.delimiter.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
    let (mut start, mut titles) = (0, Vec::new());
    while titles.len() <= MOST_TITLE_LINES && !(is_last && start == bytes.len()) {
        let rest = &bytes[start..];
        if rest.first().is_some_and(|&first| options.comment == Some(first)) {
            let Some((_, size)) = first_line(rest, is_last) else { return Ok(Parsed::Incomplete) };
            start += size;
            continue;
        }
        let mut fitting = Vec::new();
        // A delimiter inside a quoted field must not compete with the one before that field.
        let sure = options
            .quote
            .and_then(|quote| before_first(quote, rest))
            .filter(|delimiter| delimiters.contains(delimiter));
        for delimiter in sure.into_iter().chain(delimiters.iter().copied()) {
            let (header, size) = match Header::read(options, delimiter, rest, is_last) {
                Ok(None) => return Ok(Parsed::Incomplete),
                Ok(Some(read)) => read,
                Err(_) => continue,
            };
            let score = header.score(wanted);
            fitting.push((score, header, size));
            if score > 0 && sure == Some(delimiter) {
                break;
            }
        }
        let best = fitting.iter().map(|fit| fit.0).max().filter(|&best| best > 0);
        fitting.retain(|fit| Some(fit.0) == best);
        if options.spellings.has_decimal_comma && fitting.len() > 1 {
            fitting.retain(|fit| fit.1.syntax.delimiter != b',');
        }
        if let [(_, one, _), (_, other, _), ..] = &fitting[..]
            && one.names != other.names
        {
            let [one, other] = [one, other].map(|header| char::from(header.syntax.delimiter));
            return Err(Error::msg(format_args!(
                "the delimiter could be {one:?} or {other:?}; quote the names that hold one, or set the delimiter"
            )));
        }
        if let Some((_, header, size)) = fitting.into_iter().next() {
            return accept(options, header, &titles)
                .map(|header| Parsed::Record(header, if options.has_header { start + size } else { 0 }));
        }
        let Some((line, size)) = first_line(rest, is_last) else { return Ok(Parsed::Incomplete) };
        if wanted.names.is_empty() {
            break;
        }
        titles.push(line);
        start += size;
    }
    Err(not_found(options, delimiters, wanted, bytes))
}

fn before_first(quote: u8, bytes: &[u8]) -> Option<u8> {
    let at = memchr::memchr3(quote, b'\n', b'\r', bytes).filter(|&at| bytes[at] == quote)?;
    bytes[..at].last().copied()
}

fn accept(options: &Options, mut header: Header, titles: &[&[u8]]) -> Result<Header> {
    if !options.has_header {
        header.is_padded.fill(false);
        header.syntax.is_padded = false;
        header.names = (1..=header.names.len()).map(|number| number.to_string()).collect();
        return Ok(header);
    }
    let is_row = |line: &&[u8]| matches!(Header::read(options, header.syntax.delimiter, line, true), Ok(Some((row, _))) if row.filled() >= header.filled());
    if titles.iter().any(is_row) {
        return Err(Error::msg(
            "the header is on a later line, and what stands above it could be a title or rows of the \
             table; remove it, or skip those lines",
        ));
    }
    // Spreadsheets save the empty columns to the right of a table.
    let width = (0..header.names.len()).rfind(|&at| !header.names[at].is_empty()).map_or(1, |last| last + 1);
    header.names.truncate(width);
    header.is_padded.truncate(width);
    Ok(header)
}

fn not_found(options: &Options, delimiters: &[u8], wanted: &Wanted<'_>, bytes: &[u8]) -> Error {
    let readings = delimiters.iter().rev().map(|&delimiter| Header::read(options, delimiter, bytes, true));
    let width = |reading: &Result<Option<(Header, usize)>>| match reading {
        Ok(Some((header, _))) => header.names.len(),
        _ => 0,
    };
    let first_row = match readings.max_by_key(width).transpose() {
        Ok(reading) => reading.flatten().map(|(header, _)| header.names).unwrap_or_default(),
        Err(error) => return error,
    };
    let (which, first_row) = (if wanted.needs_all { "the" } else { "any of the" }, brief(&first_row));
    Error::msg(format_args!(
        "no header has {which} columns {}; the first row is {first_row}",
        brief(&wanted.names)
    ))
}
