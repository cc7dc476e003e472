//! Random programs on every container, against those of `std`. Each rank works out what all have done.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use rankflow::containers::{Array, Bag, Counter, DisjointSet, Map, MultiMap, Set, Updater};
use rankflow::sim::Simulation;
use rankflow::{Network, Record, Result, Settings};
use rankflow_tests::{on_every_transport, seeds, smallest, sorted};

/// What the calls so far come to.
#[derive(Default)]
struct Plain {
    map: BTreeMap<String, Vec<u8>>,
    multimap: BTreeMap<usize, Vec<String>>,
    set: BTreeSet<String>,
    counter: BTreeMap<usize, u64>,
    array: Vec<u64>,
    bag: Vec<String>,
    /// Each member with the least of its set.
    labels: BTreeMap<usize, usize>,
}

struct Spread {
    map: Map<String, Vec<u8>>,
    append: Updater<Map<String, Vec<u8>>, u8>,
    multimap: MultiMap<usize, String>,
    set: Set<String>,
    counter: Counter<usize>,
    array: Array<u64>,
    /// Adds to an element, counts its index, joins that to the next, and goes on there with one less.
    ripple: Updater<Array<u64>, u8>,
    bag: Bag<String>,
    sets: DisjointSet<usize>,
}

fn name(key: usize) -> String {
    format!("{key}{}", "-".repeat(key % 7 * 4))
}

fn next(index: usize, len: usize) -> usize {
    (index * 5 + 3) % len
}

impl Spread {
    fn open(net: &Network, len: usize, is_cyclic: bool) -> Result<Self> {
        let (map, counter, sets) = (Map::new(net)?, Counter::new(net)?, DisjointSet::new(net)?);
        let array = if is_cyclic { Array::cyclic(net, len, |_| 0) } else { Array::new(net, len, |_| 0) }?;
        let (counts, joins) = (counter.clone(), sets.clone());
        let ripple = array.try_updater::<u8>(net, move |index, element, height, again| {
            *element += u64::from(height);
            counts.insert(&index)?;
            let Some(less) = height.checked_sub(1) else { return Ok(()) };
            joins.union(&index, &next(index, len)).and_then(|()| again.update(next(index, len), &less))
        })?;
        let (append, multimap) = (map.updater::<u8>(net, Vec::push)?, MultiMap::new(net)?);
        Ok(Self {
            map,
            append,
            multimap,
            set: Set::new(net)?,
            counter,
            array,
            ripple,
            bag: Bag::new(net)?,
            sets,
        })
    }

    /// A call whose order matters, on a key that no other rank touches meanwhile. `own` is whether this rank
    /// makes it.
    fn ordered(&self, plain: &mut Plain, random: &mut Rng, key: usize, own: bool) -> Result<()> {
        let (text, number) = (name(key), random.u8(..));
        let make = |call: &dyn Fn() -> Result<()>| if own { call() } else { Ok(()) };
        match random.u8(..26) {
            0..4 => {
                let value = vec![number; if number < 8 { 3000 } else { number.into() }];
                make(&|| self.map.insert(&text, &value)).map(|()| _ = plain.map.insert(text, value))
            }
            4..6 => make(&|| self.append.update(&text, &number))
                .map(|()| plain.map.entry(text).or_default().push(number)),
            6 => make(&|| self.map.erase(&text)).map(|()| _ = plain.map.remove(&text)),
            7..12 => make(&|| self.multimap.insert(&key, &name(number.into())))
                .map(|()| plain.multimap.entry(key).or_default().push(name(number.into()))),
            12 => make(&|| self.multimap.erase(&key)).map(|()| _ = plain.multimap.remove(&key)),
            13..17 => make(&|| self.set.insert(&text)).map(|()| _ = plain.set.insert(text)),
            17 => make(&|| self.set.erase(&text)).map(|()| _ = plain.set.remove(&text)),
            18..20 => make(&|| self.counter.add(&key, u64::from(number) + 1))
                .map(|()| *plain.counter.entry(key).or_default() += u64::from(number) + 1),
            20 => make(&|| self.counter.erase(&key)).map(|()| _ = plain.counter.remove(&key)),
            21..23 => {
                make(&|| self.array.set(key, &number.into())).map(|()| plain.array[key] = number.into())
            }
            23..25 => make(&|| self.bag.insert(&text)).map(|()| plain.bag.push(text)),
            _ if own && number < 64 => self.compare_keys(plain, &[key]),
            _ => Ok(()),
        }
    }

