//! The examples with checkpoints, as processes that are killed, stopped and given a bad disk.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rankflow_tests::{Launch, OPEN_MPI, example, sorted};
use tempfile::TempDir;

use crate::processes::{Running, bad_disk, signal, wait_for};

const LINES: u64 = 150_000;

/// One command, which is run again and again in a folder of its own.
struct Job {
    folder: TempDir,
    name: &'static str,
    args: Vec<&'static str>,
}

impl Job {
    fn new(name: &'static str, args: &[&'static str], line: impl Fn(u64) -> String) -> Self {
        let job = Self { folder: tempfile::tempdir().unwrap(), name, args: [&["input"], args].concat() };
        fs::write(job.path("input"), String::from_iter((0..LINES).map(|at| line(at) + "\n"))).unwrap();
        job
    }

    fn sort() -> Self {
        Self::new("sort", &["--output", "out"], |at| format!("{:030}", at * 7919 % LINES))
    }

    #[track_caller]
    fn assert_sorted(&self) {
        assert!(self.read("out") == String::from_iter((0..LINES).map(|at| format!("{at:030}\n"))));
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn names_in(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten();
        sorted(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect())
    }

    fn last_manifest(&self) -> Option<String> {
        self.names_in("saved").into_iter().rfind(|name| name.ends_with(".manifest"))
    }

    fn command(&self, launch: Launch) -> Command {
        let launcher = match launch {
            Launch::Mpi(ranks) => format!("{OPEN_MPI} --mca odls_base_sigkill_timeout 0 -n {ranks}"),
            Launch::Threads(ranks) | Launch::Sim(ranks) => format!("RANKFLOW_RANKS={ranks}"),
        };
        let [output, errors, _] =
            ["stdout", "stderr", "ranks"].map(|it| File::create(self.path(it)).unwrap());
        let mut command = Command::new("env");
        command.args(launcher.split_whitespace()).args(["sh", "-c", "echo $$ >> ranks; exec \"$0\" \"$@\""]);
        command.arg(example(self.name)).args(&self.args);
        command.args(["--checkpoint", "saved", "--checkpoint-every", "10ms"]);
        command.current_dir(&self.folder).stdin(Stdio::null()).stdout(output).stderr(errors);
        command
    }

    /// Starts it, and waits until it has added a checkpoint.
    fn start(&self, launch: Launch) -> Running {
        let (before, mut running) = (self.last_manifest(), Running::start(&mut self.command(launch)));
        wait_for(|| self.last_manifest() > before || running.has_ended());
        running
    }

    fn interrupt(&self, launch: Launch, name: &str) -> Option<i32> {
        let running = self.start(launch);
        signal(name, self.read("ranks").lines().last().unwrap());
        running.status().code()
    }

    #[track_caller]
    fn assert_says(&self, expected: &str) {
        assert!(self.read("stderr").contains(expected), "{}", self.read("stderr"));
    }

    #[track_caller]
    fn resume(&self, launch: Launch) {
        assert!(Running::start(&mut self.command(launch)).status().success(), "{}", self.read("stderr"));
        self.assert_says("resuming from checkpoint");
        assert_eq!(self.names_in("saved"), [""; 0]);
        assert!(self.names_in(".").iter().all(|name| !name.starts_with('.')));
    }

    #[track_caller]
    fn survive_kills(&self) {
        for launch in [Launch::Threads(3), Launch::Mpi(2), Launch::Threads(4)] {
            assert_ne!(self.interrupt(launch, "KILL"), Some(0));
        }
        self.resume(Launch::Mpi(3));
    }
}

#[test]
fn sort_survives_kills() {
    let job = Job::sort();
    job.survive_kills();
    job.assert_sorted();
}

#[test]
fn wordcount_survives_kills() {
    let job = Job::new("wordcount", &[], |at| format!("w{:05} all", at % 50_000));
    job.survive_kills();
    let rest = String::from_iter((0..50_000).map(|word| format!("w{word:05}\t3\n")));
    assert!(job.read("stdout") == format!("all\t{LINES}\n{rest}"));
}

#[test]
fn kmeans_survives_kills() {
    let args = ["--clusters", "3", "--iterations", "3"];
    let job = Job::new("kmeans", &args, |at| format!("{},{}", at * 7919 % 1009, at * 31 % 997));
    let mut unbroken = Launch::Threads(2).command(example("kmeans"));
    let unbroken = unbroken.args(&job.args).current_dir(&job.folder).assert().success();
    job.survive_kills();
    assert_eq!(job.read("stdout").as_bytes(), unbroken.get_output().stdout);
}

#[test]
fn windowed_count_survives_kills() {
    let args = ["--size", "10s", "--output", "out", "--roll-after", "5ms"];
    let job = Job::new("windowed_count", &args, |at| format!("{} k{}", at / 10, at % 7));
    job.survive_kills();
    let mut counts = BTreeMap::<_, u64>::new();
    (0..LINES).for_each(|at| *counts.entry((at / 100 * 10, at % 7)).or_default() += 1);
    let rows = counts.iter().map(|((start, key), count)| format!("{start}\t{}\tk{key}\t{count}", start + 10));
    let found = String::from_iter(job.names_in("out").iter().map(|name| job.read(&format!("out/{name}"))));
    assert!(sorted(found.lines().map(str::to_owned).collect()) == sorted(rows.collect()));
}

#[test]
fn a_signal_to_one_rank_writes_a_checkpoint_and_asks_for_another_run() {
    let job = Job::sort();
    for (launch, name) in
        [(Launch::Threads(2), "USR1"), (Launch::Mpi(2), "TERM"), (Launch::Threads(1), "INT")]
    {
        assert_eq!(job.interrupt(launch, name), Some(75), "{}", job.read("stderr"));
        let number: u64 = job.last_manifest().unwrap()[..8].parse().unwrap();
        job.assert_says(&format!("run it again to go on from checkpoint {number} in saved"));
    }
    job.resume(Launch::Threads(2));
    job.assert_sorted();
}

#[test]
fn a_second_run_is_refused_while_the_first_lives() {
    let job = Job::sort();
    let first = job.start(Launch::Threads(2));
    signal("STOP", &first.id());
    assert_eq!(Running::start(&mut job.command(Launch::Mpi(2))).status().code(), Some(1));
    job.assert_says("it is in use by another run");
    signal("CONT", &first.id());
    assert!(first.status().success());
    job.assert_sorted();
}

#[test]
fn a_full_disk_and_then_a_torn_manifest_lose_one_checkpoint() {
    let job = Job::sort();
    assert_eq!(job.interrupt(Launch::Threads(2), "USR1"), Some(75));
    let (last, library) = (job.last_manifest().unwrap(), bad_disk(job.folder.path()));
    for call in ["write", "sync"] {
        let mut command = job.command(Launch::Threads(2));
        command.env("LD_PRELOAD", &library).env("BAD_DISK", job.path("saved")).env("BAD_CALL", call);
        assert_eq!(Running::start(&mut command).status().code(), Some(1));
        job.assert_says("cannot add a checkpoint to saved, which keeps those that it has");
        assert_eq!(job.last_manifest().unwrap(), last);
    }
    File::options().write(true).open(job.path("saved").join(last)).unwrap().set_len(30).unwrap();
    job.resume(Launch::Threads(2));
    job.assert_says("is damaged: its manifest has a wrong checksum; going back to the one before");
    job.assert_sorted();
}
