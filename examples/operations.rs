//! Every operation on a small input over 6 tasks: what goes in, and what comes out.

use std::process::ExitCode;

use rankflow::combine::sum;
use rankflow::keyed::{Join, JoinKind, KeyedGather, KeyedReduce, Order, Side, Sort, Values};
use rankflow::operation::{Builder, Pattern, Route};
use rankflow::{
    AllGather, AllReduce, Broadcast, Direct, Gather, KeyedPartition, Network, Partition, Record, Reduce,
    Result, TaskId, TaskPlan, gather,
};
use serde::Serialize;
use serde_json::{Map, Value, json};

/// Runs each operation, and prints the records that each task sends and gets.
#[derive(clap::Parser)]
struct Args {
    /// Print one JSON object, with a key for each operation
    #[arg(long)]
    json: bool,
}

fn main() -> ExitCode {
    rankflow_examples::run(|net, args: Args| {
        let plan = net.plan(6)?;
        let (sources, targets) = plan.split_at(3);
        let (first, last) = (plan.first(), TaskId::new(5));
        let numbers = &[(0, 5_u32), (0, 3), (1, 8), (1, 1), (2, 5), (2, 4)];
        let pairs = &[
            (0, "fig", 1_u32),
            (0, "pear", 2),
            (1, "apple", 3),
            (1, "fig", 4),
            (2, "pear", 5),
            (2, "fig", 6),
        ]
        .map(|(task, key, value)| (task, (key.to_owned(), value)));
        let mut tour = Tour { net, plan: &plan, as_json: args.json, report: Map::new() };

        tour.show("direct", Direct::between(net, &sources, &targets), numbers)?;
        tour.show("broadcast", Broadcast::between(net, first, &targets)?, &numbers[..2])?;
        let by_remainder =
            Partition::between(net, &sources, &targets).by(|&number: &u32| number as usize % 3);
        tour.show_sorted("partition", by_remainder, numbers)?;
        let by_range =
            KeyedPartition::between(net, &sources, &targets).by_range(["d".to_owned(), "m".to_owned()])?;
        tour.show_sorted("keyed_partition", by_range, pairs)?;
        tour.show("gather", Gather::between(net, &sources, last)?, numbers)?;
        tour.show("allgather", AllGather::between(net, &sources, &targets), numbers)?;
        tour.show("reduce", Reduce::between(net, &sources, last, sum)?, numbers)?;
        tour.show("allreduce", AllReduce::between(net, &sources, &targets, sum), numbers)?;
        tour.show_sorted("keyed_reduce", KeyedReduce::between(net, &sources, &targets, sum), pairs)?;
        let group = |key: String, values: Values<'_, u32>| {
            let mut values = Vec::from_iter(values);
            values.sort_unstable();
            Ok((key, values))
        };
        tour.show(
            "keyed_gather",
            KeyedGather::between(net, &sources, &targets, group).in_key_order(),
            pairs,
        )?;
        tour.show("sort", Sort::between(net, &sources, &targets, Order::natural()), numbers)?;

        let mut join =
            Join::<String, u32, String>::between(net, &sources, &targets, JoinKind::Full).collect()?;
        let colours = [(1, ("fig", "purple")), (2, ("lime", "green"))];
        for (task, (key, value)) in pairs.iter().filter(|(task, _)| plan.is_local(TaskId::new(*task))) {
            join.send(TaskId::new(*task), &(key.clone(), Side::Left(*value)))?;
        }
        for (task, (key, colour)) in colours.iter().filter(|(task, _)| plan.is_local(TaskId::new(*task))) {
            join.send_right(TaskId::new(*task), key, colour)?;
        }
        let mut rows = join.finish()?;
        rows.iter_mut().for_each(|(_, rows)| rows.sort());
        tour.note("join", json!({ "left": by_task(pairs), "right": by_task(&colours) }), rows)?;

        if args.json && net.is_root() {
            println!("{}", Value::Object(tour.report));
        }
        Ok(())
    })
}

struct Tour<'a> {
    net: &'a Network,
    plan: &'a TaskPlan,
    as_json: bool,
    report: Map<String, Value>,
}

impl Tour<'_> {
    /// Runs an operation on `input`, which is records with the number of their source.
    fn run<T: Record + Clone, P: Pattern<'static, In = T, Route: Route<T>>>(
        &self,
        operation: Builder<'static, P>,
        input: &[(usize, T)],
    ) -> Result<Vec<(TaskId, Vec<P::Out>)>> {
        let mut operation = operation.collect()?;
        for (source, record) in input.iter().filter(|(source, _)| self.plan.is_local(TaskId::new(*source))) {
            operation.send_all(TaskId::new(*source), [record.clone()])?;
        }
        operation.finish()
    }

    fn show<T: Record + Clone + Serialize, P: Pattern<'static, In = T, Route: Route<T>, Out: Serialize>>(
        &mut self,
        name: &str,
        operation: Builder<'static, P>,
        input: &[(usize, T)],
    ) -> Result<()> {
        self.note(name, by_task(input), self.run(operation, input)?)
    }

    /// For operations whose order of arrival varies from run to run.
    fn show_sorted<
        T: Record + Clone + Serialize + Ord,
        P: Pattern<'static, In = T, Route: Route<T>, Out = T>,
    >(
        &mut self,
        name: &str,
        operation: Builder<'static, P>,
        input: &[(usize, T)],
    ) -> Result<()> {
        let mut output = self.run(operation, input)?;
        output.iter_mut().for_each(|(_, records)| records.sort());
        self.note(name, by_task(input), output)
    }

    /// Brings every target's records to rank 0, which prints or keeps them.
    fn note(&mut self, name: &str, input: Value, output: Vec<(TaskId, impl Serialize)>) -> Result<()> {
        let own =
            output.iter().map(|(task, records)| (*task, (task.to_string(), json!(records).to_string())));
        let Some(all) = gather(self.net, self.plan, self.plan.first(), own)? else { return Ok(()) };
        let parse = |(task, records): (String, String)| Ok((task, serde_json::from_str(&records)?));
        let output = Value::Object(all.into_iter().map(parse).collect::<Result<_>>()?);
        if !self.as_json {
            println!("{name}\n  in   {input}\n  out  {output}");
        }
        self.report.insert(name.to_owned(), json!({ "in": input, "out": output }));
        Ok(())
    }
}

/// An object with the records of each task.
fn by_task(records: &[(usize, impl Serialize)]) -> Value {
    let tasks = records.chunk_by(|a, b| a.0 == b.0);
    tasks
        .map(|own| (own[0].0.to_string(), Value::from_iter(own.iter().map(|(_, record)| json!(record)))))
        .collect()
}
