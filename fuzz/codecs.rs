//! Decodes any bytes with every codec. That may fail, but must not panic, hang or take much memory,
//! and a record that does decode must come back the same from its own encoding.
//!
//! ```sh
//! cargo fuzz run --sanitizer none codecs -- -max_total_time=120 -timeout=10 -malloc_limit_mb=64
//! ```
#![no_main]

use std::collections::BTreeMap;
use std::fmt::Debug;

use libfuzzer_sys::fuzz_target;
use rankflow::codec::{Encoded, decode, encode, item};
use rankflow::{Bytes, Record};

#[derive(Debug, PartialEq, Record)]
struct Fields {
    name: String,
    nothing: (),
    extra: Option<(bool, u64)>,
}

#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize, Record)]
#[record(serde)]
enum Choice {
    Numbers(Vec<i64>),
    Named(BTreeMap<String, char>),
}

#[derive(Debug, PartialEq, Record)]
enum Variants {
    Nothing,
    Number(u16),
    Named { name: String, tags: BTreeMap<u8, Option<bool>> },
}

#[derive(PartialEq, prost::Message, Record)]
#[record(prost)]
struct Proto {
    #[prost(string, tag = "1")]
    text: String,
    #[prost(sint32, repeated, tag = "2")]
    numbers: Vec<i32>,
}

/// Reads `bytes` as one record, and as the records of a segment.
fn check<T: Record + Debug + PartialEq>(bytes: &[u8]) {
    let several = Encoded::<T>::new(bytes).and_then(Encoded::decode).map(|batch| batch.into_vec());
    for record in decode::<T>(bytes).into_iter().chain(several.unwrap_or_default()) {
        assert_eq!(decode::<T>(&encode::<T>(item(&record)).unwrap()).unwrap(), record);
    }
}

fuzz_target!(|bytes: &[u8]| {
    let checks = [
        check::<[u64; 2]>,
        check::<(bool, char, ())>,
        check::<(String, Bytes)>,
        check::<(u8, Vec<u64>)>,
        check::<Vec<Vec<Option<String>>>>,
        check::<Vec<()>>,
        check::<Option<Option<()>>>,
        check::<Fields>,
        check::<Variants>,
        check::<(std::time::SystemTime, Result<std::net::IpAddr, Box<str>>)>,
        check::<Choice>,
        check::<Proto>,
    ];
    if let [choice, rest @ ..] = bytes {
        checks[usize::from(*choice) % checks.len()](rest);
    }
});
