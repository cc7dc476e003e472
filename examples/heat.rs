//! Heat spreading over a plate: a stencil on a 2-D grid of ranks, with a group for each row and column.

use std::io::Write;
use std::ops::Range;
use std::process::ExitCode;

use rankflow::{Channel, Error, Group, Rank, Result, combine};

/// Finds the steady temperatures of a plate whose top edge is held at 100, its left edge at 50 and
/// its other edges at 0.
#[derive(clap::Parser)]
struct Args {
    /// How many cells across
    #[arg(long, default_value_t = 256)]
    width: usize,
    /// How many cells down
    #[arg(long, default_value_t = 256)]
    height: usize,
    /// Stop after this many steps
    #[arg(long, default_value_t = 10_000)]
    steps: u64,
    /// Stop when no cell changes by this much in a step
    #[arg(long, default_value_t = 0.01)]
    tolerance: f64,
    /// Print the temperature of every cell too, a line for each row
    #[arg(long)]
    cells: bool,
}

const TOP: f64 = 100.0;
const LEFT: f64 = 50.0;

/// The ranks that share one of the plate's dimensions.
struct Axis {
    group: Group,
    halos: Channel<Vec<f64>>,
    /// This rank's cells along it.
    own: Range<usize>,
    before: Option<Rank>,
    after: Option<Rank>,
}

impl Axis {
    fn new(group: Group, cells: usize) -> Result<Self> {
        let (here, ranks) = (group.rank().index(), group.ranks());
        if cells < ranks {
            return Err(Error::msg(format!("{cells} cells are too few to share among {ranks} ranks")));
        }
        Ok(Self {
            halos: Channel::open(&group)?,
            own: cells * here / ranks..cells * (here + 1) / ranks,
            before: here.checked_sub(1).map(Rank::new),
            after: (here + 1 < ranks).then(|| Rank::new(here + 1)),
            group,
        })
    }

    /// The two neighbours, each with the line of cells that it needs and the line that it fills.
    fn sides(&self) -> impl Iterator<Item = (Rank, usize, usize)> {
        let last = self.own.len();
        [self.before.map(|rank| (rank, 1, 0)), self.after.map(|rank| (rank, last, last + 1))]
            .into_iter()
            .flatten()
    }
}

/// Rows of cells, with a border of one cell that holds a neighbour's cells or the plate's edge.
type Tile = Vec<Vec<f64>>;

fn exchange_halos(tile: &mut Tile, across: &Axis, down: &Axis, column: &mut Vec<f64>) -> Result<()> {
    for (rank, edge, _) in down.sides() {
        down.halos.send(rank, &tile[edge])?;
    }
    for (rank, edge, _) in across.sides() {
        column.clear();
        column.extend(tile.iter().map(|row| row[edge]));
        across.halos.send(rank, column)?;
    }
    for (rank, _, border) in down.sides() {
        down.halos.recv_into(rank, &mut tile[border][..])?;
    }
    for (rank, _, border) in across.sides() {
        across
            .halos
            .recv_with(rank, |cells| tile.iter_mut().zip(cells).for_each(|(row, cell)| row[border] = cell))?;
    }
    Ok(())
}

/// Makes each cell of `next` the mean of its neighbours in `tile`, and returns the largest change.
fn relax(tile: &Tile, next: &mut Tile) -> f64 {
    let mut residual = 0.0_f64;
    for ([above, row, below], next) in tile.array_windows().zip(&mut next[1..]) {
        let neighbours = row.array_windows().zip(&above[1..]).zip(&below[1..]);
        for (cell, (([left, old, right], above), below)) in next[1..].iter_mut().zip(neighbours) {
            *cell = (above + below + left + right) / 4.0;
            residual = residual.max((*cell - old).abs());
        }
    }
    residual
}

/// The whole plate, on rank 0. Each row of ranks joins its tiles, and the first column stacks those.
fn collect(tile: &Tile, across: &Axis, down: &Axis) -> Result<Option<Tile>> {
    let inside: Tile =
        tile[1..=down.own.len()].iter().map(|row| row[1..=across.own.len()].to_vec()).collect();
    let Some(tiles) = across.group.gather(Rank::ROOT, inside)? else { return Ok(None) };
    let band: Tile =
        (0..down.own.len()).map(|y| tiles.iter().flat_map(|tile| &tile[y]).copied().collect()).collect();
    Ok(down.group.gather(Rank::ROOT, band)?.map(|bands| bands.concat()))
}

fn main() -> ExitCode {
    rankflow_examples::run(|net, args: Args| {
        let ranks = net.ranks();
        let columns = (1..=ranks.isqrt()).rfind(|columns| ranks % columns == 0).unwrap_or(1);
        let across = Axis::new(net.split(|rank| rank.index() / columns)?, args.width)?;
        let down = Axis::new(net.split(|rank| rank.index() % columns)?, args.height)?;

        let mut tile = vec![vec![0.0; across.own.len() + 2]; down.own.len() + 2];
        tile.iter_mut().for_each(|row| row[0] = LEFT);
        tile[0].fill(TOP);
        let (mut next, mut column) = (tile.clone(), Vec::new());

        let (mut steps, mut residual) = (0, f64::INFINITY);
        while steps < args.steps && residual >= args.tolerance {
            exchange_halos(&mut tile, &across, &down, &mut column)?;
            residual = net.allreduce(relax(&tile, &mut next), combine::max)?;
            std::mem::swap(&mut tile, &mut next);
            steps += 1;
        }

        let Some(plate) = collect(&tile, &across, &down)? else { return Ok(()) };
        let mean = plate.iter().flatten().sum::<f64>() / (args.width * args.height) as f64;
        let mut out = std::io::BufWriter::new(std::io::stdout().lock());
        writeln!(out, "{steps} steps, residual {residual}, mean temperature {mean}")?;
        for row in plate.iter().filter(|_| args.cells) {
            writeln!(out, "{}", row.iter().map(f64::to_string).collect::<Vec<_>>().join(" "))?;
        }
        Ok(out.flush()?)
    })
}
