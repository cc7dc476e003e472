//! A race that ordinary runs nearly always miss, and how the simulator finds it.
//!
//! Rank 1 sends rank 0 the header of a report, and then asks rank 2 to send the body. The header
//! has such a head start that rank 0 gets away with taking "the first message" for it.

use std::process::ExitCode;

use clap::Parser;
use rankflow::sim::Simulation;
use rankflow::{Channel, Error, Network, Rank, Result, Settings};

/// Looks for a wildcard-receive bug under many seeds, and prints the seed that shows it.
#[derive(Parser)]
struct Args {
    /// Run the program once, as it would run in production
    #[arg(long)]
    once: bool,
}

fn report(net: &Network) -> Result<()> {
    let [collector, author, helper] = [0, 1, 2].map(Rank::new);
    let channel = Channel::<String>::open(net)?;
    if net.rank() == author {
        channel.send(collector, "header")?;
        channel.send(helper, "your turn")?;
    } else if net.rank() == helper {
        channel.recv(author)?;
        channel.send(collector, "body")?;
    } else if net.rank() == collector {
        // The bug: this should be `channel.recv(author)`.
        let (from, header) = channel.recv_any()?;
        if header != "header" {
            return Err(Error::msg(format!("expected the header, but rank {from} sent the {header}")));
        }
        channel.recv_any()?;
    }
    Ok(())
}

fn main() -> ExitCode {
    let settings = Settings::new().ranks(3);
    if Args::parse().once {
        return rankflow::run_with(settings, report);
    }
    match Simulation::new(settings).check(0..1000, report) {
        Ok(()) => {
            println!("no seed shows the race");
            ExitCode::FAILURE
        }
        Err(race) => {
            println!("found it: {race}");
            ExitCode::SUCCESS
        }
    }
}
