//! Telling that an MPI launcher started this process as a rank, and which.

use std::time::Duration;

use super::ancestry::{self, Ancestor};
use crate::JobError;
use crate::error::error;
use crate::session::Conduct;
use crate::transport::mpi::Family;

const SLURM: &str = "SLURM_STEP_NUM_TASKS";

/// What a launcher sets: a variable that shows it, and those of the number of ranks and of this rank.
type Sign = (&'static str, Option<&'static str>, &'static str, Family);

/// Schedulers come last, since an MPI's own launcher may run inside one.
const SIGNS: [Sign; 8] = [
    ("OMPI_COMM_WORLD_SIZE", Some("OMPI_COMM_WORLD_SIZE"), "OMPI_COMM_WORLD_RANK", Family::OpenMpi),
    ("FLUX_TASK_RANK", Some("FLUX_JOB_SIZE"), "FLUX_TASK_RANK", Family::Any),
    ("PMI_SIZE", Some("PMI_SIZE"), "PMI_RANK", Family::Mpich),
    ("PMI_ID", None, "PMI_ID", Family::Mpich),
    ("PALS_RANKID", None, "PALS_RANKID", Family::Any),
    ("ALPS_APP_PE", None, "ALPS_APP_PE", Family::Mpich),
    ("PMIX_RANK", None, "PMIX_RANK", Family::Any),
    (SLURM, Some(SLURM), "SLURM_PROCID", Family::Any),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Launcher {
    variable: &'static str,
    size: Option<usize>,
    rank: usize,
    pub(super) family: Family,
    overruns_stdin: bool,
}

impl Launcher {
    pub(super) fn detect() -> Option<Self> {
        Self::of(|name| std::env::var(name).ok(), ancestors, std::fs::File::open("/dev/tty").is_ok())
    }

    fn of(
        lookup: impl Fn(&str) -> Option<String>,
        ancestors: impl FnOnce() -> Vec<Ancestor>,
        has_terminal: bool,
    ) -> Option<Self> {
        let number = |name| lookup(name)?.parse().ok();
        let &(variable, size, rank, family) = SIGNS.iter().find(|sign| lookup(sign.0).is_some())?;
        let ancestors = ancestors();
        let is_schedulers =
            family != Family::OpenMpi && !ancestors.last().is_some_and(Ancestor::is_of_an_mpi);
        let size = size.or(is_schedulers.then_some(SLURM)).and_then(number);
        let overruns_stdin = ancestors.last().is_some_and(Ancestor::overruns_stdin);
        let launcher = Self { variable, size, rank: number(rank).unwrap_or(0), family, overruns_stdin };
        // One task is how a scheduler runs a shell or a threaded program, often with no MPI.
        let is_alone = size == Some(1) && (lookup(SLURM).is_some() || variable.starts_with("FLUX"));
        // A shell on a terminal gives each command a process group, which a task's own children lack.
        let is_in_no_step = ancestors.last().is_some_and(|last| last.is_init && !last.is_launcher());
        let is_typed = lookup("SLURM_PTY_PORT").is_some()
            && (has_terminal || is_in_no_step)
            && !ancestry::is_in_first_group(&ancestors);
        let is_child = ancestors.iter().any(|ancestor| ancestor.is_rank);
        (!(is_child || is_schedulers && (is_alone || is_typed))).then_some(launcher)
    }

    /// Whether it sends this process its stdin however slowly that is read.
    pub(super) fn overruns_stdin(self) -> bool {
        self.overruns_stdin && self.rank == 0
    }

    /// Whether there may be other processes like this one.
    pub(super) fn may_have_others(self) -> bool {
        self.size != Some(1)
    }

    /// Whether MPI's world is the one that it started.
    pub(super) fn agrees_with(self, (rank, size): (usize, usize)) -> bool {
        self.size.map_or(self.rank == rank, |own| own == size)
    }

    /// The ranks cannot agree on who reports this. The launcher ends them all when one exits, so
    /// the others give the first a head start.
    pub(super) fn refuse(self, conduct: &Conduct, why: impl std::fmt::Display) -> JobError {
        if conduct.owns_process && self.rank > usize::from(self.size.is_none()) {
            std::thread::sleep(Duration::from_secs(2));
        }
        let part = self.size.map_or(format!("rank {}", self.rank), |size| format!("one of {size} ranks"));
        error!(Settings, "a launcher started this program as {part} ({}), but {why}", self.variable).into()
    }
}

/// The program that started this process as a rank, and the variable that shows it.
pub(crate) fn describe_launcher() -> Option<String> {
    let variable = Launcher::detect()?.variable;
    let program = ancestors().pop().filter(Ancestor::is_launcher).map(|it| it.program.display().to_string());
    Some(format!("{}, which sets {variable}", program.as_deref().unwrap_or("one")))
}

/// The processes between this one and its launcher.
pub(super) fn ancestors() -> Vec<Ancestor> {
    let own = |sign: &Sign| Some(format!("{}={}", sign.2, std::env::var(sign.2).ok()?));
    ancestry::up_to_launcher(&Vec::from_iter(SIGNS.iter().filter_map(own)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ancestors are programs, of which `rank` has started MPI, and `bash` has a terminal. It and
    /// `timeout` give their child a group of its own.
    fn detect(variables: &str, ancestors: &str) -> Option<(usize, Option<usize>, Family)> {
        let lookup = |name: &str| {
            variables.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
        };
        let ancestor = |name: &str| Ancestor {
            program: name.into(),
            is_rank: name == "rank",
            is_init: false,
            is_in_own_group: !["bash", "timeout"].contains(&name),
        };
        let launcher = Launcher::of(
            lookup,
            || ancestors.split(' ').map(ancestor).collect(),
            ancestors.contains("bash"),
        )?;
        Some((launcher.rank, launcher.size, launcher.family))
    }

    #[test]
    fn every_launcher_is_known() {
        let one_task = "SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0";
        for (variables, ancestors, expected) in [
            (
                &*format!("OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_RANK=3 PMIX_RANK=3 {one_task}"),
                "orted",
                (3, Some(4), Family::OpenMpi),
            ),
            (
                &format!("PMI_SIZE=1 PMI_RANK=0 {one_task}"),
                "env hydra_pmi_proxy",
                (0, Some(1), Family::Mpich),
            ),
            (&format!("PMI_PORT=host:1 PMI_ID=2 {one_task}"), "hydra_pmi_proxy", (2, None, Family::Mpich)),
            ("SLURM_STEP_NUM_TASKS=8 SLURM_PTY_PORT=9", "timeout slurmstepd", (0, Some(8), Family::Any)),
            ("SLURM_STEP_NUM_TASKS=8 SLURM_PTY_PORT=9", "sh", (0, Some(8), Family::Any)),
            ("PMIX_RANK=5", "prted", (5, None, Family::Any)),
            ("PMIX_RANK=5 PALS_RANKID=5", "palsd", (5, None, Family::Any)),
            ("ALPS_APP_PE=1", "apshepherd", (1, None, Family::Mpich)),
            ("FLUX_JOB_SIZE=8 FLUX_TASK_RANK=7", "flux-shell", (7, Some(8), Family::Any)),
            ("SLURM_STEP_NUM_TASKS=8 SLURM_PROCID=1", "slurmstepd", (1, Some(8), Family::Any)),
            (
                "SLURM_STEP_NUM_TASKS=8 SLURM_PROCID=0 SLURM_PTY_PORT=9",
                "sh slurmstepd",
                (0, Some(8), Family::Any),
            ),
        ] {
            assert_eq!(detect(variables, ancestors), Some(expected), "{variables}");
        }
    }

    #[test]
    fn a_shell_a_lone_task_and_a_ranks_child_are_not_ranks() {
        for (variables, ancestors) in [
            ("SLURM_JOB_ID=1 SLURM_NTASKS=8 SLURM_PROCID=0", "bash slurmstepd"),
            ("SLURM_STEP_NUM_TASKS=1 PMI_SIZE=1 PMI_RANK=0", "slurmstepd"),
            ("SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0", "slurmstepd"),
            ("FLUX_JOB_SIZE=1 FLUX_TASK_RANK=0", "flux-shell"),
            ("SLURM_STEP_NUM_TASKS=8 PMI_SIZE=8 SLURM_PTY_PORT=9", "bash slurmstepd"),
            ("OMPI_COMM_WORLD_SIZE=4", "sh rank orted"),
        ] {
            assert_eq!(detect(variables, ancestors), None, "{variables}");
        }
    }
}
