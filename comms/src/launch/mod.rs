//! Starting a job on the transport that the settings and the launcher call for.

mod ancestry;
mod launcher;
mod stdin;
mod world;

use std::process::ExitCode;
use std::sync::Arc;

use launcher::Launcher;
pub(crate) use launcher::describe_launcher;
pub use world::MpiWorld;

use crate::error::error;
use crate::session::{Conduct, Session, on_threads};
use crate::statistics::Observer;
use crate::transport::{Transport, threads};
use crate::{JobError, Network, Result, Settings, TransportKind, sim};

const NOT_MPI: &str = "RANKFLOW_TRANSPORT is not `mpi`, so each would run the whole job; unset it, or start \
    the program without the launcher";

/// A job that is about to start. The entry points of the `rankflow` crate say what each way does.
#[must_use]
pub struct Launch {
    settings: Settings,
    conduct: Conduct,
}

#[allow(clippy::missing_errors_doc, reason = "each fails if any rank does, with the same error on all")]
impl Launch {
    /// With no observer it writes no profile, and shows no progress.
    pub fn new(settings: Settings, observer: Option<Arc<dyn Observer>>) -> Self {
        Self { settings, conduct: Conduct { observer, ..Conduct::default() } }
    }

    /// Runs `program` on each rank as the whole process: it prints the report, and may abort.
    #[must_use = "it is the job's status"]
    pub fn run_as_main(mut self, program: impl Fn(&Network) -> Result<()> + Sync) -> ExitCode {
        self.conduct.owns_process = true;
        let Err(error) = self.run(program) else { return ExitCode::SUCCESS };
        error.print_once();
        error.status().into()
    }

    /// Runs `program` on each rank, and gives what those of this process returned.
    pub fn run<T: Send>(self, program: impl Fn(&Network) -> Result<T> + Sync) -> Result<Vec<T>, JobError> {
        let (Self { settings, conduct }, launcher) = (self, Launcher::detect());
        let default = if launcher.is_some() { TransportKind::Mpi } else { TransportKind::Threads };
        let settings = settings.resolve_unfitted();
        match settings.as_ref().ok().and_then(|settings| settings.transport).unwrap_or(default) {
            TransportKind::Mpi => world::run(launcher, conduct, settings, program).map(|value| vec![value]),
            _ if let Some(launcher) = launcher.filter(|launcher| launcher.may_have_others()) => {
                Err(launcher.refuse(&conduct, NOT_MPI))
            }
            TransportKind::Sim => sim::Scenario::new(conduct).seeded(&settings?.checked()?, &program),
            TransportKind::Threads => {
                let settings = settings?;
                let ranks = settings.local_ranks();
                let settings = settings.fitted_to_host(ranks)?;
                on_threads(threads::connect(&settings), &conduct, &settings, &program)
            }
        }
    }

    /// Runs `program` as one rank of `communicator`.
    #[cfg(feature = "mpi")]
    pub fn run_on<T>(
        self,
        communicator: &impl mpi::traits::Communicator,
        program: impl FnOnce(&Network) -> Result<T>,
    ) -> Result<T, JobError> {
        let (_library, (transport, settings)) =
            crate::transport::mpi::Library::join(communicator, self.settings.resolve_unfitted())?;
        self.conduct.run(transport, settings, program)
    }

    /// Runs `program` on the first `ranks` ranks of `world`. The others sleep, and get `None`.
    pub fn run_on_first<T>(
        self,
        world: &MpiWorld,
        ranks: usize,
        program: impl FnOnce(&Network) -> Result<T>,
    ) -> Result<Option<T>, JobError> {
        let size = world.0.place()?.1;
        if !(1..=size).contains(&ranks) {
            return Err(error!(Usage, "a job of {ranks} ranks cannot run in a world of {size}").into());
        }
        let job = |connected: Result<_>| {
            let (transport, settings) = connected?;
            self.conduct.run(transport, settings, program)
        };
        world.0.on_first(ranks, self.settings.resolve_unfitted(), job)?.transpose()
    }

    /// Runs `program` as one rank on `transport`.
    pub fn run_over<T>(
        self,
        transport: impl Transport + 'static,
        program: impl FnOnce(&Network) -> Result<T>,
    ) -> Result<T, JobError> {
        self.conduct.run(Box::new(transport), self.settings.resolve(), program)
    }

    /// Starts one rank on `transport`, and returns when all have started.
    pub fn start_over(self, transport: impl Transport + 'static) -> Result<Session, JobError> {
        Session::start(self.conduct, Box::new(transport), self.settings.resolve())
    }
}
