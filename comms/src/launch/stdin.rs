//! Stdin under a launcher that cannot wait for its reader: Hydra aborts, and Open MPI 5 before
//! 5.0.10 repeats data. A thread takes it as fast as it comes, and hands it on through a new pipe.

use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::sync::Once;

use rustix::event::{PollFd, PollFlags, poll};

use crate::{Budget, Result, Settings, SpillQueue};

/// The most that the system lets anyone's pipe hold.
const PIPE_SIZE: usize = 1 << 20;
/// The queue's budget. It spills the rest.
const MEMORY: usize = 8 << 20;

/// Puts a queue in front of this process's stdin, once.
pub(super) fn queue(settings: Settings) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        if let Err(cause) = start(settings.memory(MEMORY)) {
            log::warn!("stdin must be read as fast as it comes: {cause}");
        }
    });
}

fn start(settings: Settings) -> io::Result<()> {
    let source = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    if !source.metadata()?.file_type().is_fifo() {
        return Ok(());
    }
    // A small pipe only gives the thread less time.
    let _ = rustix::pipe::fcntl_setpipe_size(&source, PIPE_SIZE);
    let (reader, sink) = io::pipe()?;
    rustix::io::ioctl_fionbio(&sink, true)?;
    std::thread::Builder::new().name("stdin".into()).spawn(move || {
        if let Err(error) = pass_on(&source, &sink, &Budget::new(&settings)) {
            // To close the pipe would make a part of the input look like all of it.
            eprintln!("error: cannot hold stdin until it is read: {error}");
            std::process::exit(1);
        }
    })?;
    Ok(rustix::stdio::dup2_stdin(&reader)?)
}

fn pass_on(mut source: &File, mut sink: &PipeWriter, budget: &Budget) -> Result<()> {
    let (mut queue, mut block, mut is_open) = (SpillQueue::new(budget), vec![0; PIPE_SIZE], true);
    while is_open || !queue.is_empty() {
        let mut ends = Vec::from_iter(is_open.then(|| PollFd::new(&source, PollFlags::IN)));
        ends.extend((!queue.is_empty()).then(|| PollFd::new(&sink, PollFlags::OUT)));
        rustix::io::retry_on_intr(|| poll(&mut ends, None)).map_err(io::Error::from)?;
        if is_open && !ends[0].revents().is_empty() {
            let length = source.read(&mut block)?;
            is_open = length > 0;
            queue.push_bytes(&block[..length])?;
            continue;
        }
        match sink.write(queue.front()?) {
            Ok(length) => queue.consume(length)?,
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {}
            // The program has closed its stdin.
            Err(_) => break,
        }
    }
    Ok(())
}
