//! The MPI processes that a launcher has started.

use std::io::Read;

use super::ancestry::{Ancestor, mark_as_rank};
use super::launcher::{self, Launcher};
use super::stdin;
use crate::session::Conduct;
use crate::transport::mpi::{Clues, Library};
use crate::{JobError, Network, Result, Settings};

/// Keeps MPI initialized, so that a process can run one job after another.
///
/// Without it, the first job finalizes MPI, which cannot start twice.
#[must_use = "MPI must be finished"]
pub struct MpiWorld(pub(super) Library);

impl MpiWorld {
    /// Loads MPI and initializes it, unless the program has. Every rank calls it.
    ///
    /// # Errors
    /// If no library is found, or it does not belong to the launcher.
    pub fn start(settings: Settings) -> Result<Self, JobError> {
        Self::under(Launcher::detect(), &Conduct::default(), &settings.resolve_unfitted())
    }

    fn under(
        launcher: Option<Launcher>,
        conduct: &Conduct,
        settings: &Result<Settings>,
    ) -> Result<Self, JobError> {
        if launcher.is_some_and(Launcher::overruns_stdin) {
            stdin::queue(Settings::or_default(settings));
        }
        let clues = || {
            let daemon = launcher::ancestors().pop().filter(Ancestor::is_of_an_mpi);
            // Under a scheduler, the module that is loaded shows which MPI is meant.
            let program = daemon.map(|daemon| daemon.program).or_else(|| which::which("mpiexec").ok());
            Clues {
                named: Settings::or_default(settings)
                    .mpi_library
                    .or(std::env::var_os(LIBRARY).map(Into::into)),
                family: launcher.map(|launcher| launcher.family).unwrap_or_default(),
                program,
            }
        };
        let library = match (Library::start(clues), launcher) {
            (Err(error), Some(launcher)) if error.kind() == crate::ErrorKind::Settings => {
                return Err(launcher.refuse(conduct, error));
            }
            (library, _) => library?,
        };
        mark_as_rank();
        let place = library.place()?;
        let Some(launcher) = launcher.filter(|launcher| !launcher.agrees_with(place)) else {
            return Ok(Self(library));
        };
        let why = format!(
            "its MPI ({}) sees {}; start it with that MPI's own launcher, give `srun` the `--mpi` option \
             that it needs, or set {LIBRARY} to the library that goes with this launcher",
            library.name(),
            place.1
        );
        library.finish();
        Err(launcher.refuse(conduct, why))
    }

    /// The name and version of the library.
    pub fn library(&self) -> String {
        self.0.name()
    }

    /// Finalizes MPI, if [`start`](Self::start) initialized it. Every rank calls it.
    pub fn finish(self) {
        self.0.finish();
    }
}

const LIBRARY: &str = "RANKFLOW_MPI_LIBRARY";

pub(super) fn run<T>(
    launcher: Option<Launcher>,
    mut conduct: Conduct,
    settings: Result<Settings>,
    program: impl FnOnce(&Network) -> Result<T>,
) -> Result<T, JobError> {
    let world = MpiWorld::under(launcher, &conduct, &settings)?;
    if conduct.owns_process {
        // A file that cannot be read is not compared.
        conduct.build = hash_of_program().unwrap_or(0);
    }
    let (transport, settings) = world.0.connect(settings, conduct.owns_process)?;
    let result = conduct.run(transport, settings, program);
    world.finish();
    result
}

/// A hash of the program's size and first bytes, where the linker puts its build id and the
/// addresses of its parts. Every rank of a large job reading all of it would be slow.
fn hash_of_program() -> std::io::Result<u64> {
    let file = std::fs::File::open(std::env::current_exe()?)?;
    let mut bytes = file.metadata()?.len().to_le_bytes().to_vec();
    file.take(256 << 10).read_to_end(&mut bytes)?;
    Ok(xxhash_rust::xxh3::xxh3_64(&bytes))
}
