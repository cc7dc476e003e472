//! Finding a column that is meant for a field, where `serde` does not tell the fields' names.
//!
//! A row that has been read is read again with more columns, named as the field might be. A struct
//! objects to a field that comes twice, and a map does not.

use std::collections::BTreeMap;

use crate::files::formats::fault::{Cause, Result};

/// No field has this name, and a map that checks its keys is unlikely to take it.
const NO_FIELD: &str = "\0 No-such_Column";

/// A column that no field reads, and the field that is spelled nearly so. `read_with` reads the row
/// with more columns, which all have one value.
#[cold]
pub(super) fn missed_field(
    names: &[String],
    mut read_with: impl FnMut(&[&str], &str) -> Result<()>,
) -> Option<(usize, String)> {
    // A flattened map may see them first, and take only numbers or only text.
    let values = ["0", "x"].map(|value| (value, read_with(&[NO_FIELD; 2], value).is_ok()));
    let mut has_field = |names: &[&str]| {
        let twice = Vec::from_iter(names.iter().flat_map(|&name| [name; 2]));
        values.iter().any(|&(value, takes_others)| {
            read_with(&twice, value)
                .is_err_and(|fault| takes_others || matches!(fault.cause(), Cause::Twice(_)))
        })
    };
    let mut columns = BTreeMap::new();
    for (column, name) in names.iter().enumerate() {
        columns.extend(spellings(name).into_iter().map(|spelling| (spelling, column)));
    }
    names.iter().for_each(|name| _ = columns.remove(name.as_str()));
    let all = Vec::from_iter(columns.keys().map(String::as_str));
    let mut untried = vec![&all[..]];
    while let Some(some) = untried.pop() {
        match *some {
            _ if some.is_empty() || !has_field(some) => {}
            // The column is an alias.
            [field] if has_field(&[&names[columns[field]]]) => {}
            [field] => return Some((columns[field], field.to_owned())),
            _ => untried.extend(some.chunks(some.len().div_ceil(2)).rev()),
        }
    }
    None
}

/// `name` in the usual styles: with its own words and as one, or if it is one, as any two.
fn spellings(name: &str) -> Vec<String> {
    const LAST_CUT: usize = 32;
    let (mut spaced, mut is_after_lower) = (String::new(), false);
    for letter in name.chars() {
        spaced.extend((is_after_lower && letter.is_uppercase()).then_some(' '));
        spaced.extend(letter.to_lowercase());
        is_after_lower = letter.is_lowercase() || letter.is_numeric();
    }
    let words = Vec::from_iter(spaced.split([' ', '-', '_']).filter(|word| !word.is_empty()));
    let whole = words.concat();
    let last_cut = if words.len() == 1 { whole.len().min(LAST_CUT) } else { 0 };
    let cuts = (1..last_cut).filter_map(|at| whole.split_at_checked(at));
    let mut spellings = Vec::new();
    for words in [words, vec![&whole]].into_iter().chain(cuts.map(|(first, second)| vec![first, second])) {
        let capitalized = Vec::from_iter(words.iter().map(|word| capitalized(word)));
        for gap in ["", "_", "-", " "] {
            spellings.extend([words.join(gap), words.join(gap).to_uppercase(), capitalized.join(gap)]);
        }
        spellings.extend(words.first().map(|&first| first.to_owned() + &capitalized[1..].concat()));
    }
    spellings
}

fn capitalized(word: &str) -> String {
    let mut letters = word.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}
