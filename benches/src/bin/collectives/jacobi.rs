//! Jacobi steps on a few rows for each rank, so that nearly all the time is communication.

use rankflow::channel::wait_all;
use rankflow::pipeline::Pipeline;
use rankflow::{AllReducer, Channel, Network, Rank, Result, allreduce_ranks, barrier, combine};

use crate::Workload;

const ROWS: usize = 8;
const COLUMNS: usize = 32;

type Grid = [[f64; COLUMNS]; ROWS + 2];

/// The sum has a loop of its own, so that the rest is vectorized, as it is in the baseline.
fn relax(grid: &Grid, next: &mut Grid) -> f64 {
    let mut residual = 0.0;
    for row in 1..=ROWS {
        let mut changes = [0.0; COLUMNS - 2];
        for (at, change) in (1..).zip(&mut changes) {
            next[row][at] =
                0.25 * (grid[row - 1][at] + grid[row + 1][at] + grid[row][at - 1] + grid[row][at + 1]);
            *change = (next[row][at] - grid[row][at]).abs();
        }
        residual = changes.iter().fold(residual, |sum, change| sum + change);
    }
    residual
}

pub(crate) fn run(net: &Network, way: Workload, count: u64) -> Result<u64> {
    let (halo, here) = (Channel::<Vec<f64>>::open(net)?, net.rank().index());
    let [up, down] = [here + net.ranks() - 1, here + 1].map(|rank| Rank::new(rank % net.ranks()));
    let mut sum = AllReducer::open(net, net.plan(net.ranks())?, 1, combine::sum)?;
    let (mut grid, mut next) = (&mut [[0.0; COLUMNS]; ROWS + 2], &mut [[0.0; COLUMNS]; ROWS + 2]);
    let mut checksum = 0_u64;
    for step in 0..count {
        grid[1][0] = (1000 + step % 7 + here as u64) as f64;
        let requests = if way == Workload::JacobiRequests {
            Some([halo.start_recv(down)?, halo.start_recv(up)?])
        } else {
            None
        };
        halo.send(up, &grid[1])?;
        halo.send(down, &grid[ROWS])?;
        if let Some(requests) = requests {
            [ROWS + 1, 0]
                .into_iter()
                .zip(wait_all(requests)?)
                .for_each(|(row, (_, cells))| grid[row].copy_from_slice(&cells));
        } else {
            grid[ROWS + 1].copy_from_slice(&halo.recv(down)?);
            grid[0].copy_from_slice(&halo.recv(up)?);
        }
        let mut residual = relax(grid, next);
        match way {
            Workload::JacobiAllreducer => sum.reduce(&[[residual]], std::slice::from_mut(&mut residual))?,
            Workload::JacobiBarrier => barrier(net)?,
            Workload::JacobiCount => {
                let cells = |_| next[1..=ROWS].as_flattened().iter().zip(grid[1..=ROWS].as_flattened());
                checksum += Pipeline::new(net)
                    .generate(cells)
                    .filter(|(new, old)| (*new - *old).abs() > 0.01)
                    .count()
                    .run()?;
            }
            _ => residual = allreduce_ranks(net, residual, combine::sum)?,
        }
        checksum += (1000.0 * residual) as u64;
        std::mem::swap(&mut grid, &mut next);
    }
    Ok(checksum)
}
