//! Graph500's checks of a search's tree.

use rankflow::containers::Array;
use rankflow::{Error, Result};

use crate::Visit;

/// Fails unless `tree` is that of a breadth-first search from `root`. `lists` are the neighbours of this
/// rank's vertices.
pub(crate) fn check(tree: &Array<Visit>, lists: &[Vec<u32>], root: u32) -> Result<()> {
    let demand = |holds: bool, vertex: usize, rule: &str| {
        holds
            .then_some(())
            .ok_or_else(|| Error::msg(format!("the search from {root} is wrong at vertex {vertex}: {rule}")))
    };
    tree.with_local(|visits| {
        // Levels that fall by one toward the root also rule out a cycle.
        let mut parents = tree.lookups(|(vertex, own): (usize, Visit), parent: Visit| {
            demand(
                parent.is_reached() && parent.level + 1 == own.level,
                vertex,
                "its parent is not one level above",
            )
        });
        let mut neighbours = tree.lookups(|(vertex, own): (usize, Visit), other: Visit| {
            demand(other.is_reached(), vertex, "the tree does not span its component")?;
            demand(own.level.abs_diff(other.level) <= 1, vertex, "an edge skips a level")
        });
        for ((vertex, &own), list) in tree.local_indexes().zip(visits).zip(lists) {
            if vertex == root as usize {
                demand(own.parent == root && own.level == 0, vertex, "the root is not its own parent")?;
            } else if own.is_reached() {
                demand(list.contains(&own.parent), vertex, "no edge leads to its parent")?;
                parents.ask(own.parent as usize, (vertex, own))?;
            } else {
                continue;
            }
            list.iter().try_for_each(|&other| neighbours.ask(other as usize, (vertex, own)))?;
        }
        parents.finish().and_then(|()| neighbours.finish())
    })
}
