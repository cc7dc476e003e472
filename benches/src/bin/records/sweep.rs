//! One step on generated pairs, for each type of record, number of keys and skew.

use std::cell::Cell;

use rankflow::pipeline::Pipeline;
use rankflow::{Network, Record, Result};
use serde::{Deserialize, Serialize};

use crate::{measure, mix, own_part};

#[derive(clap::Args)]
pub(crate) struct Case {
    step: Step,
    record: Kind,
    records: u64,
    keys: u64,
    /// Half of the records have one key
    #[arg(long)]
    skewed: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Step {
    Reduce,
    Group,
    Join,
    Sort,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    Plain,
    Text,
    Nested,
    Enum,
    Serde,
}

#[derive(Record, Serialize, Deserialize)]
#[record(ordered)]
struct Nested {
    name: Option<String>,
    place: (u16, Vec<u32>),
}

#[derive(Record)]
#[record(ordered)]
enum Either {
    Number(u64),
    Name(String),
}

#[derive(Record, Serialize, Deserialize)]
#[record(serde, ordered)]
struct Described(Nested);

fn nested(key: u64) -> Nested {
    Nested { name: Some(format!("name{}", key % 1000)), place: (key as u16, vec![(key >> 16) as u32; 2]) }
}

pub(crate) fn run(net: &Network, case: &Case) -> Result<()> {
    match case.record {
        Kind::Plain => run_on(net, case, mix),
        Kind::Text => run_on(net, case, |key| format!("customer-{key:012}")),
        Kind::Nested => run_on(net, case, nested),
        Kind::Enum => {
            run_on(
                net,
                case,
                |key| if key % 2 == 0 { Either::Number(key) } else { Either::Name(key.to_string()) },
            )
        }
        Kind::Serde => run_on(net, case, |key| Described(nested(key))),
    }
}

/// The keys are made ahead and outside the budget, so that only the step is timed and limited.
fn run_on<K: Record>(net: &Network, case: &Case, make: fn(u64) -> K) -> Result<()>
where
    (K, u64): rankflow::keyed::Ordered,
{
    let key = |number: u64| if case.skewed && number.is_multiple_of(2) { 0 } else { mix(number) % case.keys };
    let pairs = |count, key: &dyn Fn(u64) -> u64| {
        Vec::from_iter(own_part(net, count).map(|number| (make(key(number)), number)))
    };
    let stream = |pairs: Vec<(K, u64)>| {
        let mut pairs = Some(pairs);
        Pipeline::new(net).generate(move |_| pairs.take().unwrap_or_default())
    };
    let (input, sum) = (stream(pairs(case.records, &key)), &Cell::new(0_u64));
    let results = match case.step {
        Step::Reduce => input.reduce_by_key(u64::max).values().boxed(),
        Step::Group => input.group_by_key(|_, values| values.fold(0, u64::max)).values().boxed(),
        Step::Join => input
            .join(stream(pairs(case.keys, &|number| number)))
            .map(|(_, (left, right))| left ^ right)
            .boxed(),
        Step::Sort => input.sort().values().boxed(),
    };
    measure(
        net,
        || results.for_each(|value| sum.update(|sum| sum.wrapping_add(value))).run().map(|()| sum.get()),
        Ok,
    )
}
