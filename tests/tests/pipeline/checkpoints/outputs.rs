//! Output that is there exactly once, and input that is read on from where it was.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rankflow::files::{Compression, Csv, JsonArray, Sink, Source, TextLines};
use rankflow::pipeline::{Pipeline, Stream, Transaction};
use rankflow::{Network, Record, Result, Settings};
use rankflow_tests::{SMALLEST_MEMORY, seeds, sorted};
use serde::{Deserialize, Serialize};

use super::{Site, budgets, names_in, slowly};

const COUNT: u64 = 3000;
const KINDS: u64 = if cfg!(feature = "parquet") { 9 } else { 7 };

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Record, Serialize, Deserialize)]
struct Row {
    number: u64,
    text: String,
}

fn rows() -> impl Iterator<Item = Row> + Clone {
    (0..COUNT).map(|number| Row { number, text: format!("a,\n\"{}", number % 7) })
}

/// Writes `rows` as that kind of output, or with none reads that.
fn transfer(pipeline: &Pipeline, site: &Site, kind: u64, rows: Option<Stream<'_, Row>>) -> Result<Vec<Row>> {
    let path = |name| site.disk().join(name);
    macro_rules! through {
        ($format:ty, $name:literal, $sink:expr) => {
            match rows {
                Some(rows) => rows.write($sink(<$format>::new(), path($name))).run().map(|()| Vec::new()),
                None => {
                    pipeline.read(Source::file(<$format>::new(), path($name))).inspect(slowly).collect().run()
                }
            }
        };
    }
    let rolling =
        |format, path| Sink::rolling(format, path).roll_at(2000).roll_after(Duration::from_micros(400));
    let by_digit = |row: &Row| row.number % 3;
    match kind {
        0 => through!(Csv<Row>, "out.csv", Sink::file),
        1 => through!(Csv<Row>, "out.csv.gz", Sink::file),
        2 => through!(JsonArray<Row>, "out.json", Sink::file),
        3 => through!(Csv<Row>, "out", Sink::parts),
        4 => through!(Csv<Row>, "out", rolling),
        5 => {
            through!(JsonArray<Row>, "out", |format, path| Sink::partitioned(format, path, "digit", by_digit)
                .compression(Compression::Gzip))
        }
        6 => through!(Csv<Row>, "out", |format, path| Sink::parts(format, path).overwrite(true)),
        #[cfg(feature = "parquet")]
        7 => through!(rankflow::files::Parquet<Row>, "out.parquet", Sink::file),
        #[cfg(feature = "parquet")]
        8 => through!(rankflow::files::ArrowIpc<Row>, "out", |format, path| Sink::partitioned(
            format, path, "digit", by_digit
        )),
        _ => unreachable!(),
    }
}

/// One job writes, and the next reads that back.
#[test]
fn every_kind_of_file_is_written_once_and_read_on() {
    let (seeds, mut resumed) = (seeds(6 * KINDS), 0);
    for seed in seeds.clone() {
        let (mut site, kind) = (Site::new(), seed % KINDS);
        if kind == 6 {
            fs::create_dir(site.disk().join("out")).unwrap();
            fs::write(site.disk().join("out/part-00007.csv"), "number,text\n1,old\n").unwrap();
        }
        resumed += site.survive(seed, &budgets(SMALLEST_MEMORY), |net, site| {
            let pipeline = &site.pipeline(net, 1 + (seed / KINDS % 3) as usize)?;
            let written = pipeline.iter(rows()).inspect(slowly).sort_by_key(|row| row.number).inspect(slowly);
            transfer(pipeline, site, kind, Some(written.boxed()))?;
            let found = transfer(pipeline, site, kind, None)?;
            let found = if matches!(kind, 4 | 5 | 8) { sorted(found) } else { found };
            assert!(!net.is_root() || found.into_iter().eq(rows()), "seed {seed}");
            Ok(())
        });
        let hidden =
            [site.disk(), site.disk().join("out")].map(|folder| names_in(&folder)).into_iter().flatten();
        assert_eq!(Vec::from_iter(hidden.filter(|name| name.starts_with('.'))), [""; 0], "seed {seed}");
    }
    assert!(resumed >= seeds.count(), "only {resumed} runs were resumed");
}

/// A database that is never killed.
#[derive(Default)]
struct Database {
    prepared: BTreeMap<(usize, u64), Vec<u64>>,
    committed: Vec<u64>,
    last: u64,
}

struct Client<'a> {
    database: &'a Mutex<Database>,
    task: usize,
    open: Vec<u64>,
}

