//! Telling that an MPI launcher started this process, and that it suits this build.

use std::time::Duration;

use crate::error::error;
use crate::session::Conduct;
use crate::{JobError, Network, Result, Settings};

pub(super) const NOT_MPI: &str = "RANKFLOW_TRANSPORT is not `mpi`, so each would run the whole \
    job; unset it, or start the program without the launcher";

/// Only Slurm's job steps have this, not its scripts.
const SLURM: &str = "SLURM_STEP_NUM_TASKS";

/// For each launcher, the variables that hold the number of ranks and this process's rank. Slurm
/// is last, since `mpirun` may run inside it.
const VARIABLES: [(&str, &str); 3] =
    [("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"), ("PMI_SIZE", "PMI_RANK"), (SLURM, "SLURM_PROCID")];

#[derive(Clone, Copy)]
pub(super) struct Launcher {
    variable: &'static str,
    pub(super) size: usize,
    rank: usize,
}

impl Launcher {
    pub(super) fn detect() -> Option<Self> {
        let number = |name| std::env::var(name).ok()?.parse().ok();
        let launcher = VARIABLES.iter().find_map(|&(variable, rank)| {
            Some(Self { variable, size: number(variable)?, rank: number(rank).unwrap_or(0) })
        });
        // A step of one task is how Slurm runs a shell or a threaded program, often with no MPI.
        launcher.filter(|launcher| launcher.variable != SLURM || launcher.size > 1)
    }

    /// The ranks cannot agree on who reports this. The launcher ends them all when one exits, so
    /// the others give the first a head start.
    pub(super) fn refuse(self, conduct: Conduct, why: &str) -> JobError {
        if conduct.owns_process && self.rank > 0 {
            std::thread::sleep(Duration::from_secs(2));
        }
        error!(
            Settings,
            "a launcher started this program as one of {} ranks ({}), but {why}", self.size, self.variable
        )
        .into()
    }
}

#[cfg(not(feature = "mpi"))]
pub(super) fn run_mpi<T>(
    launcher: Option<Launcher>,
    conduct: Conduct,
    _: Result<Settings>,
    _: impl FnOnce(&Network) -> Result<T>,
) -> Result<T, JobError> {
    let why = "it was built without MPI; rebuild it with rankflow's `mpi` feature (`--features mpi`)";
    Err(match launcher {
        Some(launcher) => launcher.refuse(conduct, why),
        None => error!(Settings, "RANKFLOW_TRANSPORT is `mpi`, but {why}").into(),
    })
}

#[cfg(feature = "mpi")]
pub(super) fn run_mpi<T>(
    launcher: Option<Launcher>,
    mut conduct: Conduct,
    settings: Result<Settings>,
    program: impl FnOnce(&Network) -> Result<T>,
) -> Result<T, JobError> {
    use crate::transport::mpi::{Library, MpiTransport};

    let library = Library::start()?;
    let size = library.world_size()?;
    if let Some(launcher) = launcher.filter(|launcher| launcher.size != size) {
        let why = format!(
            "the MPI it was built with ({}) sees {size}; start it with that MPI's own launcher, give \
             `srun` the `--mpi` option that it needs, or rebuild it with MPICC set to the `mpicc` that \
             goes with this launcher",
            library.name()
        );
        library.finish();
        return Err(launcher.refuse(conduct, &why));
    }
    if conduct.owns_process {
        // A file that cannot be read is not compared.
        conduct.build = hash_of_program().unwrap_or(0);
    }
    let (transport, settings) = MpiTransport::on(&library, library.world(), settings)?;
    let result = conduct.run(Box::new(transport), settings, program);
    library.finish();
    result
}

/// A hash of the program's size and first bytes, where the linker puts its build id and the
/// addresses of its parts. Every rank of a large job reading all of it would be slow.
#[cfg(feature = "mpi")]
fn hash_of_program() -> std::io::Result<u64> {
    use std::io::Read;

    let file = std::fs::File::open(std::env::current_exe()?)?;
    let mut bytes = file.metadata()?.len().to_le_bytes().to_vec();
    file.take(256 << 10).read_to_end(&mut bytes)?;
    Ok(xxhash_rust::xxh3::xxh3_64(&bytes))
}
