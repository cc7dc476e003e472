//! Finding a table's header, and from it the delimiter.

use csv::StringRecord;

use super::Options;
use super::formula::unmarked;
use super::syntax::{Syntax, can_delimit};
use crate::files::Parsed;
use crate::files::formats::lines::{first_line, text};
use crate::{Error, Result};

pub(super) const DELIMITERS: [u8; 4] = *b",;\t|";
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
    pub(super) names: StringRecord,
    /// For each column, whether its name has spaces around it. Then its values lose theirs.
    pub(super) is_padded: Vec<bool>,
    /// Whether formulas have a `'` before them, which is not data.
    pub(super) has_marks: bool,
}

impl Header {
    /// Reads the first row of `bytes` as a header.
    fn read(delimiter: u8, bytes: &[u8], is_last: bool) -> Result<Option<(Self, usize)>> {
        let mut fields = Vec::new();
        let Some(size) = Syntax { delimiter, is_padded: true }.split_row(bytes, is_last, &mut fields)? else {
            return Ok(None);
        };
        let row = text(&bytes[..size])?;
        let names = fields.iter().map(|field| field.text(row).trim().to_owned()).collect();
        let is_padded: Vec<_> = (fields.iter())
            .map(|field| {
                let (start, end, quote) = (field.range.start, field.range.end, usize::from(field.is_quoted));
                let around = [row[..start - quote].ends_with(' '), row[end + quote..].starts_with(' ')];
                let name = &row[start..end];
                delimiter != b' '
                    && if field.is_quoted { around != [false; 2] } else { name != name.trim_ascii() }
            })
            .collect();
        let syntax = Syntax { delimiter, is_padded: is_padded.contains(&true) };
        Ok(Some((Self { syntax, names, is_padded, has_marks: false }, size)))
    }

    fn with_marks(mut self, has_marks: bool) -> Self {
        if has_marks {
            self.names = self.names.iter().map(unmarked).collect();
        }
        Self { has_marks, ..self }
    }

    /// The column that `name` means: the one spelled so, or else the one that differs only in
    /// letter case, spaces, `-` and `_`.
    pub(super) fn column(&self, name: &str) -> Result<Option<usize>> {
        match self.columns_like(name)[..] {
            [first, second, ..] => Err(Error::msg(format_args!(
                "columns {} and {} could both be {name:?}; rename one of them",
                first + 1,
                second + 1
            ))),
            ref found => Ok(found.first().copied()),
        }
    }

    fn columns_like(&self, name: &str) -> Vec<usize> {
        let loose = |name: &str| name.to_lowercase().replace([' ', '-', '_'], "");
        let find = |is_it: &dyn Fn(&str) -> bool| {
            (0..self.names.len()).filter(|&at| is_it(&self.names[at])).collect()
        };
        let exact: Vec<_> = find(&|column| column == name);
        if exact.is_empty() { find(&|column| loose(column) == loose(name)) } else { exact }
    }

    /// How well it fits as the header. 0 is not at all.
    fn score(&self, wanted: &Wanted<'_>) -> usize {
        let found = wanted.names.iter().filter(|name| !self.columns_like(name).is_empty()).count();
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
        let mut fitting = Vec::new();
        // A delimiter inside a quoted field must not compete with the one before that field.
        let sure = before_first_quote(rest).filter(|delimiter| delimiters.contains(delimiter));
        for delimiter in sure.into_iter().chain(delimiters.iter().copied()) {
            let (header, size) = match Header::read(delimiter, rest, is_last) {
                Ok(None) => return Ok(Parsed::Incomplete),
                Ok(Some((header, size))) => (header.with_marks(options.for_spreadsheets == Some(true)), size),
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
    Err(not_found(delimiters, wanted, bytes))
}

fn before_first_quote(bytes: &[u8]) -> Option<u8> {
    let at = memchr::memchr3(b'"', b'\n', b'\r', bytes).filter(|&at| bytes[at] == b'"')?;
    bytes[..at].last().copied()
}

fn accept(options: &Options, mut header: Header, titles: &[&[u8]]) -> Result<Header> {
    if !options.has_header {
        header.is_padded.fill(false);
        header.syntax.is_padded = false;
        header.names = (1..=header.names.len()).map(|number| number.to_string()).collect();
        return Ok(header);
    }
    let is_row = |line: &&[u8]| matches!(Header::read(header.syntax.delimiter, line, true), Ok(Some((row, _))) if row.filled() >= header.filled());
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

fn not_found(delimiters: &[u8], wanted: &Wanted<'_>, bytes: &[u8]) -> Error {
    let readings = delimiters.iter().rev().map(|&delimiter| Header::read(delimiter, bytes, true));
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

/// What a sink calls a column whose values have no name.
pub(super) fn numbered(column: usize) -> String {
    format!("column{}", column + 1)
}

/// A list for an error, cut short.
pub(super) fn brief(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const SHOWN: usize = 16;
    let mut names = names.into_iter().map(|name| format!("{:?}", format!("{:.60}", name.as_ref())));
    let shown = names.by_ref().take(SHOWN).collect::<Vec<_>>().join(", ");
    if names.next().is_some() { shown + " and more" } else { shown }
}
