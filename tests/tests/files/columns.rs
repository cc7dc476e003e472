//! CSV puts each value under its column, and reads it back as it was.

use std::collections::{BTreeMap, HashMap};

use rankflow::files::{Csv, Sink, Source};
use rankflow::{Network, Settings, try_run};
use rankflow_tests::on_every_transport;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::round_trip::{dealt, reads_back, reads_back_in, refusal};
use crate::scratch::{Scratch, assert_says, read_all};
use crate::sinks::{content, write};

#[derive(Debug, Serialize, Deserialize)]
struct Entry {
    #[serde(skip_serializing_if = "Option::is_none")]
    debit: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    credit: Option<u32>,
}

const ENTRIES: [Entry; 2] = [Entry { debit: Some(5), credit: None }, Entry { debit: None, credit: Some(9) }];

fn text(text: &str) -> String {
    text.to_owned()
}

/// The records of a file that no sink wrote.
fn read<T: DeserializeOwned + std::fmt::Debug + 'static>(table: &str) -> String {
    let scratch = Scratch::new().with("table", table);
    let job = |net: &Network| {
        read_all(net, 1, &Source::file(Csv::<T>::new(), scratch.own()), |it| format!("{it:?}"))
    };
    try_run(Settings::new().ranks(1), job).unwrap().concat().join(" ")
}

#[test]
fn parts_of_tuples_lose_no_row() {
    let (scratch, pairs) = (Scratch::new(), Vec::from_iter((0..80_u64).map(|at| (format!("k{at}"), at))));
    on_every_transport(|lab| {
        lab.run(3, |net| {
            let folder = scratch.shared(net)?;
            reads_back_in(net, &folder, &Csv::new(), &pairs, 8)?;
            assert!(content(folder.join("file")).starts_with("column1,column2\nk0,0\n"));
            reads_back_in(net, &folder, &Csv::new().without_header(), &pairs, 8)
        });
    });
}

#[test]
fn a_skipped_field_leaves_its_column_empty() {
    assert_eq!(reads_back(Csv::new(), &ENTRIES), "debit,credit\n5,\n,9\n");
    assert_eq!(reads_back(Csv::new().without_header(), &ENTRIES), "5,\n,9\n");
}

#[test]
fn a_skipped_field_is_read_as_its_default() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Price {
        item: String,
        #[serde(default, skip_serializing_if = "is_zero")]
        cents: u32,
        #[serde(default = "euro", skip_serializing_if = "is_euro")]
        currency: String,
    }
    fn is_zero(cents: &u32) -> bool {
        *cents == 0
    }
    fn euro() -> String {
        text("EUR")
    }
    fn is_euro(currency: &String) -> bool {
        *currency == euro()
    }
    let prices = [("a", 0, "EUR"), ("", 2, ""), ("c", 0, "USD")].map(|(item, cents, currency)| Price {
        item: text(item),
        cents,
        currency: text(currency),
    });
    assert_eq!(reads_back(Csv::new(), &prices), "item,cents,currency\na,,\n\"\",2,\"\"\nc,,USD\n");
    reads_back(Csv::new().without_header(), &prices);
    assert_eq!(read::<Price>("item,cents,currency\n,,x\n"), r#"Price { item: "", cents: 0, currency: "x" }"#);
}

#[test]
fn given_columns_are_filled_by_name_or_else_rename_the_fields() {
    let with = |columns: &[&str]| reads_back(Csv::new().columns(columns.to_vec()), &ENTRIES);
    assert_eq!(with(&["credit", "note", "debit"]), "credit,note,debit\n,,5\n9,,\n");
    assert_eq!(with(&["credit", "debit"]), "credit,debit\n,5\n9,\n");
    assert_eq!(with(&["Out", "In"]), "Out,In\n5,\n,9\n");
    assert_eq!(reads_back(Csv::new().columns(["credit", "debit"]).without_header(), &ENTRIES), ",5\n9,\n");
    let crossed = refusal(Csv::<Entry>::new().columns(["credit", "Out"]), &[&ENTRIES]);
    assert_says(&crossed, "would put the field \"debit\" under \"credit\"");
    let narrow = refusal(Csv::<Entry>::new().columns(["debit"]), &[&ENTRIES]);
    assert_says(&narrow, "a row has a value for \"credit\", but the columns are \"debit\"");
}

