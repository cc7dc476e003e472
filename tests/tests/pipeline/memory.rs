//! What a process holds with large records, and the budget and the spill folder that it picks.

use std::ffi::OsStr;

use assert_cmd::Command;
use rankflow_tests::{Launch, mpirun};

const MEMORY: &str = env!("CARGO_BIN_EXE_memory");
const MIB: u64 = 1 << 20;

struct Held {
    budget: u64,
    resident: u64,
    spilled: u64,
    open_files: String,
}

#[track_caller]
fn held(command: &mut Command) -> Held {
    let output = String::from_utf8(command.assert().success().get_output().stdout.clone()).unwrap();
    let (numbers, open_files) = output.split_once('\n').unwrap();
    let numbers: Vec<u64> = numbers.split(' ').map(|number| number.parse().unwrap()).collect();
    Held { budget: numbers[0], resident: numbers[1], spilled: numbers[2], open_files: open_files.into() }
}

#[test]
fn large_records_keep_to_the_budget_whichever_step_makes_them() {
    for job in ["flat_map", "map", "split", "blocking", "window", "sort", "receiver"] {
        for (launch, ranks_in_process) in [(Launch::Threads(2), 2), (Launch::Sim(2), 2), (Launch::Mpi(2), 1)]
        {
            let held = held(launch.command("env").args(["RANKFLOW_MEMORY=16MiB", MEMORY, job]));
            let limit = ranks_in_process * (held.budget + 4 * MIB) + 40 * MIB;
            assert!(held.resident <= limit, "{job} on {launch:?} held {} MiB", held.resident / MIB);
        }
    }
}

#[test]
fn a_sort_of_large_records_spills_under_three_times_its_input() {
    for launch in Launch::all(2) {
        let held = held(launch.command("env").args(["RANKFLOW_MEMORY=16MiB", MEMORY, "sort"]));
        assert!((25_000_000..=150_000_000).contains(&held.spilled), "{launch:?}: {}", held.spilled);
    }
}

/// The arguments that run a program in what looks like a control group of so many bytes.
fn limited_to(bytes: u64) -> [impl AsRef<OsStr>; 6] {
    let pretend = format!(
        "mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && echo {bytes} > memory.max && \
         echo 0 > memory.current && echo anon 0 > memory.stat && exec \"$0\""
    );
    ["unshare", "-rm", "sh", "-c", &pretend, MEMORY].map(String::from)
}

#[test]
fn the_default_budget_is_a_ranks_part_of_what_its_control_group_allows() {
    let budget = |launch: Launch, limit| held(launch.command("env").args(limited_to(limit))).budget / MIB;
    assert_eq!(budget(Launch::Threads(64), 2048 * MIB), 8);
    assert_eq!(budget(Launch::Threads(2), 512 * MIB), 108);
    assert_eq!(budget(Launch::Mpi(2), 512 * MIB), if rankflow_tests::is_on_one_host() { 108 } else { 236 });
}

#[test]
fn ranks_with_different_amounts_of_memory_share_a_job() {
    let mut command = mpirun(1, MEMORY);
    command.args(["sort", ":", "-n", "1"]);
    let mut small = limited_to(128 * MIB).map(|argument| argument.as_ref().to_owned());
    small[4].push(" sort");
    assert!(held(command.args(small)).budget > 100 * MIB);
}

#[test]
fn the_default_spill_folder_is_not_in_memory() {
    let mut command = Launch::Threads(1).command(MEMORY);
    let held = held(command.arg("sort").env("RANKFLOW_MEMORY", "16MiB").env("TMPDIR", "/dev/shm"));
    let spill_files: Vec<_> = held.open_files.lines().filter(|path| path.ends_with("(deleted)")).collect();
    assert!(!spill_files.is_empty() && !spill_files.iter().any(|path| path.starts_with("/dev/shm")));
}

#[test]
fn a_budget_that_is_too_small_names_one_that_is_enough() {
    let sort = |budget: &str| {
        let mut command = Launch::Threads(2).command(MEMORY);
        command.arg("sort").env("RANKFLOW_MEMORY", budget);
        command
    };
    let report = String::from_utf8(sort("16KiB").assert().failure().get_output().stderr.clone()).unwrap();
    let advice = report.split_once("raise RANKFLOW_MEMORY from 16.0 KiB to ").expect(&report).1;
    sort(advice.lines().next().unwrap()).assert().success();
}
