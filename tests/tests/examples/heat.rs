//! `heat`, against the same stencil in one loop.

use rankflow_tests::{Launch, example};

use crate::{assert_fails, output};

fn serial(width: usize, height: usize, tolerance: f64) -> String {
    let (mut plate, mut steps, mut residual) = (vec![0.0; width * height], 0, f64::INFINITY);
    while residual >= tolerance {
        let at = |x: usize, y: usize| match (x, y) {
            (_, 0) => 100.0,
            (0, _) => 50.0,
            _ if x > width || y > height => 0.0,
            _ => plate[(y - 1) * width + x - 1],
        };
        let cells = (1..=height).flat_map(|y| (1..=width).map(move |x| (x, y)));
        let next: Vec<f64> =
            cells.map(|(x, y)| (at(x, y - 1) + at(x, y + 1) + at(x - 1, y) + at(x + 1, y)) / 4.0).collect();
        residual = next.iter().zip(&plate).map(|(new, old)| (new - old).abs()).fold(0.0, f64::max);
        (plate, steps) = (next, steps + 1);
    }
    let mean = plate.iter().sum::<f64>() / plate.len() as f64;
    let line = |row: &[f64]| row.iter().map(f64::to_string).collect::<Vec<_>>().join(" ") + "\n";
    let rows: String = plate.chunks(width).map(line).collect();
    format!("{steps} steps, residual {residual}, mean temperature {mean}\n{rows}")
}

#[test]
fn every_cell_has_the_bits_of_a_serial_run_on_any_grid() {
    let expected = serial(23, 17, 0.2);
    for launch in [
        Launch::Threads(1),
        Launch::Threads(2),
        Launch::Threads(9),
        Launch::Sim(12),
        Launch::Mpi(4),
        Launch::Mpi(6),
    ] {
        let printed =
            output(launch, "heat", &["--width", "23", "--height", "17", "--tolerance", "0.2", "--cells"]);
        assert_eq!(printed, expected, "{launch:?}");
    }
}

#[test]
fn a_plate_with_fewer_rows_than_ranks_is_refused() {
    let run = Launch::Threads(3).command(example("heat")).args(["--height", "2"]).output().unwrap();
    assert_fails(&run, "2 cells are too few to share among 3 ranks");
}
