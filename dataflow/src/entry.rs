//! The ways to start a job.

use std::process::ExitCode;
use std::sync::Arc;

use rankflow_comms::Launch;

use crate::profile::Reporter;
use crate::transport::Transport;
use crate::{JobError, MpiWorld, Network, Result, Session, Settings};

fn launch(settings: Settings) -> Launch {
    Launch::new(settings, Some(Arc::new(Reporter::default())))
}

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
    launch(settings).run_as_main(program)
}

/// Runs `program` inside a program of your own. It prints only the progress and the profile's
/// summary, if they are asked for. It never ends the process, so it returns only when every rank
/// has. It gives what the ranks of this process returned: all of them on threads, and one under MPI.
///
/// It leaves MPI as it found it: if it has to initialize MPI, it also finalizes it.
///
/// # Errors
/// If any rank fails. Every rank gets the same error.
pub fn try_run<T: Send>(
    settings: Settings,
    program: impl Fn(&Network) -> Result<T> + Sync,
) -> Result<Vec<T>, JobError> {
    launch(settings).run(program)
}

/// Like [`try_run`], on the ranks of a communicator of yours, all of which must call it. Neither
/// side sees the other's messages, and MPI stays usable afterwards.
///
/// # Errors
/// If any rank fails. Every rank gets the same error.
#[cfg(feature = "mpi")]
pub fn try_run_on<T>(
    communicator: &impl crate::mpi::traits::Communicator,
    settings: Settings,
    program: impl FnOnce(&Network) -> Result<T>,
) -> Result<T, JobError> {
    launch(settings).run_on(communicator, program)
}

/// Like [`try_run`], on the first `ranks` ranks of `world`, as for a study of how a job scales. Every
/// rank calls it. The others sleep until the job is over, and get `None`.
///
/// # Errors
/// If any rank of the job fails. Each of those gets the same error.
pub fn try_run_on_first<T>(
    world: &MpiWorld,
    ranks: usize,
    settings: Settings,
    program: impl FnOnce(&Network) -> Result<T>,
) -> Result<Option<T>, JobError> {
    launch(settings).run_on_first(world, ranks, program)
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
    launch(settings).run_over(transport, program)
}

/// Like [`try_run_over`], for a caller that cannot hand over a closure. It returns when all ranks
/// have started.
///
/// # Errors
/// If any rank fails to start. Every rank gets the same error.
pub fn start_over(transport: impl Transport + 'static, settings: Settings) -> Result<Session, JobError> {
    launch(settings).start_over(transport)
}
