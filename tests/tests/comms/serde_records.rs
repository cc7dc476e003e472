//! A `serde` record arrives equal to what was sent, whatever its attributes.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::net::IpAddr;

use proptest::collection::{btree_map, hash_map, vec};
use proptest::prelude::*;
use rankflow::codec::{self, Serde, Via};
use rankflow::{Channel, Rank, Record};
use rankflow_tests::{cases, on_every_transport};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Record)]
#[record(serde)]
enum Level {
    Info,
    #[serde(skip)]
    Internal,
    Warn,
    Error,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
struct Sparse<T> {
    #[serde(skip_serializing_if = "Option::is_none", default = "Option::default")]
    parent: Option<T>,
    #[serde(skip)]
    cache: u8,
    id: u8,
    #[serde(skip_serializing_if = "Vec::is_empty", default = "Vec::new")]
    scores: Vec<T>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
enum Internal<T> {
    Empty,
    Holds { inner: T },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "t", content = "c")]
enum Adjacent<T> {
    Empty,
    One(T),
    Two(T, u8),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged<T> {
    Number(i64),
    Text(String),
    Holds { inner: T },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Flattened<T> {
    id: u8,
    #[serde(flatten)]
    kind: Internal<T>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Extensible<T> {
    #[serde(rename = "?")]
    id: u8,
    #[serde(flatten)]
    extra: BTreeMap<String, T>,
}

/// Each value of it stands for a type: some nesting of the ones above.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Record)]
#[record(serde)]
enum Nested {
    Unit,
    Scalars((), bool, char, i8, u16, i32, u64, f32, f64),
    Level(Level),
    Address(IpAddr),
    Json(Value),
    Twice(Option<Option<Box<Self>>>),
    Map(HashMap<(u8, bool), Self>),
    Sparse(Box<Sparse<Self>>),
    Internal(Box<Internal<Self>>),
    Adjacent(Box<Adjacent<Self>>),
    Untagged(Box<Untagged<Self>>),
    Flattened(Box<Flattened<Self>>),
    Extensible { fields: Extensible<Self> },
}

fn json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map_into(),
        any::<i64>().prop_map_into(),
        any::<u64>().prop_map_into(),
        any::<f64>().prop_map_into(),
        ".{0,9}".prop_map_into(),
    ];
    leaf.prop_recursive(2, 6, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map_into(),
            btree_map(".{0,3}", inner, 0..3).prop_map(Value::from_iter)
        ]
    })
}

fn nested() -> impl Strategy<Value = Nested> {
    let leaf = prop_oneof![
        Just(Nested::Unit),
        any::<(bool, char, i8, u16, i32, u64, f32, f64)>()
            .prop_map(|(a, b, c, d, e, f, g, h)| Nested::Scalars((), a, b, c, d, e, f, g, h)),
        prop::sample::select(&[Level::Info, Level::Warn, Level::Error]).prop_map(Nested::Level),
        any::<IpAddr>().prop_map(Nested::Address),
        json().prop_map(Nested::Json),
    ];
    leaf.prop_recursive(5, 40, 3, |inner| {
        let maybe = || prop::option::of(inner.clone());
        let internal =
            || maybe().prop_map(|it| it.map_or(Internal::Empty, |inner| Internal::Holds { inner }));
        let adjacent = (maybe(), any::<Option<u8>>()).prop_map(|fields| match fields {
            (None, _) => Adjacent::Empty,
            (Some(one), None) => Adjacent::One(one),
            (Some(one), Some(two)) => Adjacent::Two(one, two),
        });
        let untagged = prop_oneof![
            any::<i64>().prop_map(Untagged::Number),
            ".{0,9}".prop_map(Untagged::Text),
            inner.clone().prop_map(|inner| Untagged::Holds { inner }),
        ];
        let sparse = (maybe(), any::<u8>(), vec(inner.clone(), 0..3));
        prop_oneof![
            prop::option::of(prop::option::of(inner.clone().prop_map(Box::new))).prop_map(Nested::Twice),
            hash_map(any::<(u8, bool)>(), inner.clone(), 0..3).prop_map(Nested::Map),
            sparse.prop_map(|(parent, id, scores)| Nested::Sparse(
                Sparse { parent, cache: 0, id, scores }.into()
            )),
            internal().prop_map(|it| Nested::Internal(it.into())),
            adjacent.prop_map(|it| Nested::Adjacent(it.into())),
            untagged.prop_map(|it| Nested::Untagged(it.into())),
            (any::<u8>(), internal()).prop_map(|(id, kind)| Nested::Flattened(Flattened { id, kind }.into())),
            (any::<u8>(), btree_map("[a-z]{0,3}", inner.clone(), 0..3))
                .prop_map(|(id, extra)| Nested::Extensible { fields: Extensible { id, extra } }),
        ]
    })
}

