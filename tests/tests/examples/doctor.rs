//! What the doctor reports.

use rankflow_tests::{Launch, example, is_on_one_host, mpirun};

use crate::output;

#[test]
fn it_names_the_launcher_and_the_library_and_says_what_to_change() {
    let mut command = mpirun(2, "env");
    command.args(["RANKFLOW_SHARED_MEMORY=off", "RANKFLOW_MEMORY=16MiB", "RANKFLOW_SPILL_DIR=/dev/shm"]);
    let run = command.arg(example("doctor")).assert().success();
    let report = String::from_utf8_lossy(&run.get_output().stdout);
    for part in [
        "launcher: /",
        "library: Open MPI v",
        "a budget of 16.0 MiB each, spills to /dev/shm (no disk)",
        "GB/s",
        "the budget is under 64 MiB",
        "the spill folder is on no disk",
    ] {
        let times = if part.starts_with("a budget") && !is_on_one_host() { 2 } else { 1 };
        assert_eq!(report.matches(part).count(), times, "{part} in {report}");
    }
}

#[test]
fn on_threads_it_finds_no_launcher_and_counts_the_cores() {
    let ranks = std::thread::available_parallelism().unwrap().get() * 64;
    let report = output(Launch::Threads(ranks.min(4096)), "doctor", &[]);
    assert!(report.starts_with("launcher: none\n") && report.contains("more ranks than cores"), "{report}");
    assert!(report.contains("inside a host: latency") && !report.contains("between hosts"), "{report}");
}
