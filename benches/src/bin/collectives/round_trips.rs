//! A vector goes from rank 0 to rank 1 and back.

use rankflow::{Channel, Network, Rank, Result};

use crate::Workload;

pub(crate) fn run(net: &Network, way: Workload, count: u64, mut words: Vec<u64>) -> Result<u64> {
    let (channel, last, mut checksum) = (Channel::<Vec<u64>>::open(net)?, words.len() - 1, 0_u64);
    let Some(peer) = 1_usize.checked_sub(net.rank().index()).map(Rank::new) else { return Ok(0) };
    for round in 0..count {
        words[last] = round;
        if net.is_root() {
            channel.send(peer, &words)?;
        }
        let answer = |words: &[u64]| {
            if net.is_root() { Ok(words[last]) } else { channel.send(peer, words).map(|()| words[last]) }
        };
        checksum += match way {
            Workload::RoundTripInto => channel.recv_into(peer, &mut words).and_then(|_| answer(&words))?,
            Workload::RoundTripView => channel.recv_with(peer, |words| answer(&words))??,
            _ => answer(&channel.recv(peer)?)?,
        };
    }
    Ok(checksum)
}
