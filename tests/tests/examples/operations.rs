//! The examples `operations`, `components` and `bfs`, run as programs.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use rankflow_tests::{Launch, example};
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

fn components(launch: Launch, contents: impl AsRef<[u8]>) -> Value {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, contents).unwrap();
    serde_json::from_str(&output(launch, "components", &[file.path().to_str().unwrap(), "--json"])).unwrap()
}

fn union_find(edges: &[[u64; 2]]) -> Value {
    fn root(parents: &mut HashMap<u64, u64>, mut vertex: u64) -> u64 {
        while *parents.entry(vertex).or_insert(vertex) != vertex {
            let grandparent = parents[&parents[&vertex]];
            parents.insert(vertex, grandparent);
            vertex = grandparent;
        }
        vertex
    }
    let (mut parents, mut sizes) = (HashMap::new(), HashMap::<u64, u64>::new());
    for edge in edges {
        let [a, b] = edge.map(|vertex| root(&mut parents, vertex));
        parents.insert(a, b);
    }
    for vertex in Vec::from_iter(parents.keys().copied()) {
        *sizes.entry(root(&mut parents, vertex)).or_default() += 1;
    }
    json!({ "components": sizes.len(), "largest": sizes.values().max() })
}

#[test]
fn components_agrees_with_union_find() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut edges = Vec::from_iter((0..22_000).map(|_| [random.u64(..40_000), random.u64(..40_000)]));
    // A long path, a star and a loop, apart from the rest.
    edges.extend((100_000..103_000).map(|vertex| [vertex, vertex + 1]));
    edges.extend((200_000..201_000).map(|vertex| [u64::MAX, vertex]).chain([[300_000, 300_000]]));
    let mut text = "# Nodes: many\n# FromNodeId\tToNodeId\n".to_owned();
    edges.iter().for_each(|[a, b]| writeln!(text, "{a}\t{b}").unwrap());
    for launch in [Launch::Threads(1), Launch::Threads(3), Launch::Sim(5), Launch::Mpi(2)] {
        assert_eq!(components(launch, &text), union_find(&edges), "{launch:?}");
    }
}

#[test]
fn components_reads_edge_lists_as_people_save_them_or_names_the_bad_line() {
    for text in ["\u{feff}1,2\r\n\r\n2,3\r\n7,8", "1;2;\n;;\n 2  3 # why\n\"7\";\"8\"\n", "1 2\r2 3\r7 8\r"] {
        assert_eq!(
            components(Launch::Threads(2), text),
            json!({ "components": 2, "largest": 3 }),
            "{text:?}"
        );
    }
    assert_eq!(components(Launch::Threads(2), "# nothing\n"), json!({ "components": 0, "largest": 0 }));
    for line in ["from to", "1", "1 2 3", "1 -2", "1.5 2", "#N/A,2"] {
        let mut command = Launch::Threads(2).command(example("components"));
        let run = command.arg("-").write_stdin(format!("1 2\n{line}\n")).assert().failure();
        let message = String::from_utf8_lossy(&run.get_output().stderr);
        assert!(message.contains(&format!("line 2: `{line}` is not two vertex numbers")), "{message}");
    }
}

#[test]
fn bfs_agrees_with_a_plain_search() {
    const VERTICES: u32 = 5000;
    let (mut seen, mut frontier, mut expected) = (vec![false; VERTICES as usize], vec![0_u32], String::new());
    for distance in 0.. {
        frontier.retain(|&vertex| !std::mem::replace(&mut seen[vertex as usize], true));
        if frontier.is_empty() {
            break;
        }
        writeln!(expected, "distance {distance}: {} vertices", frontier.len()).unwrap();
        let neighbours = |vertex| {
            let mut random = fastrand::Rng::with_seed(u64::from(vertex));
            [(); 2].map(|()| random.u32(..VERTICES))
        };
        frontier = frontier.into_iter().flat_map(neighbours).collect();
    }
    for launch in Launch::all(3) {
        assert_eq!(output(launch, "bfs", &["--vertices", "5000", "--degree", "2"]), expected, "{launch:?}");
    }
}