fn round_trip<T: Serialize + DeserializeOwned + 'static>(value: &T) -> rankflow::Result<T> {
    codec::decode::<Via<Serde, T>>(&codec::encode::<Via<Serde, T>>(value)?).map(|via| via.value)
}

#[test]
fn every_nesting_of_attributes_round_trips_and_survives_damage() {
    let outcome = cases(2000).run(&(nested(), any::<(prop::sample::Index, u8)>()), |(record, (at, byte))| {
        let mut bytes = codec::encode::<Nested>(&record).unwrap();
        prop_assert_eq!(codec::decode::<Nested>(&bytes).unwrap(), record);
        prop_assert!(codec::decode::<Nested>(&bytes[..at.index(bytes.len())]).is_err());
        *at.get_mut(&mut bytes) = byte;
        // Either is fine, as long as it returns.
        let _ = (codec::decode::<Nested>(&bytes), Nested::canonicalize(&mut bytes));
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn skipped_variants_and_fields_shift_nothing() {
    let score = |number| Nested::Json(json!(number));
    let sparse = Sparse { parent: None, cache: 0, id: 0, scores: vec![score(1), score(7)] };
    let records =
        [Nested::Level(Level::Warn), Nested::Sparse(sparse.into()), Nested::Json(json!({"a": [null]}))];
    on_every_transport(|lab| {
        lab.run(2, |net| {
            let (channel, peer) = (Channel::<Nested>::open(net)?, Rank::new(1 - net.rank().index()));
            for record in &records {
                channel.send(peer, record)?;
                assert_eq!(&channel.recv(peer)?, record);
            }
            Ok(())
        });
    });
    assert!(round_trip(&Level::Internal).unwrap_err().to_string().contains("Level::Internal"));
}

#[test]
fn a_field_may_be_written_under_one_name_and_read_under_another() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Row {
        #[serde(rename(serialize = "out", deserialize = "in"))]
        amount: Option<u128>,
    }
    assert_eq!(round_trip(&Row { amount: Some(u128::MAX) }).unwrap(), Row { amount: Some(u128::MAX) });
}

#[test]
fn a_value_that_serde_would_read_as_another_is_an_error() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Point {
        Flat { x: u8 },
        Deep { x: u8, y: u8 },
    }
    assert_eq!(round_trip(&Point::Flat { x: 1 }).unwrap(), Point::Flat { x: 1 });
    let error = round_trip(&Point::Deep { x: 1, y: 2 }).unwrap_err().to_string();
    assert!(error.contains("Point") && error.contains("untagged"), "{error}");
}

#[test]
fn a_field_that_neither_its_name_nor_its_position_finds_is_an_error() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(rename_all(serialize = "UPPERCASE"))]
    struct Renamed {
        #[serde(skip_serializing)]
        secret: Option<u8>,
        amount: Option<u8>,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Computed {
        #[serde(skip_deserializing)]
        total: u8,
        amount: Option<u8>,
    }
    let error = round_trip(&Renamed { secret: None, amount: Some(1) }).unwrap_err().to_string();
    assert!(error.contains("Renamed") && error.contains("one name"), "{error}");
    assert_eq!(round_trip(&Computed { total: 2, amount: Some(1) }).unwrap().amount, Some(1));
}

#[test]
fn fields_are_found_by_name_where_their_order_would_mislead() {
    #[derive(Debug, PartialEq, Serialize)]
    struct Span {
        start: u8,
        end: u8,
    }
    #[derive(Deserialize)]
    struct Reversed {
        end: u8,
        start: u8,
    }
    impl<'de> Deserialize<'de> for Span {
        fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            Reversed::deserialize(deserializer).map(|Reversed { end, start }| Self { start, end })
        }
    }
    assert_eq!(round_trip(&Span { start: 1, end: 2 }).unwrap(), Span { start: 1, end: 2 });
}
