//! Checkpoints: jobs that are killed and go on, and what is refused.

mod containers;
mod folder;
mod following;
mod kills;
mod loops;
mod outputs;
mod splits;
mod states;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;
use rankflow::pipeline::Pipeline;
use rankflow::sim::Simulation;
use rankflow::{JobError, Network, Rank, Result, Settings};
use tempfile::TempDir;

const EVERY: Duration = Duration::from_micros(300);

/// One program's files: its input, and a disk that may lose power for its checkpoints and its output.
pub(crate) struct Site {
    folder: TempDir,
    every: Duration,
}

impl Site {
    fn new() -> Self {
        let site = Self { folder: tempfile::tempdir().unwrap(), every: EVERY };
        [site.input(), site.disk()].iter().for_each(|folder| fs::create_dir(folder).unwrap());
        site
    }

    pub(crate) fn input(&self) -> PathBuf {
        self.folder.path().join("input")
    }

    fn disk(&self) -> PathBuf {
        self.folder.path().join("disk")
    }

    fn checkpoints(&self) -> PathBuf {
        self.disk().join("checkpoints")
    }

    pub(crate) fn saving(&self, pipeline: Pipeline) -> Result<Pipeline> {
        pipeline.checkpoint_as("a test", self.checkpoints(), self.every)
    }

    fn pipeline(&self, net: &Network, tasks: usize) -> Result<Pipeline> {
        self.saving(Pipeline::with_tasks(net, tasks)?)
    }

    fn manifests(&self) -> Vec<PathBuf> {
        let names = names_in(&self.checkpoints()).into_iter().filter(|name| name.ends_with(".manifest"));
        names.map(|name| self.checkpoints().join(name)).collect()
    }

    fn run(
        &self,
        settings: Settings,
        program: impl Fn(&Network) -> Result<()> + Sync,
    ) -> Result<(), JobError> {
        Simulation::new(settings).on_disk(self.disk()).run(1, program).map(drop)
    }

    /// Cuts the power at a random step, later each time, and starts `program` again on other ranks with
    /// another of the `budgets`, until it has succeeded. It gives how many runs had a checkpoint to go on from.
    fn survive(
        &mut self,
        seed: u64,
        budgets: &[Settings],
        program: impl Fn(&Network, &Self) -> Result<()> + Sync,
    ) -> usize {
        let (random, mut resumed) = (&mut Rng::with_seed(!seed), 0);
        for latest in std::iter::successors(Some(100), |latest| Some(latest * 3 / 2)) {
            let (ranks, has_ended) = (random.usize(1..5), AtomicBool::new(false));
            let settings = budgets[random.usize(..budgets.len())].clone().ranks(ranks);
            let (rank, step) = (Rank::new(random.usize(..ranks)), random.u64(latest / 4..latest));
            let simulation =
                Simulation::new(settings).ranks_per_host(2).on_disk(self.disk()).crash(rank, step);
            self.every = EVERY / 16 * (1 << random.u32(..7));
            resumed += self.manifests().len().min(1);
            let run = |net: &Network| {
                program(net, self).map(|()| _ = has_ended.fetch_or(net.is_root(), Ordering::Relaxed))
            };
            match simulation.run(random.u64(..), run) {
                Err(error) if !error.to_string().contains("as the simulation asked") => {
                    panic!("seed {seed}: {error}")
                }
                // Or else it was killed while it tidied up.
                Err(_) if !has_ended.into_inner() || !self.manifests().is_empty() => {}
                Err(_) => break,
                Ok(_) => {
                    assert_eq!(names_in(&self.checkpoints()), BTreeSet::new(), "seed {seed}");
                    break;
                }
            }
        }
        resumed
    }
}

fn names_in(folder: &Path) -> BTreeSet<String> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

/// The smallest budget with two sizes of buffers, and the usual one.
fn budgets(smallest: usize) -> [Settings; 3] {
    let small = Settings::new().memory(smallest);
    [small.clone().buffer_size(256).relay_above(3), small.buffer_size(4096), Settings::new()]
}

/// Has a step take virtual time, so that checkpoints and kills fall among its records.
fn slowly<T: ?Sized>(_: &T) {
    rankflow::sim::work(Duration::from_micros(1));
}
