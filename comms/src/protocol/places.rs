//! Telling that operations of one kind and type are out of step.
//!
//! Ranks may open one operation in different places, as in the two arms of `if net.is_root()`. But
//! if this rank also opens one in the other rank's place, the two have been taken for each other.

use hashbrown::{HashMap, HashSet};
use rankflow_proto::EdgeDescriptor;

use super::agreement::RULE;
use crate::error::error;
use crate::{Error, Rank, Result};

/// Names can be made at run time, so only this many places are remembered.
const MOST_PLACES: usize = 1024;

#[derive(Default)]
pub(super) struct Places {
    own: HashSet<String>,
    /// The places that other ranks had where this one had its own, each with what to report.
    foreign: HashMap<String, String>,
}

impl Places {
    /// This rank has opened `edge`.
    pub(super) fn note(&mut self, edge: &EdgeDescriptor) -> Result<()> {
        let place = place_of(edge);
        if self.own.len() < MOST_PLACES && !self.own.contains(place) {
            self.own.insert(place.clone());
        }
        self.foreign.get(place).map_or(Ok(()), |difference| Err(out_of_step(difference)))
    }

    /// Takes this rank's and another's descriptions of an edge, which agree in all else.
    pub(super) fn compare(
        &mut self,
        own: (Rank, &EdgeDescriptor),
        other: (Rank, &EdgeDescriptor),
    ) -> Result<()> {
        let place = place_of(other.1);
        if place == place_of(own.1) || self.foreign.contains_key(place) {
            return Ok(());
        }
        let [first, second] =
            if own.0 < other.0 { [own, other] } else { [other, own] }.map(|(rank, edge)| {
                let name = edge.name.as_ref().map(|name| format!(" `{name}`")).unwrap_or_default();
                format!("rank {rank} opened the {}{name} at {}", edge.signature, edge.location)
            });
        let difference = format!("{first} when {second}");
        if self.own.contains(place) {
            return Err(out_of_step(&difference));
        }
        if self.foreign.len() < MOST_PLACES {
            self.foreign.insert(place.clone(), difference);
        }
        Ok(())
    }
}

fn place_of(edge: &EdgeDescriptor) -> &String {
    edge.name.as_ref().unwrap_or(&edge.location)
}

fn out_of_step(difference: &str) -> Error {
    error!(
        Mismatch,
        "{difference}, and one rank opens both; {RULE}. If the two are one operation, open it on one line or give both one name"
    )
}
