//! The deterministic simulator: it runs an unchanged program, one rank at a time, in virtual time.
//!
//! A seed decides which rank runs next, how long each buffer takes, whether a send is eager, which
//! sender a wildcard receive matches, and the clock.

mod chance;
mod disk;
mod explorer;
mod transport;
mod world;

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::error::error;
use crate::ids::host_name;
use crate::session::{Conduct, on_threads};
use crate::statistics::Observer;
use crate::transport::Layout;
use crate::{Failure, JobError, Network, Rank, Result, Settings};
use chance::Chance;
use disk::Disk;
use explorer::Explorer;
use transport::SimTransport;
use world::{Choices, World};

thread_local! {
    /// The world and the rank of this thread, if it is simulated.
    static CURRENT: RefCell<Option<(Arc<World>, Rank)>> = const { RefCell::new(None) };
}

/// Stands for computing that takes `duration`, during which the rank does not pump.
///
/// In the simulator it takes virtual time. Anywhere else it sleeps.
pub fn work(duration: Duration) {
    match CURRENT.with_borrow(Clone::clone) {
        Some((world, rank)) => world.work(rank, duration),
        None => std::thread::sleep(duration),
    }
}

/// Stands for a sync of `file`, if a simulated disk is there to do it. The crash may come first.
#[doc(hidden)]
pub fn sync(file: &File) -> Option<io::Result<()>> {
    CURRENT.with_borrow(Clone::clone).and_then(|(world, rank)| world.on_disk(rank, |disk| disk.sync(file)))
}

/// The same for the names in a folder.
#[doc(hidden)]
pub fn sync_folder(folder: &Path) -> Option<io::Result<()>> {
    let (world, rank) = CURRENT.with_borrow(Clone::clone)?;
    world.on_disk(rank, |disk| disk.sync_folder(folder))
}

/// A job in the simulator, and the faults to plant in it. An `O` observes each run.
#[derive(Debug)]
#[must_use]
pub struct Simulation<O> {
    settings: Settings,
    scenario: Scenario,
    observer: PhantomData<fn() -> O>,
}

impl<O> Clone for Simulation<O> {
    fn clone(&self) -> Self {
        Self { settings: self.settings.clone(), scenario: self.scenario.clone(), observer: PhantomData }
    }
}

/// All but the settings that a run goes by.
#[derive(Clone, Debug)]
pub(crate) struct Scenario {
    conduct: Conduct,
    faults: Faults,
    ranks_per_host: usize,
}

#[derive(Clone, Debug, Default)]
struct Faults {
    slow: Vec<(Rank, u32)>,
    crash: Option<(Rank, u64)>,
    disk: Option<PathBuf>,
}

/// What [`Simulation::explore`] tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Coverage {
    /// How many schedules it ran.
    pub schedules: u64,
    /// Whether those were all that there are.
    pub is_complete: bool,
}

impl<O: Observer + Default + 'static> Simulation<O> {
    /// A simulation with these settings. The environment overrides them, as always.
    pub fn new(settings: Settings) -> Self {
        let conduct = Conduct { observer: Some(Arc::new(O::default())), ..Conduct::default() };
        Self { settings, scenario: Scenario::new(conduct), observer: PhantomData }
    }

    /// Gives each run's profile and progress to `observer`, and not to an `O`.
    pub fn observed_by(mut self, observer: impl Observer + 'static) -> Self {
        self.scenario.conduct.observer = Some(Arc::new(observer));
        self
    }

    /// Makes all that `rank` does, [`work`] included, take `factor` times as long.
    pub fn slow_down(mut self, rank: Rank, factor: u32) -> Self {
        self.scenario.faults.slow.push((rank, factor.max(1)));
        self
    }

    /// Kills `rank` at its `step`-th pump, counted from 0. That ends the job, as a launcher would.
    pub fn crash(mut self, rank: Rank, step: u64) -> Self {
        self.scenario.faults.crash = Some((rank, step));
        self
    }

    /// Has a [crash](Self::crash) cut the power of the disk with `folder`. Of the files under it, what
    /// rankflow has not synced is then lost, zeroed or kept, as the seed picks. Each sync is a step.
    pub fn on_disk(mut self, folder: impl Into<PathBuf>) -> Self {
        self.scenario.faults.disk = Some(folder.into());
        self
    }

    /// Puts each `ranks` ranks on a host of their own. By default all share one.
    pub fn ranks_per_host(mut self, ranks: usize) -> Self {
        self.scenario.ranks_per_host = ranks.max(1);
        self
    }

    /// Runs `program` under one seed, and gives what each rank returned.
    ///
    /// # Errors
    /// If any rank fails.
    pub fn run<T: Send>(
        &self,
        seed: u64,
        program: impl Fn(&Network) -> Result<T> + Sync,
    ) -> Result<Vec<T>, JobError> {
        let settings = self.settings.clone().seed(seed).resolve()?;
        self.scenario.seeded(&settings, &program)
    }

    /// Runs `program` under each of `seeds`, or under `RANKFLOW_SEED` alone if that is set.
    ///
    /// # Errors
    /// The first run that fails. Its [`seed`](JobError::seed) replays it.
    pub fn check(
        &self,
        seeds: Range<u64>,
        program: impl Fn(&Network) -> Result<()> + Sync,
    ) -> Result<(), JobError> {
        match self.settings.clone().resolve()?.seed {
            Some(seed) => self.run(seed, program).map(drop),
            None => seeds.into_iter().try_for_each(|seed| self.run(seed, &program).map(drop)),
        }
    }

    /// Runs a small `program` under every order in which buffers of records can reach each rank,
    /// and every match of a wildcard receive, up to `most` schedules. The end of a round or a stream
    /// comes right behind its records, and timers fire only when nothing is in flight.
    ///
    /// # Errors
    /// The first run that fails. The schedules come in a fixed order, so a new call finds it again.
    pub fn explore(
        &self,
        most: u64,
        program: impl Fn(&Network) -> Result<()> + Sync,
    ) -> Result<Coverage, JobError> {
        let settings = self.settings.clone().resolve()?;
        let mut explorer = Explorer::default();
        for schedules in 1..=most {
            let (result, choices) =
                self.scenario.play(&settings, Choices::Explored(explorer), None, &program);
            result?;
            let Choices::Explored(finished) = choices else { unreachable!("a world keeps its choices") };
            match finished.next_schedule() {
                Some(next) => explorer = next,
                None => return Ok(Coverage { schedules, is_complete: true }),
            }
        }
        Ok(Coverage { schedules: most, is_complete: false })
    }
}

