//! The examples that are streams, run as programs.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use rankflow_tests::{Launch, OPEN_MPI, example, sorted};

use crate::processes::{Running, try_signal, wait_for};
use crate::{assert_fails, output};

fn windows(flags: &[&str], events: &str) -> std::process::Output {
    Launch::Threads(2).command(example("windowed_count")).args(flags).write_stdin(events).output().unwrap()
}

#[track_caller]
fn assert_windows(flags: &[&str], events: &str, expected: &str) {
    let output = windows(flags, events);
    assert_eq!(String::from_utf8_lossy(&output.stdout).replace('\t', " "), expected, "{output:?}");
}

#[test]
fn windowed_count_keeps_decimal_times_exact() {
    let tenth =
        |at: u64| format!("{}.{}", 1_900_000_000 + at / 10, at % 10).trim_end_matches(".0").to_owned();
    let events: String = (0..30).map(|at| format!("{} k\n", tenth(at))).collect();
    assert_windows(
        &["--size", "100ms"],
        &events,
        &String::from_iter((0..30).map(|at| format!("{} {} k 1\n", tenth(at), tenth(at + 1)))),
    );
}

#[test]
fn windowed_count_reads_a_zone_after_a_space_or_refuses_it() {
    let events = "2031-03-04 11:00:30 +0100 k\n2031-03-04 10:00:31,250 UTC k\n2031-03-04 05:00:32 -05:00,k\n";
    assert_windows(&[], events, "1930384800 1930384860 k 3\n");
    assert_fails(&windows(&[], "4 Mar 2031 11:00:30 k\n"), "`4 Mar 2031 11:00:30` is not a time");
    for word in ["CET", "pm"] {
        assert_fails(
            &windows(&[], &format!("2031-03-04 11:00:30 {word} k\n")),
            &format!("11:00:30 {word}` is not a time"),
        );
    }
}

#[test]
fn windowed_count_has_windows_before_1970() {
    assert_windows(
        &["--offset", "-0.5"],
        "1969-12-31T23:59:00Z k\n-0,75;k\n-0.5 k\n",
        "-60.5 -0.5 k 2\n-0.5 59.5 k 1\n",
    );
}

#[test]
fn a_signal_winds_a_following_job_up_and_its_profile_shows_it_meanwhile() {
    for (launcher, name, status) in
        [("env RANKFLOW_RANKS=2", "INT", 130), (&*format!("{OPEN_MPI} -n 2"), "TERM", 143)]
    {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        fs::write(path("app.log"), "5 a\n59 a\n60 b\n7 a\n61 b\n").unwrap();
        let mut command = Command::new("env");
        command.args(launcher.split_whitespace()).args(["sh", "-c", "echo $$ >> ranks; exec \"$0\" \"$@\""]);
        command
            .arg(example("windowed_count"))
            .args(["--follow", "app.log", "--output", "out"])
            .current_dir(&folder);
        command.env("RANKFLOW_PROFILE", "profile").env("RANKFLOW_PROFILE_INTERVAL", "100ms");
        let job = Running(
            command.stdin(Stdio::null()).stderr(fs::File::create(path("errors")).unwrap()).spawn().unwrap(),
        );
        wait_for(|| {
            let profile: serde_json::Value =
                serde_json::from_slice(&fs::read(path("profile/profile.json")).unwrap_or(b"{}".into()))
                    .unwrap();
            let mut streams =
                profile["operations"].as_array().into_iter().flatten().map(|operation| &operation["stream"]);
            let is_there = |it: &serde_json::Value| {
                it["records"] == 5 && it["late_records"] == 1 && it["watermark"] == "1970-01-01T00:01:01Z"
            };
            profile["running"] == true && streams.any(is_there)
        });
        assert!(fs::read_dir(path("out")).unwrap().next().is_none());
        // One rank is enough.
        assert!(try_signal(name, fs::read_to_string(path("ranks")).unwrap().lines().last().unwrap()));
        let (code, errors) = (job.status().code(), fs::read_to_string(path("errors")).unwrap());
        assert_eq!(code, Some(status), "{errors}");
        assert!(
            errors.contains(&format!("stopped by SIG{name}"))
                && errors.contains("app.log before byte 23, line 6"),
            "{errors}"
        );
        assert_eq!(fs::read_to_string(path("out/part-00000000-00000.txt")).unwrap(), "0\t60\ta\t2\n");
        assert!(
            fs::read_to_string(path("profile/report.html")).unwrap().contains("<section id=\"streams\">")
        );
    }
}

#[test]
fn a_second_signal_ends_a_job_that_cannot_wind_up() {
    let mut command = Command::new(example("windowed_count"));
    let mut job = Running(
        command.env("RANKFLOW_RANKS", "2").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap(),
    );
    // Nobody reads its counts, which are more than a pipe holds.
    let keys: String = (0..20_000).map(|key| format!("1 {key}\n")).collect();
    job.0.stdin.as_mut().unwrap().write_all(format!("{keys}99 a\n").as_bytes()).unwrap();
    std::io::Read::read_exact(job.0.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    assert!(try_signal("TERM", &job.id()));
    std::thread::sleep(Duration::from_millis(300));
    assert!(!job.has_ended());
    assert!(try_signal("INT", &job.id()));
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&job.status()), Some(2));
}

