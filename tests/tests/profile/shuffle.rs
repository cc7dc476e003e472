//! A shuffle whose costs and keys a test chooses.

use std::time::Duration;

use rankflow::sim::work;
use rankflow::{Network, Partition, Result};

#[derive(Clone, Copy)]
pub(crate) struct Shuffle {
    pub(crate) name: &'static str,
    /// From each rank, in hundreds.
    pub(crate) records: u64,
    /// What a record costs its sender, and its receiver on each rank.
    pub(crate) making: Duration,
    pub(crate) taking: fn(usize) -> Duration,
    /// How many records in a hundred go to [`HOT_RANK`], beside its share of the rest.
    pub(crate) hot: u64,
}

pub(crate) const HOT_RANK: u64 = 2;
pub(crate) const COST: Duration = Duration::from_micros(50);
pub(crate) const HEALTHY: Shuffle =
    Shuffle { name: "by_word", records: 10_000, making: COST, taking: |_| COST, hot: 0 };

impl Shuffle {
    pub(crate) fn run(self, net: &Network) -> Result<()> {
        let (plan, rank, ranks) = (net.plan(net.ranks())?, net.rank().index(), net.ranks() as u64);
        let mut shuffle = Partition::<u64>::between(net, &plan, &plan)
            .by(move |&key| (key % ranks) as usize)
            .named(self.name)
            .fold(|_| (), move |(), batch| work((self.taking)(rank) * batch.len() as u32))?;
        for source in plan.local() {
            for index in 0..self.records {
                shuffle.send(source, &if index % 100 < self.hot { HOT_RANK } else { index + rank as u64 })?;
                if index % 100 == 99 {
                    work(100 * self.making);
                    net.progress()?;
                }
            }
        }
        shuffle.finish().map(drop)
    }
}
