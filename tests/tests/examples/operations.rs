//! The example `operations`, run as a program.

use std::collections::BTreeMap;

use rankflow_tests::Launch;
use serde_json::{Value, json};

use crate::output;

#[test]
fn operations_gives_the_same_right_answers_everywhere() {
    let printed = output(Launch::Threads(1), "operations", &["--json"]);
    for launch in [Launch::Threads(4), Launch::Sim(7), Launch::Mpi(3)] {
        assert_eq!(output(launch, "operations", &["--json"]), printed, "{launch:?}");
    }
    let report: BTreeMap<String, Value> = serde_json::from_str(&printed).unwrap();
    assert_eq!(report.len(), 12);
    assert_eq!(report["direct"]["in"], json!({ "0": [5, 3], "1": [8, 1], "2": [5, 4] }));

    let all = json!([5, 3, 8, 1, 5, 4]);
    for (name, expected) in [
        ("direct", json!({ "3": [5, 3], "4": [8, 1], "5": [5, 4] })),
        ("broadcast", json!({ "3": [5, 3], "4": [5, 3], "5": [5, 3] })),
        ("partition", json!({ "3": [3], "4": [1, 4], "5": [5, 5, 8] })),
        (
            "keyed_partition",
            json!({ "3": [["apple", 3]], "4": [["fig", 1], ["fig", 4], ["fig", 6]], "5": [["pear", 2], ["pear", 5]] }),
        ),
        ("gather", json!({ "5": all })),
        ("allgather", json!({ "3": all, "4": all, "5": all })),
        ("reduce", json!({ "5": [26] })),
        ("allreduce", json!({ "3": [26], "4": [26], "5": [26] })),
    ] {
        assert_eq!(report[name]["out"], expected, "{name}");
    }

    let joined = |name: &str| -> Vec<Value> {
        let targets = report[name]["out"].as_object().unwrap().values();
        targets.flat_map(|records| records.as_array().unwrap().clone()).collect()
    };
    assert_eq!(json!(joined("sort")), json!([1, 3, 4, 5, 5, 8]));
    for (name, expected) in [
        ("keyed_reduce", json!([["apple", 3], ["fig", 11], ["pear", 7]])),
        ("keyed_gather", json!([["apple", [3]], ["fig", [1, 4, 6]], ["pear", [2, 5]]])),
        (
            "join",
            json!([
                ["apple", 3, null],
                ["fig", 1, "purple"],
                ["fig", 4, "purple"],
                ["fig", 6, "purple"],
                ["lime", null, "green"],
                ["pear", 2, null],
                ["pear", 5, null]
            ]),
        ),
    ] {
        let mut records = joined(name);
        records.sort_by_key(Value::to_string);
        assert_eq!(json!(records), expected, "{name}");
    }
    assert!(output(Launch::Threads(2), "operations", &[]).contains("reduce\n  in   {\"0\":[5,3]"));
}
