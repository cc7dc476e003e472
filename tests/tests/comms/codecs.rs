//! Every codec round-trips, at any message and buffer size, and survives damaged bytes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::fmt::Debug;
use std::net::SocketAddr;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytemuck::{Pod, Zeroable};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use rankflow::codec::{self, Codec, Keyed, Message, Serde, Via};
use rankflow::{Batch, Bytes, Error, ErrorKind, LoadBalance, Partition, Record, Result, Settings, try_run};
use rankflow_tests::cases;

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable, Record)]
#[record(plain)]
#[repr(C, align(32))]
struct Aligned([u64; 4]);

#[derive(Clone, Debug, PartialEq, Record)]
struct Fields<T> {
    name: String,
    nothing: (),
    extra: Option<T>,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, Record)]
#[record(serde)]
enum Tree {
    Leaf(i64),
    Named(BTreeMap<String, u8>),
}

#[derive(Clone, Debug, PartialEq, Record)]
enum Small {
    Nothing,
    Byte(u8),
    Point { x: f32, y: f32 },
}

#[derive(Clone, Debug, PartialEq, Record)]
enum Expression<T> {
    Value(T),
    Negated(Box<Self>),
    Sum(Vec<Self>),
}

#[derive(Clone, Debug, PartialEq, Record)]
#[record(view)]
enum Viewed<T> {
    Nothing,
    Named { name: String, parts: Vec<T> },
}

#[derive(Clone, PartialEq, prost::Message, Record)]
#[record(prost)]
struct Proto {
    #[prost(string, tag = "1")]
    text: String,
    #[prost(sint32, repeated, tag = "2")]
    numbers: Vec<i32>,
}

#[derive(Clone, Debug, PartialEq, Record)]
#[record(codec = Decimal)]
struct Number(u64);

struct Decimal;

impl Codec<Number> for Decimal {
    type Item = Number;
    type View<'a> = Number;

    fn item(value: &Number) -> &Number {
        value
    }

    fn size(item: &Number) -> Result<usize> {
        Ok(item.0.to_string().len())
    }

    fn encode(item: &Number, out: &mut [u8]) -> Result<()> {
        out.copy_from_slice(item.0.to_string().as_bytes());
        Ok(())
    }

    fn view(bytes: &[u8]) -> Result<Number> {
        Ok(Number(str::from_utf8(bytes)?.parse()?))
    }

    fn own(view: Number) -> Number {
        view
    }
}

