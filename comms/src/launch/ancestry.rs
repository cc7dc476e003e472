//! The processes between this one and its launcher.

use std::path::PathBuf;
use std::sync::OnceLock;

use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{MemfdFlags, memfd_create};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

/// How the names of programs that start ranks begin: those that come with an MPI, and the others.
const OF_AN_MPI: [&str; 5] = ["mpirun", "mpiexec", "orte", "prte", "hydra_"];
const OF_A_SCHEDULER: [&str; 5] = ["slurmstepd", "palsd", "apshepherd", "flux-shell", "sshd"];

pub(super) struct Ancestor {
    /// Its file, or only its name if it is another user's.
    pub(super) program: PathBuf,
    /// Whether it has started MPI, and is no launcher.
    pub(super) is_rank: bool,
    pub(super) is_init: bool,
    /// Whether it is in this process's process group.
    pub(super) is_in_own_group: bool,
}

impl Ancestor {
    fn is_among(&self, names: &[&str]) -> bool {
        let own = self.program.file_name().unwrap_or_default().to_string_lossy();
        names.iter().any(|name| own.starts_with(name))
    }

    pub(super) fn is_of_an_mpi(&self) -> bool {
        self.is_among(&OF_AN_MPI)
    }

    pub(super) fn overruns_stdin(&self) -> bool {
        self.is_among(&["hydra_pmi_proxy", "prte"])
    }

    pub(super) fn is_launcher(&self) -> bool {
        self.is_of_an_mpi() || self.is_among(&OF_A_SCHEDULER)
    }
}

/// Whether this process is in the process group of the task that the launcher started.
pub(super) fn is_in_first_group(ancestors: &[Ancestor]) -> bool {
    ancestors.split_last().is_some_and(|(last, between)| {
        last.is_launcher() && between.iter().all(|ancestor| ancestor.is_in_own_group)
    })
}

/// The parent first, and last the launcher if there is one. Only a process that was started with
/// this one's `rank_variables` can be its rank, since a launcher may have MPI loaded too.
pub(super) fn up_to_launcher(rank_variables: &[String]) -> Vec<Ancestor> {
    let (Ok(mut system), mut ancestors) = (System::new(), Vec::<Ancestor>::new()) else { return Vec::new() };
    let mut next = Some(Pid::from_u32(std::os::unix::process::parent_id()));
    while let Some(pid) = next.filter(|_| !ancestors.last().is_some_and(Ancestor::is_launcher)) {
        let wanted = ProcessRefreshKind::nothing()
            .without_tasks()
            .with_exe(UpdateKind::Always)
            .with_environ(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
        let Some(process) = system.process(pid) else { break };
        let mut ancestor = Ancestor {
            program: process.exe().map_or(process.name().into(), PathBuf::from),
            is_rank: false,
            is_init: pid.as_u32() == 1,
            is_in_own_group: group_of(pid) == group_of("self"),
        };
        ancestor.is_rank = !ancestor.is_launcher()
            && rank_variables.iter().all(|own| process.environ().iter().any(|theirs| *theirs == **own))
            && has_started_mpi(pid);
        ancestors.push(ancestor);
        next = process.parent();
    }
    ancestors
}

/// A wrapper may have the library loaded too, but only a rank shares memory.
fn has_started_mpi(pid: Pid) -> bool {
    let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap_or_default();
    ["/libmpi.", "/libmpi_", "/libmpich"].iter().any(|name| maps.contains(name)) && maps.contains(" rw-s ")
}

/// Lets this process's children see that it is a rank, even if its MPI shares no memory.
pub(super) fn mark_as_rank() {
    static MARK: OnceLock<Option<MmapRaw>> = OnceLock::new();
    MARK.get_or_init(|| {
        MmapOptions::new().len(1).map_raw(&memfd_create("rankflow", MemfdFlags::CLOEXEC).ok()?).ok()
    });
}

fn group_of(process: impl std::fmt::Display) -> Option<u32> {
    let status = std::fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    status.rsplit(')').next()?.split_whitespace().nth(2)?.parse().ok()
}
