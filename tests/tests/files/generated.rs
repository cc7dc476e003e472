//! Generated values go through every sink and source, and come back equal or are refused.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::Path;

use fastrand::Rng;
use rankflow::files::{Csv, CsvRows, Format, JsonLines, Lines, OutputFormat, Sink, Source, TextLines};
use rankflow::{Network, Result, Settings, allgather, try_run};
use rankflow_tests::{on_every_transport, placed, smallest};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::round_trip::dealt;
use crate::scratch::{Scratch, read_all};

const BITS: [&str; 26] = [
    "\"", ",", ";", "|", "\t", "\n", "\r", " ", "\u{a0}", "\u{feff}", "\0", "é", "a", "=", "-", "@", "'",
    "1", "007", "1e3", "true", "NaN", "null", "sep=", "#", "\\",
];

#[derive(Debug, Serialize, Deserialize)]
enum Level {
    Low,
    #[serde(rename = "1")]
    One,
}

#[derive(Debug, Serialize, Deserialize)]
struct Plain {
    text: String,
    maybe: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    number: Option<i64>,
    float: f64,
    level: Option<Level>,
    letter: char,
}

#[derive(Debug, Serialize, Deserialize)]
struct Flat {
    twice: Option<Option<bool>>,
    #[serde(flatten)]
    plain: Plain,
}

fn text(random: &mut Rng) -> String {
    (0..random.usize(..4)).map(|_| BITS[random.usize(..BITS.len())]).collect()
}

fn maybe<T>(random: &mut Rng, value: impl FnOnce(&mut Rng) -> T) -> Option<T> {
    random.bool().then(|| value(random))
}

fn float(random: &mut Rng) -> f64 {
    let odd = [0.0, -0.0, 1.0, f64::NAN, f64::NEG_INFINITY, f64::MIN_POSITIVE];
    odd.get(random.usize(..20)).copied().unwrap_or_else(|| f64::from_bits(random.u64(..)))
}

fn plain(random: &mut Rng) -> Plain {
    Plain {
        text: text(random),
        maybe: maybe(random, text),
        number: maybe(random, |random| random.i64(..)),
        float: float(random),
        level: maybe(random, |random| if random.bool() { Level::Low } else { Level::One }),
        letter: text(random).chars().next().unwrap_or('x'),
    }
}

fn value(random: &mut Rng) -> Value {
    let values = [Value::Null, text(random).into(), random.i64(..).into(), float(random).into(), true.into()];
    values[random.usize(..values.len())].clone()
}

/// One seed's job. Every rank draws the same numbers.
struct Trial<'a> {
    net: &'a Network,
    folder: &'a Path,
    random: Rng,
    /// How many records were made, and how many were read back.
    counts: (usize, usize),
}

