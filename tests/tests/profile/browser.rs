//! The report in a real browser.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use assert_cmd::Command;
use rankflow::sim::Simulation;
use rankflow::{Error, Rank};
use rankflow_tests::{Launch, example};

use crate::folder::{Folder, operation};
use crate::shuffle::{HEALTHY, Shuffle};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --enable-logging=stderr --dump-dom";

/// The page as Chromium has built it, and what it wrote to the console.
fn open(folder: &Folder, name: &str) -> (String, Vec<String>) {
    let data = tempfile::tempdir().unwrap();
    let is_root = data.path().metadata().unwrap().uid() == 0;
    let mut chromium = Command::new("chromium");
    chromium.args(FLAGS.split_whitespace()).args(is_root.then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", data.path().display())).arg(folder.path().join(name));
    let run = chromium.timeout(Duration::from_secs(120)).assert().success();
    let log = String::from_utf8_lossy(&run.get_output().stderr);
    let console = log.lines().filter(|line| line.contains(":CONSOLE")).map(str::to_owned).collect();
    (String::from_utf8_lossy(&run.get_output().stdout).into_owned(), console)
}

#[track_caller]
fn render(folder: &Folder) -> String {
    let (page, console) = open(folder, "report.html");
    assert!(console.is_empty(), "{console:?}");
    let sections =
        ["findings", "time", "operations", "traffic"].map(|id| page.find(&format!("<section id=\"{id}\">")));
    assert!(sections[0].is_some() && sections.is_sorted(), "{page}");
    page
}

#[test]
fn the_report_of_an_mpi_job_renders_and_can_load_nothing() {
    let folder = Folder::new();
    Launch::Mpi(2).command(example("job_queue")).env("RANKFLOW_PROFILE", folder.path()).assert().success();
    assert!(render(&folder).contains("<code>MPI_Isend</code>"));

    // This also shows that an error would have been seen.
    let with_picture = folder.text("report.html").replace("</body>", "<img src=\"picture.png\"></body>");
    std::fs::write(folder.path().join("changed.html"), with_picture).unwrap();
    let (_, console) = open(&folder, "changed.html");
    assert!(console.iter().any(|line| line.contains("Content Security Policy")), "{console:?}");
}

#[test]
fn names_and_errors_stay_text() {
    const NAME: &str = "</code><script>alert(1)</script>\"'><img src=x> {{ 7 * 7 }} `&amp;` \u{1b}[2J";
    let folder = Folder::new();
    let failed = Simulation::new(folder.settings(4)).run(0, |net| {
        Shuffle { name: NAME, hot: 50, ..HEALTHY }.run(net)?;
        rankflow::barrier(net)?;
        Err::<(), _>(Error::msg(NAME))
    });
    failed.unwrap_err();
    assert_eq!(operation(&folder.profile(), NAME)["records_sent"], 40_000);
    let (page, as_text) =
        (render(&folder), NAME.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"));
    // In the error, the finding and the table.
    assert_eq!(page.matches(&as_text).count(), 3, "{page}");
    assert!(!page.contains("<script") && !page.contains("<img"));
}

#[test]
fn a_report_of_1024_ranks_is_small_and_shows_the_slow_one() {
    let folder = Folder::new();
    let simulation = Simulation::new(folder.settings(1024).memory(16 << 20)).slow_down(Rank::new(700), 5);
    let shuffle = Shuffle { records: 100, making: Duration::from_millis(10), ..HEALTHY };
    simulation.ranks_per_host(32).run(0, |net| shuffle.run(net)).unwrap();
    let page = render(&folder);
    assert!(page.contains("Rank 700 worked for 5.0 s") && page.contains(">700</th>"));
    assert!(page.len() < 300_000 && folder.text("trace.json").len() < 10_000_000);
}
