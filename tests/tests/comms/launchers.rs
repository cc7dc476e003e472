//! What a launcher leaves to rankflow: stdin, stdout, and ranks that die or fall silent.

use assert_cmd::Command;
use rankflow_tests::{Launch, OPEN_MPI, mpirun};

const FAULTS: &str = env!("CARGO_BIN_EXE_faults");

/// A shell script in which `$1` starts three ranks of the program under Hydra, with its `options`.
fn under_hydra(options: &str, script: &str) -> Command {
    let mut command = Command::new("timeout");
    let start = format!("mpirun.mpich -hosts 127.0.0.1 {options} -n 3 {FAULTS}");
    command
        .args(["60", "sh", "-c", script, "sh", &start])
        .env("UCX_TLS", "self,sm")
        .env_remove("RANKFLOW_MPI_LIBRARY");
    command
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[test]
fn lines_that_all_ranks_print_come_whole_and_in_order() {
    for launch in Launch::all(3) {
        let printed = text(&launch.command(FAULTS).arg("lines").assert().success().get_output().stdout);
        let mut next = [0; 3];
        for line in printed.lines().filter(|line| !line.contains("finished")) {
            let rank: usize = line[..1].parse().unwrap();
            assert_eq!(line, format!("{rank} {} {}", next[rank], "x".repeat(next[rank] * 37 % 9000)));
            next[rank] += 1;
        }
        assert_eq!(next, [1000; 3], "{launch:?}");
    }
}

#[test]
fn a_line_from_just_before_a_failure_is_printed() {
    for busy in ["none", "0", "1"] {
        let output = mpirun(3, FAULTS).args(["last-words", busy]).output().unwrap();
        assert!(!output.status.success() && text(&output.stdout) == "last words\n", "{output:?}");
    }
}

#[test]
fn a_receiver_that_prints_faster_than_rank_0_stays_within_its_budget() {
    let run = mpirun(2, "env").args(["RANKFLOW_MEMORY=16MiB", FAULTS, "flood"]).assert().success();
    let printed = text(&run.get_output().stdout);
    let peak =
        printed.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
    assert!(peak.is_some_and(|kib: usize| kib < (16 + 40) << 10), "{peak:?} KiB");
    assert_eq!(printed.lines().filter(|line| line.len() == 1000).count(), 100_000);
}

#[test]
fn a_rank_that_has_ended_in_order_is_not_taken_for_dead() {
    mpirun(2, FAULTS).arg("leak").assert().success();
}

#[test]
fn only_a_process_that_has_started_mpi_is_a_rank_whatever_it_has_loaded() {
    let mut command = Command::new("timeout");
    command.arg("60").args(OPEN_MPI.split_whitespace()).args(["-n", "2", "env", "LD_PRELOAD=libmpi.so.40"]);
    command.args(["sh", "-c", r#""$0" parent; true"#, FAULTS]).env_remove("RANKFLOW_MPI_LIBRARY");
    let printed = text(&command.assert().success().get_output().stdout);
    assert_eq!(["2 ranks on mpi", "3 ranks on threads"].map(|line| printed.matches(line).count()), [1, 2]);
}

/// Hydra gives up if a pipe fills before the rank has even started, so the input starts slowly.
#[test]
fn stdin_is_read_whole_by_a_job_that_takes_it_late() {
    let folder = tempfile::tempdir().unwrap();
    let script = "(until [ -e started ]; do sleep 0.1; done; for part in $(seq 40); do seq 50000; sleep 0.02; done; \
        touch sent) | $1 stdin";
    let run = under_hydra("", script).current_dir(&folder).assert().success();
    assert!(text(&run.get_output().stdout).contains(&format!("sum {}\n", 40 * 50_000 * 50_001_u64 / 2)));
}

#[test]
fn a_group_is_refused_the_stdin_that_it_might_never_get() {
    let output = mpirun(2, FAULTS).arg("stdin-in-group").output().unwrap();
    assert!(text(&output.stderr).contains("only the whole job can read stdin"), "{output:?}");
}

#[test]
fn a_dead_rank_is_named_and_ends_a_job_whose_launcher_would_go_on() {
    // The wrapper hides the death from the launcher, until the other ranks have ended too.
    let wrapper = r#""$0" "$1"; echo "status $?"; touch "ended.$OMPI_COMM_WORLD_RANK"; \
        until [ -e ended.0 ] && [ -e ended.1 ] && [ -e ended.2 ]; do sleep 0.1; done; sleep 0.5"#;
    for fault in ["kill", "kill-beside-busy", "kill-as-value"] {
        let (mut command, folder) = (Command::new("timeout"), tempfile::tempdir().unwrap());
        command
            .arg("60")
            .args(OPEN_MPI.split_whitespace())
            .args(["-n", "3", "sh", "-c", wrapper, FAULTS, fault]);
        let output = command.current_dir(&folder).env_remove("RANKFLOW_MPI_LIBRARY").output().unwrap();
        let (report, reports) = (text(&output.stderr), if fault == "kill-as-value" { 2 } else { 1 });
        assert_eq!(text(&output.stdout).matches("status 1\n").count(), 2, "{output:?}");
        assert!(report.contains("rank 1 on ") && report.matches("has died").count() == reports, "{report}");
    }
}

#[test]
fn a_silent_rank_is_named_in_a_warning_but_fails_nothing() {
    for (silent, expected) in [
        ("1", "rank 0 has had no traffic for 35 s, and no answer from rank 1,"),
        ("03", "rank 1 has had no traffic for 36 s, and no answer from ranks 0, 3,"),
    ] {
        let run = Launch::Sim(4).command(FAULTS).args(["silent", silent]).assert().success();
        let warnings = text(&run.get_output().stderr);
        assert!(warnings.contains(expected) && warnings.matches("no answer").count() == 2, "{warnings}");
    }
}