    fn compare_keys(&self, plain: &Plain, keys: &[usize]) -> Result<()> {
        let names = Vec::from_iter(keys.iter().map(|&key| name(key)));
        assert_eq!(
            self.map.get_all(&names)?,
            Vec::from_iter(names.iter().map(|it| plain.map.get(it).cloned()))
        );
        assert_eq!(self.set.get_all(&names)?, Vec::from_iter(names.iter().map(|it| plain.set.contains(it))));
        let mut elements = vec![0; keys.len()];
        self.array.get_into(keys, &mut elements)?;
        assert_eq!(elements, Vec::from_iter(keys.iter().map(|&key| plain.array[key])));
        let mut order = Vec::new();
        let mut lists = self.multimap.lookups(|key, list| {
            assert_eq!(list, plain.multimap.get(&key).cloned().unwrap_or_default());
            order.push(key);
            Ok(())
        });
        keys.iter().try_for_each(|key| lists.ask(key, *key)).and_then(|()| lists.finish())?;
        assert_eq!(order, keys);
        assert_eq!(self.counter.get(&keys[0])?, plain.counter.get(&keys[0]).copied().unwrap_or(0));
        Ok(())
    }

    fn compare_whole(&self, net: &Network, plain: &Plain) -> Result<()> {
        let map =
            everywhere(net, |own| self.map.for_each(|key, value| push(own, (key.clone(), value.clone()))))?;
        assert_eq!(map, Vec::from_iter(plain.map.clone()));
        let lists =
            everywhere(net, |own| self.multimap.for_each(|&key, list| push(own, (key, list.to_vec()))))?;
        assert_eq!(lists, Vec::from_iter(plain.multimap.clone()));
        assert_eq!(
            everywhere(net, |own| self.set.for_each(|key| push(own, key.clone())))?,
            Vec::from_iter(plain.set.clone())
        );
        let counts = everywhere(net, |own| self.counter.for_each(|&key, count| push(own, (key, count))))?;
        assert_eq!(counts, Vec::from_iter(plain.counter.clone()));
        let elements =
            everywhere(net, |own| self.array.for_each(|index, &element| push(own, (index, element))))?;
        assert_eq!(elements, Vec::from_iter(plain.array.iter().copied().enumerate()));
        assert_eq!(
            everywhere(net, |own| self.bag.for_each(|text| push(own, text.to_owned())))?,
            sorted(plain.bag.clone())
        );

        let roots = everywhere(net, |own| self.sets.for_each(|&member, &root| push(own, (member, root))))?;
        let mut least = BTreeMap::new();
        let labels = roots.iter().map(|&(member, root)| (member, *least.entry(root).or_insert(member)));
        assert_eq!(Vec::from_iter(labels), Vec::from_iter(plain.labels.clone()));
        assert_eq!(self.sets.sizes()?.len()?, least.len() as u64);

        let lens = [
            self.map.len()?,
            self.multimap.len()?,
            self.set.len()?,
            self.counter.len()?,
            self.bag.len()?,
            self.sets.len()?,
        ];
        let values = plain.multimap.values().map(Vec::len).sum();
        let expected = [map.len(), values, plain.set.len(), counts.len(), plain.bag.len(), roots.len()];
        assert_eq!(lens, expected.map(|len| len as u64));
        let top = sorted(counts.iter().map(|&(key, count)| (!count, key)).collect()).into_iter().take(5);
        assert_eq!(self.counter.top(5)?, Vec::from_iter(top.map(|(count, key)| (key, !count))));
        Ok(())
    }

