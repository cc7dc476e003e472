//! Receiving messages that have spilled, beside reading the same bytes from a file. Only that is timed.

use std::io::{BufReader, BufWriter, Read, Seek, Write};

use rankflow::{Channel, Network, Rank, Result};
use rankflow_bench::measure;

use crate::Workload;

pub(crate) fn run(net: &Network, way: Workload, count: u64, mut words: Vec<u64>) -> Result<()> {
    let (channel, reader) = (Channel::<Vec<u64>>::open(net)?, Rank::new(net.ranks() - 1));
    let own = 0..if net.rank() == reader { count } else { 0 };
    if way == Workload::Backlog {
        for number in 0..if net.is_root() { count } else { 0 } {
            words[0] = number;
            channel.send(reader, &words)?;
        }
        return measure(net, &way, count, || {
            own.map(|_| channel.recv_into(Rank::ROOT, &mut words).map(|_| words[0])).sum()
        });
    }
    let mut file = BufWriter::with_capacity(1 << 18, tempfile::tempfile_in("/var/tmp")?);
    for number in own.clone() {
        words[0] = number;
        file.write_all(bytemuck::cast_slice(&words))?;
    }
    file.rewind()?;
    let mut file = BufReader::with_capacity(1 << 18, file.get_ref());
    let read = |_| Ok(file.read_exact(bytemuck::cast_slice_mut(&mut words)).map(|()| words[0])?);
    measure(net, &way, count, || own.map(read).sum())
}
