//! Random jobs: their tasks, ranks, placement, settings and records.

use fastrand::Rng;
use rankflow::operation::{Operation, Route};
use rankflow::{Batch, Network, Receiver, Record, Result, Round, Settings, Step, TaskId, Tasks};
use rankflow_tests::{Lab, SMALLEST_MEMORY, placed};

pub(crate) type Pair = (String, u64);

/// The last round is ended by the end of the stream.
pub(crate) const ROUNDS: usize = 3;

pub(crate) struct Case {
    seed: u64,
    pub(crate) sources: Tasks,
    pub(crate) targets: Tasks,
}

/// Runs `check` on `count` cases, the same on every transport.
pub(crate) fn for_cases(lab: &Lab, count: u64, check: impl Fn(&Network, &Case) -> Result<()> + Sync) {
    for seed in 0..count {
        let mut random = Rng::with_seed(seed);
        let settings = match seed % 3 {
            0 => Settings::new(),
            1 => Settings::new().memory(SMALLEST_MEMORY).buffer_size(256).relay_above(3),
            _ => Settings::new().memory(1 << 20).buffer_size(random.usize(256..8192)),
        };
        let (tasks, ranks) = (random.usize(1..=7), random.usize(1..=4));
        let (sources, first_target) = (random.usize(1..=tasks), random.usize(..tasks));
        lab.run_with(settings, ranks, |net| {
            let plan = placed(net, tasks, seed / 3)?;
            let sources = plan.select(plan.iter().take(sources).rev())?;
            check(net, &Case { seed, sources, targets: plan.split_at(first_target).1 })
        });
    }
}

impl Case {
    /// Keys are empty, short or long, and share long prefixes. Values are all different.
    pub(crate) fn pairs(&self, round: usize, source: TaskId) -> Vec<Pair> {
        let mut random = Rng::with_seed(self.seed << 16 | (round << 8 | source.index()) as u64);
        let count = [0, 3, 200, 3000][random.usize(..4)];
        let keys = [count / 2 + 1, 100_000][random.usize(..2)];
        let pair = |number| {
            let key = random.usize(..keys);
            let padding = [0, 6, 13, 14, 30, 0, 7, 0][key % 8] + if key % 499 == 5 { 700 } else { 0 };
            let key = if key == 0 { String::new() } else { format!("{}{key}", "\0".repeat(padding)) };
            (key, (source.index() * 10_000 + number) as u64)
        };
        (0..count).map(pair).collect()
    }

    /// By source, and from each in order.
    pub(crate) fn all_pairs(&self, round: usize) -> Vec<Pair> {
        self.sources.iter().flat_map(|source| self.pairs(round, source)).collect()
    }

    /// Sends every round, and returns what each local target got in each, with its position.
    pub(crate) fn drive<T: Record, W: Route<T>, U: Record>(
        &self,
        mut operation: Operation<T, W, Rounds<U>, U>,
        record: impl Fn(Pair) -> T,
    ) -> Result<Vec<(usize, usize, Vec<U>)>> {
        for round in 0..ROUNDS {
            for source in self.sources.local() {
                operation.send_all(source, self.pairs(round, source).into_iter().map(&record))?;
                if round + 1 < ROUNDS && self.seed % 2 == 1 {
                    operation.end_round(source)?;
                }
            }
            if round + 1 < ROUNDS && self.seed.is_multiple_of(2) {
                operation.finish_round()?;
                assert!(operation.states().all(|(_, got)| got.0.len() == round + 2));
            }
        }
        let mut results = Vec::new();
        for (target, rounds) in operation.finish()? {
            assert_eq!(rounds.len(), ROUNDS);
            let position = self.targets.position(target).unwrap();
            results.extend(rounds.into_iter().enumerate().map(|(round, got)| (round, position, got)));
        }
        Ok(results)
    }
}

/// Keeps each round's records apart, and takes only some at a time.
pub(crate) struct Rounds<T>(pub(crate) Vec<Vec<T>>);

pub(crate) fn rounds<T>(_: TaskId) -> Result<Rounds<T>> {
    Ok(Rounds(vec![Vec::new()]))
}

impl<T: Record> Receiver<T> for Rounds<T> {
    type Output = Vec<Vec<T>>;

    fn receive(&mut self, _: TaskId, batch: Batch<'_, T>) -> Result<usize> {
        let count = batch.len().min(500);
        self.0.last_mut().unwrap().extend(batch.owned().take(count));
        Ok(count)
    }

    fn end_round(&mut self, _: Round) -> Result<Step> {
        self.0.push(Vec::new());
        Ok(Step::Done)
    }

    fn into_output(self) -> Vec<Vec<T>> {
        self.0
    }
}