    fn thin_out(&self, plain: &mut Plain) -> Result<()> {
        let grow = |key: &String, value: &mut Vec<u8>| {
            value.push(1);
            !key.len().is_multiple_of(3)
        };
        self.map.retain(|key, value| Ok(grow(key, value))).map(|()| plain.map.retain(grow))?;
        self.counter
            .retain(|_, count| Ok(count % 2 == 1))
            .map(|()| plain.counter.retain(|_, count| *count % 2 == 1))?;
        self.bag.retain(|text| Ok(text.len() < 9)).map(|()| plain.bag.retain(|text| text.len() < 9))?;
        self.multimap.for_each_mut(|_, list| {
            list.pop();
            Ok(())
        })?;
        plain.multimap.retain(|_, list| list.pop().is_some() && !list.is_empty());
        self.set.clear().map(|()| plain.set.clear())
    }
}

impl Plain {
    fn ripple(&mut self, index: usize, height: u8) {
        self.array[index] += u64::from(height);
        *self.counter.entry(index).or_default() += 1;
        let (Some(less), other) = (height.checked_sub(1), next(index, self.array.len())) else { return };
        let [one, two] = [index, other].map(|member| *self.labels.entry(member).or_insert(member));
        if one != two {
            self.labels
                .values_mut()
                .filter(|label| **label == one.max(two))
                .for_each(|label| *label = one.min(two));
        }
        self.ripple(other, less);
    }
}

fn push<T>(own: &mut Vec<T>, entry: T) -> Result<()> {
    own.push(entry);
    Ok(())
}

/// What `visit` finds on all ranks, in order.
pub(crate) fn everywhere<T: Record + Ord>(
    net: &Network,
    visit: impl FnOnce(&mut Vec<T>) -> Result<()>,
) -> Result<Vec<T>> {
    let mut own = Vec::new();
    visit(&mut own)?;
    Ok(sorted(net.allgather(own)?.into_iter().flatten().collect()))
}

fn program(net: &Network, seed: u64, most_calls: usize) -> Result<()> {
    let random = &mut Rng::with_seed(seed);
    let len = [1, 5, 60, 3000][random.usize(..4)];
    let (spread, plain) =
        (Spread::open(net, len, random.bool())?, &mut Plain { array: vec![0; len], ..Plain::default() });
    let is_own = |rank: usize| rank % net.ranks() == net.rank().index();
    for phase in 0..random.usize(1..5) {
        for _ in 0..random.usize(..most_calls) {
            let key = random.usize(..len);
            spread.ordered(plain, random, key, is_own(key / 2 + phase))?;
        }
        net.quiet()?;
        for _ in 0..random.usize(..most_calls / 20) {
            let (index, height) = (random.usize(..len), random.u8(..9));
            plain.ripple(index, height);
            if is_own(random.usize(..12)) {
                spread.ripple.update(index, &height)?;
            }
        }
        net.quiet()?;
        let keys = Vec::from_iter((0..random.usize(1..most_calls / 4)).map(|_| random.usize(..len)));
        spread.compare_keys(plain, &keys)?;
        let root = spread.sets.find(&keys[0])?;
        assert_eq!(root.map(|root| plain.labels[&root]), plain.labels.get(&keys[0]).copied());
        match random.u8(..3) {
            0 => spread.thin_out(plain)?,
            1 => spread.compare_whole(net, plain)?,
            _ => net.quiet()?,
        }
    }
    spread.compare_whole(net, plain)
}

#[test]
fn containers_agree_with_std_on_every_transport() {
    on_every_transport(|lab| lab.run(3, |net| program(net, 3, 2000)));
}

#[test]
fn containers_agree_with_std_in_random_programs() {
    for seed in seeds(40) {
        let budgets = [smallest().relay_above(3), smallest().buffer_size(4096), Settings::new()];
        let settings = budgets[seed as usize % 3].clone().ranks(1 + seed as usize / 3 % 5);
        let calls = if seed % 8 == 0 { 8000 } else { 200 };
        Simulation::new(settings)
            .ranks_per_host(2)
            .check(seed..seed + 1, |net| program(net, seed, calls))
            .unwrap();
    }
}
