//! Timing messages between two ranks.

use std::fmt;
use std::time::Duration;

use crate::channel::Channel;
use crate::{Network, Rank, Result};

/// For how long each size goes to and fro, and how often at most.
const TRIAL: Duration = Duration::from_millis(100);
const MOST_TRIPS: usize = 1000;
const LARGE: usize = 1 << 20;
/// Seconds. A fabric with RDMA takes one to three microseconds, and TCP ten or more.
const SLOW_LATENCY: f64 = 8e-6;

/// The seconds that a message takes one way.
#[derive(Clone, Copy, Debug)]
pub(super) struct Link {
    ranks: [Rank; 2],
    small: f64,
    large: f64,
}

/// Collective. It times all `pairs` at once, so no rank may be in two.
pub(super) fn measure(net: &Network, pairs: &[[Rank; 2]]) -> Result<Vec<Link>> {
    let (channel, mut own) = (Channel::<Vec<u8>>::open(net)?, (0.0, 0.0));
    net.barrier()?;
    for &[asker, answerer] in pairs {
        if net.rank() == asker {
            own = (one_way(net, &channel, answerer, 8)?, one_way(net, &channel, answerer, LARGE)?);
            channel.send(answerer, &[])?;
        } else if net.rank() == answerer {
            let mut message = Vec::new();
            while channel.recv_into(asker, &mut message).map(|_| !message.is_empty())? {
                channel.send(asker, &message)?;
            }
        }
    }
    let times = net.allgather(own)?;
    let link = |pair: &[Rank; 2]| {
        let (small, large) = times[pair[0].index()];
        Link { ranks: pair.map(|rank| net.world_rank(rank)), small, large }
    };
    Ok(pairs.iter().map(link).collect())
}

/// Half of the median round trip.
fn one_way(net: &Network, channel: &Channel<Vec<u8>>, to: Rank, size: usize) -> Result<f64> {
    let (mut message, mut trips, end) = (vec![1; size], Vec::new(), net.now() + TRIAL);
    while trips.len() < 3 || trips.len() < MOST_TRIPS && net.now() < end {
        let start = net.now();
        channel.send(to, &message).and_then(|()| channel.recv_into(to, &mut message))?;
        trips.push(net.now() - start);
    }
    trips.sort_unstable();
    Ok(trips[trips.len() / 2].as_secs_f64() / 2.0)
}

pub(super) fn median(links: &[Link]) -> Option<Link> {
    let mut links = links.to_vec();
    links.sort_by(|a, b| a.large.total_cmp(&b.large));
    links.get(links.len().saturating_sub(1) / 2).copied()
}

/// For links between hosts.
pub(super) fn advice(links: &[Link]) -> Vec<String> {
    let Some(usual) = median(links) else { return Vec::new() };
    let over_tcp = "The latency between hosts is that of TCP. If there is a faster fabric, load an MPI that is built for it.";
    let name = |link: &Link| {
        let [first, second] = link.ranks;
        format!(
            "Ranks {first} and {second} are far slower than the others: {link}. Have their hosts checked."
        )
    };
    let slow = links.iter().filter(|link| link.small > 3.0 * usual.small || link.large > 3.0 * usual.large);
    (usual.small > SLOW_LATENCY).then(|| over_tcp.to_owned()).into_iter().chain(slow.map(name)).collect()
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "latency {:.2} µs, bandwidth {:.2} GB/s", self.small * 1e6, LARGE as f64 / self.large / 1e9)
    }
}