const SECOND: u64 = 1_000_000_000;

/// The rows of each query, from the rows of all events.
fn nexmark(input: &str) -> BTreeMap<u32, Vec<String>> {
    let of = |kind: &str| {
        Vec::from_iter(
            input.lines().filter_map(|line| line.strip_prefix(kind)).map(|it| Vec::from_iter(it.split(' '))),
        )
    };
    let numbers = |kind| {
        Vec::from_iter(
            of(kind).iter().map(|row| Vec::from_iter(row.iter().map(|it| it.parse::<u64>().unwrap()))),
        )
    };
    let (auctions, mut bids) = (numbers("auction "), numbers("bid "));
    let people =
        BTreeMap::from_iter(of("person ").into_iter().map(|row| (row[0].parse::<u64>().unwrap(), row)));
    bids.sort_by_key(|bid| bid[3]);
    let mut rows = BTreeMap::<u32, Vec<String>>::new();
    let mut add = |query, row: String| rows.entry(query).or_default().push(row);
    let (mut offers, mut heat, mut highest, mut visits) = <(
        BTreeMap<_, Vec<_>>,
        BTreeMap<_, BTreeMap<_, u64>>,
        BTreeMap<_, u64>,
        BTreeMap<_, Vec<[u64; 3]>>,
    )>::default();
    for bid in &bids {
        let [auction, bidder, price, time] = bid[..] else { panic!("{bid:?}") };
        add(0, format!("{auction} {bidder} {price} {time}"));
        add(1, format!("{auction} {bidder} {} {time}", price * 908 / 1000));
        (auction % 123 == 0).then(|| add(2, format!("{auction} {bidder} {price} {time}")));
        offers.entry(auction).or_default().push((time, price));
        (1..=5).for_each(|later| {
            *heat
                .entry((time / (2 * SECOND) + later) * 2 * SECOND)
                .or_default()
                .entry(auction)
                .or_default() += 1
        });
        highest.entry(time / (10 * SECOND)).and_modify(|most| *most = price.max(*most)).or_insert(price);
        let own = visits.entry(bidder).or_default();
        let [count, start, _] = own.pop_if(|visit| time < visit[2]).unwrap_or([0, time, 0]);
        own.push([count + 1, start, time + 10 * SECOND]);
    }
    for bid in bids.iter().filter(|bid| highest[&(bid[3] / (10 * SECOND))] == bid[2]) {
        add(7, format!("{} {} {} {}", bid[0], bid[1], bid[2], bid[3]));
    }
    for (end, counts) in heat {
        let most = counts.values().max().unwrap();
        counts
            .iter()
            .filter(|it| it.1 == most)
            .for_each(|(auction, _)| add(5, format!("{end} {auction} {most}")));
    }
    for (bidder, visits) in visits {
        visits.iter().for_each(|[count, start, end]| add(11, format!("{bidder} {count} {start} {end}")));
    }
    let (mut by_category, mut by_seller) = (BTreeMap::<_, Vec<u64>>::new(), BTreeMap::<_, Vec<u64>>::new());
    for (_, auction) in sorted(auctions.into_iter().map(|auction| (auction[5], auction)).collect()) {
        let [id, seller, category, reserve, time, expires] = auction[..] else { panic!("{auction:?}") };
        let [_, name, city, state, joined] = people[&seller][..] else { panic!("{seller}") };
        (category == 10 && ["OR", "ID", "CA"].contains(&state))
            .then(|| add(3, format!("{name} {city} {state} {id}")));
        let window = time / (10 * SECOND);
        (joined.parse::<u64>().unwrap() / (10 * SECOND) == window)
            .then(|| add(8, format!("{seller} {name} {reserve} {}", window * 10 * SECOND)));
        let prices = offers
            .get(&id)
            .into_iter()
            .flatten()
            .filter(|bid| time < bid.0 && bid.0 < expires)
            .map(|bid| bid.1);
        let Some(price) = prices.max().filter(|&price| price > reserve) else { continue };
        for (query, key, all, last) in
            [(4, category, &mut by_category, usize::MAX), (6, seller, &mut by_seller, 10)]
        {
            let own = all.entry(key).or_default();
            own.push(price);
            add(
                query,
                format!("{key} {}", own.iter().rev().take(last).sum::<u64>() / own.len().min(last) as u64),
            );
        }
    }
    rows
}

#[test]
fn the_queries_of_auctions_agree_with_plain_versions() {
    let run = |launch, query: &str| output(launch, "auctions", &[query, "--events", "130000"]);
    let expected = nexmark(&run(Launch::Threads(1), "input"));
    assert_eq!(Vec::from_iter(expected.keys().copied()), [0, 1, 2, 3, 4, 5, 6, 7, 8, 11]);
    for ((query, rows), launch) in
        expected.into_iter().zip([Launch::Threads(2), Launch::Threads(3), Launch::Mpi(2)].into_iter().cycle())
    {
        assert!(
            sorted(run(launch, &query.to_string()).lines().map(str::to_owned).collect()) == sorted(rows),
            "query {query}"
        );
    }
}
