//! The workloads that only move records. Each returns this rank's part of the checksum.

use rankflow::{Batch, Channel, Error, LoadBalance, Network, Partition, Rank, Result, TaskId, Tasks};

use crate::Row;

const BULK_WORDS: usize = (1 << 20) / size_of::<u64>();

fn add_rows(sum: &mut u64, rows: Batch<Row>) {
    *sum = sum.wrapping_add(Row::sum(&rows));
}

fn total(sums: Vec<(TaskId, u64)>) -> u64 {
    sums.into_iter().fold(0, |total, (_, sum)| total.wrapping_add(sum))
}

fn halves(net: &Network) -> Result<(Tasks, Tasks)> {
    if !net.ranks().is_multiple_of(2) {
        return Err(Error::msg("this workload needs an even number of ranks"));
    }
    Ok(net.plan(net.ranks())?.split_at(net.ranks() / 2))
}

/// A rank's tasks share its `count` records, so the checksum is the same for any number of them.
pub(crate) fn shuffle(net: &Network, count: u64, tasks_per_rank: usize) -> Result<u64> {
    let plan = net.plan(net.ranks() * tasks_per_rank)?;
    let (origin, targets) = (net.rank().index() as u64, plan.len() as u64);
    let mut shuffle = Partition::between(net, &plan, &plan)
        .by(move |row: &Row| (((row.key >> 32) * targets) >> 32) as usize)
        .fold(|_| 0, add_rows)?;
    for (part, source) in (0..).zip(plan.local()) {
        let [first, end] = [part, part + 1].map(|part| count * part / tasks_per_rank as u64);
        for index in first..end {
            shuffle.send(source, &Row::new(origin, count, index))?;
        }
    }
    Ok(total(shuffle.finish()?).wrapping_mul(origin + 1))
}

pub(crate) fn balance(net: &Network, count: u64) -> Result<u64> {
    let (sources, targets) = halves(net)?;
    let mut balance = LoadBalance::between(net, &sources, &targets).fold(|_| 0, add_rows)?;
    for source in sources.local() {
        for index in 0..count {
            balance.send(source, &Row::new(source.index() as u64, count, index))?;
        }
    }
    balance.finish().map(total)
}

pub(crate) fn bulk(net: &Network, count: u64) -> Result<u64> {
    let (sources, targets) = halves(net)?;
    let add_words = |sum: &mut u64, messages: Batch<Vec<u64>>| {
        for words in &messages {
            *sum = words.iter().fold(*sum, |sum, &word| sum.wrapping_add(word));
        }
    };
    let mut balance = LoadBalance::between(net, &sources, &targets).fold(|_| 0, add_words)?;
    for source in sources.local() {
        let mut words = vec![0; BULK_WORDS];
        for message in 0..count {
            words.iter_mut().zip(message..).for_each(|(word, value)| *word = value);
            balance.send(source, &words)?;
        }
    }
    balance.finish().map(total)
}

/// A channel's `send` flushes.
pub(crate) fn latency(net: &Network, count: u64) -> Result<u64> {
    halves(net)?;
    let channel = Channel::<Row>::open(net)?;
    let (asker, answerer, mut checksum) = (Rank::new(0), Rank::new(1), 0_u64);
    if net.rank() == asker {
        for index in 0..count {
            channel.send(answerer, &Row::new(0, count, index))?;
            checksum = checksum.wrapping_add(Row::sum(&[channel.recv(answerer)?]));
        }
    } else if net.rank() == answerer {
        for _ in 0..count {
            channel.send(asker, &channel.recv(asker)?)?;
        }
    }
    Ok(checksum)
}

/// Pumps `count` times with idle operations open, each of which has carried a record.
pub(crate) fn pump(net: &Network, count: u64, operations: usize) -> Result<u64> {
    let plan = net.plan(net.ranks())?;
    let mut idle = Vec::new();
    for index in 0..operations as u64 {
        let mut operation = Partition::between(net, &plan, &plan).fold(|_| 0, add_rows)?;
        plan.local().try_for_each(|source| operation.send(source, &Row::new(0, 0, index)))?;
        idle.push(operation);
    }
    for _ in 0..count {
        net.progress()?;
    }
    idle.into_iter().try_fold(0_u64, |sum, operation| Ok(sum.wrapping_add(total(operation.finish()?))))
}
