//! What `rankflow::run` does to its process: the exit status, the one report, and idling.

use assert_cmd::Command;
use rankflow_tests::{Launch, mpirun};

const FAULTS: &str = env!("CARGO_BIN_EXE_faults");
/// For an MPI process that its own launcher did not start.
const ALONE_ON_LOOPBACK: [(&str, &str); 5] = [
    ("OMPI_MCA_ess_singleton_isolated", "1"),
    ("OMPI_MCA_oob_tcp_if_include", "lo"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "self"),
    ("UCX_TLS", "self,sm"),
];

/// The stderr of a command that fails by itself, before its time limit, and reports no success.
#[track_caller]
fn report_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let report = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(!matches!(output.status.code(), Some(0 | 124)), "{}: {report}", output.status);
    assert!(!String::from_utf8_lossy(&output.stdout).contains("finished"), "{report}");
    report
}

#[track_caller]
fn assert_one_report(command: &mut Command, expected: &[&str]) {
    let report = report_of(command);
    assert_eq!(report.matches("error: ").count(), 1, "{report}");
    assert!(expected.iter().all(|part| report.matches(part).count() == 1), "{report}");
}

#[test]
fn a_panic_gives_one_report_and_a_failure_status() {
    for launch in Launch::all(3) {
        assert_one_report(
            launch.command(FAULTS).arg("panic"),
            &["error: rank 1 on ", "panicked at tests/src/bin/faults.rs:", "planted"],
        );
    }
}

#[test]
fn a_rank_that_is_busy_for_ever_does_not_keep_the_job_alive() {
    std::thread::scope(|scope| {
        for (launch, busy) in Launch::all(3).into_iter().flat_map(|launch| [(launch, "0"), (launch, "2")]) {
            scope.spawn(move || {
                assert_one_report(
                    launch.command(FAULTS).args(["busy", busy]),
                    &["error: rank 1 on ", "planted"],
                )
            });
        }
    });
}

#[test]
fn a_killed_rank_fails_the_job() {
    report_of(mpirun(3, FAULTS).arg("kill"));
}

#[test]
fn output_into_a_closed_pipe_ends_quietly() {
    for launch in [Launch::Threads(2), Launch::Sim(2)] {
        let script = r#""$0" print | head -n 1; echo "${PIPESTATUS[0]}""#;
        launch.command("bash").args(["-c", script, FAULTS]).assert().stdout("0\n141\n").stderr("");
    }
}

#[test]
fn a_simulated_failure_prints_its_seed() {
    assert_one_report(
        Launch::Sim(2).command(FAULTS).arg("panic").env("RANKFLOW_SEED", "7"),
        &["RANKFLOW_SEED=7"],
    );
}

#[test]
fn a_bad_setting_is_one_error_that_names_its_variable() {
    for launch in Launch::all(2) {
        let mut command = launch.command("env");
        assert_one_report(
            command.args(["RANKFLOW_MEMORY=plenty", FAULTS, "none"]),
            &["RANKFLOW_MEMORY is `plenty`; it takes a size"],
        );
    }
}

#[test]
fn a_launcher_that_does_not_suit_is_refused() {
    let threads = ["RANKFLOW_TRANSPORT=threads", FAULTS, "none"];
    assert!(report_of(mpirun(2, "env").args(threads)).contains("so each would run the whole job"));

    let (mpich, open_mpi) = (
        ["mpirun.mpich", "-hosts", "127.0.0.1"].as_slice(),
        rankflow_tests::OPEN_MPI.split_whitespace().collect::<Vec<_>>(),
    );
    let is_mpich = std::env::var("RANKFLOW_TEST_LAUNCHER").is_ok_and(|launcher| launcher.contains("mpich"));
    let mut other = Command::new("timeout");
    other.arg("60").args(if is_mpich { &open_mpi[..] } else { mpich }).args(["-n", "2", FAULTS, "none"]);
    other.envs(ALONE_ON_LOOPBACK);
    // MPICH 5 notices by itself, and ends the process while it initializes.
    let refusals = ["start it with that MPI's own launcher", "unsupported PMI version PMIx"];
    let report = report_of(&mut other);
    assert!(refusals.iter().any(|refusal| report.contains(refusal)), "{report}");
}

#[test]
fn a_slurm_step_is_a_launch_only_if_it_has_several_tasks() {
    let step = |tasks| {
        let mut command = Launch::Threads(2).command(FAULTS);
        command.arg("transport").env_remove("RANKFLOW_TRANSPORT").env("SLURM_STEP_NUM_TASKS", tasks);
        command.envs(ALONE_ON_LOOPBACK);
        command
    };
    step("1").assert().success().stdout("threads\nthreads\nfinished\n");
    assert_one_report(&mut step("3"), &["one of 3 ranks", "sees 1", "give `srun` the `--mpi` option"]);
}

#[test]
fn ranks_that_run_different_builds_are_told_so() {
    let folder = tempfile::tempdir().unwrap();
    let other = folder.path().join("other");
    // Another process writes it, since a file that this one has open to write could not be run.
    Command::new("sh").args(["-c", r#"cp "$0" "$1" && echo >> "$1""#, FAULTS]).arg(&other).assert().success();
    assert_one_report(
        mpirun(1, FAULTS).args(["none", ":", "-n", "1"]).arg(other).arg("none"),
        &["run different builds"],
    );
}

#[test]
fn a_rank_that_waits_for_five_seconds_uses_under_five_percent_of_a_core() {
    std::thread::scope(|scope| {
        for launch in [Launch::Threads(2), Launch::Mpi(2)] {
            scope.spawn(move || {
                let output =
                    launch.command(FAULTS).arg("idle").assert().success().get_output().stdout.clone();
                let share: f64 =
                    String::from_utf8(output).unwrap().lines().next().unwrap().trim().parse().unwrap();
                assert!(share < 0.05, "{launch:?} used {share} of a core");
            });
        }
    });
}
