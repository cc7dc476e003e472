//! Guessing what a field is to a type that takes any value.
//!
//! `serde` also reads flattened fields and tagged enums so, and gives them their types later. If
//! one then rejects a guess, the row is read again with another.

use super::row::Row;
use crate::files::formats::fault::{Cause, Fault, Result};
use crate::files::formats::seen::Seen;

/// How a field is shown. The search only moves down this list.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Look {
    #[default]
    Guessed,
    Text,
    Parsed,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Guess {
    pub(super) look: Look,
    /// `None` if its type said what it wants.
    pub(super) seen: Option<Seen>,
    /// Whether its quotes made text of it.
    pub(super) is_quoted: bool,
    /// Whether it was changed along with others, so perhaps with no need.
    is_doubtful: bool,
}

/// Changes the guesses that the type rejects, and no others, until `read` succeeds.
#[cold]
pub(super) fn search<T>(
    row: Row<'_>,
    mut read: impl FnMut(&mut [Guess]) -> Result<T>,
) -> Result<(T, Vec<Guess>)> {
    let (mut guesses, mut unexplained) = (vec![Guess::default(); row.names.len()], None);
    let mut record = loop {
        let fault = match read(&mut guesses) {
            Ok(record) => break record,
            Err(fault) => fault,
        };
        let suspects = suspects(&guesses, &fault);
        let mut has_changed = false;
        for &column in &suspects {
            let (guess, text) = (&mut guesses[column], &row[column]);
            guess.look = match guess.seen {
                _ if guess.look == Look::Parsed => continue,
                Some(Seen::Text(_)) if !matches!(Seen::lenient(text), Seen::Text(_)) => Look::Parsed,
                Some(Seen::Text(_)) => continue,
                _ => Look::Text,
            };
            (guess.is_doubtful, has_changed) = (suspects.len() > 1, true);
        }
        match (fault.cause(), &suspects[..]) {
            (Cause::Rejected(..), _) if has_changed => {}
            _ if has_changed => unexplained = unexplained.or(Some(fault)),
            (Cause::Rejected(..), &[column]) => return Err(unexplained.unwrap_or(fault.in_column(column))),
            _ => return Err(unexplained.unwrap_or(fault)),
        }
    };
    for column in 0..guesses.len() {
        if guesses[column].is_doubtful {
            let changed = std::mem::take(&mut guesses[column]);
            match read(&mut guesses) {
                Ok(closer) => record = closer,
                Err(_) => guesses[column] = changed,
            }
        }
    }
    Ok((record, guesses))
}

/// The columns that `fault` may be about.
fn suspects(guesses: &[Guess], fault: &Fault) -> Vec<usize> {
    let is_suspect = |guess: &Guess| match fault.cause() {
        Cause::Rejected(seen, _) => guess.seen == Some(*seen),
        // An untagged enum does not say what it missed, which may be a number that was kept as text.
        Cause::Other(_) => {
            matches!(guess.seen, Some(Seen::Text(_))) && guess.look == Look::Guessed && !guess.is_quoted
        }
        _ => false,
    };
    let columns = fault.column().map_or(0..guesses.len(), |column| column..column + 1);
    columns.filter(|&column| guesses.get(column).is_some_and(is_suspect)).collect()
}
