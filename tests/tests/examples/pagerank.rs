//! The `pagerank` example, against a loop over arrays.

use std::collections::BTreeSet;

use rankflow_tests::Launch;

use crate::output;

const VERTICES: usize = 300;

fn plain_scores(edges: &BTreeSet<(usize, usize)>) -> Vec<f64> {
    let mut scores = vec![1.0 / VERTICES as f64; VERTICES];
    for _ in 0..20 {
        let mut next = vec![0.15 / VERTICES as f64; VERTICES];
        for (from, score) in scores.iter().enumerate() {
            let mut links = Vec::from_iter(edges.range((from, 0)..(from + 1, 0)).map(|edge| edge.1));
            if links.is_empty() {
                links.extend(0..VERTICES);
            }
            links.iter().for_each(|&to| next[to] += 0.85 * score / links.len() as f64);
        }
        scores = next;
    }
    scores
}

#[test]
fn the_scores_are_right_and_have_the_same_bits_on_any_ranks() {
    let mut random = fastrand::Rng::with_seed(1);
    // Some vertices link to none, and none links to vertex 0.
    let edges = Vec::from_iter((0..4000).map(|number| (random.usize(..250), 1 + number % (VERTICES - 1))));
    let file = tempfile::NamedTempFile::new().unwrap();
    let text =
        edges.iter().fold("# links\n".to_owned(), |text, (from, to)| text + &format!("{from}\t{to}\n"));
    std::fs::write(&file, text).unwrap();
    let run = |launch| output(launch, "pagerank", &[file.path().to_str().unwrap(), "--top", "1000"]);

    let (printed, expected) = (run(Launch::Threads(1)), plain_scores(&edges.into_iter().collect()));
    assert_eq!(printed.lines().count(), VERTICES);
    for (vertex, score) in printed.lines().map(|line| line.split_once('\t').unwrap()) {
        assert!((score.parse::<f64>().unwrap() - expected[vertex.parse::<usize>().unwrap()]).abs() < 1e-14);
    }
    for launch in [Launch::Threads(4), Launch::Sim(3), Launch::Mpi(2)] {
        assert!(run(launch) == printed, "{launch:?}");
    }
}
