//! One rank's run, from the handshake to the verdict.

use std::rc::Rc;
use std::sync::OnceLock;
use std::thread;

use super::{JobError, catch_panic};
use crate::engine::Engine;
use crate::error::error;
use crate::transport::Transport;
use crate::{Network, Rank, Result, Settings};

/// As much as a main thread has, since the same program runs on one under MPI.
const STACK_SIZE: usize = 8 << 20;

/// How a rank takes part in its job.
#[derive(Clone, Default)]
pub(crate) struct Part {
    /// Whether it prints the report, and may end the process.
    pub(crate) owns_process: bool,
    /// A hash of the program's file, or 0 if builds are not compared.
    pub(crate) build: u64,
    /// The simulator's seed and ranks, for the report.
    pub(crate) replay: Option<(u64, usize)>,
}

impl Part {
    pub(crate) fn embedded() -> Self {
        Self::default()
    }

    /// Runs one rank. Bad settings are a failure like any other, so that they are reported once.
    pub(crate) fn play<T>(
        &self,
        transport: Box<dyn Transport>,
        settings: Result<Settings>,
        program: impl FnOnce(&Network) -> Result<T>,
    ) -> Result<T, JobError> {
        let valid = settings.as_ref().cloned().unwrap_or_default();
        let net = Network { engine: Rc::new(Engine::new(transport, valid, self.build)) };
        let engine = &net.engine;
        let mut value = None;
        let result = settings.and_then(|_| engine.shake_hands()).and_then(|()| {
            value = Some(catch_panic(|| program(&net))??);
            Ok(())
        });
        let verdict = engine.conclude(result, self.owns_process);
        let transport = &mut engine.links.borrow_mut().transport;
        let failures = match verdict {
            Ok(failures) => failures,
            Err(known) => {
                let error = JobError::new(known, self.replay);
                if self.owns_process {
                    error.print_once();
                    transport.abort();
                }
                return Err(error);
            }
        };
        let mut error = JobError::new(failures, self.replay);
        // Before the transport closes, because a launcher kills all ranks once one has exited.
        if self.owns_process && !error.failures().is_empty() {
            error = error.printed_if(engine.here == Rank::ROOT);
        }
        let closed = transport.close();
        match value.filter(|_| error.failures().is_empty()) {
            Some(value) => Ok(closed.map(|()| value)?),
            None => Err(error),
        }
    }
}

/// Runs a rank on a thread for each transport.
pub(crate) fn on_threads<T: Send>(
    transports: Vec<impl Transport + Send + 'static>,
    part: &Part,
    settings: &Settings,
    program: &(impl Fn(&Network) -> Result<T> + Sync),
) -> Result<Vec<T>, JobError> {
    // No rank starts unless all can, or it would wait for the missing one for ever.
    let all_exist = OnceLock::<bool>::new();
    thread::scope(|scope| {
        let spawn = |(rank, transport)| {
            let all_exist = &all_exist;
            let play = move || {
                all_exist.wait().then(|| part.play(Box::new(transport), Ok(settings.clone()), program))
            };
            thread::Builder::new()
                .name(format!("rank {rank}"))
                .stack_size(STACK_SIZE)
                .spawn_scoped(scope, play)
        };
        let threads: std::io::Result<Vec<_>> = transports.into_iter().enumerate().map(spawn).collect();
        all_exist.get_or_init(|| threads.is_ok());
        let threads = threads.map_err(|cause| {
            error!(Settings, "cannot start a thread for each rank: {cause}; lower RANKFLOW_RANKS")
        })?;
        let join = |thread: thread::ScopedJoinHandle<'_, _>| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        threads.into_iter().filter_map(join).collect()
    })
}
