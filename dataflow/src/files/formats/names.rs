//! Matching the names of columns with those of fields, and of other files' columns.

use crate::{Error, Result};

/// The column that `name` means: the one spelled so, or else the one that differs only in letter
/// case, spaces, `.`, `-` and `_`.
pub(super) fn column(columns: &[String], name: &str) -> Result<Option<usize>> {
    match columns_like(columns, name)[..] {
        [first, second, ..] => Err(Error::msg(format_args!(
            "columns {} and {} could both be {name:?}; rename one of them",
            first + 1,
            second + 1
        ))),
        ref found => Ok(found.first().copied()),
    }
}

pub(super) fn columns_like(columns: &[String], name: &str) -> Vec<usize> {
    let exact = Vec::from_iter((0..columns.len()).filter(|&at| columns[at] == name));
    if exact.is_empty() {
        (0..columns.len()).filter(|&at| is_like(&columns[at], name)).collect()
    } else {
        exact
    }
}

pub(super) fn is_like(one: &str, other: &str) -> bool {
    fn loose(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|letter| !" .-_".contains(*letter)).flat_map(char::to_lowercase)
    }
    loose(one).eq(loose(other))
}

/// For each of `fields`, its column. A field with none would be `None` or its default in every row,
/// so that is an error if a column seems meant for it, unless the program knows that it `may_lack` one.
pub(super) fn columns_of(
    columns: &[String],
    fields: &[&str],
    may_lack: &[String],
) -> Result<Vec<Option<usize>>> {
    let own = |field: &&str| {
        Ok(column(columns, field)?.filter(|&at| columns[at] == *field || !fields.contains(&&*columns[at])))
    };
    let mut found = fields.iter().map(own).collect::<Result<Vec<_>>>()?;
    let lacking = fields
        .iter()
        .zip(&found)
        .filter(|(field, at)| at.is_none() && !may_lack.iter().any(|name| name == *field));
    for (field, _) in lacking {
        let mut unread = columns.iter().enumerate().filter(|(at, _)| !found.contains(&Some(*at)));
        if let Some((_, name)) = unread.find(|(_, name)| seems_meant_for(name, field)) {
            return Err(Error::msg(format_args!(
                "no column is named as the field {field:?}, but one is named {name:?}; to read that one, give \
                 the field `#[serde(alias = {name:?})]`, and if it is another, call `may_lack([{field:?}])`"
            )));
        }
    }
    // A field and its alias may be spelled alike.
    let mut is_taken = vec![false; columns.len()];
    found.iter_mut().for_each(|at| *at = at.filter(|&at| !std::mem::replace(&mut is_taken[at], true)));
    Ok(found)
}

/// Whether `column` is the name `field` with a unit or other words after it, or with a slip.
fn seems_meant_for(column: &str, field: &str) -> bool {
    const SHORTEST_WITH_SLIP: usize = 6;
    let letters = |name: &str| {
        Vec::from_iter(name.chars().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase))
    };
    let (wanted, found) = (letters(field), letters(column));
    let word_ends = column.match_indices(|letter: char| !letter.is_alphanumeric()).map(|(at, _)| at);
    let alike = wanted.iter().zip(&found).take_while(|(one, other)| one == other).count();
    let (rest, other_rest) = (&wanted[alike..], &found[alike..]);
    let has_slip = match (rest, other_rest) {
        _ if wanted.len() < SHORTEST_WITH_SLIP
            || [rest, other_rest].iter().any(|it| it.first().is_some_and(|it| it.is_numeric())) =>
        {
            false
        }
        ([a, b, rest @ ..], [c, d, other_rest @ ..]) if (a, b, rest) == (d, c, other_rest) => true,
        _ => rest.get(1..) == Some(other_rest) || other_rest.get(1..) == Some(rest),
    };
    !wanted.is_empty()
        && (has_slip || word_ends.chain([column.len()]).any(|end| letters(&column[..end]) == wanted))
}

/// For each of the first file's columns, its place among `columns`, if those are the same in some order.
pub(super) fn aligned(columns: &[String], first: &[String]) -> Result<Vec<usize>> {
    if columns == first {
        return Ok((0..first.len()).collect());
    }
    let order = Vec::from_iter(first.iter().filter_map(|name| column(columns, name).ok().flatten()));
    let distinct = std::collections::BTreeSet::from_iter(&order).len();
    if [distinct, order.len()] == [columns.len(); 2] && order.len() == first.len() {
        return Ok(order);
    }
    Err(Error::msg(format_args!(
        "its columns are {}, but must be {}, as in the other files",
        brief(columns),
        brief(first)
    )))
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

/// Refuses to write `format` under a name whose `extension` is one of `others`, or is that of a
/// file that is not text.
pub(super) fn check_extension(extension: &str, format: &str, others: &[&str]) -> Result<()> {
    let foreign = crate::files::signatures::Foreign::named(extension)
        .map(|kind| kind.name)
        .filter(|&kind| kind != format);
    let said = foreign.or(others.contains(&extension).then_some("something else"));
    said.map_or(Ok(()), |kind| {
        Err(Error::msg(format_args!("`.{extension}` says that it is {kind}, but the sink writes {format}; change the name or the format")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_or_a_slip_makes_a_near_miss_and_another_word_does_not() {
        for column in
            ["Discount %", "discount_pct", "Discount (USD)", "discounts", "Dicsount", "discont", "% discount"]
        {
            assert!(seems_meant_for(column, "discount"), "{column}");
        }
        for (column, field) in [
            ("first_name", "name"),
            ("idea", "id"),
            ("address2", "address"),
            ("line_2", "line_1"),
            ("%", "_"),
        ] {
            assert!(!seems_meant_for(column, field), "{column}");
        }
    }
}
