//! The examples `job_queue` and `quantile`.

use std::fs;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use rankflow_tests::{Launch, example};
use serde_json::{Value, json};

use crate::{assert_fails, output};

fn report(launch: Launch, name: &str, args: &[&str]) -> Value {
    serde_json::from_str(&output(launch, name, &[args, &["--json"]].concat())).unwrap()
}

/// Checks the results of a `job_queue` of `jobs` jobs, and returns how many each rank ran.
fn jobs_per_rank(launch: Launch, jobs: u64, args: &[&str]) -> Vec<u64> {
    let report = report(launch, "job_queue", args);
    assert_eq!(report["results"], json!(Vec::from_iter(101..=100 + jobs)), "{launch:?}");
    serde_json::from_value(report["jobs_per_rank"].clone()).unwrap()
}

#[test]
fn job_queue_gives_its_results_in_order_and_the_root_works_only_alone() {
    for ranks in [1, 2, 4] {
        for launch in Launch::all(ranks) {
            let ran = jobs_per_rank(launch, 10, &[]);
            let by_root = if ranks == 1 { 10 } else { 0 };
            assert_eq!((ran.len(), ran[0], ran.iter().sum()), (ranks, by_root, 10), "{launch:?}");
        }
    }
    assert_eq!(jobs_per_rank(Launch::Sim(4), 12, &["--jobs", "12", "--sleep", "500"]), [0, 4, 4, 4]);
    assert_eq!(jobs_per_rank(Launch::Threads(2), 0, &["--jobs", "0"]), [0, 0]);
}

#[test]
fn job_queue_that_is_killed_half_way_runs_only_the_rest() {
    let folder = tempfile::tempdir().unwrap();
    let journal = folder.path().join("journal");
    let args = ["--jobs", "200", "--journal", journal.to_str().unwrap()];

    let mut first = Command::new(example("job_queue"));
    first.args(args).args(["--sleep", "50"]).env("RANKFLOW_RANKS", "3").stdout(Stdio::null());
    let mut first = first.spawn().unwrap();
    while fs::metadata(&journal).map_or(0, |file| file.len()) < 400 {
        assert!(first.try_wait().unwrap().is_none());
        sleep(Duration::from_millis(5));
    }
    first.kill().and_then(|()| first.wait()).unwrap();

    let rest: u64 = jobs_per_rank(Launch::Mpi(4), 200, &args).iter().sum();
    assert!((1..200).contains(&rest), "{rest}");
    assert_eq!(jobs_per_rank(Launch::Threads(1), 200, &args), [0]);
}

fn quantile_of(launch: Launch, text: &str, prob: &str) -> assert_cmd::Command {
    let mut quantile = launch.command(example("quantile"));
    quantile.args(["--input", "-", "--prob", prob, "--json"]).write_stdin(text);
    quantile
}

#[test]
fn quantile_finds_the_median_of_its_samples() {
    let samples = |rank| {
        let mut random = fastrand::Rng::with_seed(rank);
        (0..1000).map(move |_| random.f64())
    };
    let mut all: Vec<f64> = (0..3).flat_map(samples).collect();
    all.sort_by(f64::total_cmp);
    for launch in Launch::all(3) {
        let report = report(launch, "quantile", &[]);
        assert!((report["quantile"].as_f64().unwrap() - all[1499].midpoint(all[1500])).abs() < 1e-15);
        assert!(report["seconds"].as_f64().unwrap() >= 0.0);
    }
}

#[test]
fn quantile_reads_a_file_on_any_number_of_ranks() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, String::from_iter((0..=1000).map(|n| format!("{}\n", n * 10 % 1001)))).unwrap();
    for launch in [Launch::Threads(1), Launch::Sim(7), Launch::Mpi(4)] {
        let args = ["--input", file.path().to_str().unwrap(), "--prob", "0.0625"];
        assert_eq!(report(launch, "quantile", &args)["quantile"], 62.5, "{launch:?}");
    }
    for (prob, expected) in [("0.25", json!(1.5)), ("0", json!(-2.0)), ("1", json!("inf"))] {
        let saved = "\u{feff} 1.5\r\n\r\n\"-2\"\r\n+3e2;\r\n;\r\nInf\r\n4";
        let run = quantile_of(Launch::Threads(2), saved, prob).assert().success();
        assert_eq!(serde_json::from_slice::<Value>(&run.get_output().stdout).unwrap()["quantile"], expected);
    }
}

#[test]
fn quantile_names_what_is_wrong() {
    for (text, prob, expected) in [
        ("1\n\n2,5\n", "0.5", "line 3: `2,5` is not a number"),
        ("1\nNaN\n", "0.5", "line 2: `NaN` is not a number"),
        ("\n", "0.5", "no rank holds a number"),
        ("1\n", "-0.1", "a probability is from 0 to 1, not -0.1"),
    ] {
        assert_fails(&quantile_of(Launch::Threads(2), text, prob).output().unwrap(), expected);
    }
}
