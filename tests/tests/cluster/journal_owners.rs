//! A journal holds the results of one program, and never gives them to another.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use rankflow::cluster::Cluster;
use rankflow::codec::{Serde, Via};
use rankflow::{Network, Record, Settings, try_run};
use serde::{Deserialize, Serialize};

/// The results, and how many jobs ran.
fn sweep<J: Record + Clone + Sync, R: Record + Send>(
    path: &Path,
    version: Option<&str>,
    inputs: &[J],
    compute: fn(J) -> R,
) -> Result<(Vec<R>, u64), String> {
    let program = |net: &Network| {
        let mut cluster = Cluster::new(net)?;
        let job = cluster.job(move |input| Ok(compute(input)));
        let mut root = cluster.listen()?.expect("the only rank is the root");
        let queue = root.queue(job).journal(path);
        let queue = if let Some(version) = version { queue.journal_version(version) } else { queue };
        Ok((queue.map(inputs.iter().cloned())?, root.jobs_per_rank().iter().sum()))
    };
    try_run(Settings::new().ranks(1), program)
        .map(|mut ranks| ranks.remove(0))
        .map_err(|error| error.to_string())
}

#[test]
fn another_build_is_refused_unless_the_program_vouches_for_it() {
    let folder = tempfile::tempdir().unwrap();
    let (path, copy) = (folder.path().join("sweep.journal"), folder.path().join("rebuilt"));
    let double = |version| sweep(&path, version, &[1, 2], |number: u64| 2 * number);
    if let Some(path) = std::env::var_os("RANKFLOW_TEST_JOURNAL") {
        return drop(sweep(path.as_ref(), None, &[1], |number: u64| 2 * number).unwrap());
    }
    // Another process writes the copy, since a file that this one has open to write could not be run.
    assert_cmd::Command::new("sh")
        .args(["-c", r#"cp "$0" "$1" && echo >> "$1" && "$1" --exact "$2""#])
        .args([std::env::current_exe().unwrap(), copy, std::thread::current().name().unwrap().into()])
        .env("RANKFLOW_TEST_JOURNAL", &path)
        .assert()
        .success();

    let refusal = double(None).unwrap_err();
    let advised = refusal.split(".journal_version(\"").nth(1).and_then(|rest| rest.split('"').next());
    assert!(double(Some("mine")).unwrap_err().contains("was written by another program"));
    assert_eq!(double(Some(advised.expect(&refusal))), Ok((vec![2, 4], 1)));
}

#[test]
fn types_of_one_name_and_another_shape_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (derived, nested) = (folder.path().join("derived"), folder.path().join("nested"));
    {
        #[derive(Record, Serialize, Deserialize)]
        struct Fit {
            slope: u32,
            offset: u32,
        }
        #[derive(Serialize, Deserialize)]
        struct Inner {
            slope: Option<u32>,
        }
        sweep(&derived, Some("1"), &[1], |slope: u32| Fit { slope, offset: 0 }).unwrap();
        sweep(&nested, Some("1"), &[1], |slope: u32| Via::<Serde, _>::from(Inner { slope: Some(slope) }))
            .unwrap();
    }
    #[derive(Record)]
    struct Fit {
        offset: u32,
        slope: u32,
    }
    #[derive(Serialize, Deserialize)]
    struct Inner {
        gradient: Option<u32>,
    }
    let refusal = sweep(&derived, Some("1"), &[1], |slope: u32| Fit { slope, offset: 0 }).err().unwrap();
    assert!(refusal.contains("were u32 -> Fit { slope: u32, offset: u32 }"), "{refusal}");
    let renamed =
        sweep(&nested, Some("1"), &[1], |slope: u32| Via::<Serde, _>::from(Inner { gradient: Some(slope) }));
    assert!(renamed.err().unwrap().contains("has another shape"));
}

#[test]
fn inputs_with_maps_are_known_again_in_any_order() {
    #[derive(Clone, Record, Serialize, Deserialize)]
    #[record(serde)]
    struct Parameters(HashMap<u8, u8>);

    let folder = tempfile::tempdir().unwrap();
    for ran in [1, 0, 0] {
        let input = Parameters((0..20).map(|key| (key, key)).collect());
        assert_eq!(sweep(&folder.path().join("sweep"), None, &[input], |it| it.0.len()), Ok((vec![20], ran)));
    }
}

#[derive(Clone, Debug, PartialEq, Record, Serialize, Deserialize)]
#[record(serde)]
enum Model {
    Constant,
    Line { slope: f64, label: Option<String> },
}

/// The file has the first two of the three jobs.
fn assert_resumes(stored: &[u8], version: Option<&str>) {
    let line = |slope, label: Option<&str>| Model::Line { slope, label: label.map(str::to_owned) };
    let inputs = [(1_u32, line(0.5, Some("half"))), (2, Model::Constant), (300, line(-2.0, None))];
    let fit = |(copies, model): (u32, Model)| {
        vec![model, Model::Line { slope: copies.into(), label: Some("copies".into()) }]
    };
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sweep.journal");
    fs::write(&path, stored).unwrap();
    for ran in [1, 0] {
        assert_eq!(sweep(&path, version, &inputs, fit), Ok((inputs.clone().map(fit).into(), ran)));
    }
}

#[test]
fn serde_values_of_version_1_open() {
    [None, Some("fit 1")]
        .into_iter()
        .for_each(|version| assert_resumes(include_bytes!("version-1-serde.journal"), version));
}

#[test]
fn an_input_need_not_be_fit_for_a_key() {
    #[derive(Clone, PartialEq, prost::Message, Record)]
    #[record(prost)]
    struct Weights {
        #[prost(map = "uint32, uint32", tag = "1")]
        by_id: HashMap<u32, u32>,
    }
    let folder = tempfile::tempdir().unwrap();
    let inputs = [Weights { by_id: (0..20).map(|id| (id, id)).collect() }];
    let size = |weights: Weights| weights.by_id.len();
    assert_eq!(sweep(&folder.path().join("sweep.journal"), None, &inputs, size), Ok((vec![20], 1)));
}
