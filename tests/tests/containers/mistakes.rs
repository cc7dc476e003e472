//! Each mistake is an error that names its cause.

use rankflow::containers::{Array, Bag, Counter, Map};
use rankflow::pipeline::Pipeline;
use rankflow::{Error, Mailbox, Network, Rank, Result, Settings};
use rankflow_tests::on_threads;

#[track_caller]
fn fails(words: &str, program: impl Fn(&Network) -> Result<()> + Sync) {
    on_threads(|lab| {
        lab.fails_with(rankflow_tests::smallest(), 2, program, |error| {
            assert!(error.first().message.contains(words), "{words}")
        })
    });
}

#[test]
fn an_index_out_of_range_names_the_callers_line() {
    let array = |net: &Network| Array::cyclic(net, 10, |_| 0_u8);
    let here = |line: u32| format!("index 10 is out of range for an array of 10, at {}:{line}", file!());
    fails(&here(line!()), |net| array(net)?.set(10, &1));
    fails(&here(line!()), |net| array(net)?.get(10).map(drop));
    fails(&here(line!()), |net| array(net)?.get_all(0..11).map(drop));
    fails(&here(line!()), |net| array(net)?.get_into(10..11, &mut [0]));
    fails(&here(line!()), |net| array(net)?.lookups(|(), _| Ok(())).ask(10, ()));
    fails(&here(line!()), |net| array(net)?.updater::<()>(net, |_, ()| ())?.update(10, &()));
    let in_step = |step: &str, line: u32| format!("`{step}` at {}:{line}: index 10 is out of range", file!());
    let tens = |net: &Network| Pipeline::new(net).iter([(10_usize, 1_u8)]);
    fails(&in_step("insert_into", line!()), |net| tens(net).insert_into(&array(net)?).run());
    fails(&in_step("lookup", line!()), |net| tens(net).lookup(&array(net)?).count().run().map(drop));
    fails("index 18446744073709551615 is", |net| array(net)?.set(usize::MAX, &1));
}

#[test]
fn ranks_that_differ_are_told_how() {
    fails("`new` of Map<u8, u8> number 1, but rank 1 to `new` of Map<u8, u16>", |net| {
        if net.is_root() { Map::<u8, u8>::new(net).map(drop) } else { Map::<u8, u16>::new(net).map(drop) }
    });
    fails("`new(1)` of Array<u8>", |net| Array::new(net, net.rank().index(), |_| 0_u8).map(drop));
    fails("`len` of Counter<u8> number 1, but rank 1 to the end of its program", |net| {
        let counter = Counter::<u8>::new(net)?;
        if net.is_root() { counter.len().map(drop) } else { Ok(()) }
    });
}

#[test]
fn calls_in_the_wrong_place_are_refused() {
    let array = |net: &Network| Array::new(net, 4, |_| 0_u8);
    fails("there is no rank 2", |net| Mailbox::<u8>::open(net, |_, _| Ok(()))?.post(Rank::new(2), &1));
    fails("cannot wait for an answer of the array", |net| {
        let array = array(net)?;
        Mailbox::<usize>::open(net, move |index, _| array.get(index).map(drop))?.post(Rank::ROOT, &1)
    });
    fails("cannot be read while it is being changed", |net| {
        let array = array(net)?;
        array.for_each_mut(|_, _| array.get(0).map(drop))
    });
    fails("while that is being visited", |net| {
        let array = array(net)?;
        array.for_each(|_, _| array.for_each(|_, _| Ok(())))
    });
    fails("`updater` cannot be called", |net| {
        let array = array(net)?;
        array.with_local(|_| array.updater::<()>(net, |_, ()| ()).map(drop))
    });
    fails("`len` cannot be called", |net| {
        let counter = Counter::<u8>::new(net)?;
        counter.insert(&1).and_then(|()| counter.retain(|_, _| counter.is_empty()))
    });
    fails("after its scope", |net| {
        net.scope(|scope| Mailbox::<u8>::open(scope, |_, _| Ok(())))?.post(Rank::ROOT, &1)
    });
    fails("call `finish`", |net| array(net)?.lookups(|(), _| Ok(())).ask(1, ()));
    fails("has more keys than its 1 places", |net| array(net)?.get_into(0..2, &mut [0]));
    fails("has fewer keys than its 3 places", |net| array(net)?.get_into(0..2, &mut [0; 3]));
    fails("raise RANKFLOW_MEMORY", |net| Array::new(net, 1 << 32, |_| 0_u64).map(drop));
}

#[test]
fn an_error_that_the_program_catches_leaves_nothing_askew() {
    fails("the first answer", |net| {
        let array = Array::new(net, 100, |index| index)?;
        let mut lookups = array.lookups(|index, element| {
            assert_eq!(index, element);
            if index == 0 { Err(Error::msg("the first answer")) } else { Ok(()) }
        });
        (0..100).for_each(|index| drop(lookups.ask(index, index)));
        lookups.finish().or(Ok(()))
    });
    on_threads(|lab| {
        lab.run_with(Settings::new().max_message(1000), 2, |net| {
            let bag = Bag::<String>::new(net)?;
            let taken = (900..1100).filter(|&size| bag.insert(&"x".repeat(size)).is_ok()).count() as u64;
            assert!(bag.len()? == 2 * taken && taken > 50);
            Ok(())
        });
    });
}
