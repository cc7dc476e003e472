//! Damages a BGZF file or an Arrow file, and reads it on one task and on several. That may fail,
//! but must not hang or take much memory, and if both succeed they must give the same.
//!
//! ```sh
//! cargo fuzz run --sanitizer none files -- -max_total_time=600 -timeout=10 -malloc_limit_mb=64
//! ```
#![no_main]

use std::path::Path;
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use rankflow::files::{ArrowIpc, Csv, Lend, OutputFormat, Sink, Source, Splits};
use rankflow::{Settings, try_run};

type Row = (u32, Option<String>);

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
static FILES: LazyLock<[Vec<u8>; 4]> = LazyLock::new(|| {
    // The fuzzer would stop at a panic of Arrow's decoder, which a source reports as an error.
    drop(std::panic::take_hook());
    [
        written(Csv::new, "a.gz"),
        written(ArrowIpc::<Row>::new, "a.arrow"),
        written(ArrowIpc::<Row>::new, "a.arrows"),
        written(|| ArrowIpc::<Row>::new().zstd(), "b.arrow"),
    ]
});

fn written<F: OutputFormat<Item = Row>>(format: fn() -> F, name: &str) -> Vec<u8> {
    let path = FOLDER.path().join(name);
    let job = try_run(Settings::new().ranks(1), |net| {
        let (output, writers) = Sink::file(format(), &path).open(net, &net.plan(4)?)?;
        for mut writer in writers {
            (0..5)
                .try_for_each(|row| writer.write(&(row, (row > 1).then(|| "a\n\"".repeat(row as usize)))))?;
            writer.finish()?;
        }
        output.commit()
    });
    job.map(|_| std::fs::read(&path)).unwrap().unwrap()
}

fn read<S: Splits<Item: for<'a> Lend<'a, Lent = Row>>>(
    format: fn() -> S,
    path: &Path,
    tasks: usize,
) -> Option<Vec<Row>> {
    let job = try_run(Settings::new().ranks(1), |net| {
        let mut rows = Vec::new();
        for reader in Source::file(format(), path).max_record(1 << 20).open(net, &net.plan(tasks)?)? {
            reader.for_each(|row| Ok(rows.push(row)))?;
        }
        Ok(rows)
    });
    if let Err(error) = &job {
        assert!(error.to_string().contains("damaged-file"), "{error}");
    }
    job.ok().map(|all| all.concat())
}

fuzz_target!(|input: (u8, u8, Option<u16>, Vec<(u16, u8)>)| {
    let (kind, tasks, end, changes) =
        (usize::from(input.0 % 4), usize::from(input.1 % 8) + 2, input.2, input.3);
    let (mut bytes, path) = (FILES[kind].clone(), FOLDER.path().join("damaged-file"));
    let size = bytes.len();
    changes.into_iter().for_each(|(at, byte)| bytes[usize::from(at) % size] = byte);
    bytes.truncate(end.map_or(size, usize::from));
    std::fs::write(&path, bytes).unwrap();
    let [one, many] = [1, tasks].map(|tasks| {
        if kind == 0 { read(Csv::<Row>::new, &path, tasks) } else { read(ArrowIpc::<Row>::new, &path, tasks) }
    });
    assert!(one == many || one.is_none() || many.is_none());
});
