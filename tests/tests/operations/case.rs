//! Random jobs for the property tests, and a receiver that notes all it sees.

use fastrand::Rng;
use rankflow::operation::{Operation, Route};
use rankflow::{Batch, Network, Receiver, Record, Result, Round, Settings, Step, TaskId, Tasks};
use rankflow_tests::{Lab, SMALLEST_MEMORY, placed};

/// The tasks of one job, and what they send.
pub(crate) struct Case {
    pub(crate) seed: u64,
    pub(crate) plan: Tasks,
    pub(crate) sources: Tasks,
    pub(crate) targets: Tasks,
    /// The last is ended by the end of the stream.
    pub(crate) rounds: usize,
}

/// Runs `job` on `count` cases that differ in ranks, tasks, placement, buffer size and budget.
pub(crate) fn for_cases(lab: &Lab, count: u64, job: impl Fn(&Network, &Case) -> Result<()> + Sync) {
    for seed in 0..count {
        let mut random = Rng::with_seed(seed);
        let (buffer, memory) =
            [(256, SMALLEST_MEMORY), (1000, 1 << 20), (64 << 10, 64 << 20)][random.usize(..3)];
        let settings = Settings::new().buffer_size(buffer).memory(memory).relay_above(random.usize(2..8));
        let ranks = if lab.is_simulated() { random.usize(1..=11) } else { random.usize(1..=4) };
        lab.run_with(settings, ranks, |net| job(net, &Case::new(net, seed)?));
    }
}

impl Case {
    fn new(net: &Network, seed: u64) -> Result<Self> {
        let mut random = Rng::with_seed(!seed);
        let plan = Tasks::clone(&*placed(net, random.usize(1..=14), seed)?);
        let mut some = || {
            let mut tasks = plan.as_slice().to_vec();
            if random.bool() {
                random.shuffle(&mut tasks);
                tasks.truncate(random.usize(1..=plan.len()));
            }
            plan.select(tasks)
        };
        Ok(Self { seed, sources: some()?, targets: some()?, rounds: 1 + seed as usize / 3 % 3, plan })
    }

    /// What `source` sends in `round`: often nothing, and now and then more than a small buffer.
    pub(crate) fn words(&self, source: TaskId, round: usize) -> Vec<String> {
        let mut random = Rng::with_seed(self.seed << 20 | (source.index() << 8 | round) as u64);
        let count = [0, 1, 3, 40][random.usize(..4)];
        let padding =
            |random: &mut Rng| "-".repeat(if random.u8(..30) == 0 { 1500 } else { random.usize(..9) });
        (0..count)
            .map(|n| format!("{}.{source}.{round}.{n}{}", random.u8(..20), padding(&mut random)))
            .collect()
    }

    /// A round's words, by the position of their source.
    pub(crate) fn all_words(&self, round: usize) -> Vec<(TaskId, String)> {
        let of = |source| self.words(source, round).into_iter().map(move |word| (source, word));
        self.sources.iter().flat_map(of).collect()
    }

    /// Sends each round's words from `sources`, and checks what each local target saw in each.
    pub(crate) fn check<W: Route<String>>(
        &self,
        sources: &Tasks,
        mut operation: Operation<String, W, Log<String>>,
        check: impl Fn(TaskId, usize, Vec<(TaskId, String)>),
    ) -> Result<usize> {
        for round in 0..self.rounds {
            let is_last = round + 1 == self.rounds;
            let is_paced = self.seed.is_multiple_of(2);
            for source in sources.local() {
                operation.send_all(source, self.words(source, round))?;
                if !is_last && !is_paced {
                    operation.end_round(source)?;
                }
            }
            if !is_last && is_paced {
                operation.finish_round()?;
                assert!(operation.states().all(|(_, log)| log.rounds[round + 1..] == [vec![]]));
            }
        }
        let logs = operation.finish()?;
        for (target, rounds) in &logs {
            assert_eq!(rounds.len(), self.rounds, "case {}", self.seed);
            rounds.iter().enumerate().for_each(|(round, seen)| check(*target, round, seen.clone()));
        }
        Ok(logs.len())
    }

    /// The records of each source in their order, and the sources by position.
    pub(crate) fn by_source<T>(&self, mut records: Vec<(TaskId, T)>) -> Vec<(TaskId, T)> {
        records.sort_by_key(|(source, _)| self.sources.position(*source));
        records
    }
}

/// Keeps each round's records with their sources. It takes only a few at a time.
pub(crate) struct Log<T> {
    rounds: Vec<Vec<(TaskId, T)>>,
}

pub(crate) fn log<T>(_: TaskId) -> Result<Log<T>> {
    Ok(Log { rounds: vec![Vec::new()] })
}

impl<T: Record> Receiver<T> for Log<T> {
    type Output = Vec<Vec<(TaskId, T)>>;

    fn receive(&mut self, source: TaskId, batch: Batch<'_, T>) -> Result<usize> {
        let taken = batch.len().min(7);
        self.rounds.last_mut().unwrap().extend(batch.owned().take(taken).map(|record| (source, record)));
        Ok(taken)
    }

    fn end_round(&mut self, _: Round) -> Result<Step> {
        self.rounds.push(Vec::new());
        Ok(Step::Done)
    }

    fn into_output(self) -> Self::Output {
        self.rounds
    }
}

pub(crate) fn without_sources<T>(records: Vec<(TaskId, T)>) -> Vec<T> {
    records.into_iter().map(|(_, record)| record).collect()
}

/// The fixed tree of the reductions, over the sources that have a value.
pub(crate) fn tree<T: Clone>(values: &[Option<T>], combine: &impl Fn(T, T) -> T) -> Option<T> {
    if let [value] = values {
        return value.clone();
    }
    let (left, right) = values.split_at(values.len().next_power_of_two() / 2);
    [left, right].into_iter().filter_map(|half| tree(half, combine)).reduce(combine)
}
