//! `timely-peer WORKLOAD COUNT` runs a workload on two threads of Timely Dataflow, with the records,
//! the line of JSON and the checksums of `rankflow-bench`.
//!
//! `shuffle` is Timely at its best, with a container builder written for it. `stock-shuffle` and
//! `keyed-reduce` use the `Exchange` that its documentation shows.

use std::cell::Cell;
use std::process::ExitCode;
use std::rc::Rc;
use std::sync::{Arc, Barrier};
use std::time::Instant;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use timely::container::{
    CapacityContainerBuilder, ContainerBuilder, LengthPreservingContainerBuilder, PushInto,
};
use timely::dataflow::InputHandle;
use timely::dataflow::channels::pact::{Exchange, ExchangeCore, Pipeline};
use timely::dataflow::operators::Operator;
use timely::worker::Worker;

const WORKERS: u64 = 2;
const KEYS: u64 = 1_000_000;
/// Rows in a container of the [`Batcher`], and rows between two steps: the best of those tried.
const BATCH: usize = 16_384;
const TUNED_STEP: u64 = 32_768;
const STOCK_STEP: u64 = 4096;

type Stock<T> = CapacityContainerBuilder<Vec<T>>;
type Input<T> = InputHandle<u64, Stock<T>>;
type Checksum = Rc<Cell<u64>>;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Row {
    key: u64,
    index: u64,
    origin: u64,
}

/// Fills larger containers than the 8 KiB of Timely's own builder, with less work for each row.
#[derive(Default)]
struct Batcher {
    open: Vec<Row>,
    full: Vec<Row>,
}

impl PushInto<Row> for Batcher {
    #[inline]
    fn push_into(&mut self, row: Row) {
        self.open.push(row);
    }
}

impl ContainerBuilder for Batcher {
    type Container = Vec<Row>;

    #[inline]
    fn extract(&mut self) -> Option<&mut Vec<Row>> {
        if self.open.len() < BATCH { None } else { self.finish() }
    }

    #[cold]
    fn finish(&mut self) -> Option<&mut Vec<Row>> {
        if self.open.is_empty() {
            return None;
        }
        std::mem::swap(&mut self.open, &mut self.full);
        self.open.clear();
        self.open.reserve(BATCH);
        Some(&mut self.full)
    }
}

impl LengthPreservingContainerBuilder for Batcher {}

/// Sends this worker's rows, and steps often enough that they are still in cache when read.
fn feed<T: Clone + 'static>(
    worker: &mut Worker,
    mut input: Input<T>,
    count: u64,
    per_step: u64,
    record: impl Fn(Row) -> T,
) {
    let origin = worker.index() as u64;
    let mut batch = Vec::new();
    for first in (0..count).step_by(per_step as usize) {
        let rows = (first..count.min(first + per_step)).map(|index| {
            let mut key = (origin * count + index).wrapping_add(0x9e37_79b9_7f4a_7c15);
            key = (key ^ (key >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            key = (key ^ (key >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
            record(Row { key: key ^ (key >> 31), index, origin })
        });
        batch.extend(rows);
        input.send_batch(&mut batch);
        worker.step();
    }
    drop(input);
    while worker.step() {}
}

fn shuffle<Builder, const STEP: u64>(worker: &mut Worker, count: u64, checksum: Checksum)
where
    Builder: LengthPreservingContainerBuilder<Container = Vec<Row>> + PushInto<Row> + 'static,
{
    let (mut input, weight) = (Input::new(), worker.index() as u64 + 1);
    worker.dataflow(|scope| {
        let by_key = ExchangeCore::<Builder, _>::new_core(|row: &Row| ((row.key >> 32) * WORKERS) >> 32);
        input.to_stream(scope).sink(by_key, "Sum", move |(rows, _)| {
            rows.for_each(|_, rows| {
                let sum = rows.iter().fold(0_u64, |sum, row| {
                    sum.wrapping_add(row.key).wrapping_add(row.index).wrapping_add(row.origin)
                });
                checksum.update(|checksum| checksum.wrapping_add(sum.wrapping_mul(weight)));
            });
        });
    });
    feed(worker, input, count, STEP, |row| row);
}

fn add_pairs(sums: &mut FxHashMap<u64, u64>, pairs: &[(u64, u64)]) {
    for &(key, value) in pairs {
        let sum = sums.entry(key).or_default();
        *sum = sum.wrapping_add(value);
    }
}

fn keyed_reduce(worker: &mut Worker, count: u64, checksum: Checksum) {
    let mut input = Input::new();
    worker.dataflow(|scope| {
        let combined = input.to_stream(scope).unary_frontier(Pipeline, "Combine", |capability, _| {
            let (mut capability, mut sums) = (Some(capability), FxHashMap::default());
            move |(pairs, frontier), output| {
                pairs.for_each(|_, pairs: &mut Vec<(u64, u64)>| add_pairs(&mut sums, pairs));
                if let Some(capability) = capability.take_if(|_| frontier.is_empty()) {
                    output.session(&capability).give_iterator(sums.drain());
                }
            }
        });
        let mut sums = FxHashMap::default();
        let by_key = Exchange::new(|pair: &(u64, u64)| pair.0);
        combined.sink(by_key, "Sum", move |(pairs, frontier)| {
            pairs.for_each(|_, pairs: &mut Vec<(u64, u64)>| add_pairs(&mut sums, pairs));
            if frontier.is_empty() {
                for (key, sum) in sums.drain() {
                    checksum.update(|checksum| checksum.wrapping_add((key + 1).wrapping_mul(sum ^ key)));
                }
            }
        });
    });
    feed(worker, input, count, STOCK_STEP, |row| (row.key % KEYS, row.index));
}

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let (workload, run, count): (_, fn(&mut Worker, u64, Checksum), u64) =
        match (args.first().map(String::as_str), args.get(1).map(|count| count.parse()), args.len()) {
            (Some(name @ "shuffle"), Some(Ok(count)), 2) => (name, shuffle::<Batcher, TUNED_STEP>, count),
            (Some(name @ "stock-shuffle"), Some(Ok(count)), 2) => {
                (name, shuffle::<Stock<Row>, STOCK_STEP>, count)
            }
            (Some(name @ "keyed-reduce"), Some(Ok(count)), 2) => (name, keyed_reduce, count),
            _ => {
                eprintln!("usage: timely-peer shuffle|stock-shuffle|keyed-reduce COUNT");
                return ExitCode::from(2);
            }
        };
    let ready = Arc::new(Barrier::new(WORKERS as usize));
    let workers = timely::execute(timely::Config::process(WORKERS as usize), move |worker| {
        let checksum = Checksum::default();
        ready.wait();
        let start = Instant::now();
        run(worker, count, checksum.clone());
        (checksum.get(), start.elapsed().as_secs_f64())
    });
    let parts =
        workers.expect("the workers start").join().into_iter().map(|part| part.expect("no worker fails"));
    let (checksum, seconds) =
        parts.fold((0_u64, 0_f64), |all, part| (all.0.wrapping_add(part.0), all.1.max(part.1)));
    println!(
        r#"{{"workload":"{workload}","ranks":{WORKERS},"count":{count},"seconds":{seconds:.6},"checksum":"{checksum:016x}"}}"#
    );
    ExitCode::SUCCESS
}
