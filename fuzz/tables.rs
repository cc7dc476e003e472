//! Parses any bytes as CSV in any dialect, and as a JSON array. That may fail, but must not panic.
//! The outcome must not depend on how the bytes arrive, the scanner must find the parser's rows,
//! and rows that are written must be read back.
//!
//! ```sh
//! cargo fuzz run --sanitizer none tables -- -max_total_time=600 -timeout=10 -max_len=400
//! ```
#![no_main]

use libfuzzer_sys::fuzz_target;
use rankflow::files::{Csv, Format, JsonArray, OutputFormat, Parsed, Split};

#[derive(Debug, serde::Deserialize)]
#[allow(dead_code, reason = "they are printed")]
struct Typed {
    a: Option<i16>,
    #[serde(default)]
    b: bool,
    c: Option<chrono::NaiveDateTime>,
    d: Option<f32>,
    e: Option<serde_json::Value>,
}

/// The records up to the first error, if `step` more bytes come each time, and whether there was none.
fn parse<T, F: for<'a> Format<Record<'a> = T> + 'static>(
    mut format: F,
    bytes: &[u8],
    step: usize,
) -> (Vec<T>, bool) {
    let (mut records, mut start, mut end, mut first) = (Vec::new(), 0, 0, None);
    while start < bytes.len() {
        let (window, is_last) = (&bytes[start..end], end == bytes.len());
        let parsed = match first {
            _ if window.is_empty() => Ok(Parsed::Incomplete),
            None => format.header(window, is_last).and_then(|parsed| parsed.try_map(|()| Ok(None))),
            Some(_) => {
                format.parse(window, is_last).and_then(|parsed| parsed.try_map(|record| Ok(Some(record))))
            }
        };
        let size = match parsed {
            Ok(Parsed::Incomplete) if !is_last => {
                end = bytes.len().min(end + step);
                continue;
            }
            Ok(Parsed::Incomplete) | Err(_) => return (records, false),
            Ok(Parsed::Skip(size)) => size,
            Ok(Parsed::Record(None, size)) => {
                (start, first) = (start + size, Some(start + size));
                continue;
            }
            Ok(Parsed::Record(record, size)) => {
                records.extend(record);
                size
            }
        };
        if let (Some(first), Split::Scan { .. }, true) = (first, format.split(), start + size < bytes.len()) {
            let cut = start + size / 2;
            let state = format.scan(0, &bytes[first..cut]);
            assert_eq!(format.next_record(state, &bytes[cut..]), Some(start + size - cut));
        }
        start += size;
    }
    (records, true)
}

fn check<T: std::fmt::Debug, F: for<'a> Format<Record<'a> = T> + 'static>(
    format: F,
    bytes: &[u8],
) -> Option<Vec<T>> {
    let (whole, in_steps) = (parse(format.clone(), bytes, bytes.len()), parse(format, bytes, 3));
    assert_eq!(format!("{whole:?}"), format!("{in_steps:?}"));
    whole.1.then_some(whole.0)
}

fn dialect<T>(bits: u8) -> Csv<T> {
    let options: [fn(Csv<T>) -> Csv<T>; 8] = [
        |csv| csv.escape(b'\\'),
        Csv::without_quotes,
        |csv| csv.comment(b'#'),
        |csv| csv.quote(b'\''),
        |csv| csv.nulls(["NA"]),
        |csv| csv.delimiter(b'\t'),
        Csv::decimal_comma,
        |csv| csv.date_format("%d.%m.%y"),
    ];
    (0..8)
        .filter(|bit| bits >> bit & 1 == 1)
        .fold(Csv::new().for_spreadsheets(false), |csv, bit| options[bit](csv))
}

fuzz_target!(|input: &[u8]| {
    let Some((&bits, bytes)) = input.split_first() else { return };
    check(dialect::<Typed>(bits), &[b"a;b;c;d;e\n", bytes].concat());
    let elements =
        check(JsonArray::<serde_json::Value>::new(), bytes).filter(|_| !bytes.trim_ascii().is_empty());
    if let Ok(expected) = serde_json::from_slice::<Vec<serde_json::Value>>(bytes) {
        assert_eq!(elements, Some(expected));
    }

    let mut format = dialect::<Vec<Option<String>>>(bits);
    let (mut rows, mut written) = (check(format.clone(), bytes).unwrap_or_default(), Vec::new());
    rows.retain(|row| {
        let mut line = Vec::new();
        format.write(row, &mut line).map(|()| written.extend(line)).is_ok()
    });
    assert_eq!(
        check(dialect::<Vec<Option<String>>>(bits), &[format.file_header(), written].concat()),
        Some(rows)
    );
});
