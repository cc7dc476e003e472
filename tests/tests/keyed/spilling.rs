//! More records than the budget holds, and the files that they go to.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use rankflow::keyed::{Join, JoinKind, Joined, KeyedGather, KeyedReduce, Order, Sort, Values};
use rankflow::{Batch, Bytes, Network, Result, Settings, TaskId, reduce};
use rankflow_tests::{SMALLEST_MEMORY, mpirun, on_every_transport, smallest};

/// Set in a process that a test starts to run that same test.
const CHILD: &str = "RANKFLOW_TEST_CHILD";
const RECORD: usize = 100;

type Job = fn(&Network, u64) -> Result<()>;
const JOBS: [Job; 5] = [sort, gather, hash_join, merge_join, keyed_reduce];

/// Each rank's numbers, which together are `0..count * ranks`, in no order.
fn numbers(net: &Network, count: u64) -> impl Iterator<Item = u64> {
    let (rank, all) = (net.rank().index() as u64, count * net.ranks() as u64);
    (rank * count..(rank + 1) * count).map(move |number| number * 1_000_000_007 % all)
}

fn padded(number: u64) -> [u8; RECORD] {
    let mut record = [b'.'; RECORD];
    record[..8].copy_from_slice(&number.to_be_bytes());
    record
}

fn number_in(record: &[u8]) -> u64 {
    u64::from_be_bytes(*record.first_chunk().unwrap())
}

fn check_total(net: &Network, parts: Vec<(TaskId, u64)>, expected: u64) -> Result<()> {
    let plan = net.plan(net.ranks())?;
    assert!(
        reduce(net, &plan, plan.first(), parts, u64::wrapping_add)?.is_none_or(|total| total == expected)
    );
    Ok(())
}

fn sort(net: &Network, count: u64) -> Result<()> {
    let plan = net.plan(net.ranks())?;
    let follow = |(seen, last): &mut (u64, Option<u64>), records: Batch<Bytes>| {
        for number in records.into_iter().map(number_in) {
            assert!(last.replace(number).is_none_or(|last| last + 1 == number));
            *seen += 1;
        }
    };
    let mut sort = Sort::between(net, &plan, &plan, Order::natural()).fold(|_| (0, None), follow)?;
    for source in plan.local() {
        numbers(net, count).try_for_each(|number| sort.send(source, &padded(number)))?;
    }
    let seen = sort.finish()?.into_iter().map(|(target, (seen, _))| (target, seen)).collect();
    check_total(net, seen, count * net.ranks() as u64)
}

/// Half of all values have one key.
fn gather(net: &Network, count: u64) -> Result<()> {
    let (plan, all) = (net.plan(net.ranks())?, count * net.ranks() as u64);
    let key_of = |number: u64| number % 2 * (number / 8);
    let add = move |key: u64, mut values: Values<Bytes>| {
        let mut sum = 0;
        while let Some(number) = values.next_view().map(number_in) {
            assert_eq!(key_of(number), key);
            sum += number;
        }
        Ok(sum)
    };
    let mut gather = KeyedGather::between(net, &plan, &plan, add)
        .fold(|_| 0, |total, sums: Batch<u64>| *total += sums.iter().sum::<u64>())?;
    for source in plan.local() {
        numbers(net, count)
            .try_for_each(|number| gather.send_pair(source, &key_of(number), &padded(number)))?;
    }
    check_total(net, gather.finish()?, all * (all - 1) / 2)
}

fn hash_join(net: &Network, count: u64) -> Result<()> {
    join(net, count, false)
}

fn merge_join(net: &Network, count: u64) -> Result<()> {
    join(net, count, true)
}

/// Half of the right values have the key 0, and each rank has a left value for it too.
fn join(net: &Network, count: u64, is_merged: bool) -> Result<()> {
    let (plan, ranks) = (net.plan(net.ranks())?, net.ranks() as u64);
    let count_rows = |rows: &mut u64, batch: Batch<Joined<u64, Bytes, Bytes>>| {
        for (key, left, right) in batch {
            assert!(left.into_iter().chain(right).all(|value| number_in(value) == key));
            *rows += 1;
        }
    };
    let join = Join::between(net, &plan, &plan, JoinKind::Full);
    let mut join = if is_merged { join.sort_merge() } else { join }.fold(|_| 0, count_rows)?;
    for source in plan.local() {
        join.send_left(source, &0, &padded(0))?;
        for number in numbers(net, count / 2) {
            let key = number % 2 * (number + 1);
            join.send_left(source, &(number + 1), &padded(number + 1))?;
            join.send_right(source, &key, &padded(key))?;
        }
    }
    let lefts = count / 2 * ranks;
    check_total(net, join.finish()?, lefts + lefts.div_ceil(2) * ranks)
}

