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
        let valid = Settings::or_default(&settings);
        let net = Network { engine: Rc::new(Engine::new(transport, valid, self.build)) };
        let engine = &net.engine;
        let mut value = None;
        let result = settings
            .and_then(|_| prepare_profile(engine))
            .and_then(|()| engine.shake_hands())
            .and_then(|()| {
                value = Some(catch_panic(|| program(&net))??);
                Ok(())
            });
        let (failures, is_verdict) = match engine.conclude(result, self.owns_process) {
            Ok(all) => (all, true),
            Err(known) => (known, false),
        };
        let mut error = (!failures.is_empty()).then(|| JobError::new(failures, self.replay));

        // Before the transport closes, because a launcher kills all ranks once one has exited.
        let is_reporter = if is_verdict { engine.here == Rank::ROOT } else { self.owns_process };
        if is_reporter && let Err(unwritten) = engine.report(error.clone()) {
            error.get_or_insert(unwritten.into());
        }
        if self.owns_process {
            error = error.map(|error| error.printed_if(is_reporter));
        }
        let transport = &mut engine.links.borrow_mut().transport;
        let closed = match (is_verdict, self.owns_process) {
            (true, _) => transport.close(),
            (false, true) => transport.abort(),
            (false, false) => Ok(()),
        };
        match (value, error) {
            (_, Some(error)) => Err(error),
            (Some(value), None) => Ok(closed.map(|()| value)?),
            (None, None) => Err(error!(Transport, "the job ended before this rank did").into()),
        }
    }
}

fn prepare_profile(engine: &Engine) -> Result<()> {
    match (&engine.settings.observer, &engine.settings.profile) {
        (Some(observer), Some(folder)) if engine.here == Rank::ROOT => observer.prepare(folder),
        _ => Ok(()),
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
