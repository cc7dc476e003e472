//! Folders named `key=value`, which stand for a column that has one value in all their files.

use std::fmt::{self, Write};
use std::path::Path;

use percent_encoding::percent_decode_str;

/// What Hive, Spark, pyarrow and DuckDB call the folder of rows with no value.
const NO_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";

/// A folder such as `year=2031`. It displays as the folder's name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FolderKey {
    /// The column's name.
    pub column: String,
    /// `None` for rows with no value.
    pub value: Option<String>,
    /// Whether the program named the folder itself, and did not leave it to be found.
    pub is_named: bool,
}

impl FolderKey {
    /// Those that `file` lies in. The program gave the first `named` components of its path.
    pub(super) fn of(file: &Path, named: usize) -> Vec<Self> {
        let decoded = |text: &str| {
            percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), String::from)
        };
        let mut keys = Vec::<Self>::new();
        for (depth, folder) in file.parent().into_iter().flatten().enumerate() {
            if let Some((column, value)) = folder.to_str().and_then(|name| name.split_once('=')) {
                let (column, value) = (decoded(column), (value != NO_VALUE).then(|| decoded(value)));
                keys.retain(|outer| outer.column != column);
                keys.push(Self { column, value, is_named: depth < named });
            }
        }
        keys
    }
}

impl fmt::Display for FolderKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_escaped(&self.column, f)?;
        f.write_char('=')?;
        match self.value.as_deref() {
            None => f.write_str(NO_VALUE),
            Some(NO_VALUE) => write!(f, "%5F{}", &NO_VALUE[1..]),
            Some(value) => write_escaped(value, f),
        }
    }
}

fn write_escaped(text: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    text.char_indices().try_for_each(|(at, letter)| {
        let is_plain = !letter.is_ascii() || letter.is_ascii_alphanumeric() || "-_".contains(letter);
        if is_plain || (letter == '.' && at > 0) {
            f.write_char(letter)
        } else {
            write!(f, "%{:02X}", letter as u8)
        }
    })
}