fn keyed_reduce(net: &Network, count: u64) -> Result<()> {
    let (plan, all) = (net.plan(net.ranks())?, count * net.ranks() as u64);
    let count_keys = |keys: &mut u64, sums: Batch<(Bytes, u64)>| {
        assert!(sums.iter().all(|&(key, sum)| sum == 4 * number_in(key) + 1));
        *keys += sums.len() as u64;
    };
    let mut sums = KeyedReduce::between(net, &plan, &plan, u64::wrapping_add).fold(|_| 0, count_keys)?;
    for source in plan.local() {
        numbers(net, count).try_for_each(|number| sums.send_pair(source, &padded(number / 2), &number))?;
    }
    check_total(net, sums.finish()?, all / 2)
}

fn run_on_ten_times(budget: usize, job: Job, net: &Network) -> Result<()> {
    let before = net.budget().spilled();
    job(net, (10 * budget / RECORD).next_multiple_of(2) as u64)?;
    assert!(net.budget().spilled() - before > 2 * budget as u64);
    assert!(net.peak_memory() <= budget, "{} bytes were held", net.peak_memory());
    Ok(())
}

#[test]
fn ten_times_the_budget_and_a_key_larger_than_it_go_through_disk() {
    on_every_transport(|lab| {
        for job in JOBS {
            lab.run_with(smallest().buffer_size(4096), 2, |net| run_on_ten_times(SMALLEST_MEMORY, job, net));
        }
    });
}

fn this_test() -> [String; 4] {
    [std::thread::current().name().unwrap(), "--exact", "--include-ignored", "--nocapture"].map(String::from)
}

fn check_resident_memory(budget: usize) {
    if std::env::var_os(CHILD).is_none() {
        let ranks =
            mpirun(2, std::env::current_exe().unwrap()).args(this_test()).env(CHILD, "1").assert().success();
        let printed = String::from_utf8_lossy(&ranks.get_output().stdout);
        assert_eq!(printed.matches("KiB resident").count(), 2 * JOBS.len());
        return println!("{printed}");
    }
    let status = rankflow::run_with(Settings::new().memory(budget).buffer_size(32 << 10), |net| {
        for job in JOBS {
            run_on_ten_times(budget, job, net)?;
            let status = std::fs::read_to_string("/proc/self/status")?;
            let kib = |name| {
                status.split_whitespace().skip_while(|&word| word != name).nth(1).unwrap().parse::<usize>()
            };
            // How much of the program's code is mapped depends on the page cache.
            let peak = kib("VmHWM:")? - kib("RssFile:")?;
            println!("rank {}: at most {peak} KiB resident", net.rank());
            assert!(peak << 10 <= budget + (12 << 20));
        }
        Ok(())
    });
    assert_eq!(status, std::process::ExitCode::SUCCESS);
}

#[test]
fn resident_memory_stays_near_a_small_budget() {
    check_resident_memory(4 << 20);
}

#[test]
#[ignore = "slow"]
fn resident_memory_stays_near_a_large_budget() {
    check_resident_memory(64 << 20);
}

#[test]
fn a_spill_folder_that_cannot_be_used_is_named_at_the_start() {
    on_every_transport(|lab| {
        let is_named =
            |report: String| report.contains("/no/such/folder") && report.contains("RANKFLOW_SPILL_DIR");
        let settings = Settings::new().spill_dir("/no/such/folder");
        lab.fails_with(settings, 2, |_| Ok(()), |error| assert!(is_named(error.to_string())));
    });
}

#[test]
fn spill_files_do_not_outlive_a_killed_job() {
    if let Some(folder) = std::env::var_os(CHILD) {
        let outcome = rankflow::try_run(smallest().ranks(1).spill_dir(folder), |net| {
            let plan = net.plan(1)?;
            let mut sort = Sort::<Bytes>::between(net, &plan, &plan, Order::natural()).collect()?;
            numbers(net, 10_000).try_for_each(|number| sort.send(plan.first(), &padded(number)))?;
            println!("spilled");
            net.sleep(Duration::from_secs(60))
        });
        panic!("it should have been killed: {outcome:?}");
    }
    let folder = tempfile::tempdir().unwrap();
    let mut job = Command::new(std::env::current_exe().unwrap());
    let mut job = job.args(this_test()).env(CHILD, folder.path()).stdout(Stdio::piped()).spawn().unwrap();
    let has_spilled =
        BufReader::new(job.stdout.as_mut().unwrap()).lines().any(|line| line.unwrap().ends_with("spilled"));
    let open_files = std::fs::read_dir(format!("/proc/{}/fd", job.id())).unwrap();
    let uses_folder = open_files
        .flatten()
        .flat_map(|file| file.path().read_link())
        .any(|path| path.starts_with(folder.path()));
    job.kill().and_then(|()| job.wait()).unwrap();
    assert!(has_spilled && uses_folder);
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
}
