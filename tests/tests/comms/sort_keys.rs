//! The bytes of a key are in the order of its values.

use std::cmp::{Ordering, Reverse};
use std::fmt::Debug;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use rankflow::Record;
use rankflow::codec::{KeyBytes, SortKey};
use rankflow_tests::cases;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Record)]
#[record(ordered)]
enum Derived<T> {
    Nothing,
    One(T),
    Two { name: String, number: i8 },
}

fn bytes(key: &impl SortKey) -> Vec<u8> {
    let mut bytes = Vec::new();
    key.write_key(0, &mut bytes);
    bytes
}

fn sorts_as<K: SortKey + Debug>(keys: impl Strategy<Value = K>, plain: fn(&K, &K) -> Ordering) {
    let outcome = cases(60).run(&vec(keys, 12), |keys| {
        for (left, right) in keys.iter().flat_map(|left| keys.iter().map(move |right| (left, right))) {
            let expected = plain(left, right);
            prop_assert_eq!([left.order(right), bytes(left).cmp(&bytes(right))], [expected; 2]);
            // What follows a key only decides ties.
            let followed = bytes(&(Reverse(left), 255_u8)).cmp(&bytes(&(Reverse(right), 0_u8)));
            prop_assert_eq!(followed, expected.reverse().then(Ordering::Greater));
            prop_assert!([KeyBytes::Varying, KeyBytes::Exactly(bytes(left).len())].contains(&K::BYTES));
        }
        Ok(())
    });
    outcome.unwrap();
}

const TEXT: &str = "[\0a\u{10ffff}]{0,3}";

#[test]
fn keys_sort_as_their_ord_does() {
    sorts_as(any::<(bool, i64)>(), Ord::cmp);
    sorts_as(any::<(Option<bool>, [i8; 2], u128, char)>(), Ord::cmp);
    sorts_as(any::<Duration>(), Ord::cmp);
    sorts_as(any::<i64>().prop_map(chrono::DateTime::from_timestamp_nanos), Ord::cmp);
    sorts_as((TEXT, TEXT.prop_map(Reverse)), Ord::cmp);
    sorts_as(vec(vec(prop_oneof![Just(0_u8), Just(255)], 0..3), 0..3), Ord::cmp);
    let derived = prop_oneof![
        Just(Derived::Nothing),
        prop::option::of(TEXT).prop_map(Derived::One),
        (TEXT, -1..2_i8).prop_map(|(name, number)| Derived::Two { name, number })
    ];
    sorts_as(derived, Ord::cmp);
}

#[test]
fn floats_sort_as_numbers_with_nan_last() {
    sorts_as(prop::num::f64::ANY, |a, b| a.partial_cmp(b).unwrap_or(a.is_nan().cmp(&b.is_nan())));
    sorts_as(prop::num::f32::ANY, |a, b| a.partial_cmp(b).unwrap_or(a.is_nan().cmp(&b.is_nan())));
}
