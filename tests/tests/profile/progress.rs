//! What the meters say, and how rank 0 shows it.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rankflow::files::{Lines, Source};
use rankflow::keyed::{Order, Sort};
use rankflow::sim::{Simulation, work};
use rankflow::statistics::{Observer, Profile, WorkDone};
use rankflow::{Network, Result, Settings};
use rankflow_tests::{Launch, example};

/// The last that rank 0 has heard of each piece of work: how much was done, and of how much.
#[derive(Clone, Debug, Default)]
struct Heard(Arc<Mutex<BTreeMap<String, (u64, u64)>>>);

impl Observer for Heard {
    fn prepare(&self, _: &Path) -> Result<()> {
        Ok(())
    }

    fn report(&self, _: &Path, _: &Profile) -> Result<()> {
        Ok(())
    }

    fn progress(&self, _: Duration, work: &[WorkDone]) {
        self.0.lock().unwrap().extend(work.iter().map(|work| (work.label.clone(), (work.done, work.total))));
    }

    fn clear_progress(&self) {}
}

fn heard_of(program: &(dyn Fn(&Network) -> Result<()> + Sync)) -> BTreeMap<String, (u64, u64)> {
    let heard = Heard::default();
    Simulation::new(Settings::new().ranks(3).memory(8 << 20))
        .observed_by(heard.clone())
        .run(0, program)
        .unwrap();
    heard.0.lock().unwrap().clone()
}

#[track_caller]
fn assert_nearly_done((done, total): (u64, u64), expected: u64) {
    assert!(
        total == expected && (total * 3 / 4..=total).contains(&done),
        "{done} of {total}, not {expected}"
    );
}

#[test]
fn a_source_counts_the_stored_bytes_of_all_ranks_if_asked_to() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(0));
    let text: String = (0..100_000).map(|_| format!("{}\n", random.u64(..))).collect();
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(text.as_bytes()).unwrap();
    let packed = packed.finish().unwrap();
    std::fs::write(folder.path().join("plain"), &text).unwrap();
    std::fs::write(folder.path().join("packed.gz"), &packed).unwrap();

    let read = |net: &Network| {
        let input = Source::new(Lines, [folder.path()]).open(net, &net.plan(6)?)?;
        input.for_each(|_, _| {
            work(Duration::from_micros(100));
            Ok(())
        })?;
        rankflow::barrier(net)
    };
    assert!(heard_of(&read).is_empty());
    let heard = heard_of(&|net| {
        net.show_progress();
        read(net)
    });
    assert_nearly_done(heard["reading"], (text.len() + packed.len()) as u64);
}

#[test]
fn a_sort_counts_its_records() {
    let heard = heard_of(&|net| {
        net.show_progress();
        let plan = net.plan(3)?;
        let mut sort = Sort::<u64>::between(net, &plan, &plan, Order::natural())
            .fold(|_| (), |(), batch| work(Duration::from_micros(100) * batch.len() as u32))?;
        plan.local().try_for_each(|source| sort.send_all(source, 0..100_000))?;
        sort.finish().map(drop)
    });
    assert_nearly_done(heard["sorting"], 300_000);
}

#[test]
fn without_a_terminal_there_is_a_plain_line_every_ten_seconds() {
    let run = Launch::Sim(3)
        .command(example("job_queue"))
        .args(["--jobs", "90", "--sleep", "1000"])
        .assert()
        .success();
    let lines = String::from_utf8_lossy(&run.get_output().stderr);
    let done =
        |line: &str| line.strip_prefix("progress: jobs: ")?.split_once(" of 90 (")?.0.parse::<u64>().ok();
    let done: Vec<_> = lines.lines().map(|line| done(line).expect(line)).collect();
    assert!(done.len() == 4 && done.is_sorted() && done[3] > 70, "{lines}");
    assert!(lines.lines().all(|line| line.ends_with(" s left")), "{lines}");
}

#[test]
fn on_a_terminal_there_is_a_bar_which_is_gone_before_the_results() {
    let program = format!("'{}' --jobs 100 --sleep 20", example("job_queue").display());
    let mut on_terminal = Launch::Threads(2).command("script");
    let run = on_terminal
        .args(["-qec", &program, "/dev/null"])
        .env("TERM", "xterm")
        .env_remove("NO_COLOR")
        .assert()
        .success();
    let screen = String::from_utf8_lossy(&run.get_output().stdout);
    let (before, after) = screen.split_once("results: ").unwrap();
    assert!(
        before.contains('━') && before.contains(" of 100 (") && before.ends_with("\x1b[2K"),
        "{before:?}"
    );
    assert!(!after.contains('━'), "{after:?}");
}
