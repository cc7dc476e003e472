//! The examples, run as programs. One binary holds all their tests, since each binary costs a link.

mod checkpoints;
mod cluster;
mod convert;
mod doctor;
mod failures;
mod graphs;
mod heat;
mod join;
mod kmers;
mod load_balance;
mod operations;
mod outputs;
mod pagerank;
mod pipelines;
mod processes;
mod streams;

use std::process::Output;

use rankflow_tests::{Launch, example};

/// What an example prints, which must succeed.
fn output(launch: Launch, name: &str, args: &[&str]) -> String {
    let run = launch.command(example(name)).args(args).assert().success();
    String::from_utf8(run.get_output().stdout.clone()).unwrap()
}

#[track_caller]
fn assert_fails(output: &Output, expected: &str) {
    let report = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && report.contains(expected), "expected {expected:?} in: {report}");
}