impl Transaction<u64> for Client<'_> {
    type Prepared = u64;

    fn recover(&mut self, prepared: &[&u64]) -> Result<()> {
        self.database
            .lock()
            .unwrap()
            .prepared
            .retain(|(task, id), _| *task != self.task || prepared.contains(&id));
        Ok(())
    }

    fn write(&mut self, record: &u64) -> Result<()> {
        self.open.push(*record);
        Ok(())
    }

    fn prepare(&mut self) -> Result<u64> {
        let database = &mut *self.database.lock().unwrap();
        database.last += 1;
        database.prepared.insert((self.task, database.last), std::mem::take(&mut self.open));
        Ok(database.last)
    }

    fn commit(&mut self, id: u64) -> Result<()> {
        let database = &mut *self.database.lock().unwrap();
        database.committed.extend(database.prepared.remove(&(self.task, id)).into_iter().flatten());
        Ok(())
    }
}

fn into_database(pipeline: &Pipeline, database: &Mutex<Database>) -> Result<()> {
    let numbers = pipeline.iter(0..COUNT).inspect(slowly).rebalance().inspect(slowly);
    numbers.commit_to(|task| Ok(Client { database, task: task.index(), open: Vec::new() })).run()
}

#[track_caller]
fn assert_has_each_once(database: Mutex<Database>) {
    let Database { prepared, committed, .. } = database.into_inner().unwrap();
    assert!(prepared.is_empty() && sorted(committed).into_iter().eq(0..COUNT));
}

#[test]
fn a_sink_of_ones_own_commits_each_record_once() {
    for seed in seeds(40) {
        let database = Mutex::default();
        Site::new().survive(seed, &budgets(SMALLEST_MEMORY), |net, site| {
            into_database(&site.pipeline(net, 3)?, &database)
        });
        assert_has_each_once(database);
    }
    let database = Mutex::default();
    Site::new().run(Settings::new().ranks(2), |net| into_database(&Pipeline::new(net), &database)).unwrap();
    assert_has_each_once(database);
}

/// Whoever reads a rolling sink may take its files away, so none can be taken back.
#[test]
fn going_back_a_checkpoint_publishes_nothing_twice() {
    let (site, mut taken, given) = (Site::new(), Vec::new(), AtomicU64::new(0));
    let folder = site.disk().join("out");
    for stop in (1..=8).map(|run| run * COUNT / 4).chain([u64::MAX]) {
        let program = |net: &Network| {
            let numbers = site.pipeline(net, 2)?.iter(0..2 * COUNT).inspect(slowly).rebalance();
            let lines = numbers
                .inspect(|_| _ = given.fetch_add(1, Ordering::Relaxed))
                .map(|number| number.to_string());
            let job = lines.write(Sink::rolling(TextLines::new(), &folder).roll_at(500));
            job.stop_when(|| given.load(Ordering::Relaxed) > stop).run()
        };
        let outcome = site.run(rankflow_tests::smallest().ranks(2), program);
        for name in names_in(&folder).into_iter().filter(|name| !name.starts_with('.')) {
            taken.extend(
                fs::read_to_string(folder.join(&name))
                    .unwrap()
                    .lines()
                    .map(|line| line.parse::<u64>().unwrap()),
            );
            fs::remove_file(folder.join(name)).unwrap();
        }
        let Err(error) = outcome else { break };
        assert_eq!(error.first().kind, rankflow::ErrorKind::Suspended, "{error}");
        assert!(!taken.is_empty());
        fs::File::options()
            .append(true)
            .open(site.manifests().pop().unwrap())
            .unwrap()
            .write_all(b"!")
            .unwrap();
    }
    assert!(sorted(taken).into_iter().eq(0..2 * COUNT));
    assert_eq!(names_in(&folder), BTreeSet::new());
}

#[derive(Serialize)]
#[serde(untagged)]
enum Entry {
    Full { a: u64, b: u64, c: u64 },
    Short { a: u64, c: u64 },
}

#[test]
fn the_first_row_decides_the_columns_for_those_after_a_checkpoint_too() {
    let rows = String::from_iter((1..COUNT).map(|number| format!("{number},,{number}\n")));
    for seed in seeds(8) {
        let (mut site, is_partitioned) = (Site::new(), seed % 2 == 0);
        site.survive(seed, &budgets(SMALLEST_MEMORY), |net, site| {
            let entry = |a| if a == 0 { Entry::Full { a, b: 0, c: 0 } } else { Entry::Short { a, c: a } };
            let (entries, out) =
                (site.pipeline(net, 1)?.iter(0..COUNT).inspect(slowly).map(entry), site.disk().join("out"));
            if is_partitioned {
                entries.write(Sink::partitioned(Csv::new(), out, "key", |_: &Entry| 1)).run()
            } else {
                entries.write(Sink::parts(Csv::<Entry>::new(), out)).run()
            }
        });
        let path = site.disk().join(if is_partitioned { "out/key=1" } else { "out" }).join("part-00000.csv");
        assert!(fs::read_to_string(path).unwrap() == format!("a,b,c\n0,0,0\n{rows}"), "seed {seed}");
    }
}