#[test]
fn empty_text_differs_from_none() {
    let rows = [(Some(text("")), None), (None, Some(1)), (None, None), (Some(text(" ")), None)];
    assert_eq!(reads_back(Csv::new(), &rows), "column1,column2\n\"\",\n,1\n\"\",\"\"\n\" \",\n");
    assert_eq!(reads_back(Csv::new(), &[text(""), text("a")]), "column1\n\"\"\na\n");
    assert_eq!(reads_back(Csv::new(), &[None, Some(text("a"))]), "column1\n\"\"\na\n");
    assert_says(&refusal(Csv::<Option<&str>>::new(), &[&[Some("")]]), "a row of nothing but `Some(\"\")`");
}

#[derive(Debug, Serialize, Deserialize)]
struct Booking {
    id: String,
    #[serde(flatten)]
    entry: Entry,
    #[serde(flatten)]
    more: BTreeMap<String, String>,
}

#[test]
fn flattened_fields_have_columns_of_their_own() {
    let [debit, credit] = ENTRIES;
    let more = [("zip", "007"), ("note", "")].map(|(key, value)| (text(key), text(value))).into();
    let bookings = [
        Booking { id: text("a"), entry: debit, more },
        Booking { id: text("b"), entry: credit, more: [].into() },
    ];
    assert_eq!(reads_back(Csv::new(), &bookings[..1]), "id,debit,note,zip\na,5,\"\",\"007\"\n");
    reads_back(Csv::new().columns(["id", "credit", "debit", "zip", "note"]), &bookings);

    assert_says(&refusal(Csv::<Booking>::new(), &[&bookings]), "a row has a value for \"credit\"");
    let apart = refusal(Csv::<Booking>::new(), &[&bookings[..1], &bookings[1..]]);
    assert_says(&apart, "task 1 has the columns [\"id\", \"credit\"] (`Csv::columns` can name them all)");
}

#[test]
fn maps_in_any_order_have_one_header() {
    let maps = Vec::from_iter((0..20).map(|row| HashMap::from_iter((1..5).map(|key| (key, key * row)))));
    let scratch = Scratch::new();
    let path = scratch.own().join("out");
    let sink = || Sink::file(Csv::<HashMap<u8, u8>>::new(), &path);
    try_run(Settings::new().ranks(2), |net| write(net, sink(), &dealt(&maps, 6))).unwrap();
    let sorted = Vec::from_iter(maps.into_iter().map(BTreeMap::from_iter));
    assert_eq!(content(path), reads_back(Csv::new(), &sorted));

    let short = refusal(Csv::<BTreeMap<u8, u8>>::new().columns(["1", "2", "3", "4", "5"]), &[&sorted]);
    assert_says(&short, "a map has no entry for the column \"5\"");
}

#[test]
fn values_that_are_read_by_their_looks_keep_their_types() {
    #[derive(Debug, Serialize, Deserialize)]
    #[serde(tag = "kind")]
    enum Event {
        Login { user: String },
        Paid { user: Option<String>, cents: i64 },
    }
    let events = [Event::Login { user: text("42") }, Event::Paid { user: None, cents: -1 }];
    reads_back(Csv::new().columns(["kind", "user", "cents"]), &events);

    let values = [json!(1), json!("1"), json!(1.0), json!("true"), json!(true), json!(""), Value::Null];
    reads_back(Csv::new(), &values.clone().map(|value| (0, value)));
    reads_back(Csv::new(), &values.map(|value| json!({ "id": 0, "value": value })));
}

#[test]
fn tuples_may_hold_tuples_structs_and_a_last_list() {
    let [debit, credit] = ENTRIES;
    let table = reads_back(Csv::new(), &[((1, ()), debit, credit, vec![2.5])]);
    assert_eq!(table, "column1,column2,debit,credit,debit,credit,column7\n1,,5,,,9,2.5\n");
    reads_back(Csv::new(), &[(1, Vec::<u8>::new())]);
}

