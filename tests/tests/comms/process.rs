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

    let mut other = Command::new("timeout");
    other
        .args("60 mpirun.mpich -hosts 127.0.0.1 -n 2".split(' '))
        .args([FAULTS, "none"])
        .envs(ALONE_ON_LOOPBACK);
    let report = report_of(other.env("RANKFLOW_MPI_LIBRARY", "libmpi.so.40"));
    assert!(
        report.contains("(Open MPI v4") && report.contains("start it with that MPI's own launcher"),
        "{report}"
    );
}

#[test]
#[cfg(not(feature = "mpi"))]
fn one_binary_is_one_job_under_each_launcher() {
    let hydra = "mpirun.mpich -hosts 127.0.0.1";
    for launcher in [rankflow_tests::OPEN_MPI, hydra, &format!("{hydra} -pmi-port -localhost 127.0.0.1")] {
        let mut command = Command::new("timeout");
        command.arg("60").args(launcher.split_whitespace()).args(["-n", "3", FAULTS, "census"]);
        let run = command.env("UCX_TLS", "self,sm").env_remove("RANKFLOW_MPI_LIBRARY").assert().success();
        let printed = String::from_utf8_lossy(&run.get_output().stdout);
        assert!(
            printed.matches("ranks").count() == 1 && printed.contains("3 ranks on mpi"),
            "{launcher}: {printed}"
        );
    }
}

#[test]
fn a_library_that_cannot_be_loaded_is_named() {
    for (library, cause) in [("/no/libmpi.so", "No such file"), ("libm.so.6", "it has no `MPI_")] {
        let mut command = mpirun(2, "env");
        command.args([&format!("RANKFLOW_MPI_LIBRARY={library}"), FAULTS, "none"]);
        let report = report_of(&mut command);
        assert!(
            report.contains(&format!("RANKFLOW_MPI_LIBRARY is {library}")) && report.contains(cause),
            "{report}"
        );
    }
}

#[test]
fn a_ranks_child_runs_on_threads_but_a_wrapped_rank_does_not() {
    let run = mpirun(2, "sh").args(["-c", r#""$0" parent; true"#, FAULTS]).assert().success();
    let printed = String::from_utf8_lossy(&run.get_output().stdout);
    assert_eq!(
        ["2 ranks on mpi", "3 ranks on threads"].map(|line| printed.matches(line).count()),
        [1, 2],
        "{printed}"
    );
}

#[test]
fn if_one_rank_cannot_share_memory_all_use_messages() {
    let mut command = Command::new("timeout");
    command.arg("60").args(
        rankflow_tests::OPEN_MPI.replace("vader", "tcp --mca btl_tcp_if_include lo").split_whitespace(),
    );
    let apart = r#"mount -t tmpfs own /dev/shm && exec "$0" census"#;
    command.args([
        "-n",
        "2",
        FAULTS,
        "census",
        ":",
        "-n",
        "1",
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        apart,
        FAULTS,
    ]);
    let run = command.env("RANKFLOW_MPI_LIBRARY", "libmpi.so.40").assert().success();
    let [printed, logged] =
        [&run.get_output().stdout, &run.get_output().stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(
        printed.contains("3 ranks on mpi") && logged.contains("one of them cannot use /dev/shm"),
        "{printed}{logged}"
    );
}

#[test]
fn a_slurm_step_is_a_launch_only_if_it_has_several_tasks_and_is_no_shell() {
    let step = |tasks| {
        let mut command = Launch::Threads(2).command(FAULTS);
        command.arg("transport").env_remove("RANKFLOW_TRANSPORT").env("SLURM_STEP_NUM_TASKS", tasks);
        command.envs(ALONE_ON_LOOPBACK);
        command
    };
    step("1").assert().success().stdout("threads\nthreads\nfinished\n");
    step("8").env("SLURM_PTY_PORT", "1").assert().success().stdout("threads\nthreads\nfinished\n");
    assert_one_report(
        step("3").env("RANKFLOW_MPI_LIBRARY", "libmpi.so.40"),
        &["one of 3 ranks", "sees 1", "give `srun` the `--mpi` option"],
    );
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