impl Scenario {
    pub(crate) fn new(conduct: Conduct) -> Self {
        Self { conduct, faults: Faults::default(), ranks_per_host: usize::MAX }
    }

    pub(crate) fn seeded<T: Send>(
        &self,
        settings: &Settings,
        program: &(impl Fn(&Network) -> Result<T> + Sync),
    ) -> Result<Vec<T>, JobError> {
        let seed = settings.seed.unwrap_or_else(|| fastrand::u64(..1 << 32));
        log::info!("simulating with seed {seed}");
        self.play(settings, Choices::Seeded(Chance::new(seed)), Some((seed, settings.local_ranks())), program)
            .0
    }

    fn play<T: Send>(
        &self,
        settings: &Settings,
        choices: Choices,
        replay: Option<(u64, usize)>,
        program: &(impl Fn(&Network) -> Result<T> + Sync),
    ) -> (Result<Vec<T>, JobError>, Choices) {
        let ranks = settings.local_ranks();
        let on_last_host = (ranks - 1) % self.ranks_per_host + 1;
        let settings = &settings.clone().with_far_peers(ranks - on_last_host);
        let Faults { slow, crash, disk } = &self.faults;
        if let Some(rank) = slow
            .iter()
            .map(|slow| slow.0)
            .chain(crash.map(|crash| crash.0))
            .find(|rank| rank.index() >= ranks)
        {
            return (
                Err(error!(Usage, "a fault is planted on rank {rank}, but the last rank is {}", ranks - 1)
                    .into()),
                choices,
            );
        }
        let broken = |cause| JobError::from(error!(Usage, "cannot simulate the disk: {cause}"));
        let disk = match disk.as_deref().map(Disk::of).transpose() {
            Ok(disk) => disk,
            Err(cause) => return (Err(broken(cause)), choices),
        };
        let world = Arc::new(World::new(ranks, choices, &self.faults, disk));
        let (hosts, host): (Arc<[usize]>, _) =
            ((0..ranks).map(|rank| rank / self.ranks_per_host).collect(), host_name());
        let transport = |rank| {
            let layout = Layout {
                transport: "sim",
                here: Rank::new(rank),
                hosts: hosts.clone(),
                host_name: host.clone(),
            };
            SimTransport::new(world.clone(), layout, settings)
        };
        let mut result = on_threads(
            (0..ranks).map(transport).collect(),
            &Conduct { replay, ..self.conduct.clone() },
            settings,
            program,
        );
        let (choices, crashed, disk) = world.finish();
        if let Some((rank, step)) = crash.filter(|_| crashed) {
            let message = format!("it crashed at step {step}, as the simulation asked");
            let failure = Failure { rank, host, operation: None, kind: crate::ErrorKind::Transport, message };
            result = Err(JobError::new(vec![failure], replay));
        }
        (disk.map_or(Ok(()), Disk::reboot).map_err(broken).and(result), choices)
    }
}