#[test]
fn nothing_that_a_sink_wrote_is_taken_for_a_title_a_mark_or_another_delimiter() {
    for first in ["a;b", "a;", "a|b", "a\tb", "sep=;", "\u{feff}a", "|", " ", "a,b", "\"", "\r"] {
        let rows = [first, "x"].map(text);
        reads_back(Csv::new().without_header(), &rows);
        reads_back(Csv::new().without_header(), &rows.clone().map(|row| (text("a"), row)));
        if first == first.trim() {
            reads_back(Csv::new(), &[BTreeMap::from([(text(first), 1)])]);
            reads_back(Csv::new(), &[BTreeMap::from([(text("!"), 0), (text(first), 1)])]);
        }
    }
    reads_back(Csv::new().skip_lines(2), &ENTRIES);
}

#[test]
fn files_that_quote_every_field_or_none_are_still_read() {
    #[derive(Debug, Deserialize)]
    #[expect(dead_code, reason = "it is compared as it is shown")]
    struct Named {
        #[serde(alias = "title")]
        name: String,
        size: u8,
    }
    #[derive(Debug, Deserialize)]
    #[expect(dead_code, reason = "it is compared as it is shown")]
    struct Flat {
        #[serde(flatten)]
        named: Named,
    }
    assert_eq!(read::<Entry>("debit,credit\n\"5\",\"\"\n"), format!("{:?}", ENTRIES[0]));
    assert_eq!(read::<Named>("title,size\n,1\n"), r#"Named { name: "", size: 1 }"#);
    let flat = r#"Flat { named: Named { name: "", size: 1 } }"#;
    assert_eq!(read::<Flat>("name,size\n,1\n\"\",\"1\"\n,1\n"), [flat; 3].join(" "));
    assert_eq!(read::<BTreeMap<String, String>>("a,b\n,1\n"), r#"{"a": "", "b": "1"}"#);
}

#[test]
fn a_row_of_empty_text_is_not_read_as_defaults() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Unit {
        #[serde(default = "metre", skip_serializing_if = "is_metre")]
        name: String,
        note: String,
    }
    #[derive(Debug, Serialize, Deserialize)]
    struct Label {
        #[serde(default = "metre", skip_serializing_if = "is_metre")]
        name: String,
    }
    #[derive(Debug, Serialize, Deserialize)]
    struct Flat {
        #[serde(flatten)]
        label: Label,
    }
    fn metre() -> String {
        text("m")
    }
    fn is_metre(name: &String) -> bool {
        *name == metre()
    }
    let units = ["", "m", ""].map(|name| Unit { name: text(name), note: text("") });
    assert_eq!(reads_back(Csv::new(), &units), "name,note\n\"\",\"\"\n,\"\"\n\"\",\"\"\n");
    reads_back(Csv::new().without_header(), &units);
    reads_back(Csv::new(), &[Label { name: text("") }]);

    let skipped = refusal(Csv::<Label>::new(), &[&[Label { name: metre() }]]);
    assert_says(&skipped, "a row in which every field is skipped or `None`");
    let flat = refusal(Csv::<Flat>::new(), &[&[Flat { label: Label { name: text("") } }]]);
    assert_says(&flat, "a row of nothing but `Some(\"\")` or other empty text");
}

#[test]
fn an_alias_is_not_counted_as_a_field_to_rename() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Aliased {
        #[serde(alias = "out")]
        debit: Option<u32>,
        credit: Option<u32>,
    }
    let rows = [Aliased { debit: Some(5), credit: Some(9) }];
    assert_eq!(
        reads_back(Csv::new().columns(["credit", "note", "debit"]), &rows),
        "credit,note,debit\n9,,5\n"
    );
    assert_eq!(reads_back(Csv::new().columns(["Paid", "Got"]), &rows), "Paid,Got\n5,9\n");
}

#[test]
fn given_columns_rename_the_fields_of_a_struct_in_a_tuple() {
    let rows = [(1, Entry { debit: Some(5), credit: Some(9) })];
    for columns in [["id", "debit", "In"], ["id", "Out", "credit"], ["id", "debit", "credit"]] {
        reads_back(Csv::new().columns(columns), &rows);
        reads_back(Csv::new().columns(columns).without_header(), &rows);
    }
    let crossed = refusal(Csv::<(u8, Entry)>::new().columns(["id", "credit", "debit"]), &[&rows]);
    assert_says(&crossed, "would put the field \"debit\" under \"credit\"");
}
