//! An exact quantile of numbers that stay on their ranks: the root proposes values, the ranks count.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rankflow::cluster::Cluster;
use rankflow::files::{Source, TextLines};
use rankflow::{Error, Network, Result};

const SAMPLES_PER_RANK: usize = 1000;
/// How often the quantile of the samples is found, so that the time can be measured.
const REPEATS: usize = 50;

/// Prints a quantile as R and NumPy define it, and the seconds that the search took.
#[derive(clap::Parser)]
struct Args {
    /// A file with one number per line; `-` is stdin. Without it, each rank holds 1,000 uniform
    /// samples, and the quantile is found 50 times
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// The probability, from 0 to 1
    #[arg(long, value_name = "P", default_value_t = 0.5, allow_negative_numbers = true)]
    prob: f64,
    /// Print one line of JSON, in which an infinite quantile is a string
    #[arg(long)]
    json: bool,
}

fn main() -> ExitCode {
    rankflow_examples::run(|net, Args { input, prob, json }| {
        let (own, repeats) = match input {
            Some(file) => (read(net, &file)?, 1),
            None => (samples(net), REPEATS),
        };
        let mut cluster = Cluster::with_state(net, own)?;
        let numbers = cluster.numbers(Vec::as_slice);
        let Some(mut root) = cluster.listen()? else { return Ok(()) };

        let start = net.now();
        let quantile = (0..repeats).try_fold(f64::NAN, |_, _| root.quantile(numbers, prob))?;
        let seconds = (net.now() - start).as_secs_f64();
        if json {
            let number = serde_json::Number::from_f64(quantile);
            let quantile = number.map_or_else(|| quantile.to_string().into(), serde_json::Value::Number);
            println!("{}", serde_json::json!({ "quantile": quantile, "seconds": seconds }));
        } else {
            println!("quantile: {quantile}\nseconds: {seconds:.6}");
        }
        Ok(())
    })
}

fn samples(net: &Network) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(net.rank().index() as u64);
    (0..SAMPLES_PER_RANK).map(|_| random.f64()).collect()
}

/// The numbers in this rank's part of the file.
fn read(net: &Network, file: &Path) -> Result<Vec<f64>> {
    let (source, mut numbers) = (Source::new(TextLines::new().parse_with(parse_number), [file]), Vec::new());
    source.open(net, &net.plan(net.ranks())?)?.for_each(|_task, number| {
        numbers.push(number);
        Ok(())
    })?;
    Ok(numbers)
}

fn parse_number(line: &str) -> Result<Option<f64>> {
    // A spreadsheet's empty columns leave separators.
    let cell = line.trim_end_matches([',', ';', ' ', '\t']).trim();
    match cell.trim_matches('"').parse::<f64>() {
        Ok(number) if !number.is_nan() => Ok(Some(number)),
        _ if cell.is_empty() => Ok(None),
        _ => Err(Error::msg(format!("`{line:.60}` is not a number; write one on each line, like -1234.5"))),
    }
}
