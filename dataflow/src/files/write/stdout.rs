//! Printing the tasks' drafts, in their order, from the first rank.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use bytes::Bytes;

use super::part::TaskOutput;
use crate::files::block_size;
use crate::{Channel, Network, Rank, Result, Tasks};

pub(super) fn print_file(net: &Network, path: &Path) -> Result<()> {
    let mut file = File::open(path)?;
    while io::copy(&mut Read::by_ref(&mut file).take(16 << 20), &mut io::stdout())? > 0 {
        net.progress()?;
    }
    Ok(io::stdout().flush()?)
}

/// Every rank calls it, with its own `parts` in their order.
#[track_caller]
pub(super) fn print(net: &Network, tasks: &Tasks, parts: Vec<TaskOutput>) -> Result<()> {
    let (channel, mut parts) = (Channel::<Bytes>::open_named(net, "stdout")?, parts.into_iter());
    let mut block = vec![0; block_size(net)];
    for task in tasks.iter() {
        if let Some(mut part) = tasks.is_local(task).then(|| parts.next()).flatten() {
            part.draft.file.rewind()?;
            loop {
                let size = part.draft.file.read(&mut block)?;
                if net.is_root() {
                    io::stdout().write_all(&block[..size])?;
                    net.progress()?;
                } else {
                    // It waits for its turn, so that the first rank holds only a block of each.
                    channel.send_sync(Rank::ROOT, &block[..size])?;
                }
                if size == 0 {
                    break;
                }
            }
        } else if net.is_root() {
            let next = || channel.recv(tasks.rank_of(task));
            while let Some(block) = Some(next()?).filter(|block| !block.is_empty()) {
                io::stdout().write_all(&block)?;
            }
        }
    }
    io::stdout().flush()?;
    net.barrier()
}
