//! Reading a graph.

use std::path::Path;

use rankflow::files::{ParsedLines, Source, TextLines};
use rankflow::{Error, Result};

/// A file with two vertex numbers on each line, and comments after `#`.
pub fn edge_list(file: &Path) -> Source<ParsedLines<[u64; 2]>> {
    Source::file(TextLines::new().parse_with(parse_edge), file)
}

/// What a spreadsheet writes after `#` in a cell whose formula failed. It starts no comment.
const FAILED_CELLS: [&str; 7] = ["N/A", "DIV/0!", "NAME?", "NULL!", "NUM!", "REF!", "VALUE!"];

/// `None` for a line with no fields.
fn parse_edge(line: &str) -> Result<Option<[u64; 2]>> {
    let (before, comment) = line.split_once('#').unwrap_or((line, ""));
    let data = if FAILED_CELLS.iter().any(|cell| comment.starts_with(cell)) { line } else { before };
    let is_separator = |letter: char| letter.is_whitespace() || ",;|\"".contains(letter);
    let mut numbers = data.split(is_separator).filter(|field| !field.is_empty()).map(str::parse);
    match [numbers.next(), numbers.next(), numbers.next()] {
        [None, ..] => Ok(None),
        [Some(Ok(a)), Some(Ok(b)), None] => Ok(Some([a, b])),
        _ => Err(Error::msg(format!(
            "`{line:.60}` is not two vertex numbers; if it is a title or a header, put `#` before it"
        ))),
    }
}
