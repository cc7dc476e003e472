//! Starting a job, and ending it.

mod launcher;
mod panic;
mod rank;
mod report;

use std::process::ExitCode;

pub use panic::catch_panic;
pub(crate) use rank::{Part, on_threads};
pub use report::{Failure, JobError};

use crate::sim::Simulation;
use crate::transport::{Transport, threads};
use crate::{Network, Result, Settings, TransportKind};
use launcher::Launcher;

/// Runs `program` once on each rank, with the default settings: on threads, or on MPI ranks if a
/// launcher such as `mpirun` started this process.
///
/// It owns the process. If any rank fails, it prints one report to stderr and returns a failure
/// code. If a rank is then too busy to notice, it ends the process, or aborts MPI.
#[must_use = "it is the job's status: return it from `main`"]
pub fn run(program: impl Fn(&Network) -> Result<()> + Sync) -> ExitCode {
    run_with(Settings::new(), program)
}

/// Like [`run`], with settings.
#[must_use = "it is the job's status: return it from `main`"]
pub fn run_with(settings: Settings, program: impl Fn(&Network) -> Result<()> + Sync) -> ExitCode {
    match launch(settings, true, &program) {
        Ok(_) => ExitCode::SUCCESS,
        Err(error) => {
            error.print_once();
            error.status().into()
        }
    }
}

/// Runs `program` inside a program of your own. It prints no report and never ends the process, so it
/// returns only when every rank has. It gives what the ranks of this process returned: all of
/// them on threads, and one under MPI.
///
/// It leaves MPI as it found it: if it has to initialize MPI, it also finalizes it.
///
/// # Errors
/// If any rank fails. Every rank gets the same error.
pub fn try_run<T: Send>(
    settings: Settings,
    program: impl Fn(&Network) -> Result<T> + Sync,
) -> Result<Vec<T>, JobError> {
    launch(settings, false, &program)
}

/// Like [`try_run`], on the ranks of a communicator of yours, all of which must call it. Neither
/// side sees the other's messages, and MPI stays usable afterwards.
///
/// # Errors
/// If any rank fails. Every rank gets the same error.
#[cfg(feature = "mpi")]
pub fn try_run_on<T>(
    communicator: &impl mpi::traits::Communicator,
    settings: Settings,
    program: impl FnOnce(&Network) -> Result<T>,
) -> Result<T, JobError> {
    use crate::transport::mpi::{Library, MpiTransport};

    let library = Library::join()?;
    let (transport, settings) =
        MpiTransport::on(&library, communicator.as_raw(), settings.resolve_unfitted())?;
    Part::embedded().play(Box::new(transport), settings, program)
}

/// Like [`try_run`], as one rank on a transport of your own.
///
/// # Errors
/// If any rank fails. Every rank gets the same error.
pub fn try_run_over<T>(
    transport: impl Transport + 'static,
    settings: Settings,
    program: impl FnOnce(&Network) -> Result<T>,
) -> Result<T, JobError> {
    Part::embedded().play(Box::new(transport), settings.resolve(), program)
}

fn launch<T: Send>(
    settings: Settings,
    owns_process: bool,
    program: &(impl Fn(&Network) -> Result<T> + Sync),
) -> Result<Vec<T>, JobError> {
    let launcher = Launcher::detect();
    let default = if launcher.is_some() { TransportKind::Mpi } else { TransportKind::Threads };
    let settings = settings.resolve_unfitted();
    let kind = settings.as_ref().ok().and_then(|settings| settings.transport).unwrap_or(default);
    let part = Part { owns_process, ..Part::embedded() };
    match kind {
        TransportKind::Mpi => launcher::run_mpi(launcher, part, settings, program).map(|value| vec![value]),
        _ if let Some(launcher) = launcher.filter(|launcher| launcher.size > 1) => {
            Err(launcher.refuse(part, launcher::NOT_MPI))
        }
        TransportKind::Sim => Simulation::launch(&settings?.checked()?, part, program),
        TransportKind::Threads => {
            let settings = settings?;
            let ranks = settings.local_ranks();
            let settings = settings.fitted_to_host(ranks)?;
            on_threads(threads::connect(&settings), &part, &settings, program)
        }
    }
}
