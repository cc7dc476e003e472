//! A job that fails still writes what it has.

use std::sync::atomic::{AtomicBool, Ordering};

use rankflow::{Channel, Error, Network, Rank, Result};
use rankflow_tests::{Launch, on_every_transport};

use crate::folder::{Folder, list, operation};
use crate::shuffle::{HEALTHY, Shuffle};

#[test]
fn a_failure_or_a_deadlock_comes_with_the_counters_so_far() {
    type Ending = fn(&Network) -> Result<()>;
    let endings: [(Ending, &str); 3] = [
        (|net| if net.rank() == Rank::new(1) { Err(Error::msg("planted")) } else { Ok(()) }, "planted"),
        (
            |net| {
                Shuffle { name: "after", records: 100, taking: |_| panic!("in a receiver"), ..HEALTHY }
                    .run(net)
            },
            "in a receiver",
        ),
        (|net| Channel::<u64>::open(net)?.recv(Rank::ROOT).map(drop), "deadlock"),
    ];
    on_every_transport(|lab| {
        for (ending, cause) in endings {
            let (folder, was_root) = (Folder::new(), AtomicBool::new(false));
            let program = |net: &Network| {
                was_root.fetch_or(net.is_root(), Ordering::Relaxed);
                Shuffle { records: 300, ..HEALTHY }.run(net)?;
                rankflow::barrier(net)?;
                ending(net)
            };
            lab.fails_with(folder.settings(3), 3, program, |error| {
                assert!(error.to_string().contains(cause))
            });
            if was_root.into_inner() {
                let profile = folder.profile();
                assert!(profile["error"].as_str().unwrap().contains(cause), "{}", profile["error"]);
                assert_eq!(operation(&profile, "by_word")["records_received"], 900);
                assert!(
                    folder.text("report.html").contains(cause)
                        && folder.text("trace.json").contains("by_word")
                );
            }
        }
    });
}

#[test]
fn a_rank_that_is_busy_for_ever_is_left_out() {
    std::thread::scope(|scope| {
        for (launch, busy) in Launch::all(3).into_iter().flat_map(|launch| [(launch, 0), (launch, 2)]) {
            scope.spawn(move || {
                let (folder, mut command) = (Folder::new(), launch.command(env!("CARGO_BIN_EXE_faults")));
                command
                    .args(["busy", &busy.to_string()])
                    .env("RANKFLOW_PROFILE", folder.path())
                    .assert()
                    .failure();
                let profile = folder.profile();
                let ranks: Vec<_> =
                    list(&profile["per_rank"]).iter().map(|rank| rank["rank"].as_u64().unwrap()).collect();
                assert!(ranks.contains(&1) && !ranks.contains(&busy), "{ranks:?} on {launch:?}");
                assert!(folder.text("report.html").contains("The figures lack rank"));
            });
        }
    });
}
