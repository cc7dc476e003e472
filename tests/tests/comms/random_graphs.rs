//! Random acyclic graphs of operations, with random sizes, budgets and stalls, in the simulator.
//!
//! `RANKFLOW_TEST_SEEDS` says how many seeds to run, and `RANKFLOW_SEED` replays one.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use rankflow::edge::{EdgeSender, EdgeSpec};
use rankflow::sim::{Simulation, work};
use rankflow::{Batch, Network, Rank, Receiver, Result, Round, Settings, Step, TaskId};
use rankflow_tests::{placed, seeds};

/// The round, the record's number among its source's, and padding that is made from that number.
type Letter = (u64, u64, Vec<u8>);
/// For each operation, a sum over the records sent less the same sum over those received.
type Balance = Rc<RefCell<Vec<u64>>>;

fn weight(source: TaskId, number: u64, size: usize) -> u64 {
    Rng::with_seed((source.index() as u64) << 48 | number << 24 | size as u64).u64(..)
}

#[derive(Clone)]
struct Post {
    operation: usize,
    edge: EdgeSender<Letter>,
    /// Each source's round and next number.
    sources: Rc<RefCell<BTreeMap<TaskId, (u64, u64)>>>,
    balance: Balance,
    buffer: usize,
}

impl Post {
    fn send(&self, source: TaskId, random: &mut Rng) -> Result<()> {
        let largest = [20, 20, self.buffer, 6 * self.buffer][random.usize(..4)];
        let size = random.usize(..largest);
        let (round, number) = *self.sources.borrow_mut().entry(source).or_default();
        let (letter, lane) = ((round, number, vec![number as u8; size]), random.usize(..self.edge.lanes()));
        match random.u8(..3) {
            0 if !self.edge.try_send(source, lane, &letter)? => return Ok(()),
            0 => {}
            1 => self.edge.send(source, lane, &letter)?,
            _ => self.edge.send_any(source, &letter)?,
        }
        self.sources.borrow_mut().insert(source, (round, number + 1));
        let sum = &mut self.balance.borrow_mut()[self.operation];
        *sum = sum.wrapping_add(weight(source, number, size));
        Ok(())
    }
}

struct Node {
    net: Network,
    operation: usize,
    task: TaskId,
    random: Rng,
    downstream: Vec<Post>,
    balance: Balance,
    round: u64,
    last_numbers: BTreeMap<TaskId, u64>,
    stalled_until: Duration,
}

impl Node {
    fn emit(&mut self, most: usize) -> Result<()> {
        for post in &self.downstream {
            (0..self.random.usize(..=most)).try_for_each(|_| post.send(self.task, &mut self.random))?;
        }
        Ok(())
    }
}

impl Receiver<Letter> for Node {
    type Output = ();

    fn receive(&mut self, source: TaskId, batch: Batch<'_, Letter>) -> Result<usize> {
        if self.random.u8(..40) == 0 {
            self.stalled_until = self.net.now() + Duration::from_micros(self.random.u64(..500));
        }
        let taken =
            if self.net.now() < self.stalled_until { 0 } else { self.random.usize(1..8).min(batch.len()) };
        for (round, number, padding) in &batch[..taken] {
            assert_eq!(*round, self.round);
            assert!(self.last_numbers.insert(source, *number) < Some(*number), "out of order");
            assert!(padding.iter().all(|&byte| byte == *number as u8));
            let sum =
                self.balance.borrow()[self.operation].wrapping_sub(weight(source, *number, padding.len()));
            self.balance.borrow_mut()[self.operation] = sum;
            self.emit(2)?;
        }
        Ok(taken)
    }

    fn end_round(&mut self, _: Round) -> Result<Step> {
        self.round += 1;
        Ok(Step::Done)
    }

    fn end_stream(&mut self) -> Result<Step> {
        self.emit(2)?;
        Ok(if self.random.bool() { Step::Working } else { Step::Done })
    }

    fn into_output(self) {}

    /// Otherwise it could hide a real deadlock.
    fn may_wait_outside(&self) -> bool {
        self.net.now() < self.stalled_until
    }
}

fn graph(net: &Network, seed: u64, buffer: usize, memory: usize) -> Result<Vec<u64>> {
    let mut shape = Rng::with_seed(seed);
    let mut random = Rng::with_seed(seed ^ (net.rank().index() as u64 + 1) << 32);
    let plan = placed(net, shape.usize(1..7), shape.u64(..))?;
    let operations = shape.usize(1..5);
    let balance = Balance::new(vec![0; operations].into());
    let (mut posts, mut is_fed, mut results) = (Vec::<Post>::new(), Vec::new(), Vec::new());
    for operation in 0..operations {
        let feeds: Vec<usize> = (0..operation).filter(|_| shape.bool()).collect();
        feeds.iter().for_each(|&fed| is_fed[fed] = true);
        let anchor = shape.usize(..plan.len());
        let targets = plan.filter(|task| shape.bool() || task.index() == anchor);
        let (edge, result) = EdgeSpec::new("random", &plan, &targets).open(net, |task| {
            let (downstream, random) = (feeds.iter().map(|&fed| posts[fed].clone()).collect(), random.fork());
            let (net, balance, last_numbers) = (net.clone(), balance.clone(), BTreeMap::new());
            Ok(Node {
                net,
                operation,
                task,
                random,
                downstream,
                balance,
                round: 0,
                last_numbers,
                stalled_until: Duration::ZERO,
            })
        })?;
        posts.push(Post { operation, edge, sources: Rc::default(), balance: balance.clone(), buffer });
        is_fed.push(false);
        results.push(result);
    }
    // Receivers number the records of the operations that they feed.
    let roots: Vec<Post> = posts.into_iter().filter(|post| !is_fed[post.operation]).collect();
    for source in plan.local() {
        for _ in 0..random.usize(..30) {
            let post = &roots[random.usize(..roots.len())];
            match random.u8(..12) {
                // The long ones make senders go round a relay.
                0 => work(Duration::from_micros(random.u64(..2000) * [1, 1, 1, 300][seed as usize % 4])),
                1 => post.edge.flush()?,
                2 => post
                    .edge
                    .end_round(source)
                    .map(|()| post.sources.borrow_mut().entry(source).or_default().0 += 1)?,
                _ => post.send(source, &mut random)?,
            }
        }
    }
    drop(roots);
    random.shuffle(&mut results);
    results.into_iter().try_for_each(|result| result.finish().map(drop))?;
    assert!(net.peak_memory() <= memory);
    Ok(balance.take())
}

#[test]
fn random_graphs_deliver_everything_once_and_in_order() {
    for seed in seeds(2000) {
        let mut random = Rng::with_seed(!seed);
        let (ranks, buffer) = (random.usize(1..7), random.usize(256..700) << (3 * random.u8(..2)));
        let memory = (64 * buffer).max(224 << 10) << (2 * random.u8(..2));
        let settings = Settings::new().ranks(ranks).buffer_size(buffer).memory(memory);
        let settings = settings
            .relay_above(random.usize(..7))
            .flush_interval(Duration::from_micros(random.u64(..3) * 500));
        let simulation =
            Simulation::new(settings).slow_down(Rank::new(random.usize(..ranks)), random.u32(1..10));
        let balances = simulation.run(seed, |net| graph(net, seed, buffer, memory)).unwrap();
        for operation in 0..balances[0].len() {
            let balance = balances.iter().fold(0_u64, |sum, rank| sum.wrapping_add(rank[operation]));
            assert_eq!(balance, 0, "seed {seed} lost or doubled a record of operation {operation}");
        }
    }
}
