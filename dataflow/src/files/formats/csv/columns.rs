//! The columns of a table that is being written, and which cell goes under which.

use std::ops::Range;

use hashbrown::HashMap;

use super::cells::{Cells, RowKind};
use super::options::Options;
use crate::files::formats::names::{brief, numbered};
use crate::{Error, Result};

pub(super) type Parts = (Vec<String>, Option<Vec<String>>);

pub(super) struct Columns {
    pub(super) names: Vec<String>,
    /// What records call the columns, or `None` if their cells come in order.
    keys: Option<Vec<String>>,
    by_key: HashMap<String, usize>,
}

impl Columns {
    /// Those that the program gave, or else those of the first record.
    #[cold]
    pub(super) fn new(options: &Options, cells: &Cells) -> Result<Self> {
        let mut in_order: Vec<_> = cells.list.iter().enumerate().collect();
        // Every task must come to the same header, whatever the order of its maps.
        in_order.sort_by_key(|(_, cell)| cell.is_entry().then(|| cells.name(cell)));
        let own =
            in_order.iter().map(|&(at, cell)| cells.name(cell).map_or_else(|| numbered(at), Into::into));
        let own: Vec<String> = own.collect();
        let names = options.columns.clone().unwrap_or_else(|| own.clone());
        let keys = match cells.shape {
            RowKind::InOrder => {
                check_uncrossed(cells, &names)?;
                None
            }
            RowKind::Map | RowKind::Flattened if !options.has_header && options.columns.is_none() => {
                return Err(Error::msg(
                    "with no header, nothing tells the keys of a map or a flattened struct; name them \
                     with `columns`",
                ));
            }
            // The program has renamed the fields.
            RowKind::Struct if own.len() == names.len() && own.iter().any(|key| !names.contains(key)) => {
                check_uncrossed(cells, &names)?;
                Some(own)
            }
            _ => Some(names.clone()),
        };
        Self::of((names, keys))
    }

    pub(super) fn parts(&self) -> Parts {
        (self.names.clone(), self.keys.clone())
    }

    pub(super) fn of((names, keys): Parts) -> Result<Self> {
        let mut by_key = HashMap::new();
        for (column, key) in keys.iter().flatten().enumerate() {
            if by_key.insert(key.clone(), column).is_some() {
                return Err(twice(key));
            }
        }
        Ok(Self { names, keys, by_key })
    }

    /// Whether the cells stand as the columns do.
    #[inline]
    pub(super) fn fit(&self, cells: &Cells) -> bool {
        cells.list.len() == self.names.len()
            && self.keys.as_ref().map_or(cells.shape == RowKind::InOrder, |keys| {
                keys.iter().zip(&cells.list).all(|(key, cell)| cells.name(cell) == Some(key))
            })
    }

    /// Finds the bytes for each column, of cells that do not [`fit`](Self::fit) as they are.
    pub(super) fn place(&self, cells: &Cells, places: &mut Vec<Option<Range<usize>>>) -> Result<()> {
        let (found, width) = (cells.list.len(), self.names.len());
        let keys = match (&self.keys, cells.shape) {
            (None, RowKind::InOrder) => {
                return Err(Error::msg(format_args!("a row has {found} fields, but the table has {width}")));
            }
            (None, _) | (_, RowKind::InOrder) => {
                return Err(Error::msg("some rows have named fields and some do not; give all one shape"));
            }
            (Some(keys), _) => keys,
        };
        places.clear();
        places.resize(width, None);
        for cell in &cells.list {
            let key = cells.name(cell).unwrap_or_default();
            let Some(&column) = self.by_key.get(key) else {
                return Err(Error::msg(format_args!(
                    "a row has a value for {key:?}, but the columns are {}; name them all with `columns`",
                    brief(&self.names)
                )));
            };
            if places[column].replace(cell.bytes.clone()).is_some() {
                return Err(twice(key));
            }
        }
        match places.iter().position(Option::is_none) {
            Some(column) if cells.shape == RowKind::Map => Err(Error::msg(format_args!(
                "a map has no entry for the column {:?}, and would be read back with one; give it `None` \
                 or empty text there",
                keys[column]
            ))),
            _ => Ok(()),
        }
    }
}

/// For cells that go under `names` in order.
fn check_uncrossed(cells: &Cells, names: &[String]) -> Result<()> {
    let keys = || cells.list.iter().map(|cell| cells.name(cell));
    for (key, name) in keys().zip(names) {
        if let Some(key) = key.filter(|key| key != name && keys().any(|other| other == Some(name))) {
            return Err(Error::msg(format_args!(
                "`columns` would put the field {key:?} under {name:?}, which is another field; to rename \
                 fields, give the names in their order"
            )));
        }
    }
    Ok(())
}

fn twice(key: &str) -> Error {
    Error::msg(format_args!("two fields are named {key:?}; rename one of them"))
}
