use rankflow::cluster::Cluster;
use rankflow::{Network, Result};
use rankflow_tests::on_every_transport;

const INFINITY: f64 = f64::INFINITY;

/// R's formula, on sorted numbers.
fn by_sorting(sorted: &[f64], probability: f64) -> f64 {
    let place = (sorted.len() - 1) as f64 * probability;
    let (low, high) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
    if low == high { low } else { (1.0 - place.fract()) * low + place.fract() * high }
}

fn quantiles_are_exact(net: &Network) -> Result<()> {
    let calls = std::cell::Cell::new(0);
    let mut cluster = Cluster::with_state(net, Vec::new())?;
    let load = cluster.command(|kept, part: Vec<f64>| Ok(std::mem::replace(kept, part).len()));
    let numbers = cluster.numbers(|kept| {
        calls.update(|calls| calls + 1);
        kept
    });
    let Some(mut root) = cluster.listen()? else { return Ok(()) };

    let known: [(&[f64], &[f64], &[f64]); 6] = [
        (&[7.0], &[0.0, 0.3, 1.0], &[7.0; 3]),
        (&[4.0, 1.0, 3.0, 2.0], &[1.0, 0.25, 0.5, 0.0], &[4.0, 1.75, 2.5, 1.0]),
        (
            &[INFINITY, 1.0, -INFINITY],
            &[0.0, 0.25, 0.5, 0.75, 1.0],
            &[-INFINITY, -INFINITY, 1.0, INFINITY, INFINITY],
        ),
        (&[f64::MAX, f64::MIN], &[0.5], &[0.0]),
        (&[0.0, -0.0, 5e-324], &[0.25, 1.0], &[0.0, 5e-324]),
        (&[1.0], &[], &[]),
    ];
    for (data, probabilities, expected) in known {
        root.scatter(load, data)?;
        assert_eq!(root.quantiles(numbers, probabilities)?, expected);
    }

    for (data, probability, problem) in [
        (&[][..], 0.5, "no rank holds a number"),
        (&[1.0, 2.0, 3.0, f64::NAN], 0.5, &format!("rank {} holds a NaN", net.ranks() - 1)),
        (&[1.0], 1.5, "from 0 to 1, not 1.5"),
        (&[1.0], -0.1, "from 0 to 1, not -0.1"),
        (&[1.0], f64::NAN, "from 0 to 1, not NaN"),
    ] {
        root.scatter(load, data)?;
        assert!(root.quantile(numbers, probability).unwrap_err().to_string().contains(problem));
    }

    let mut random = fastrand::Rng::with_seed(net.ranks() as u64);
    for (count, distinct, wanted, most_rounds) in [(3, 100, 4, 8), (500, 5, 4, 8), (2000, 1 << 40, 300, 16)] {
        let mut data: Vec<_> = (0..count).map(|_| random.i64(-distinct..distinct) as f64 / 7.0).collect();
        let probabilities: Vec<_> = (0..wanted).map(|_| random.f64()).collect();
        root.scatter(load, &data)?;
        data.sort_by(f64::total_cmp);
        calls.set(0);
        for (found, &probability) in root.quantiles(numbers, &probabilities)?.iter().zip(&probabilities) {
            assert!((found - by_sorting(&data, probability)).abs() <= 1e-15 * distinct as f64);
        }
        assert!(calls.get() <= most_rounds);
    }
    Ok(())
}

#[test]
fn quantiles_equal_those_of_the_sorted_numbers() {
    on_every_transport(|lab| [1, 4].into_iter().for_each(|ranks| lab.run(ranks, quantiles_are_exact)));
}
