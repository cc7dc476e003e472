//! Keyed steps on each kind of record, with any number of keys, in memory and spilled.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::Add;

use fastrand::Rng;
use rankflow::codec::ByOrd;
use rankflow::combine::RepeatableSum;
use rankflow::keyed::Ordered;
use rankflow::pipeline::Pipeline;
use rankflow::{Network, Record, Result, Settings};

use crate::{assert_gives, on_root};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Record)]
#[record(ordered)]
enum Nested {
    Nothing,
    Number(i64),
    Place { name: Option<String>, path: Vec<u16> },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Record, serde::Serialize, serde::Deserialize)]
#[record(serde)]
struct Described(String, u8);

fn nested(key: u64) -> Nested {
    match key % 3 {
        _ if key == 0 => Nested::Nothing,
        0 => Nested::Number(500 - key as i64),
        _ => Nested::Place {
            name: key.is_multiple_of(2).then(|| (key % 9).to_string()),
            path: vec![key as u16; key as usize % 4],
        },
    }
}

/// Each task has a run of the pairs, so the order of the tasks is the order of the values.
fn agree<K: Record + Clone + Ord + Debug>(net: &Network, keys: &[u64], make: fn(u64) -> K) -> Result<()>
where
    (K, u64): Ordered,
{
    let pairs = Vec::from_iter(keys.iter().copied().map(make).zip(0_u64..));
    let pipeline = Pipeline::with_tasks(net, 3)?;
    let stream =
        || pipeline.generate(|task| pairs[task.index() * pairs.len() / 3..][..pairs.len() / 3].to_vec());
    let mut groups = BTreeMap::<K, Vec<u64>>::new();
    pairs.iter().for_each(|(key, value)| groups.entry(key.clone()).or_default().push(*value));

    let sums = groups.iter().map(|(key, values)| (key.clone(), values.iter().sum()));
    assert_gives(net, stream().reduce_by_key(Add::add).collect(), sums)?;
    assert_gives(net, stream().group_by_key(|_, values| Vec::from_iter(values)).collect(), groups.clone())?;
    let in_order = groups.iter().flat_map(|(key, values)| values.iter().map(|value| (key.clone(), *value)));
    assert!(stream().sort().collect().run()? == on_root(net, in_order));
    Ok(())
}

#[test]
fn reduces_groups_and_sorts_agree_with_a_map() {
    for seed in rankflow_tests::seeds(12) {
        let random = &mut Rng::with_seed(seed);
        let (keys, is_skewed) = ([1, 300, u64::MAX >> 1][seed as usize % 3], random.bool());
        let keys = Vec::from_iter(
            (0..21_000).map(|_| if is_skewed && random.bool() { 0 } else { random.u64(..keys) }),
        );
        let settings =
            if seed % 4 == 0 { Settings::new() } else { Settings::new().memory(1 << 20).buffer_size(1024) };
        let program = |net: &Network| match seed / 3 % 4 {
            0 => agree(net, &keys, |key| key.wrapping_mul(3 << 40) as i64),
            1 => agree(net, &keys, |key| format!("{}{key}", "é".repeat(key as usize % 20))),
            2 => agree(net, &keys, nested),
            _ => agree(net, &keys, |key| Described(key.to_string(), key as u8)),
        };
        rankflow::try_run(settings.ranks(random.usize(1..4)), program)
            .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    }
}

#[test]
fn counts_are_right_where_tables_outgrow_the_cache_and_then_pay_again() {
    let program = |net: &Network| {
        let distinct = (0..400_000_u64).chain((0..5_000_000).map(|number| number % 1000));
        Pipeline::new(net).iter(distinct).counts().values().counts().sort().collect().run()
    };
    for memory in [256 << 20, 8 << 20] {
        let spectrum = rankflow::try_run(Settings::new().ranks(2).memory(memory), program).unwrap();
        assert_eq!(spectrum[0], [(1, 399_000), (5001, 1000)]);
    }
}

#[derive(Clone, Debug, PartialEq, Record)]
#[record(view)]
struct Sale {
    item: String,
    price: f64,
    number: u32,
}

