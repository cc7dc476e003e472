//! What reads the `profile.json` of the first release reads today's.

use std::mem::discriminant;

use rankflow_tests::{example, mpirun};
use serde_json::Value;

use crate::folder::{Folder, list};

/// Written by `load_balance` of version 0.1.0, on two ranks.
const VERSION_1: &str = include_str!("version-1.json");

/// A list's first item stands for all of them.
fn assert_has_fields(today: &Value, released: &Value, path: &str) {
    assert_eq!(discriminant(today), discriminant(released), "{path} was {released}, and is {today}");
    match released {
        Value::Object(fields) => {
            fields
                .iter()
                .for_each(|(name, old)| assert_has_fields(&today[name], old, &format!("{path}.{name}")));
        }
        Value::Array(items) if !items.is_empty() => assert_has_fields(&today[0], &items[0], path),
        _ => {}
    }
}

#[test]
fn the_same_job_has_every_field_of_version_1_and_the_same_counts() {
    let folder = Folder::new();
    mpirun(2, example("load_balance")).env("RANKFLOW_PROFILE", folder.path()).assert().success();
    let (today, released) = (folder.profile(), serde_json::from_str::<Value>(VERSION_1).unwrap());
    assert_has_fields(&today, &released, "");
    for field in ["version", "program", "transport", "ranks"] {
        assert_eq!(today[field], released[field]);
    }
    let [today, released] = [&today, &released]
        .map(|profile| list(&profile["operations"]).iter().find(|it| it["kind"] == "load_balance").unwrap());
    for field in ["records_sent", "records_received", "bytes_sent", "bytes_received"] {
        assert_eq!(today[field], released[field]);
    }
}
