//! CSV into types that do not say what their fields are: `flatten`, tagged enums and JSON values.
#![expect(dead_code, reason = "records are compared as they are shown")]

use std::collections::BTreeMap;
use std::fmt::Debug;

use rankflow::files::{Csv, Source};
use rankflow::{Network, Settings, try_run};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::round_trip::{reads_back, refusal};
use crate::scratch::{Scratch, assert_says, read_all};

#[derive(Debug, Serialize, Deserialize)]
struct Flat<T> {
    id: u64,
    #[serde(flatten)]
    inner: T,
}

#[derive(Debug, Deserialize)]
struct Inner {
    zip: String,
    opt: Option<String>,
    n: Option<u32>,
}

#[derive(Debug, Deserialize)]
struct WithRest {
    unit_price: Option<f64>,
    #[serde(flatten)]
    rest: BTreeMap<String, String>,
}

/// The records as they are shown, or the error.
fn read<T: DeserializeOwned + Debug + 'static>(table: &str) -> String {
    let scratch = Scratch::new().with("table", table);
    let source = || Source::file(Csv::<T>::new(), scratch.own());
    let job = |net: &Network| read_all(net, 1, &source(), |it| format!("{it:?}"));
    try_run(Settings::new().ranks(1), job).map_or_else(|error| error.to_string(), |it| it.concat().join(" "))
}

#[test]
fn a_column_in_another_spelling_is_never_silently_dropped() {
    #[derive(Debug, Deserialize)]
    #[serde(tag = "kind", rename_all_fields = "camelCase")]
    enum Event {
        Login,
        Paid { net_cents: Option<u32> },
    }
    #[derive(Debug, Deserialize)]
    struct Aliased {
        #[serde(alias = "N")]
        n: Option<u32>,
    }
    #[derive(Debug, Deserialize)]
    struct Wrapped(Inner);
    #[derive(Debug, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Strict {
        #[serde(flatten)]
        inner: Inner,
    }
    for (outcome, expected) in [
        (read::<Flat<Inner>>("id,zip,Opt,N\n1,a,x,3"), r#"column "N" is not read as the field "n""#),
        (read::<Flat<Inner>>("id,zip,OPT\n1,a,\n2,b,x"), r#"column "OPT" is not read as the field "opt""#),
        (read::<Flat<Inner>>("id,Zip\n1,a"), "must name each field exactly"),
        (read::<Flat<WithRest>>("id,Unit Price\n1,2"), r#"the field "unit_price""#),
        (read::<WithRest>("UNITPRICE\n2"), r#"the field "unit_price""#),
        (read::<Event>("kind,net_cents\nLogin,\nPaid,2"), r#"the field "netCents""#),
        (read::<Flat<Inner>>("id,zip,n,N,Other\n1,a,2,3,4"), "opt: None, n: Some(2)"),
        (read::<Flat<WithRest>>("id,unit_price,My Note\n1,2,x"), r#"rest: {"My Note": "x"}"#),
        (read::<Flat<Aliased>>("id,N\n1,3"), "n: Some(3)"),
        (read::<Strict>("zip,Other\na,3"), "unknown field `Other`"),
        (read::<Strict>("zip,n\na,3"), "n: Some(3)"),
        (read::<Wrapped>("zip,N\na,3"), "n: Some(3)"),
    ] {
        assert_says(&outcome, expected);
    }
}

#[test]
fn no_guess_changes_a_value() {
    let long = ["1".repeat(24), "1".repeat(43), format!("0.{}", "1".repeat(30))];
    let odd = ["Nan", "NaN", "Infinity", "inf", "12e345", "1e-400", "02134", "-01.5", "+1415", "-0"];
    let texts = odd.into_iter().chain(long.iter().map(String::as_str)).map(|text| (text, json!(text)));
    let numbers = [("0", json!(0)), ("-7", json!(-7)), ("1.50", json!(1.5)), ("1e3", json!(1e3))];
    for (text, value) in texts.chain(numbers).chain([("0.10000000000000001", json!(0.1))]) {
        let table = format!("id,a\n1,{text}");
        assert_eq!(read::<(u8, Value)>(&table), format!("{:?}", (1, &value)));
        assert_says(&read::<Flat<BTreeMap<String, Value>>>(&table), &format!("{value:?}"));
    }
}

#[test]
fn a_number_that_is_not_finite_reads_back_or_is_refused() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Mixed {
        any: Value,
        float: Option<f64>,
    }
    #[derive(Debug, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Either {
        Number(f64),
        Text(String),
    }
    #[derive(Debug, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Rows {
        Only { any: Value, float: f64 },
    }
    let mixed = |float| Flat { id: 1, inner: Mixed { any: json!("NaN"), float: Some(float) } };
    reads_back(Csv::new(), &[f64::NAN, f64::NEG_INFINITY, 5e-324].map(mixed));
    assert_says(&read::<Flat<Mixed>>("id,any,float\n1,NaN,NaN"), r#"String("NaN"), float: Some(NaN)"#);
    assert_says(&read::<Rows>("any,float\nNaN,NaN"), r#"String("NaN"), float: NaN"#);
    let refused = refusal(Csv::<(u8, Either)>::new(), &[&[(1, Either::Number(f64::NAN))]]);
    assert_says(&refused, "field 2: CSV cannot hold NaN in a");
}

#[test]
fn a_map_refuses_a_repeated_column() {
    type Map = BTreeMap<String, Value>;
    for read in [read::<Flat<Map>>, read::<Map>, read::<Value>, read::<(u8, Map)>] {
        assert_says(&read("id,a,a\n1,2,3"), r#"columns 2 and 3 are both named "a""#);
        assert_says(&read("id,,,a\n1,2,,3"), r#"columns 2 and 3 are both named """#);
        assert_says(&read("id,,,a\n1,,,3"), "Number(3)");
    }
}

#[test]
fn a_flattened_field_reads_what_a_plain_one_does() {
    for row in ["12345,true,12345", "5,5,5", "02134,1.50,007", r#""","","""#, r#",,"3""#] {
        let table = format!("id,zip,opt,n\n5,{row}");
        assert_eq!(
            read::<Flat<Inner>>(&table),
            format!("Flat {{ id: 5, inner: {} }}", read::<Inner>(&table))
        );
    }
    #[derive(Debug, Deserialize)]
    struct Mixed {
        any: Value,
        text: String,
    }
    assert_says(&read::<Flat<Mixed>>("id,any,text\n5,5,5"), r#"any: Number(5), text: "5""#);
    assert_says(&read::<Flat<Inner>>("id,zip,n\n1,x,x"), r#"column "n" has "x""#);
    assert_says(&read::<Flat<Inner>>("id,zip,n\n1,-1,-1"), r#"column "n" has "-1""#);
    for title in ["Report", "Report,May"] {
        assert_says(&read::<Flat<Inner>>(&format!("{title}\nid,zip\n1,a")), "`skip_lines`");
    }
}
