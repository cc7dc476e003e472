//! What each step gives, and what it refuses.

use std::cell::Cell;

use rankflow::keyed::JoinKind;
use rankflow::pipeline::Pipeline;
use rankflow::{Error, ErrorKind, Network, Result, Settings};
use rankflow_tests::on_every_transport;

use crate::{assert_gives, on_root};

const TEXT: [&str; 3] = ["to be or", " not  to", "be"];

fn outputs(net: &Network) -> Result<()> {
    let pipeline = Pipeline::with_tasks(net, 3)?;
    let by_task = || pipeline.generate(|task| (0..3).map(move |at| format!("{task}{at} ")));
    assert_eq!(by_task().reduce(|a, b| a + &b).run()?.unwrap(), "00 01 02 10 11 12 20 21 22 ");
    assert_eq!(by_task().filter(|_| false).reduce(|a, b| a + &b).run()?, None);

    let seen = Cell::new(0);
    by_task().for_each(|_| seen.set(seen.get() + 1)).run()?;
    assert_eq!(seen.get(), 3 * pipeline.tasks().local().count());

    let numbered = pipeline.iter(10..16_usize).map_with(
        |task| 100 * task.index(),
        |next, number| {
            *next += 1;
            (*next, number)
        },
    );
    let expected = [(1, 10), (2, 13), (101, 11), (102, 14), (201, 12), (202, 15)];
    assert_eq!(numbered.collect().run()?, on_root(net, expected));

    let (numbers, others) =
        pipeline.iter(["1", "x", "2"]).map(|text| text.parse::<u64>()).partition_results();
    assert_eq!(numbers.reduce(|a, b| a + b).and(others.count()).run()?, (Some(3), 1));
    Ok(())
}

fn keys(net: &Network) -> Result<()> {
    let pipeline = Pipeline::with_tasks(net, 3)?;
    let words = || pipeline.iter(TEXT).flat_map(str::split_whitespace).map(str::to_owned);
    let counts = [("be", 2), ("not", 1), ("or", 1), ("to", 2)].map(|(word, count)| (word.to_owned(), count));
    assert_gives(net, words().counts().collect(), counts)?;

    let by_length = words().key_by(String::len).group_by_key(|_, words| words.collect::<Vec<_>>().join("+"));
    assert_gives(net, by_length.collect(), [(2, "to+be+or+to+be".to_owned()), (3, "not".to_owned())])?;

    let longest_first = words().sort_by(|a, b| b.len().cmp(&a.len())).collect().run()?;
    assert_eq!(longest_first, on_root(net, ["not", "to", "be", "or", "to", "be"]));

    let rows =
        pipeline.iter([(1_u8, 'a'), (2, 'b')]).join_with(JoinKind::Full, pipeline.iter([(2, 'c'), (3, 'd')]));
    assert_gives(net, rows.collect(), [(1, Some('a'), None), (2, Some('b'), Some('c')), (3, None, Some('d'))])
}

fn pairs(net: &Network) -> Result<()> {
    let pipeline = Pipeline::with_tasks(net, 3)?;
    let pairs = || pipeline.iter([(1_u8, 'a'), (2, 'b'), (1, 'c'), (3, 'b')]);
    assert_gives(net, pairs().keys().collect(), [1, 1, 2, 3])?;
    assert_gives(net, pairs().values().collect(), ['a', 'b', 'b', 'c'])?;
    let sizes = pairs().fold_by_key(0_u64, |size, _| *size += 1, |a, b| a + b);
    assert_gives(net, sizes.collect(), [(1, 2), (2, 1), (3, 1)])?;
    let histograms = pairs().fold_by_key(
        vec![0_u64; 128],
        |counts, letter| counts[letter as usize] += 1,
        rankflow::combine::sum,
    );
    assert_gives(
        net,
        histograms.map_values(|counts| counts[97..100].to_vec()).collect(),
        [(1, vec![1, 0, 1]), (2, vec![0, 1, 0]), (3, vec![0, 1, 0])],
    )?;
    let both = pairs().filter(|pair| pair.0 < 3).cogroup(pipeline.iter([(2, 7_u8), (4, 8)]));
    assert_gives(
        net,
        both.collect(),
        [(1, (vec!['a', 'c'], vec![])), (2, (vec!['b'], vec![7])), (4, (vec![], vec![8]))],
    )?;
    let (least, most) = (pairs().min_by(|a, b| a.0.cmp(&b.0)), pairs().max_by(|a, b| a.1.cmp(&b.1)));
    assert_eq!(least.and(most).run()?, (Some((1, 'a')), Some((1, 'c'))));
    let lengths = pipeline
        .iter(TEXT)
        .map(str::to_owned)
        .flat_map_into(|line, out| out.extend(line.split_whitespace().map(str::len)));
    assert_gives(net, lengths.collect(), [2, 2, 2, 3, 2, 2])
}

fn positions(net: &Network) -> Result<()> {
    let (pipeline, seen) = (Pipeline::with_tasks(net, 3)?, Cell::new(0));
    let uneven = || pipeline.generate(|task| [0..2_u64, 0..0, 2..3000][task.index()].clone());
    assert_eq!(uneven().take(4).collect().run()?, on_root(net, 0..4));
    assert_eq!(uneven().take(0).count().and(uneven().take(9999).count()).run()?, (0, 3000));
    assert_eq!(
        pipeline.generate(|_| 5_u64..).flat_map(|first| first..).take(2).collect().run()?,
        on_root(net, [5, 6])
    );
    assert_eq!(uneven().enumerate().collect().run()?, on_root(net, (0..3000).zip(0..)));

    let sample = |fraction, seed| uneven().sample(fraction, seed).reduce(|a, b| a + b).run();
    assert_eq!([sample(0.0, 1)?, sample(1.0, 1)?], [None, Some(4_498_500)]);
    assert!(sample(0.1, 1)? == sample(0.1, 1)? && sample(0.1, 1)? != sample(0.1, 2)?);
    let kept = uneven().sample(0.1, 1).inspect(|_| seen.update(|seen| seen + 1)).count().run()?;
    assert!((240..360).contains(&kept) && net.allreduce(seen.get(), |a: u64, b| a + b)? == kept);
    Ok(())
}