#[test]
fn each_kind_of_sort_key_gives_a_stable_order() {
    let random = &mut Rng::with_seed(1);
    let sale = |number| Sale {
        item: format!("item{}", random.u8(..40)),
        price: f64::from(random.i8(..)) / 4.0,
        number,
    };
    let sales = Vec::from_iter((0..20_000).map(sale));
    let program = |net: &Network| {
        let stream = || Pipeline::new(net).generate(|task| sales[task.index() * 10_000..][..10_000].to_vec());
        let mut expected = on_root(net, sales.clone());
        expected.sort_by(|a, b| a.item.cmp(&b.item));
        assert!(stream().sort_by_key_ref(|sale| sale.item).collect().run()? == expected);
        assert!(stream().sort_by_key(|sale| ByOrd(sale.item.to_owned())).collect().run()? == expected);

        expected.sort_by(|a, b| b.price.total_cmp(&a.price));
        let by_key = stream().sort_by_key(|sale| (Reverse(sale.price), sale.item.to_owned()));
        let compared = stream().sort_by(|a, b| b.price.total_cmp(&a.price).then(a.item.cmp(b.item)));
        assert!(by_key.collect().run()? == expected && compared.collect().run()? == expected);
        Ok(())
    };
    for settings in [Settings::new(), Settings::new().memory(1 << 20).buffer_size(1024)] {
        rankflow::try_run(settings.ranks(2), program).unwrap();
    }
}

#[test]
fn a_repeatable_sum_has_the_same_bits_on_any_ranks_and_is_near_the_exact_one() {
    let random = &mut Rng::with_seed(1);
    let whole = Vec::from_iter(
        (0..20_000).map(|_| (random.u8(..5), i128::from(random.i64(..) >> 11) << random.u32(..50))),
    );
    let sums = |ranks| {
        let program = |net: &Network| {
            let terms = Pipeline::new(net).iter(&whole).map(|&(key, term)| (key, term as f64 / 1024.0));
            let sums = terms.fold_by_key(RepeatableSum::default(), |sum, term| *sum += term, Add::add);
            sums.map_values(RepeatableSum::value).sort().collect().run()
        };
        rankflow::try_run(Settings::new().ranks(ranks), program).unwrap().remove(0)
    };
    let alone = sums(1);
    for &(key, sum) in &alone {
        let exact =
            whole.iter().filter(|term| term.0 == key).map(|term| term.1).sum::<i128>() as f64 / 1024.0;
        assert!((sum / exact - 1.0).abs() < 1e-13, "{sum} for {exact}");
    }
    (2..6).for_each(|ranks| assert_eq!(sums(ranks), alone));
}

#[test]
fn a_repeatable_sum_keeps_every_single_number() {
    let sum = |terms: &[f64]| terms.iter().copied().sum::<RepeatableSum>().value();
    let random = &mut Rng::with_seed(1);
    let any = (0..20_000).map(|_| f64::from_bits(random.u64(..))).filter(|number| !number.is_nan());
    for number in any.chain([0.0, 5e-324, f64::MIN_POSITIVE, f64::MAX, f64::INFINITY, f64::NEG_INFINITY]) {
        assert_eq!(sum(&[number]).to_bits(), number.to_bits());
    }
    assert_eq!(sum(&[f64::MAX, f64::MAX, f64::MIN]).to_bits(), f64::MAX.to_bits());
    assert!(sum(&[f64::INFINITY, 1.0, f64::NEG_INFINITY]).is_nan() && sum(&[1.0, f64::NAN]).is_nan());
}

#[test]
fn huge_records_that_are_in_order_already_go_to_the_disk_only_a_few_times() {
    const RECORDS: u64 = 128;
    let spilled = rankflow::try_run(Settings::new().ranks(1).memory(1 << 20).buffer_size(4096), |net| {
        let records = Pipeline::new(net).iter(0..RECORDS).map(|number| (number, vec![0_u8; 1 << 19]));
        assert!(records.sort_by_key(|record| record.0).keys().collect().run()?.into_iter().eq(0..RECORDS));
        Ok(net.budget().spilled() >> 19)
    });
    assert!(spilled.as_ref().unwrap()[0] < 14 * RECORDS, "{spilled:?}");
}
