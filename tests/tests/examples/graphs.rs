//! The examples `components`, `triangles` and `bfs`, run as programs.

#[path = "../../../examples/bfs/generator.rs"]
mod generator;

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;

use rankflow_tests::{Launch, example};
use serde_json::{Value, json};

use crate::output;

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
fn triangles_agrees_with_trying_every_pair_of_neighbours() {
    let edges = Vec::from_iter((0..1500).map(|number| generator::edge(7, number)));
    let linked = BTreeSet::from_iter(edges.iter().map(|&[one, other]| (one.min(other), one.max(other))));
    let closing = |&(first, second): &(u32, u32)| {
        (second + 1..128)
            .filter(|&third| linked.contains(&(first, third)) && linked.contains(&(second, third)))
            .count()
    };
    let triangles: usize = linked.iter().filter(|edge| edge.0 != edge.1).map(closing).sum();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, String::from_iter(edges.iter().map(|[one, other]| format!("{one} {other}\n"))))
        .unwrap();
    for launch in Launch::all(3) {
        assert_eq!(
            output(launch, "triangles", &[file.path().to_str().unwrap()]),
            format!("triangles: {triangles}\n")
        );
    }
}

#[test]
fn bfs_agrees_with_a_plain_search() {
    let mut lists = vec![Vec::new(); 1 << 10];
    for [one, other] in (0..2 << 10).map(|number| generator::edge(10, number)) {
        lists[one as usize].push(other as usize);
        lists[other as usize].push(one as usize);
    }
    for launch in Launch::all(3) {
        let printed = output(launch, "bfs", &["--scale", "10", "--edge-factor", "2", "--searches", "5"]);
        let lines = Vec::from_iter(printed.lines());
        assert!(lines.len() == 6 && lines[5].contains("traversed edges per second"), "{printed}");
        for line in &lines[..5] {
            let root: usize = line.split([' ', ':']).nth(1).unwrap().parse().unwrap();
            let (mut seen, mut frontier, mut levels) = (BTreeSet::from([root]), vec![root], Vec::new());
            while !frontier.is_empty() {
                levels.push(frontier.len());
                frontier = frontier
                    .iter()
                    .flat_map(|&at| &lists[at])
                    .copied()
                    .filter(|&it| seen.insert(it))
                    .collect();
            }
            let edges = seen.iter().map(|&vertex| lists[vertex].len()).sum::<usize>() / 2;
            assert_eq!(*line, format!("root {root}: {edges} edges, and by level {levels:?} vertices"));
        }
    }
}
