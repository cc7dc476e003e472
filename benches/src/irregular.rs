//! Random accesses to a table that is spread over the ranks, as in `baseline/irregular.c`.

use rankflow::containers::Array;
use rankflow::{Network, Result};
use rankflow_bench::{measure_apart, splitmix};

const BLOCK: usize = 1 << 20;

/// The indexes that this rank accesses.
fn accesses(net: &Network, count: u64) -> impl Iterator<Item = usize> {
    let (first, len) = (net.rank().index() as u64 * count, (net.ranks() * BLOCK) as u64);
    (first..first + count).map(move |number| (((splitmix(number) >> 32) * len) >> 32) as usize)
}

pub(crate) fn histogram(net: &Network, count: u64) -> Result<()> {
    let table = Array::new(net, net.ranks() * BLOCK, |_| 0_u64)?;
    let increment = table.updater::<()>(net, |count, ()| *count += 1)?;
    let work = || {
        for index in accesses(net, count) {
            increment.update(index, &())?;
        }
        net.quiet()
    };
    measure_apart(net, "histogram", count, work, |()| {
        let mut sum = 0_u64;
        table.for_each(|index, count| {
            sum = sum.wrapping_add(count.wrapping_mul(splitmix(index as u64)));
            Ok(())
        })?;
        Ok(sum)
    })
}

pub(crate) fn gather(net: &Network, count: u64) -> Result<()> {
    let table = Array::new(net, net.ranks() * BLOCK, |index| splitmix(index as u64))?;
    let mut values = vec![1_u64; count as usize];
    let work = || {
        let mut places = values.iter_mut();
        let mut lookups = table.lookups(move |(), value| {
            places.next().into_iter().for_each(|place| *place = value);
            Ok(())
        });
        for index in accesses(net, count) {
            lookups.ask(index, ())?;
        }
        lookups.finish().map(|()| values)
    };
    measure_apart(net, "gather", count, work, |values| {
        let numbers = net.rank().index() as u64 * count + 1..;
        Ok(numbers
            .zip(values)
            .fold(0, |sum: u64, (number, value)| sum.wrapping_add(value.wrapping_mul(number))))
    })
}