fn round_trips<T: Record + Clone + Debug + PartialEq + Send + Sync>(records: impl Strategy<Value = T>) {
    let strategy = (vec(records, 0..40), 256..3000_usize, any::<bool>(), any::<(prop::sample::Index, u8)>());
    let outcome = cases(24).run(&strategy, |(records, buffer, as_slice, (at, byte))| {
        let received = try_run(Settings::new().ranks(2).buffer_size(buffer), |net| {
            let (sources, targets) = net.plan(2)?.split_at(1);
            let mut balance = LoadBalance::<T>::between(net, &sources, &targets).collect()?;
            for source in sources.local() {
                if as_slice {
                    balance.edge().send_slice(source, 0, &records)?
                } else {
                    balance.send_all(source, records.clone())?
                }
            }
            balance.finish()
        });
        prop_assert_eq!(&received.unwrap()[1][0].1, &records);

        for record in &records {
            let mut bytes = codec::encode::<T>(codec::item(record)).unwrap();
            let mut used = records[0].clone();
            codec::refill(&mut used, &bytes).unwrap();
            prop_assert_eq!(&used, record);
            if !bytes.is_empty() {
                *at.get_mut(&mut bytes) = byte;
                // Either is fine, as long as it returns.
                let _ = (codec::decode::<T>(&bytes), codec::decode::<T>(&bytes[..at.index(bytes.len())]));
                let _ = (codec::refill(&mut used, &bytes), T::canonicalize(&mut bytes));
            }
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn plain_records_round_trip() {
    round_trips(any::<u8>());
    round_trips(Just(()));
    round_trips(any::<[u64; 4]>().prop_map(Aligned));
    round_trips(any::<u32>().prop_map(|word| [word; 300]));
}

#[test]
fn text_and_bytes_round_trip() {
    round_trips(".{0,900}");
    round_trips(vec(any::<u8>(), 0..5000).prop_map(Bytes::from));
}

#[test]
fn vectors_tuples_and_options_round_trip() {
    round_trips(vec(any::<u64>(), 0..700));
    round_trips(vec(vec(".{0,9}", 0..9), 0..9));
    round_trips(any::<(bool, char, (), i128)>());
    round_trips((".{0,200}", prop::option::of(vec(any::<u16>(), 0..300))));
}

#[test]
fn derived_and_foreign_codecs_round_trip() {
    round_trips(any::<(String, Option<u32>)>().prop_map(|(name, extra)| Fields { name, nothing: (), extra }));
    round_trips(prop_oneof![
        any::<i64>().prop_map(Tree::Leaf),
        btree_map(".{0,30}", any::<u8>(), 0..40).prop_map(Tree::Named)
    ]);
    round_trips((".{0,400}", vec(any::<i32>(), 0..200)).prop_map(|(text, numbers)| Proto { text, numbers }));
    round_trips(any::<u64>().prop_map(Number));
}

#[test]
fn enums_round_trip() {
    let point = (-9.0..9.0_f32).prop_map(|x| Small::Point { x, y: -x });
    round_trips(prop_oneof![Just(Small::Nothing), any::<u8>().prop_map(Small::Byte), point]);
    round_trips(".{0,9}".prop_map(Expression::Value).prop_recursive(4, 30, 4, |inner| {
        prop_oneof![
            inner.clone().prop_map(|it| Expression::Negated(it.into())),
            vec(inner, 0..4).prop_map(Expression::Sum)
        ]
    }));
    let named = any::<(String, Vec<u16>)>().prop_map(|(name, parts)| Viewed::Named { name, parts });
    round_trips(prop_oneof![Just(Viewed::Nothing), named]);
}

#[test]
fn the_types_of_std_round_trip() {
    round_trips(
        any::<(HashMap<u8, String>, BTreeMap<i8, ()>, HashSet<u16>, BTreeSet<char>, VecDeque<bool>)>(),
    );
    round_trips(any::<(Box<u64>, Arc<str>, Box<[u8]>, Result<u8, String>, PathBuf)>());
    round_trips(any::<(Duration, SystemTime, SocketAddr, Reverse<u8>, NonZero<i32>, std::ops::Range<u8>)>());
}

#[test]
fn equal_maps_and_enums_are_one_key() {
    let map =
        |zero: f32| HashMap::<_, _>::from_iter((0..50_u8).map(|key| (key, Small::Point { x: zero, y: 1.0 })));
    let hash = |map| codec::key_hash::<Box<HashMap<u8, Small>>>(&Box::new(map)).unwrap();
    assert_eq!(hash(map(0.0)), hash(map(-0.0)));
    assert_ne!(hash(map(0.0)), hash(map(0.5)));
}

#[test]
fn a_foreign_type_travels_via_a_codec() {
    let map = BTreeMap::from([(1, 'a'), (2, 'b')]);
    let bytes = codec::encode::<Via<Serde, BTreeMap<u8, char>>>(&map).unwrap();
    assert_eq!(codec::decode::<Via<Serde, BTreeMap<u8, char>>>(&bytes).unwrap().value, map);
}

#[test]
fn a_key_is_read_without_its_value() {
    let pair = Keyed::<String, Vec<u16>>("key", &[1, 2]);
    let mut bytes = vec![0; pair.size().unwrap()];
    pair.encode(&mut bytes).unwrap();
    assert_eq!(codec::decode::<(String, Vec<u16>)>(&bytes).unwrap(), ("key".to_owned(), vec![1, 2]));
    bytes.pop();
    assert_eq!(codec::split_key::<String>(&bytes).unwrap().0, b"key");
    assert!(codec::decode::<(String, Vec<u16>)>(&bytes).is_err());
}

#[test]
fn a_key_has_the_published_hash() {
    // XXH3-64 of no bytes.
    assert_eq!(codec::key_hash::<String>("").unwrap(), 0x2d06_8005_38d3_94c2);
    assert_eq!(Partition::<String>::position_of("", 256).unwrap(), 0x2d);
    assert_eq!(codec::key_hash::<(u8, u8)>(&(1, 2)).unwrap(), codec::key_hash::<Bytes>(&[1, 2]).unwrap());
}

#[test]
fn a_record_over_the_limit_is_refused_and_the_operation_goes_on() {
    let outcome = try_run(Settings::new().ranks(1).max_message(1000), |net| {
        let plan = net.plan(1)?;
        let mut balance = LoadBalance::between(net, &plan, &plan)
            .fold(|_| 0, |count, batch: Batch<Bytes>| *count += batch.len())?;
        let refusal: Error = balance.send(plan.first(), &[0; 1001]).unwrap_err();
        assert!(refusal.kind() == ErrorKind::Memory && refusal.to_string().contains("RANKFLOW_MAX_MESSAGE"));
        balance.send(plan.first(), &[0; 1000])?;
        Ok(balance.finish()?[0].1)
    });
    assert_eq!(outcome.unwrap(), [1]);
}
