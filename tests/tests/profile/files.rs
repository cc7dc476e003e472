//! The trace, the summary, and the folder that the profile goes to.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rankflow::sim::{Simulation, work};
use rankflow::{ErrorKind, Partition, Settings, barrier};
use rankflow_tests::{Launch, example, on_every_transport};

use crate::folder::{Folder, list, operation};
use crate::shuffle::HEALTHY;

#[test]
fn the_trace_holds_each_ranks_time_without_overlap() {
    let folder = Folder::new();
    Simulation::new(folder.settings(3)).run(0, |net| HEALTHY.run(net)).unwrap();
    let (profile, trace) = (folder.profile(), folder.json("trace.json"));
    for (rank, process) in list(&profile["per_rank"]).iter().zip(1..) {
        let events = |phase| {
            list(&trace["traceEvents"])
                .iter()
                .filter(move |event| event["pid"] == process && event["ph"] == phase)
        };
        let (mut end, mut sums) = (0, BTreeMap::<_, f64>::new());
        for slice in events("X") {
            assert_eq!(slice["ts"], end);
            end += slice["dur"].as_u64().unwrap();
            *sums.entry(slice["name"].as_str().unwrap()).or_default() += slice["dur"].as_f64().unwrap() / 1e6;
        }
        for (name, field) in [("user code", "user"), ("receivers", "receivers")] {
            assert!((sums[name] - rank["seconds"][field].as_f64().unwrap()).abs() < 1e-3, "{sums:?}, {rank}");
        }
        let [opened, ended] =
            ["b", "e"].map(|phase| events(phase).find(|event| event["name"] == "by_word").unwrap());
        assert!(opened["id2"] == ended["id2"] && ended["ts"].as_u64() >= Some(1_000_000));
    }
}

#[test]
fn a_long_job_with_endless_names_has_small_files() {
    let folder = Folder::new();
    let ran = Simulation::new(folder.settings(2)).run(0, |net| {
        let plan = net.plan(2)?;
        for round in 0..2500 {
            work(Duration::from_secs(60));
            let mut operation =
                Partition::<u64>::between(net, &plan, &plan).named(format!("round {round}")).collect()?;
            plan.local().try_for_each(|source| operation.send(source, &round))?;
            operation.finish()?;
        }
        Ok(())
    });
    ran.unwrap();
    assert_eq!(operation(&folder.profile(), "all further operations")["records_sent"], 2 * 1500);
    assert!(list(&folder.json("trace.json")["traceEvents"]).len() <= 2 * (5 * 512 + 2 * 1001 + 2));
}

#[test]
fn the_variable_profiles_any_program_and_a_summary_says_where() {
    let text = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&text, "to be or not to be\n".repeat(100)).unwrap();
    for launch in Launch::all(2) {
        let (folder, mut command) = (Folder::new(), launch.command(example("wordcount")));
        let plain = command.arg(text.path()).assert().success().stderr("").get_output().stdout.clone();
        let profiled = command.env("RANKFLOW_PROFILE", folder.path()).assert().success().stdout(plain);

        let summary = String::from_utf8_lossy(&profiled.get_output().stderr);
        assert!(
            summary.lines().count() <= 6 && summary.lines().all(|line| line.starts_with("profile: ")),
            "{summary}"
        );
        assert!(summary.ends_with(&format!("see {}/report.html\n", folder.path().display())), "{summary}");
        for operation in list(&folder.profile()["operations"]) {
            assert!(!operation["name"].as_str().unwrap().contains("dataflow/"), "{operation}");
            assert_eq!(operation["records_sent"], operation["records_received"], "{operation}");
        }
    }
}

#[test]
fn a_folder_that_cannot_be_written_is_refused_before_the_program_starts() {
    on_every_transport(|lab| {
        let (file, has_run) = (tempfile::NamedTempFile::new().unwrap(), AtomicBool::new(false));
        let program = |net: &_| {
            has_run.store(true, Ordering::Relaxed);
            barrier(net)
        };
        lab.fails_with(Settings::new().profile(file.path().join("profile")), 3, program, |error| {
            assert_eq!((error.first().kind, error.failures().len()), (ErrorKind::Settings, 1));
            assert!(["cannot write", "RANKFLOW_PROFILE"].iter().all(|part| error.to_string().contains(part)));
        });
        assert!(!has_run.into_inner());
    });
}
