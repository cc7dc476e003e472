//! Equal values are one key, however they are encoded, and `None` is equal to nothing in a join.

use std::collections::{HashMap, HashSet};

use bytemuck::{Pod, Zeroable};
use rankflow::codec::item;
use rankflow::keyed::{Join, JoinKind, Ordered};
use rankflow::pipeline::Pipeline;
use rankflow::{Network, Partition, Record, Result, allreduce_ranks, combine};
use rankflow_tests::on_every_transport;
use serde::{Deserialize, Serialize};

const COPIES: u64 = 60;

#[derive(Clone, Serialize, Deserialize, Record)]
#[record(serde)]
struct Labels {
    values: HashMap<u64, f64>,
    names: Vec<HashSet<String>>,
}

#[derive(Clone, Copy, Pod, Zeroable, Record)]
#[record(plain)]
#[repr(C)]
struct Position {
    cell: u64,
    offsets: [f32; 2],
}

#[derive(Clone, Record)]
struct Reading {
    name: String,
    history: Vec<f64>,
    last: Option<f64>,
}

fn zero(copy: u64) -> f64 {
    [0.0, -0.0][copy as usize % 2]
}

fn nan(copy: u64) -> f64 {
    f64::from_bits(f64::NAN.to_bits() ^ copy ^ (copy << 63))
}

/// Each keyed step gets `COPIES` spellings of one key.
fn assert_one_key<K: Record + Clone>(net: &Network, key: fn(u64) -> K) -> Result<()> {
    let pipeline = Pipeline::with_tasks(net, 5)?;
    let pairs = || pipeline.iter(0..COPIES).map(move |copy| (key(copy), 1_u64)).boxed();
    let sizes = [
        pairs().reduce_by_key(|a, b| a + b).map(|pair| pair.1).boxed(),
        pairs().group_by_key(|_, ones| ones.sum::<u64>()).map(|pair| pair.1).boxed(),
        pairs().counts().map(|pair| pair.1).boxed(),
    ];
    for sizes in sizes {
        assert_eq!(sizes.reduce(u64::min).run()?, Some(COPIES));
    }
    assert_eq!(pairs().join(pairs()).count().run()?, COPIES * COPIES);
    let target = |copy| Partition::<K>::position_of(item(&key(copy)), 1000).unwrap();
    assert!((1..COPIES).all(|copy| target(copy) == target(0)));
    Ok(())
}

#[test]
fn zeros_nans_maps_and_sets_are_one_key_in_every_keyed_step() {
    on_every_transport(|lab| {
        lab.run(2, |net| {
            assert_one_key(net, zero)?;
            assert_one_key(net, nan)?;
            assert_one_key(net, |copy| Position { cell: 7, offsets: [zero(copy) as f32, nan(copy) as f32] })?;
            assert_one_key(net, |copy| {
                let history = vec![zero(copy), nan(copy)];
                (1_u8, Reading { name: "dew".into(), history, last: Some(zero(copy / 2)) })
            })?;
            assert_one_key(net, |copy| Labels {
                values: (0..9).map(|label| (label, zero(copy + label))).collect(),
                names: vec![(0..9).map(|name| name.to_string()).collect()],
            })
        });
    });
}

#[test]
fn lists_in_another_order_are_other_keys() {
    let labels = |names: [&str; 2]| Labels {
        values: HashMap::new(),
        names: names.map(|name| HashSet::from([name.to_owned()])).into(),
    };
    let hash = |names| rankflow::codec::key_hash::<Labels>(&labels(names)).unwrap();
    assert_ne!(hash(["a", "b"]), hash(["b", "a"]));
}

/// Both sides have one key that matches and `nones` that do not.
fn assert_none_matches_nothing<K: Ordered>(
    net: &Network,
    nones: u64,
    key: fn(Option<u8>) -> K,
) -> Result<()> {
    let plan = net.plan(3)?;
    let kinds =
        [(JoinKind::Inner, 0, 0), (JoinKind::Left, 1, 0), (JoinKind::Right, 0, 1), (JoinKind::Full, 1, 1)];
    for ((kind, lefts, rights), is_merged) in kinds.into_iter().flat_map(|kind| [(kind, false), (kind, true)])
    {
        let join = Join::<K, u64, u64>::between(net, &plan, &plan, kind);
        let mut join = if is_merged { join.sort_merge() } else { join }.collect()?;
        for number in (0..=nones).filter(|_| plan.is_local(plan.first())) {
            let key = key((number == 0).then_some(7));
            join.send_left(plan.first(), item(&key), &number)?;
            join.send_right(plan.first(), item(&key), &number)?;
        }
        let mut counts = [0_u64; 3];
        for (_, left, right) in join.finish()?.into_iter().flat_map(|(_, rows)| rows) {
            counts[usize::from(right.is_none()) + 2 * usize::from(left.is_none())] += 1;
        }
        assert_eq!(
            allreduce_ranks(net, counts, combine::sum)?,
            [1, lefts * nones, rights * nones],
            "{kind:?}"
        );
    }
    Ok(())
}

#[test]
fn none_matches_nothing_in_a_join_and_outer_joins_keep_its_rows() {
    #[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Record)]
    #[record(serde)]
    struct Account(Option<u8>);

    on_every_transport(|lab| {
        lab.run(2, |net| {
            assert_none_matches_nothing(net, 2, |key| key)?;
            assert_none_matches_nothing(net, 2, Account)?;
            // So many that the smallest budget spills them.
            assert_none_matches_nothing(net, 5000, |key| ("region".to_owned(), key))
        });
    });
}

#[test]
fn a_none_that_is_skipped_or_flattened_matches_nothing() {
    #[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Record)]
    #[record(serde)]
    struct Sparse {
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        tags: Vec<u8>,
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<u8>,
    }
    #[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
    struct Inner {
        id: Option<u8>,
    }
    #[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Record)]
    #[record(serde)]
    struct Flat {
        #[serde(flatten)]
        inner: Inner,
    }

    on_every_transport(|lab| {
        lab.run(2, |net| {
            assert_none_matches_nothing(net, 2, |id| Sparse { tags: Vec::new(), id })?;
            assert_none_matches_nothing(net, 2, |id| Flat { inner: Inner { id } })
        });
    });
}

#[test]
fn a_prost_key_whose_order_varies_is_refused_every_time() {
    #[derive(Clone, PartialEq, prost::Message)]
    struct Weights {
        #[prost(map = "uint32, uint32", tag = "1")]
        by_id: HashMap<u32, u32>,
    }
    #[derive(Clone, PartialEq, prost::Message, Record)]
    #[record(prost)]
    struct Key {
        #[prost(string, repeated, tag = "1")]
        words: Vec<String>,
        #[prost(message, tag = "2")]
        weights: Option<Weights>,
    }
    let target = |words: usize, entries: u32| {
        let weights = Weights { by_id: (0..entries).map(|id| (id, 1)).collect() };
        Partition::<Key>::position_of(&Key { words: vec!["a".into(); words], weights: Some(weights) }, 9)
    };
    assert!(target(3, 1).is_ok());
    assert!((0..50).all(|_| target(1, 2).is_err_and(|error| error.to_string().contains("BTreeMap"))));
}