impl Trial<'_> {
    /// The records that the sink takes must be those that `source` gives.
    fn check<W: OutputFormat, R: Format, T: Borrow<W::Item> + Debug>(
        &mut self,
        (sink, source): (W, R),
        make: impl Fn(&mut Rng) -> T,
        show: impl Fn(R::Record<'_>) -> String,
    ) -> Result<()> {
        let (net, random) = (self.net, &mut self.random);
        let mut records = Vec::from_iter((0..random.usize(..12)).map(|_| make(random)));
        // Such a start fails the whole output, and not one write.
        records.retain(|record| {
            let mut bytes = Vec::new();
            sink.clone().write(record.borrow(), &mut bytes).is_err()
                || (W::check_start(&bytes).is_ok() && W::check_start(&[b"\n", &bytes[..]].concat()).is_ok())
        });
        let (plan, is_parts) = (placed(net, random.usize(1..6), random.u64(..))?, random.bool());
        let path = self.folder.join(if is_parts { "parts" } else { "file" });
        let sink = if is_parts { Sink::parts(sink, &path) } else { Sink::file(sink, &path) };
        let (output, writers) = sink.overwrite(true).open(net, &plan)?;
        let mut taken = Vec::new();
        for mut writer in writers {
            for record in dealt(&records, plan.len())[writer.task().index()] {
                if writer.write(record.borrow()).is_ok() {
                    taken.push((writer.task(), format!("{record:?}")));
                }
            }
            writer.finish()?;
        }
        output.commit()?;
        let found = read_all(net, random.usize(1..9), &Source::file(source, path), show)?;
        assert_eq!(found, allgather(net, &plan, taken)?, "{}", std::any::type_name::<W>());
        self.counts = (self.counts.0 + records.len(), self.counts.1 + found.len());
        Ok(())
    }

    fn csv<T: ?Sized>(&mut self) -> Csv<T> {
        let mut format = Csv::new().skip_lines(self.random.usize(..2));
        if let Some(choice) = maybe(&mut self.random, Rng::bool) {
            format = format.for_spreadsheets(choice);
        }
        if let Some(&delimiter) = b";\t| :-".get(self.random.usize(..12)) {
            format = format.delimiter(delimiter);
        }
        format
    }

    /// As JSON Lines, and as CSV with a header or without.
    fn typed<T: Serialize + DeserializeOwned + Debug + 'static>(
        &mut self,
        columns: &[&str],
        make: impl Fn(&mut Rng) -> T,
    ) -> Result<()> {
        let show = |record: T| format!("{record:?}");
        self.check((JsonLines::<T>::new(), JsonLines::<T>::new()), &make, show)?;
        let mut csv = self.csv::<T>();
        if !columns.is_empty() {
            csv = csv.columns(columns.to_vec());
        }
        if self.random.bool() {
            csv = csv.without_header();
        }
        self.check((csv.clone(), csv), &make, show)
    }

    fn every_format(&mut self) -> Result<()> {
        let bytes =
            |random: &mut Rng| [text(random).as_bytes(), &b"\x1f\x8b\x08"[..random.usize(..4)]].concat();
        self.check((Lines, Lines), bytes, |line| format!("{line:?}"))?;
        let lines = if self.random.bool() { TextLines::new() } else { TextLines::new().keep_blank() };
        self.check((lines, lines), text, |line| format!("{line:?}"))?;
        let rows = (Csv::<[String]>::new().for_spreadsheets(false), CsvRows::new());
        self.check(rows, |random| vec![text(random), text(random)], crate::tables::show_row)?;

        self.typed(&[], |random| maybe(random, text))?;
        self.typed(&[], |random| (maybe(random, text), text(random), maybe(random, |it| float(it) as f32)))?;
        self.typed(&[], |random| (value(random), vec![value(random), value(random)]))?;
        self.typed(&[], plain)?;
        self.typed(&["letter", "level", "float", "number", "maybe", "text", "twice"], |random| Flat {
            twice: maybe(random, |random| maybe(random, Rng::bool)),
            plain: plain(random),
        })?;
        let keys = ["k", "j"].map(|last| format!("!!{}{last}", text(&mut self.random)));
        self.typed(&[&keys[0], &keys[1]], |random| {
            BTreeMap::from(keys.clone().map(|key| (key, value(random))))
        })
    }
}

fn try_seeds(net: &Network, folder: &Path, seeds: std::ops::Range<u64>) -> Result<()> {
    let mut trial = Trial { net, folder, random: Rng::new(), counts: (0, 0) };
    for seed in seeds {
        println!("seed {seed}");
        trial.random.seed(seed);
        trial.every_format()?;
    }
    let (made, read) = trial.counts;
    assert!(read > made * 2 / 3, "only {read} of {made} records were not refused");
    Ok(())
}

#[test]
fn generated_values_read_back_equal_or_are_refused() {
    let scratch = Scratch::new();
    try_run(Settings::new().ranks(1), |net| try_seeds(net, scratch.own(), rankflow_tests::seeds(40)))
        .unwrap();
}

#[test]
fn generated_values_read_back_equal_on_every_transport() {
    let scratch = Scratch::new();
    on_every_transport(|lab| lab.run_with(smallest(), 3, |net| try_seeds(net, &scratch.shared(net)?, 0..2)));
}
