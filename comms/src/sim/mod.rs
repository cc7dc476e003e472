//! The deterministic simulator: it runs an unchanged program, one rank at a time, in virtual time.
//!
//! A seed decides which rank runs next, how long each buffer takes, whether a send is eager, which
//! sender a wildcard receive matches, and the clock.

mod chance;
mod explorer;
mod transport;
mod world;

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crate::error::error;
use crate::job::{Part, on_threads};
use crate::transport::{Layout, host_name};
use crate::{Failure, JobError, Network, Rank, Result, Settings};
use chance::Chance;
use explorer::Explorer;
use transport::SimTransport;
use world::{Fate, World};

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

/// A job in the simulator, and the faults to plant in it.
///
/// ```
/// use rankflow_comms::{Rank, Settings, sim::Simulation};
///
/// let simulation = Simulation::new(Settings::new().ranks(3)).slow_down(Rank::new(1), 10);
/// simulation.check(0..20, |net| net.progress().map(drop)).unwrap();
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Simulation {
    settings: Settings,
    faults: Faults,
    ranks_per_host: usize,
}

#[derive(Clone, Debug, Default)]
struct Faults {
    slow: Vec<(Rank, u32)>,
    crash: Option<(Rank, u64)>,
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

impl Simulation {
    /// A simulation with these settings. The environment overrides them, as always.
    pub fn new(settings: Settings) -> Self {
        Self { settings, faults: Faults::default(), ranks_per_host: usize::MAX }
    }

    /// Makes all that `rank` does, [`work`] included, take `factor` times as long.
    pub fn slow_down(mut self, rank: Rank, factor: u32) -> Self {
        self.faults.slow.push((rank, factor.max(1)));
        self
    }

    /// Kills `rank` at its `step`-th pump, counted from 0. That ends the job, as a launcher would.
    pub fn crash(mut self, rank: Rank, step: u64) -> Self {
        self.faults.crash = Some((rank, step));
        self
    }

    /// Puts each `ranks` ranks on a host of their own. By default all share one.
    pub fn ranks_per_host(self, ranks: usize) -> Self {
        Self { ranks_per_host: ranks.max(1), ..self }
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
        self.seeded(&settings, Part::embedded(), &program)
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
            let (result, fate) = self.play(&settings, Fate::Explored(explorer), &Part::embedded(), &program);
            result?;
            let Fate::Explored(finished) = fate else { unreachable!("a world keeps its fate") };
            match finished.next_schedule() {
                Some(next) => explorer = next,
                None => return Ok(Coverage { schedules, is_complete: true }),
            }
        }
        Ok(Coverage { schedules: most, is_complete: false })
    }

    /// Runs a program whose settings chose the simulator.
    pub(crate) fn launch<T: Send>(
        settings: &Settings,
        part: Part,
        program: &(impl Fn(&Network) -> Result<T> + Sync),
    ) -> Result<Vec<T>, JobError> {
        Self::new(settings.clone()).seeded(settings, part, program)
    }

    fn seeded<T: Send>(
        &self,
        settings: &Settings,
        part: Part,
        program: &(impl Fn(&Network) -> Result<T> + Sync),
    ) -> Result<Vec<T>, JobError> {
        let seed = settings.seed.unwrap_or_else(|| fastrand::u64(..1 << 32));
        log::info!("simulating with seed {seed}");
        let part = Part { replay: Some((seed, settings.local_ranks())), ..part };
        self.play(settings, Fate::Seeded(Chance::new(seed)), &part, program).0
    }

    fn play<T: Send>(
        &self,
        settings: &Settings,
        fate: Fate,
        part: &Part,
        program: &(impl Fn(&Network) -> Result<T> + Sync),
    ) -> (Result<Vec<T>, JobError>, Fate) {
        let ranks = settings.local_ranks();
        let Faults { slow, crash } = &self.faults;
        if let Some(rank) = slow
            .iter()
            .map(|slow| slow.0)
            .chain(crash.map(|crash| crash.0))
            .find(|rank| rank.index() >= ranks)
        {
            return (
                Err(error!(Usage, "a fault is planted on rank {rank}, but the last rank is {}", ranks - 1)
                    .into()),
                fate,
            );
        }
        let world = Arc::new(World::new(ranks, fate, &self.faults));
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
        let mut result = on_threads((0..ranks).map(transport).collect(), part, settings, program);
        let (fate, crashed) = world.finish();
        if let Some((rank, step)) = crash.filter(|_| crashed) {
            let message = format!("it crashed at step {step}, as the simulation asked");
            let failure = Failure { rank, host, operation: None, kind: crate::ErrorKind::Transport, message };
            result = Err(JobError::new(vec![failure], part.replay));
        }
        (result, fate)
    }
}
