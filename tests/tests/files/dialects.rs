//! CSV as other tools write it.

use std::collections::BTreeMap;

use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};
use rankflow::files::{Csv, CsvRows, Source};
use rankflow_tests::seeds;
use serde::{Deserialize, Serialize};

use crate::reading::{assert_refused, read, read_path, shown};
use crate::round_trip::{reads_back, refusal};
use crate::scratch::Scratch;
use crate::tables::{awkward_rows, show_row};

type Pair = Csv<(u32, String)>;

#[test]
fn columns_are_matched_by_name_across_files_for_every_row_type() {
    let scratch = Scratch::new().with("in/a.csv", "from,to\n1,2\n").with("in/b.csv", "To;From\n4;3\n");
    let folder = scratch.own().join("in");
    assert_eq!(read_path(Csv::<(u8, u8)>::new, &folder).unwrap(), "(1, 2) (3, 4)");
    assert_eq!(read_path(Csv::<Vec<u8>>::new, &folder).unwrap(), "[1, 2] [3, 4]");
    assert_eq!(
        shown(|| Source::file(CsvRows::new(), &folder), show_row).unwrap(),
        [r#"["1", "2"]"#, r#"["3", "4"]"#]
    );
    let _scratch = scratch.with("in/c.csv", "from,via\n5,6\n");
    assert_refused(
        read_path(Csv::<(u8, u8)>::new, &folder),
        &["c.csv", r#"columns are "from", "via", but must be "from", "to""#],
    );
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Offer {
    item: String,
    discount: Option<f64>,
}

#[test]
fn a_column_that_is_nearly_an_optional_fields_is_an_error_that_names_both() {
    let file = "Item,Discount %\npen,5\n";
    assert_refused(read(Csv::<Offer>::new(), file), &["\"discount\"", "\"Discount %\"", "may_lack"]);
    let without = r#"Offer { item: "pen", discount: None }"#;
    assert_eq!(read(Csv::<Offer>::new().may_lack(["discount"]), file).unwrap(), without);
    assert_eq!(read(Csv::<Offer>::new(), "Item,Price\npen,5\n").unwrap(), without);
}

#[test]
fn a_stray_quote_does_not_swallow_rows() {
    for delimiter in ["\t", "|", ","] {
        let file = "id,name\n1,\"Unfinished\n2,Plain\n3,Pipe 12\"\n".replace(',', delimiter);
        assert_refused(read(Pair::new(), &file), &["line 2", "quote", "without_quotes()"]);
        assert_eq!(
            read(Pair::new().without_quotes(), &file).unwrap(),
            r#"(1, "\"Unfinished") (2, "Plain") (3, "Pipe 12\"")"#
        );
        assert_eq!(read(Pair::new().quote(b'"'), &file).unwrap().matches('(').count(), 1);
    }
    assert_eq!(
        read(Pair::new(), "id,address\n1,\"Main St\nSalem, OR\"\n").unwrap(),
        r#"(1, "Main St\nSalem, OR")"#
    );
    let looks_like_rows = [(1, "a\n2\tb".to_owned())];
    assert!(refusal(Pair::new().delimiter(b'\t'), &[&looks_like_rows]).contains("look like rows"));
    reads_back(Pair::new().delimiter(b'\t').quote(b'"'), &looks_like_rows);
}

#[derive(Debug, Deserialize)]
#[allow(dead_code, reason = "they are printed")]
struct Exported {
    on: bool,
    level: Option<f64>,
    count: Option<u32>,
    code: Option<String>,
}

#[derive(Debug, Deserialize)]
struct Flattened {
    #[serde(flatten)]
    inner: Exported,
}

#[test]
fn truth_nothing_and_whole_numbers_are_read_as_other_tools_spell_them() {
    let file = "on,level,count,code\nTRUE,NA,4.0,NA\nFalse,NULL,1e+05,007\nt,\\N,NaN,\nno,1.5,#N/A,x\r\n\x1a";
    let expected = [
        r#"Exported { on: true, level: None, count: Some(4), code: Some("NA") }"#,
        r#"Exported { on: false, level: None, count: Some(100000), code: Some("007") }"#,
        "Exported { on: true, level: None, count: None, code: None }",
        r#"Exported { on: false, level: Some(1.5), count: None, code: Some("x") }"#,
    ];
    assert_eq!(read(Csv::<Exported>::new(), file).unwrap(), expected.join(" "));
    let scratch = Scratch::new().with("in", file.replace("NaN", "NA"));
    assert_eq!(
        shown(|| Source::file(Csv::<Flattened>::new(), scratch.own()), |row| format!("{:?}", row.inner))
            .unwrap(),
        expected
    );
    assert!(
        read(Csv::<Exported>::new().nulls(["NA"]), file)
            .unwrap()
            .starts_with("Exported { on: true, level: None, count: Some(4), code: None }")
    );
    for (value, cause) in [
        ("4.5", "not a whole number"),
        ("1.23457E+8", "rounded"),
        ("NA", "`Option`"),
        ("missing", "`nulls`"),
        ("1,5", "decimal_comma()"),
    ] {
        assert_refused(read(Pair::new(), format!("n;name\n{value};x\n")), &["line 2", value, cause]);
    }
}

#[test]
fn an_error_names_the_option_that_reads_the_file() {
    let escaped = "id,name\n1,\"say \\\"hi\\\", C:\\dir\\\\\"\n";
    for (file, option, format, expected) in [
        (escaped, r"escape(b'\\')", Pair::new().escape(b'\\'), r#"(1, "say \"hi\", C:\\dir\\")"#),
        (
            "id,name\n1,a\n# it's \"odd\n2,b\n",
            "comment(b'#')",
            Pair::new().comment(b'#'),
            r#"(1, "a") (2, "b")"#,
        ),
        ("id,name\n1,a\n#3,c\n2,b\n", "comment(b'#')", Pair::new().comment(b'#'), r#"(1, "a") (2, "b")"#),
        ("# made today\nid,name\n1,a\n", "comment(b'#')", Pair::new().comment(b'#'), r#"(1, "a")"#),
        ("id,name\n1,'a,b'\n", r"quote(b'\'')", Pair::new().quote(b'\''), r#"(1, "a,b")"#),
        (
            "id,name\n1,a\\,b\\nc\\f\\\n\n",
            "escape(",
            Pair::new().escape(b'\\').without_quotes(),
            r#"(1, "a,b\nc\u{c}\n")"#,
        ),
    ] {
        assert_refused(read(Pair::new(), file), &[option]);
        assert_eq!(read(format, file).unwrap(), expected);
    }
    let scratch = Scratch::new().with("in", b"id,name\n1,caf\xe9 \x80\n");
    assert_refused(read_path(Pair::new, scratch.own()), &["line 2", "0xE9", "encoding(\"windows-1252\")"]);
    let named = |name: &str| shown(|| Source::file(Pair::new(), scratch.own()).encoding(name), |row| row.1);
    assert_eq!(named("windows-1252").unwrap(), ["café €"]);
    assert_refused(named("shift_jis"), &["not Shift_JIS after \"1,caf\""]);
    assert_refused(named("klingon"), &["no encoding is called \"klingon\""]);
}

#[test]
fn a_decimal_comma_changes_numbers_and_no_text() {
    let format = Csv::<(f64, u8, String)>::new().decimal_comma();
    assert_eq!(read(format.clone(), "a;b;c\n-1,5;4,0;1,5\n").unwrap(), r#"(-1.5, 4, "1,5")"#);
    assert_refused(read(format.clone(), "a;b;c\n1.500;4;x\n"), &["1.500", "point"]);
    assert_eq!(reads_back(format, &[(0.25, 1, "2.5".into())]), "column1;column2;column3\n0,25;1;2.5\n");
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Visit {
    day: NaiveDate,
    local: NaiveDateTime,
    at: Option<DateTime<Utc>>,
    note: String,
}

#[test]
fn dates_are_read_in_their_usual_spellings_or_in_a_named_format() {
    let expected = r#"Visit { day: 2031-03-04, local: 2031-03-04T11:00:00, at: Some(2031-03-04T10:00:30Z), note: "04.03.2031" }"#;
    let with = |row: &str| format!("day,local,at,note\n{row},04.03.2031\n");
    for row in [
        "2031-03-04,2031-03-04T11:00:00,2031-03-04T10:00:30Z",
        "2031/03/04,2031-03-04 11:00,2031-03-04 11:00:30+01",
        "2031-03-04 00:00:00,2031-03-04 11:00:00.000,2031-03-04 10:00:30 UTC",
    ] {
        assert_eq!(read(Csv::<Visit>::new(), with(row)).unwrap(), expected);
    }
    let (german, format) = (
        with("04.03.2031,04.03.2031 11:00,2031-03-04T10:00:30Z"),
        Csv::<Visit>::new().date_format("%d.%m.%Y").date_format("%d.%m.%Y %H:%M"),
    );
    assert_refused(
        read(Csv::<Visit>::new(), &german),
        &["line 2", "column \"day\" has \"04.03.2031\"", "date_format"],
    );
    assert_eq!(read(format.clone(), &german).unwrap(), expected);
    for (row, cause) in [
        ("2031-03-04 09:00,2031-03-04,", "time of day"),
        ("2031-03-04,2031-03-04,2031-03-04 10:00", "no time zone"),
        ("04/03/31,2031-03-04,", "date_format"),
        ("12-11-10,2031-03-04,", "too few digits"),
    ] {
        assert_refused(read(Csv::<Visit>::new(), with(row)), &[cause]);
    }
    let day = NaiveDate::from_ymd_opt(2031, 3, 4).unwrap();
    let visits = [0, 30].map(|second| Visit {
        day,
        local: day.and_hms_opt(11, 0, second).unwrap(),
        at: None,
        note: "x".into(),
    });
    assert_eq!(
        reads_back(format, &visits),
        "day,local,at,note\n04.03.2031,04.03.2031 11:00,,x\n04.03.2031,2031-03-04T11:00:30,,x\n"
    );
}

#[test]
fn a_repeated_column_is_not_lost_in_a_map() {
    assert_refused(
        read(Csv::<BTreeMap<String, u8>>::new(), "a,b,a\n1,2,3\n"),
        &["columns 1 and 3 are both named \"a\""],
    );
}

#[test]
fn random_rows_read_back_in_every_dialect() {
    type Table = Csv<(u8, Option<String>, String, String)>;
    for seed in seeds(6) {
        let odd = |text: &str| text.replace('é', "\\").replace('=', "#").replace('a', "'").replace(';', "NA");
        let rows = awkward_rows(seed, 60)
            .into_iter()
            .map(|[a, b, c]| (7, Some(odd(&a)).filter(|it| !it.is_empty()), odd(&b), odd(&c)));
        let rows = Vec::from_iter(rows);
        for format in [
            Table::new().escape(b'\\').quote(b'"'),
            Table::new().quote(b'\'').comment(b'#').nulls(["NA"]),
            Table::new().without_quotes().escape(b'\\').delimiter(b'\t'),
        ] {
            reads_back(format, &rows);
        }
    }
}

#[derive(Debug, Deserialize)]
#[allow(dead_code, reason = "they are printed")]
struct Aliased {
    #[serde(alias = "Name", alias = "who")]
    name: Option<String>,
    city: String,
}

#[test]
fn an_alias_shifts_no_field() {
    let expected =
        r#"Aliased { name: Some("Ann"), city: "Lund" } Aliased { name: Some("Bo"), city: "Oslo" }"#;
    for header in ["NAME,CITY", "who,city"] {
        assert_eq!(read(Csv::<Aliased>::new(), format!("{header}\nAnn,Lund\nBo,Oslo\n")).unwrap(), expected);
    }
}

#[test]
fn jiff_drops_no_zone_and_no_time_of_day() {
    use jiff::civil::{Date, DateTime, Time};
    let format = Csv::<(Date, Time, DateTime, jiff::Timestamp)>::new();
    let good = ["2031/03/04", "11:00", "2031-03-04 11:00:30", "2031-03-04 11:00:30+01"];
    let with = |row: [&str; 4]| read(format.clone(), format!("a,b,c,d\n{}\n", row.join(",")));
    assert_eq!(with(good).unwrap(), "(2031-03-04, 11:00:00, 2031-03-04T11:00:30, 2031-03-04T10:00:30Z)");
    for (at, text) in [
        (0, "2031-03-04T11:00+01"),
        (1, "11:00:30+01"),
        (2, "2031-03-04T11:00:30+0100"),
        (2, "2031-03-04T11:00+01"),
    ] {
        let mut row = good;
        row[at] = text;
        assert_refused(with(row), &[text, "drop"]);
    }
}

#[test]
fn a_decimal_keeps_every_digit() {
    type Prices = Csv<(u8, Option<rust_decimal::Decimal>)>;
    let file = "a;b\n1;1,10\n2;-99999999999999999,99\n3;NA\n";
    assert_eq!(
        read(Prices::new().decimal_comma(), file).unwrap(),
        "(1, Some(1.10)) (2, Some(-99999999999999999.99)) (3, None)"
    );
    assert_refused(read(Prices::new().decimal_comma(), "a;b\n1;1.000\n"), &["point"]);
    let rows = [(1, "1.10".parse().ok()), (2, "-0.5".parse().ok())];
    assert!(reads_back(Prices::new(), &rows).ends_with("1,1.10\n2,-0.5\n"));
    assert!(reads_back(Prices::new().decimal_comma(), &rows).ends_with("1;1,10\n2;-0,5\n"));
}
