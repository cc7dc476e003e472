//! What this machine offers: cores, memory and a disk. The default settings come from these.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rustix::thread::{CpuSet, sched_getaffinity};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::Result;
use crate::error::error;

/// What a rank takes beside its budget: the program, its stack and MPI.
const OVERHEAD: usize = 40 << 20;
const LEAST_BUDGET: usize = 1 << 20;
/// The kinds of file system that keep their files in memory: `tmpfs` and `ramfs`.
const IN_MEMORY: [u32; 2] = [0x0102_1994, 0x8584_58f6];

pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The numbers of the cores that this thread may run on.
pub(crate) fn allowed_cores() -> Vec<u32> {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).map(|core| core as u32).collect()
}

/// The budget of each of `ranks` ranks on this host, if the system says how much memory it has.
pub(crate) fn budget(ranks: usize) -> Option<usize> {
    static MEMORY: LazyLock<Option<usize>> = LazyLock::new(|| allowed_memory()?.try_into().ok());
    MEMORY.map(|memory| budget_within(memory, ranks))
}

/// Half of a rank's part is left for the program's own data.
fn budget_within(memory: usize, ranks: usize) -> usize {
    let part = memory / ranks;
    (part.saturating_sub(OVERHEAD) / 2).max(part / 4).max(LEAST_BUDGET)
}

/// The host's memory, or the limit of this process's control group or of one above it.
fn allowed_memory() -> Option<u64> {
    let (mut system, own) = (System::new().ok()?, sysinfo::Pid::from_u32(std::process::id()));
    system.refresh_memory();
    let nothing = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, nothing);
    let groups = [system.process(own).and_then(sysinfo::Process::cgroup_limits), system.cgroup_limits()];
    let limits = groups.into_iter().flatten().map(|limits| limits.total_memory);
    limits.chain([system.total_memory()]).filter(|&bytes| bytes > 0).min()
}

pub(crate) fn check_spill_folder(folder: &Path) -> Result<()> {
    tempfile::tempfile_in(folder).map(drop).map_err(|cause| {
        error!(
            Spill,
            "cannot spill to {}: {}; set RANKFLOW_SPILL_DIR to a folder that can be written on every host",
            folder.display(),
            cause.kind()
        )
    })
}

/// The free bytes in a folder, if it is on a disk.
pub(crate) fn room_on_disk(folder: &Path) -> Option<u64> {
    let system = rustix::fs::statfs(folder).ok().filter(|it| !IN_MEMORY.contains(&(it.f_type as u32)))?;
    Some(system.f_bavail * system.f_bsize as u64)
}

/// The first of the usual folders that is on a disk. With none, a job that never spills still runs.
pub(crate) fn spill_folder() -> PathBuf {
    let temporary = std::env::temp_dir();
    let is_on_disk = |folder: &&Path| room_on_disk(folder).is_some();
    let usual = [&*temporary, Path::new("/var/tmp"), Path::new("/tmp"), Path::new(".")];
    let found = usual.into_iter().filter(is_on_disk).find(|folder| check_spill_folder(folder).is_ok());
    found.and_then(|folder| std::path::absolute(folder).ok()).unwrap_or_else(|| {
        log::warn!("none of {usual:?} is a disk that can be written to; set RANKFLOW_SPILL_DIR to one");
        temporary.clone()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_is_small_under_a_tight_limit_and_large_on_a_large_host() {
        assert_eq!(budget_within(2 << 30, 64), 8 << 20);
        assert_eq!(budget_within(512 << 20, 2), 108 << 20);
        assert_eq!(budget_within(512 << 30, 64), 4076 << 20);
        assert_eq!(budget_within(64 << 20, 4096), 1 << 20);
    }
}
