//! Jobs of large records, for the tests that watch what a whole process holds. Rank 0 prints the
//! budget, the peak of resident memory and the bytes spilled, and then the files that it has open.

use std::process::ExitCode;
use std::time::Duration;

use rankflow::pipeline::{Pipeline, Stream, Windows};
use rankflow::{Batch, Bytes, LoadBalance, Network, Result};

const MEGABYTE: usize = 1_000_000;

fn filled(number: u64, size: usize) -> Bytes {
    let mut bytes = vec![1; size];
    bytes[..8].copy_from_slice(&number.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_be_bytes());
    bytes.into()
}

fn below(&end: &u64) -> std::ops::Range<u64> {
    0..end
}

fn drain(records: Stream<'_, Bytes>, bytes: usize) -> Result<()> {
    let sizes = records.gather_streaming().map(|record| record.len());
    assert_eq!(sizes.reduce(|a, b| a + b).run()?, Some(bytes));
    Ok(())
}

/// One batch of small records makes a receiver send 300 MB.
fn amplify(net: &Network) -> Result<()> {
    let plan = net.plan(2)?;
    let (mut large, sizes) = LoadBalance::between(net, &plan, &plan)
        .fold(|_| 0, |seen, records: Batch<Bytes>| *seen += records.len())?
        .split();
    let mut small = LoadBalance::between(net, &plan, &plan).for_each(move |task, numbers: Batch<u64>| {
        numbers.iter().try_for_each(|&number| large.send(task, &filled(number, MEGABYTE / 10)))
    })?;
    plan.local().take(usize::from(net.is_root())).try_for_each(|source| small.send_all(source, 0..3000))?;
    small.finish()?;
    assert_eq!(rankflow::allreduce(net, &plan, sizes.finish()?, |a, b| a + b)?, Some(3000));
    Ok(())
}

fn job(net: &Network, name: &str) -> Result<()> {
    let pipeline = Pipeline::with_tasks(net, 2)?;
    let (large, medium) = (|number| filled(number, MEGABYTE), |number| filled(number, MEGABYTE / 10));
    match name {
        "flat_map" => drain(pipeline.iter([()]).flat_map(|()| (0..300).map(large)).boxed(), 300 * MEGABYTE),
        "map" => drain(pipeline.iter(0..3000).rebalance().map(medium).boxed(), 300 * MEGABYTE),
        "split" => drain(pipeline.iter([3000]).split(below).map(medium).boxed(), 300 * MEGABYTE),
        "blocking" => drain(pipeline.blocking(move |_| (0..150).map(large)).boxed(), 300 * MEGABYTE),
        "window" => {
            let hour = Duration::from_secs(3600);
            let timed = pipeline.iter(0..200).event_time(hour, |&second| Duration::from_secs(second));
            let pairs = timed.map(|number| (number % 2, large(number)));
            let (counts, late) = pairs.event_windows(Windows::session(hour)?, 0_u64, |count, _| *count += 1);
            assert_eq!(
                counts.map(|window| window.2).reduce(u64::max).and(late.count()).run()?,
                (Some(100), 0)
            );
            Ok(())
        }
        "sort" => drain(pipeline.iter(0..50).map(large).sort().boxed(), 50 * MEGABYTE),
        "receiver" => amplify(net),
        _ => Ok(()),
    }
}

fn main() -> ExitCode {
    let name = std::env::args().nth(1).unwrap_or_default();
    rankflow::run(|net| {
        job(net, &name)?;
        let status = std::fs::read_to_string("/proc/self/status")?;
        let kibibytes = status.split_whitespace().skip_while(|&word| word != "VmHWM:").nth(1);
        let resident =
            rankflow::allreduce_ranks(net, kibibytes.unwrap_or_default().parse::<u64>()? << 10, u64::max)?;
        let spilled = rankflow::allreduce_ranks(net, net.budget().spilled(), |a, b| a + b)?;
        if net.is_root() {
            println!("{} {resident} {spilled}", net.budget().total());
            for file in std::fs::read_dir("/proc/self/fd")? {
                file?.path().read_link().iter().for_each(|path| println!("{}", path.display()));
            }
        }
        Ok(())
    })
}
