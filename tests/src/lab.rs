//! Running a test's jobs on threads, in the simulator and under `mpirun`.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rankflow::sim::Simulation;
use rankflow::{JobError, MpiWorld, Network, Result, Settings};

use crate::launch::{TIME_LIMIT, mpirun};
use crate::{seeds, smallest};

/// Set in the processes that `mpirun` starts, which run the same test again as MPI ranks.
const INSIDE_MPIRUN: &str = "RANKFLOW_TEST_RANK";

/// Set to leave out threads and the simulator, when the suite runs again on another MPI.
const ONLY_MPI: &str = "RANKFLOW_TEST_ONLY_MPI";
/// How many seeds each job usually runs under in the simulator.
const SEEDS: u64 = 3;

thread_local! {
    /// In a launched test, which runs many jobs for the price of one launch.
    static WORLD: RefCell<Option<MpiWorld>> = const { RefCell::new(None) };
}

/// Where a test's jobs run.
pub struct Lab {
    place: Place,
    next_seed: Cell<u64>,
}

enum Place {
    Threads,
    Sim,
    Mpi { shared_memory: bool },
}

/// Runs `test` on threads, in the simulator, and under `mpirun` with shared memory on and off.
/// Its jobs may have up to 4 ranks.
///
/// Call it once in a test, since the launched ranks run the whole test again.
pub fn on_every_transport(test: impl Fn(&Lab)) {
    on_up_to(4, test);
}

/// Like [`on_every_transport`], for jobs of up to `ranks` ranks.
pub fn on_up_to(ranks: usize, test: impl Fn(&Lab)) {
    if [INSIDE_MPIRUN, ONLY_MPI].iter().all(|variable| std::env::var_os(variable).is_none()) {
        let _alarm = alarm(test_name());
        [Place::Threads, Place::Sim].into_iter().for_each(|place| test(&Lab::at(place)));
    }
    only_under_mpirun(ranks, || {
        [true, false].into_iter().for_each(|shared_memory| test(&Lab::at(Place::Mpi { shared_memory })))
    });
}

/// Runs `test` only on threads, whose ranks can share a variable.
pub fn on_threads(test: impl FnOnce(&Lab)) {
    let _alarm = alarm(test_name());
    test(&Lab::at(Place::Threads));
}

/// Runs `test` on each of `ranks` ranks under `mpirun`, with MPI initialized.
pub fn only_under_mpirun(ranks: usize, test: impl FnOnce()) {
    if std::env::var_os(INSIDE_MPIRUN).is_some() {
        WORLD.set(Some(MpiWorld::start(Settings::new()).unwrap()));
        // Finalizing after a panic would wait for the other ranks for ever.
        if catch_unwind(AssertUnwindSafe(test)).is_err() {
            std::thread::sleep(Duration::from_millis(200));
            std::process::exit(1);
        }
        return WORLD.take().into_iter().for_each(MpiWorld::finish);
    }
    let name = test_name();
    let ranks = mpirun(ranks, "env")
        .arg(format!("{INSIDE_MPIRUN}=1"))
        .arg(std::env::current_exe().unwrap())
        .args([&name, "--exact", "--include-ignored", "--nocapture"])
        .assert()
        .success();
    assert!(String::from_utf8_lossy(&ranks.get_output().stdout).contains("1 passed"), "no rank ran {name}");
}

fn test_name() -> String {
    std::thread::current().name().expect("the test runner names its threads").to_owned()
}

/// Ends the process if the value is not dropped in time, so that a hang is a failure.
fn alarm(test: String) -> mpsc::Sender<()> {
    let (guard, dropped) = mpsc::channel();
    std::thread::spawn(move || {
        if dropped.recv_timeout(Duration::from_secs(TIME_LIMIT)) == Err(RecvTimeoutError::Timeout) {
            std::io::Write::write_all(&mut std::io::stderr(), format!("{test} hangs\n").as_bytes()).unwrap();
            std::process::abort();
        }
    });
    guard
}

impl Lab {
    fn at(place: Place) -> Self {
        Self { place, next_seed: Cell::new(0) }
    }

    /// Whether time is virtual here.
    pub fn is_simulated(&self) -> bool {
        matches!(self.place, Place::Sim)
    }

    /// Runs a job that must succeed: with the default settings, and with the smallest buffers and
    /// budget. From 4 ranks up, the smallest also routes in two hops.
    #[track_caller]
    pub fn run(&self, ranks: usize, program: impl Fn(&Network) -> Result<()> + Sync) {
        self.run_with(Settings::new(), ranks, &program);
        self.run_with(smallest().relay_above(3), ranks, &program);
    }

    /// Runs a job that must succeed, with the given settings.
    #[track_caller]
    pub fn run_with(
        &self,
        settings: Settings,
        ranks: usize,
        program: impl Fn(&Network) -> Result<()> + Sync,
    ) {
        if let Some(Err(error)) = self.attempt(settings.clone(), ranks, &program) {
            panic!("on {ranks} ranks with {settings:?}:\n{error}");
        }
    }

    /// Runs a job that must fail, with the default and the smallest settings, and has `check` look
    /// at the error.
    #[track_caller]
    pub fn fails(
        &self,
        ranks: usize,
        program: impl Fn(&Network) -> Result<()> + Sync,
        check: impl Fn(&JobError),
    ) {
        for settings in [Settings::new(), smallest()] {
            self.fails_with(settings, ranks, &program, &check);
        }
    }

    /// Runs a job that must fail, with the given settings.
    #[track_caller]
    pub fn fails_with(
        &self,
        settings: Settings,
        ranks: usize,
        program: impl Fn(&Network) -> Result<()> + Sync,
        check: impl Fn(&JobError),
    ) {
        if let Some(result) = self.attempt(settings, ranks, &program) {
            let error = result.expect_err("the job should have failed");
            println!("{error}");
            check(&error);
        }
    }

    /// `None` in an MPI process that has no part in the job.
    fn attempt(
        &self,
        settings: Settings,
        ranks: usize,
        program: &(dyn Fn(&Network) -> Result<()> + Sync),
    ) -> Option<Result<(), JobError>> {
        let settings = settings.ranks(ranks);
        match &self.place {
            Place::Threads => Some(rankflow::try_run(settings, program).map(drop)),
            Place::Sim => {
                let (seeds, past) = (seeds(SEEDS), self.next_seed.replace(self.next_seed.get() + SEEDS));
                Some(
                    Simulation::new(settings)
                        .ranks_per_host(2)
                        .check(past + seeds.start..past + seeds.end, program),
                )
            }
            Place::Mpi { shared_memory } => WORLD.with_borrow(|world| {
                let settings = settings.shared_memory(*shared_memory);
                rankflow::try_run_on_first(world.as_ref().unwrap(), ranks, settings, program).transpose()
            }),
        }
    }
}
