//! Keeping apart edges that differ only in where they were opened, and may be opened in two places.
//!
//! The tree's check of their order can come after their records. So each segment says where its
//! sender opened the edge, and is not delivered if that leaves a doubt.

use super::Engine;
use crate::Result;
use crate::edge::Edge;
use crate::error::error;
use crate::protocol::agreement::{ONE_PLACE, RULE};
use crate::protocol::segment::Header;

impl Engine {
    /// Has a newly opened edge and its open twins know of each other.
    pub(super) fn find_twins(&self, edge: &Edge) -> Result<()> {
        if edge.place == 0 {
            return Ok(());
        }
        for outbox in self.outboxes.borrow().values().filter(|outbox| !outbox.has_ended()) {
            let other = &outbox.edge;
            if other.check == edge.check && other.place != edge.place {
                edge.twin.get_or_init(|| other.to_string());
                other.twin.get_or_init(|| edge.to_string());
                self.check_twin(other)?;
            }
        }
        Ok(())
    }

    #[cold]
    pub(crate) fn meet_other_place(&self, edge: &Edge, header: Header) -> Result<()> {
        edge.opened_elsewhere_by.set(Some(header.from));
        if let Some(own) = self.control.borrow().agreement.own_edge_at(header.place) {
            edge.twin.get_or_init(|| own.to_owned());
        }
        self.check_twin(edge)
    }

    fn check_twin(&self, edge: &Edge) -> Result<()> {
        let (Some(rank), Some(twin)) = (edge.opened_elsewhere_by.get(), edge.twin.get()) else {
            return Ok(());
        };
        Err(error!(
            Mismatch,
            "where rank {} has {edge}, rank {rank} has one from another line, which could be {twin}; {RULE}. \
             {ONE_PLACE}",
            self.here
        ))
    }
}
