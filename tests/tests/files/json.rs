//! JSON arrays, and what an error in JSON says.

use rankflow::files::{JsonArray, JsonLines};
use serde::{Deserialize, Serialize};

use crate::reading::{assert_refused, read};
use crate::round_trip::reads_back;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    id: u32,
    lines: Vec<Line>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Line {
    price: f64,
}

#[test]
fn an_array_is_read_on_one_line_or_many_and_is_written_by_any_tasks() {
    let orders = Vec::from_iter(
        (0..9000).map(|id| Order { id, lines: vec![Line { price: f64::from(id) * -1.5e-7 }] }),
    );
    let expected = Vec::from_iter(orders.iter().map(|order| format!("{order:?}"))).join(" ");
    for file in [
        serde_json::to_string(&orders).unwrap(),
        format!("\u{feff}\n{}\n", serde_json::to_string_pretty(&orders).unwrap()),
    ] {
        assert_eq!(read(JsonArray::<Order>::new(), &file).unwrap(), expected);
        assert_refused(read(JsonLines::<Order>::new(), &file), &["JsonArray"]);
    }
    for count in [0, 1, 2, 9000] {
        assert_eq!(
            serde_json::from_str::<Vec<Order>>(&reads_back(JsonArray::new(), &orders[..count])).unwrap(),
            orders[..count]
        );
    }
}

#[test]
fn an_array_that_is_cut_off_anywhere_is_an_error() {
    let file = r#" [ 1.5e3, [2], "]," ,{"a":null} ]"#;
    assert_eq!(read(JsonArray::<serde_json::Value>::new(), file).unwrap().matches("Number").count(), 2);
    for end in 2..file.len() {
        assert!(read(JsonArray::<serde_json::Value>::new(), &file[..end]).is_err(), "{}", &file[..end]);
    }
    for (file, cause) in [
        ("[1,]", "after `,`"),
        ("[,1]", "before `,`"),
        ("[1 2]", "`,` or `]`"),
        ("[1]\n[2]", "line 2: more follows"),
        ("{}", "JsonLines"),
    ] {
        assert_refused(read(JsonArray::<u8>::new(), file), &[cause]);
    }
}

#[test]
fn a_value_of_the_wrong_type_is_named_with_its_line_and_field() {
    let (good, bad) = (r#"{"id":1,"lines":[]}"#, r#"{"id":2,"lines":[{"price":1},{"price":"1,5"}]}"#);
    let expected = [r#"line 3: field "lines[1].price" has "1,5""#, "expected f64"];
    assert_refused(read(JsonLines::<Order>::new(), format!("{good}\n\n{bad}\n")), &expected);
    assert_refused(read(JsonArray::<Order>::new(), format!("[\n{good},\n{bad}]")), &expected);
}
