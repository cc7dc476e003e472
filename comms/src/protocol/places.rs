//! Telling that operations of one kind and type are out of step.
//!
//! Ranks may make some calls in different places, as in the two arms of `if net.is_root()`. But
//! if this rank also makes one in the other rank's place, the two have been taken for each other.

use hashbrown::HashMap;
use rankflow_proto::EdgeDescriptor;

use super::agreement::{ONE_PLACE, RULE};
use crate::error::error;
use crate::{Error, Rank, Result};

/// Names can be made at run time, so only this many places are remembered.
const MOST_PLACES: usize = 1024;

#[derive(Default)]
pub(super) struct Places {
    /// Each with its edge, in words.
    own: HashMap<u32, String>,
    /// The places that other ranks had where this one had its own, each with what to report.
    foreign: HashMap<u32, String>,
}

impl Places {
    /// This rank has opened `edge`.
    pub(super) fn note(&mut self, edge: &EdgeDescriptor) -> Result<()> {
        if edge.place != 0 && self.own.len() < MOST_PLACES {
            self.own.entry(edge.place).or_insert_with(|| in_words(edge));
        }
        self.foreign.get(&edge.place).map_or(Ok(()), |difference| Err(out_of_step(difference)))
    }

    pub(super) fn own_edge_at(&self, place: u32) -> Option<&str> {
        self.own.get(&place).map(String::as_str)
    }

    /// Takes this rank's and another's descriptions of an edge, which agree in all else.
    pub(super) fn compare(
        &mut self,
        own: (Rank, &EdgeDescriptor),
        other: (Rank, &EdgeDescriptor),
    ) -> Result<()> {
        let place = other.1.place;
        if place == own.1.place || self.foreign.contains_key(&place) {
            return Ok(());
        }
        if self.own.contains_key(&place) {
            return Err(out_of_step(&difference(own, other)));
        }
        if self.foreign.len() < MOST_PLACES {
            self.foreign.insert(place, difference(own, other));
        }
        Ok(())
    }
}

pub(super) fn place_of(edge: &EdgeDescriptor) -> &str {
    edge.name.as_ref().unwrap_or(&edge.location)
}

fn in_words(edge: &EdgeDescriptor) -> String {
    let name = edge.name.as_ref().map(|name| format!(" `{name}`")).unwrap_or_default();
    format!("the {}{name} at {}", edge.signature, edge.location)
}

/// Both ranks word it alike, so the report shows it once.
pub(super) fn difference(one: (Rank, &EdgeDescriptor), other: (Rank, &EdgeDescriptor)) -> String {
    let [first, second] = if one.0 < other.0 { [one, other] } else { [other, one] }
        .map(|(rank, edge)| format!("rank {rank} opened {}", in_words(edge)));
    format!("{first} when {second}")
}

fn out_of_step(difference: &str) -> Error {
    error!(Mismatch, "{difference}, and one rank opens both; {RULE}. {ONE_PLACE}")
}
