//! Queries like those of the h2o benchmark, on tables of structs wherever those are kept.

use std::path::Path;

use rankflow::files::{JsonLines, Sink};
use rankflow::pipeline::{Flow, Pipeline, Stream};
use rankflow::{Network, Record, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::records::{mix, own_part};

const SMALL_TABLE: u64 = 5000;

/// A query.
#[derive(Clone, Copy, clap::ValueEnum)]
#[allow(missing_docs, reason = "each is its name")]
pub enum Query {
    Sum,
    SumAndMean,
    Median,
    JoinLarge,
    JoinSmall,
    Sort,
    SortByKey,
    Distinct,
    Nested,
}

#[derive(Record, Serialize, Deserialize)]
struct Row {
    id1: String,
    id2: String,
    id3: String,
    id4: u32,
    id5: u32,
    v1: u32,
    v2: f64,
}

/// A row to join. The keys of one table are distinct.
#[derive(Record, Serialize, Deserialize)]
struct Order {
    key: String,
    label: String,
    amount: u32,
}

#[derive(Record, Serialize, Deserialize)]
struct Event {
    user: User,
    tags: Vec<String>,
    amount: u32,
}

#[derive(Record, Serialize, Deserialize)]
struct User {
    country: String,
    age: u32,
}

fn row(number: u64) -> Row {
    let draw = |column: u64, among: u64| mix(8 * number + column) % among;
    let (id1, id2, id3) = (
        format!("id{:03}", draw(0, 100)),
        format!("id{:03}", draw(1, 100)),
        format!("id{:010}", draw(2, 30_000)),
    );
    let [id4, id5, v1] = [(3, 100), (4, 100), (5, 5)].map(|(column, among)| draw(column, among) as u32);
    Row { id1, id2, id3, id4, id5, v1, v2: draw(6, 1 << 26) as f64 / 64.0 }
}

fn order(key: u64, number: u64) -> Order {
    Order {
        key: format!("id{key:010}"),
        label: format!("label{}", mix(number) % 1000),
        amount: (mix(!number) % 100) as u32,
    }
}

fn event(number: u64) -> Event {
    let draw = |column: u64, among: u64| mix(8 * number + column) % among;
    let user = User { country: format!("country{}", draw(0, 200)), age: draw(1, 80) as u32 };
    Event {
        user,
        tags: (0..draw(2, 4)).map(|tag| format!("tag{}", draw(3 + tag, 50))).collect(),
        amount: draw(7, 1000) as u32,
    }
}

/// This rank's part of `rows` rows.
pub fn generated<'r, T: 'r, M: Fn(u64) -> T + 'r>(
    net: &Network,
    rows: u64,
    make: M,
) -> Stream<'r, T, impl Flow<'r, T> + use<'r, T, M>> {
    let own = own_part(net, rows);
    Pipeline::new(net).generate(move |_| own.clone()).map(make)
}

/// Rows that each match one of the first `keys` customers.
fn orders(keys: u64) -> impl Fn(u64) -> Order {
    move |number| order(mix(number ^ 1 << 60) % keys, number)
}

fn customer(number: u64) -> Order {
    order(number, !number >> 1)
}

/// Writes all tables as JSON Lines.
///
/// # Errors
/// If they exist.
#[inline]
pub fn write(net: &Network, rows: u64, folder: &Path) -> Result<()> {
    fn sink<T: Serialize>(folder: &Path, name: &str) -> Sink<JsonLines<T>> {
        Sink::file(JsonLines::new(), folder.join(name).with_extension("jsonl"))
    }
    generated(net, rows, row).write(sink::<Row>(folder, "rows")).run()?;
    generated(net, rows, event).write(sink::<Event>(folder, "events")).run()?;
    for (size, keys) in [("large", rows), ("small", SMALL_TABLE)] {
        generated(net, rows, orders(keys)).write(sink::<Order>(folder, &format!("{size}_orders"))).run()?;
        generated(net, keys, customer).write(sink::<Order>(folder, &format!("{size}_customers"))).run()?;
    }
    Ok(())
}

