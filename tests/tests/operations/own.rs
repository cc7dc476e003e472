//! An operation written on the public edge alone: a running total over the sources' positions.

use rankflow::edge::{EdgeSender, EdgeSpec, Results};
use rankflow::operation::{Builder, Pattern, Route, Sender};
use rankflow::{Network, Receiver, Result, Scope, TaskId, Tasks};
use rankflow_tests::on_every_transport;

use crate::case::for_cases;

/// Sends each record to every task that comes after its source.
struct ToLater;

#[derive(Clone)]
struct Later(Tasks);

impl ToLater {
    fn among(net: &Network, tasks: &Tasks) -> Builder<'static, Self> {
        Builder::new(net, EdgeSpec::new("to_later", tasks, tasks), Self)
    }
}

impl<'r> Pattern<'r> for ToLater {
    type In = u64;
    type Out = u64;
    type Route = Later;

    fn open<R: Receiver<u64> + 'r>(
        self,
        scope: &Scope<'r>,
        spec: &EdgeSpec,
        make: impl FnMut(TaskId) -> Result<R>,
    ) -> Result<(Sender<u64, Later>, Results<u64, R>)> {
        let (edge, results) = spec.open(scope, make)?;
        Ok((Sender::new(edge, Later(spec.sources().clone())), results))
    }
}

impl Route<u64> for Later {
    fn lane(&mut self, _: &EdgeSender<u64>, source: TaskId, _: &u64) -> Result<usize> {
        Ok(self.0.position(source).unwrap() + 1)
    }

    fn send(&mut self, edge: &EdgeSender<u64>, source: TaskId, record: &u64) -> Result<()> {
        (self.lane(edge, source, record)?..edge.lanes()).try_for_each(|lane| edge.send(source, lane, record))
    }
}

#[test]
fn a_prefix_sum_can_be_written_on_the_public_edge() {
    let value = |task: TaskId| 3_u64.pow(task.index() as u32);
    on_every_transport(|lab| {
        for_cases(lab, 6, |net, case| {
            let tasks = &case.sources;
            let mut prefix =
                ToLater::among(net, tasks).fold(|_| 0, |sum, values| *sum += values.iter().sum::<u64>())?;
            tasks.local().try_for_each(|task| prefix.send(task, &value(task)))?;
            let before = |task| (task, tasks.iter().take_while(|&other| other != task).map(value).sum());
            assert_eq!(prefix.finish()?, Vec::from_iter(tasks.local().map(before)));
            Ok(())
        });
    });
}
