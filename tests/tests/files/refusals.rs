//! A value that a format cannot hold is an error at the write, and leaves nothing of itself.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rankflow::files::{Csv, JsonLines, Lines, OutputFormat, Sink, TextLines};
use rankflow::{Settings, try_run};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::round_trip::{reads_back, refusal};
use crate::scratch::{Scratch, assert_says};
use crate::sinks::content;

#[derive(Serialize)]
struct Holder<T> {
    id: u8,
    value: T,
}

#[test]
fn a_line_that_would_be_read_as_other_lines_is_refused() {
    assert_says(&refusal(Lines, &[&[&b"a\n\xff"[..]]]), r#"the line "a\n\xff" has a line end in it"#);
    assert_says(&refusal(TextLines::new(), &[&["é\rb"]]), r#"the line "é\rb" has a line end in it"#);
    assert_says(&refusal(TextLines::new(), &[&["a", " "]]), "the line \" \" is blank");
}

#[test]
fn a_file_never_starts_as_another_kind_of_file() {
    let gzip = &b"\x1f\x8b\x08"[..];
    assert_says(&refusal(Lines, &[&[gzip]]), "would then be read as gzip");
    assert_says(&refusal(Lines, &[&[], &[gzip]]), "would then be read as gzip");
    assert_says(&refusal(TextLines::new(), &[&["\u{feff}a"]]), "read as having a byte-order mark");
    assert_says(&refusal(TextLines::new().keep_blank(), &[&[""], &["\0"]]), "read as binary");
    assert_says(&refusal(Csv::<&str>::new().without_header(), &[&["a\0"]]), "read as binary");
}

#[test]
fn json_refuses_what_it_would_write_as_null() {
    fn refused<T: Serialize + Sync>(value: T) -> String {
        refusal(JsonLines::<Holder<T>>::new(), &[&[Holder { id: 0, value }]])
    }
    assert_says(&refused(Some(f64::INFINITY)), "field \"value\": JSON cannot hold the number inf");
    assert_says(
        &refused(BTreeMap::from([("k", [f32::NAN])])),
        "field \"k\": JSON cannot hold the number NaN",
    );
    assert_says(&refused(Some(None::<u8>)), "field \"value\": JSON cannot hold `Some(None)`");
    assert_says(&refused(Ok::<_, u8>(Some(Value::Null))), "JSON cannot hold `Some(None)`");
    reads_back(JsonLines::new(), &[None, Some(vec![None, Some(1)])]);
}

#[test]
fn json_is_never_deeper_than_can_be_read() {
    let nested = |levels| (0..levels).fold(json!(0), |value, _| json!([value]));
    reads_back(JsonLines::new(), &[nested(127)]);
    assert_says(&refusal(JsonLines::<Value>::new(), &[&[nested(128)]]), "more than 127 levels");
}

#[test]
fn csv_refuses_what_its_fields_cannot_hold() {
    fn refused<T: Serialize + Sync>(rows: &[T]) -> String {
        refusal(Csv::<T>::new(), &[rows])
    }
    fn holding<T>(value: T) -> [Holder<T>; 1] {
        [Holder { id: 0, value }]
    }
    for (error, expected) in [
        (refused(&holding(Some(None::<u8>))), "column \"value\": CSV cannot hold `Some(None)`"),
        (refused(&[(0, Some((None::<u8>, 1)))]), "field 2: CSV cannot hold `Some(None)`"),
        (refused(&holding([1].to_vec())), "column \"value\": CSV cannot hold a list in one field"),
        (refused(&holding(Ok::<u8, u8>(1))), "CSV cannot hold Result::Ok, a variant with data"),
        (refused(&[(vec![1], 2)]), "a value after a list"),
        (refusal(Csv::<f64>::new().delimiter(b'.'), &[&[0.5]]), "0.5 has the delimiter in it"),
        (refused(&[Vec::<u8>::new()]), "a row with no fields"),
        (refused(&[vec![1, 2], vec![3]]), "a row has 1 fields, but the table has 2"),
        (refused(&[BTreeMap::from([("a ", 1)])]), "the column \"a \" would be read without the spaces"),
        (refused(&[BTreeMap::from([("", 1)])]), "the last column has no name"),
        (refused(&[BTreeMap::from([((1, 2), 1)])]), "CSV cannot hold a key of type"),
        (refusal(Csv::<[u8]>::new().without_header(), &[&[&[1][..]], &[&[1, 2]]]), "task 1 has the columns"),
    ] {
        assert_says(&error, expected);
    }
}

#[test]
fn no_half_row_is_left_after_a_panic_or_an_ignored_error() {
    enum Fickle {
        Fine,
        Fails,
        Panics,
    }
    impl Serialize for Fickle {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            match self {
                Self::Fine => serializer.serialize_u8(1),
                Self::Fails => Err(serde::ser::Error::custom("no")),
                Self::Panics => std::panic::resume_unwind(Box::new("no")),
            }
        }
    }
    fn written(format: impl OutputFormat<Item = Holder<Fickle>> + Sync) -> String {
        use Fickle::{Fails, Fine, Panics};
        let scratch = Scratch::new();
        let path = scratch.own().join("out");
        let outcome = try_run(Settings::new().ranks(1), |net| {
            let (output, mut writers) = Sink::file(format.clone(), &path).open(net, &net.plan(1)?)?;
            for (id, value) in (0..).zip([Fails, Panics, Fine, Fails, Fine, Panics]) {
                drop(catch_unwind(AssertUnwindSafe(|| writers[0].write(&Holder { id, value }))));
            }
            writers.remove(0).finish()?;
            output.commit()
        });
        outcome.map(|_| content(&path)).unwrap()
    }
    assert_eq!(written(Csv::new()), "id,value\n2,1\n4,1\n");
    assert_eq!(written(JsonLines::new()), "{\"id\":2,\"value\":1}\n{\"id\":4,\"value\":1}\n");
}

#[test]
fn a_dash_is_not_taken_for_the_name_of_an_output() {
    let opened =
        try_run(Settings::new().ranks(1), |net| Sink::parts(Lines, "-").open(net, &net.plan(1)?).map(drop));
    assert_says(&opened.unwrap_err(), "cannot write -: stdout cannot hold a folder");
}