/// What a table's row is.
pub trait TableRow: Record + Serialize + DeserializeOwned {}

impl<T: Record + Serialize + DeserializeOwned> TableRow for T {}

/// Where tables and results are kept.
#[allow(clippy::missing_errors_doc, reason = "a job may fail")]
pub trait Storage {
    /// The table `name`, whose rows `make` makes of the numbers below `rows`.
    fn table<T: TableRow>(
        &self,
        name: &str,
        rows: u64,
        make: impl Fn(u64) -> T + 'static,
    ) -> Result<Stream<'static, T, impl Flow<'static, T>>>;

    /// Times `query`. The checksum is the sum of `weight` over its result.
    fn time<T: TableRow>(
        &self,
        query: Stream<'static, T, impl Flow<'static, T>>,
        weight: impl Fn(T) -> u64,
    ) -> Result<()>;
}

fn median(mut values: Vec<f64>) -> f64 {
    let count = values.len();
    let (lower, &mut middle, _) = values.select_nth_unstable_by(count / 2, f64::total_cmp);
    if count % 2 == 1 {
        middle
    } else {
        f64::midpoint(lower.iter().copied().fold(f64::MIN, f64::max), middle)
    }
}

/// Times a query on tables of so many `rows`.
///
/// # Errors
/// If the job fails.
pub fn run(storage: &impl Storage, query: Query, rows: u64) -> Result<()> {
    if let Query::JoinLarge | Query::JoinSmall = query {
        let (size, keys) =
            if matches!(query, Query::JoinLarge) { ("large", rows) } else { ("small", SMALL_TABLE) };
        let by_key = |row: Order| (row.key, (row.label, row.amount));
        let orders = storage.table(&format!("{size}_orders"), rows, orders(keys))?.map(by_key);
        let joined = orders.join(storage.table(&format!("{size}_customers"), keys, customer)?.map(by_key));
        let rows = joined.map(|(key, (order, customer))| (key, order.0, order.1, customer.0, customer.1));
        return storage.time(rows, |row| u64::from(row.2 * row.4));
    }
    let (table, of_row) = (storage.table("rows", rows, row)?, |row: Row| u64::from(row.id4 * row.v1));
    match query {
        Query::Sum => storage
            .time(table.map(|row| (row.id1, u64::from(row.v1))).reduce_by_key(|a, b| a + b), |(_, sum)| {
                sum * sum
            }),
        Query::SumAndMean => {
            let sums = table
                .map(|row| (row.id3, (u64::from(row.v1), row.v2, 1_u64)))
                .reduce_by_key(|a, b| (a.0 + b.0, a.1 + b.1, a.2 + b.2));
            let means = sums.map(|(key, (sum, total, count))| (key, sum, total / count as f64));
            storage.time(means, |(_, sum, mean)| sum * mean as u64)
        }
        Query::Median => {
            let medians = table
                .map(|row| ((row.id4, row.id5), row.v2))
                .group_by_key(|_, values| median(values.collect()));
            storage.time(medians.map(|(key, median)| (key.0, key.1, median)), |row| row.2 as u64)
        }
        Query::Sort => {
            storage.time(table.sort_by(|a, b| a.id3.cmp(&b.id3).then(a.v2.total_cmp(&b.v2))), of_row)
        }
        Query::SortByKey => storage.time(table.sort_by_key(|row| (row.id3.clone(), row.v2)), of_row),
        _ => storage.time(table.map(|row| (row.id1, row.id3)).distinct(), |_| 1),
    }
}

/// Times [`Query::Nested`], whose table CSV cannot hold.
///
/// # Errors
/// If the job fails.
pub fn run_nested(input: &impl Storage, output: &impl Storage, rows: u64) -> Result<()> {
    let adults =
        input.table("events", rows, event)?.filter(|event| event.user.age >= 18 && !event.tags.is_empty());
    let sums = adults.map(|event| (event.user.country, u64::from(event.amount))).reduce_by_key(|a, b| a + b);
    output.time(sums, |(_, sum)| sum * sum)
}