#[test]
fn steps_give_what_their_docs_say() {
    on_every_transport(|lab| {
        for ranks in [1, 2, 4] {
            lab.run(ranks, |net| [outputs, keys, pairs, positions].iter().try_for_each(|check| check(net)));
        }
    });
}

#[test]
fn floats_fold_to_the_same_bits_on_any_number_of_ranks() {
    let sum = |ranks| {
        let program = |net: &Network| {
            let numbers = Pipeline::with_tasks(net, 6)?.iter(1..5000).map(|number| 1.0 / f64::from(number));
            numbers.fold(0.0, |sum, number| *sum += number, |a, b| a + b).run()
        };
        rankflow::try_run(Settings::new().ranks(ranks), program).unwrap()
    };
    let alone = sum(1)[0];
    assert!((alone - 9.094).abs() < 0.001);
    (2..8).for_each(|ranks| assert_eq!(sum(ranks), vec![alone; ranks]));
}

#[test]
fn mistakes_and_failures_end_the_job_with_their_cause() {
    type Case = (fn(&Pipeline, &Network) -> Result<u64>, ErrorKind, &'static str);
    let cases: [Case; 6] = [
        (
            |pipeline, net| {
                let pairs =
                    |pipeline: &Pipeline| pipeline.iter(0..99_u64).key_by(|key| *key).partition_by_key();
                let kept = pairs(&Pipeline::with_tasks(net, 5)?).cache().run()?;
                kept.stream().join(kept.stream()).count().run()?;
                pairs(pipeline).join(kept.stream()).count().run()
            },
            ErrorKind::Usage,
            "must have the same tasks",
        ),
        (
            |pipeline, _| pipeline.iter(0..9_u64).sample(5.0, 1).count().run(),
            ErrorKind::Usage,
            "from 0 to 1, not 5",
        ),
        (
            |pipeline, _| {
                let check = |number| if number == 777 { Err(Error::msg("no 777")) } else { Ok(number) };
                pipeline.iter(0..u64::MAX).rebalance().try_map(check).count().run()
            },
            ErrorKind::Program,
            "no 777",
        ),
        (
            |pipeline, _| pipeline.iter(0..9_u64).fork().0.count().run(),
            ErrorKind::Usage,
            "only one branch of the fork at",
        ),
        (
            |pipeline, net| {
                pipeline.iter(0..9_u64).union(Pipeline::with_tasks(net, 5)?.iter(0..9)).count().run()
            },
            ErrorKind::Usage,
            "must have the same tasks",
        ),
        (
            |pipeline, _| pipeline.blocking(|_| (0..9_u64).inspect(|_| panic!("no input"))).count().run(),
            ErrorKind::Panic,
            "no input",
        ),
    ];
    on_every_transport(|lab| {
        for (job, kind, words) in cases {
            lab.fails_with(
                Settings::new(),
                2,
                |net| job(&Pipeline::new(net), net).map(drop),
                |error| {
                    assert!(error.first().kind == kind && error.to_string().contains(words));
                    assert!(!error.to_string().contains("dataflow/src"));
                },
            );
        }
    });
}

#[test]
fn a_job_prints_its_stages() {
    let plans = rankflow::try_run(Settings::new().ranks(2), |net| {
        let pipeline = Pipeline::new(net);
        let (left, right) = pipeline.iter(0..9_u64).key_by(|number| number % 3).fork();
        let sums = left.reduce_by_key(|a, b| a + b).filter(|_| true).partition_by_key();
        let (rows, copies) = sums.join(right).map(|(key, _)| key).distinct().fork();
        Ok(rows.for_each(drop).and(copies.collect()).to_string())
    });
    let expected = "a pipeline of tasks 0-1 on ranks 0-1
[1] iter -> key_by -> fork
[2] [1] => reduce_by_key -> filter
[3] [2] [1] => join -> map
[4] [3] => distinct -> fork
[5] [4] -> for_each
[6] [4] => gather -> collect";
    assert_eq!(plans.unwrap()[0], expected);
}

#[test]
fn a_streams_type_grows_only_by_its_steps() {
    let lengths = rankflow::try_run(rankflow::Settings::new().ranks(1), |net| {
        let numbers = || Pipeline::new(net).iter(0..9_u64);
        let fused = numbers().map(|n| n).filter(|_| true).flat_map(Some).try_map(Ok).filter_map(Some);
        let fused = fused.map_with(drop, |(), n| n).key_by(|n| *n).map_values(|n| n).top_k(1, Ord::cmp);
        let keyed = numbers().distinct().counts().group_by_key(|_, values| values.count()).sort();
        let joined = keyed.join(numbers().counts()).reduce_by_key(|a, _| a).map(|pair| pair);
        Ok([std::any::type_name_of_val(&fused).len(), std::any::type_name_of_val(&joined).len()])
    });
    assert!(lengths.as_ref().unwrap()[0].iter().all(|&length| length < 3000), "{lengths:?}");
}
