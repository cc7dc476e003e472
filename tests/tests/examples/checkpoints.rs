//! The examples with checkpoints, as processes that are killed, stopped and given a bad disk.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};

use rankflow_tests::{Launch, OPEN_MPI, example, sorted};
use tempfile::TempDir;

use crate::processes::{Running, bad_disk, try_signal, wait_for};

/// Gives `test` more and more lines, for as long as its job ends before it can be interrupted.
fn with_enough_lines(test: impl Fn(u64) -> Option<()>) {
    (0..6).find_map(|doublings| test(300_000 << doublings)).expect("the job is always too quick");
}

/// One command, which is run again and again in a folder of its own.
struct Job {
    folder: TempDir,
    name: &'static str,
    args: Vec<&'static str>,
    lines: u64,
}

impl Job {
    fn new(name: &'static str, args: &[&'static str], lines: u64, line: impl Fn(u64) -> String) -> Self {
        let job =
            Self { folder: tempfile::tempdir().unwrap(), name, args: [&["input"], args].concat(), lines };
        fs::write(job.path("input"), String::from_iter((0..lines).map(|at| line(at) + "\n"))).unwrap();
        job
    }

    fn sort(lines: u64) -> Self {
        Self::new("sort", &["--output", "out"], lines, |at| format!("{:030}", at * 7919 % lines))
    }

    #[track_caller]
    fn assert_sorted(&self) {
        assert!(self.read("out") == String::from_iter((0..self.lines).map(|at| format!("{at:030}\n"))));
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

    /// `None` if it had come to its end.
    fn interrupt(&self, launch: Launch, name: &str) -> Option<ExitStatus> {
        let running = self.start(launch);
        try_signal(name, self.read("ranks").lines().last().unwrap());
        let status = running.status();
        assert_ne!(status.code().filter(|_| name != "KILL"), Some(1), "{}", self.read("stderr"));
        (!status.success() && self.last_manifest().is_some() && !self.path("out").is_file()).then_some(status)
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
    fn survive_kills(&self) -> Option<()> {
        for launch in [Launch::Threads(3), Launch::Mpi(2), Launch::Threads(4)] {
            self.interrupt(launch, "KILL")?;
        }
        self.resume(Launch::Mpi(3));
        Some(())
    }
}

#[test]
fn sort_survives_kills() {
    with_enough_lines(|lines| {
        let job = Job::sort(lines);
        job.survive_kills().map(|()| job.assert_sorted())
    });
}

#[test]
fn wordcount_survives_kills() {
    with_enough_lines(|lines| {
        let job = Job::new("wordcount", &[], lines, |at| format!("w{:08} all", at % (lines / 3)));
        let rest = String::from_iter((0..lines / 3).map(|word| format!("w{word:08}\t3\n")));
        job.survive_kills().map(|()| assert!(job.read("stdout") == format!("all\t{lines}\n{rest}")))
    });
}

#[test]
fn kmeans_survives_kills() {
    with_enough_lines(|lines| {
        let point = |at| format!("{},{}", at * 7919 % 1009, at * 31 % 997);
        let job = Job::new("kmeans", &["--clusters", "3", "--iterations", "9"], lines / 4, point);
        let mut unbroken = Launch::Threads(2).command(example("kmeans"));
        let unbroken = unbroken.args(&job.args).current_dir(&job.folder).assert().success();
        job.survive_kills().map(|()| assert_eq!(job.read("stdout").as_bytes(), unbroken.get_output().stdout))
    });
}

#[test]
fn windowed_count_survives_kills() {
    with_enough_lines(|lines| {
        let args = ["--size", "10s", "--output", "out", "--roll-after", "5ms"];
        let job = Job::new("windowed_count", &args, lines, |at| format!("{} k{}", at / 10, at % 7));
        job.survive_kills()?;
        let mut counts = BTreeMap::<_, u64>::new();
        (0..lines).for_each(|at| *counts.entry((at / 100 * 10, at % 7)).or_default() += 1);
        let rows =
            counts.iter().map(|((start, key), count)| format!("{start}\t{}\tk{key}\t{count}", start + 10));
        let found =
            String::from_iter(job.names_in("out").iter().map(|name| job.read(&format!("out/{name}"))));
        assert!(sorted(found.lines().map(str::to_owned).collect()) == sorted(rows.collect()));
        Some(())
    });
}

#[test]
fn a_signal_to_one_rank_writes_a_checkpoint_and_asks_for_another_run() {
    with_enough_lines(|lines| {
        let job = Job::sort(lines);
        for (launch, name) in
            [(Launch::Threads(2), "USR1"), (Launch::Mpi(2), "TERM"), (Launch::Threads(1), "INT")]
        {
            assert_eq!(job.interrupt(launch, name)?.code(), Some(75), "{}", job.read("stderr"));
            let number: u64 = job.last_manifest().unwrap()[..8].parse().unwrap();
            job.assert_says(&format!("run it again to go on from checkpoint {number} in saved"));
        }
        job.resume(Launch::Threads(2));
        job.assert_sorted();
        Some(())
    });
}

#[test]
fn a_second_run_is_refused_while_the_first_lives() {
    with_enough_lines(|lines| {
        let job = Job::sort(lines);
        let first = job.start(Launch::Threads(2));
        try_signal("STOP", &first.id());
        let second = Running::start(&mut job.command(Launch::Mpi(2))).status();
        job.last_manifest()?;
        assert_eq!(second.code(), Some(1));
        job.assert_says("it is in use by another run");
        assert!(try_signal("CONT", &first.id()) && first.status().success());
        job.assert_sorted();
        Some(())
    });
}

#[test]
fn a_full_disk_and_then_a_torn_manifest_lose_one_checkpoint() {
    with_enough_lines(|lines| {
        let job = Job::sort(lines);
        job.interrupt(Launch::Threads(2), "USR1")?;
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
        Some(())
    });
}
