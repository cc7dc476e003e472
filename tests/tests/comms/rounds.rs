//! Rounds, hooks, and receivers that borrow.

use std::time::Duration;

use rankflow::{
    Batch, ErrorKind, LoadBalance, Partition, Receiver, Reduce, Result, Round, Settings, Step, TaskId,
    barrier, try_run,
};
use rankflow_tests::{SMALLEST_MEMORY, on_every_transport, smallest};

/// Checks that each record is of the current round, and counts them for each. Its hooks take three
/// calls.
#[derive(Default)]
struct PerRound {
    counts: Vec<usize>,
    current: usize,
    polls: usize,
}

impl PerRound {
    fn poll(&mut self) -> Result<Step> {
        self.polls += 1;
        if self.polls.is_multiple_of(3) {
            self.counts.push(std::mem::take(&mut self.current));
        }
        Ok([Step::Done, Step::Working, Step::Waiting][self.polls % 3])
    }
}

impl Receiver<usize> for PerRound {
    type Output = Vec<usize>;

    fn receive(&mut self, _: TaskId, batch: Batch<'_, usize>) -> Result<usize> {
        assert!(batch.iter().all(|&round| round == self.counts.len()));
        self.current += batch.len();
        Ok(batch.len())
    }

    fn end_round(&mut self, round: Round) -> Result<Step> {
        assert_eq!(round.number(), self.counts.len() as u64);
        self.poll()
    }

    fn end_stream(&mut self) -> Result<Step> {
        self.poll()
    }

    fn into_output(self) -> Vec<usize> {
        self.counts
    }
}

#[test]
fn early_rounds_are_kept_and_spill_while_a_source_has_not_begun() {
    const RECORDS: usize = 30_000;
    on_every_transport(|lab| {
        lab.run_with(smallest(), 2, |net| {
            let plan = net.plan_with(3, |task| rankflow::Rank::new(task.index() / 2))?;
            let (sources, targets) = plan.split_at(2);
            let mut balance =
                LoadBalance::between(net, &sources, &targets).receive(|_| Ok(PerRound::default()))?;
            for source in sources.local() {
                for round in 0..4 - source.index() {
                    balance.send_all(source, std::iter::repeat_n(round, RECORDS))?;
                    balance.end_round(source)?;
                }
            }
            for (_, counts) in balance.finish()? {
                assert_eq!(counts, [2 * RECORDS, 2 * RECORDS, 2 * RECORDS, RECORDS, 0]);
                assert!(net.budget().spilled() > 0 && net.peak_memory() <= SMALLEST_MEMORY);
            }
            Ok(())
        });
    });
}

#[test]
fn states_hold_exactly_the_finished_rounds_even_while_the_rank_pumps() {
    on_every_transport(|lab| {
        lab.run(4, |net| {
            let weights = [1, 10, 100, 1000];
            let (sources, targets) = net.plan(4)?.split_at(2);
            net.scope(|scope| {
                let mut partition = Partition::between(scope, &sources, &targets)
                    .by(|&(_, lane): &(usize, usize)| lane)
                    .fold(
                        |_| 0,
                        |sum, batch| *sum += batch.iter().map(|&(round, _)| weights[round]).sum::<u32>(),
                    )?;
                for (round, weight) in weights.iter().enumerate() {
                    sources
                        .local()
                        .try_for_each(|source| partition.send_all(source, [(round, 0), (round, 1)]))?;
                    let dawdle = || targets.local().try_for_each(|_| net.sleep(Duration::from_millis(3)));
                    dawdle()?;
                    partition.finish_round()?;
                    dawdle()?;
                    for (_, mut sum) in partition.states() {
                        assert_eq!(std::mem::take(&mut **sum), 2 * weight);
                    }
                }
                partition.finish().map(drop)
            })
        });
    });
}

#[test]
fn asking_whether_it_is_complete_lets_no_later_round_into_the_states() {
    on_every_transport(|lab| {
        lab.run(2, |net| {
            let (plan, own) = (net.plan(2)?, TaskId::new(net.rank().index()));
            let mut partition = Partition::<u8>::between(net, &plan, &plan).by(|_| 0).collect()?;
            for round in 0..3 {
                partition.send(own, &round)?;
                partition.finish_round()?;
                if net.is_root() {
                    assert!(!partition.is_complete());
                    net.sleep(Duration::from_millis(5))?;
                    assert!(partition.states().all(|(_, got)| got.len() == 2 * usize::from(round + 1)));
                }
            }
            partition.finish().map(drop)
        });
    });
}

#[test]
fn a_streaming_reduce_combines_each_sources_nth_value_in_order() {
    on_every_transport(|lab| {
        for ranks in [1, 3] {
            lab.run(ranks, |net| {
                let plan = net.plan_round_robin(5)?;
                let join = |left: String, right: String| format!("({left} {right})");
                let mut stream = Reduce::between(net, &plan, TaskId::new(1), join)?.streaming().collect()?;
                plan.local().try_for_each(|source| {
                    stream.send_all(source, (0..2000).map(|n| format!("{n}{source}")))
                })?;
                for (_, results) in stream.finish()? {
                    assert!(
                        results
                            .into_iter()
                            .eq((0..2000).map(|n| format!("((({n}0 {n}1) ({n}2 {n}3)) {n}4)")))
                    );
                }
                barrier(net)
            });
        }
    });
}

#[test]
fn an_operation_that_outlives_its_scope_never_calls_its_receivers() {
    let error = try_run(Settings::new().ranks(1), |net| {
        let (plan, mut calls) = (net.plan(1)?, 0);
        net.scope(|scope| {
            let mut balance =
                LoadBalance::<u8>::between(scope, &plan, &plan).fold(|_| (), |(), _| calls += 1)?;
            balance.send(plan.first(), &1)?;
            balance.flush().map(|()| std::mem::forget(balance))
        })?;
        let pumped = net.progress();
        assert_eq!(calls, 0);
        pumped
    });
    assert_eq!(error.unwrap_err().first().kind, ErrorKind::Unfinished);
}
