//! One rank's run, from the handshake to the verdict.

use std::rc::Rc;
use std::sync::{Arc, OnceLock};
use std::thread;

use crate::engine::Engine;
use crate::error::error;
use crate::statistics::Observer;
use crate::transport::Transport;
use crate::{JobError, Network, Rank, Result, Settings, catch_panic};

/// As much as a main thread has, since the same program runs on one under MPI.
const STACK_SIZE: usize = 8 << 20;

/// How a rank takes part in its job.
#[derive(Clone, Debug, Default)]
pub(crate) struct Conduct {
    pub(crate) observer: Option<Arc<dyn Observer>>,
    /// Whether it prints the report, and may end the process.
    pub(crate) owns_process: bool,
    /// A hash of the program's file, or 0 if builds are not compared.
    pub(crate) build: u64,
    /// The simulator's seed and ranks, for the report.
    pub(crate) replay: Option<(u64, usize)>,
}

impl Conduct {
    /// Runs one rank.
    pub(crate) fn run<T>(
        &self,
        transport: Box<dyn Transport>,
        settings: Result<Settings>,
        program: impl FnOnce(&Network) -> Result<T>,
    ) -> Result<T, JobError> {
        let session = Session::start(self.clone(), transport, settings)?;
        let result = catch_panic(|| program(session.net())).and_then(|result| result);
        session.finish(result)
    }
}

/// One rank's part in a job, for a caller that cannot hand over a closure, such as another language.
#[must_use = "the other ranks wait until it is finished"]
pub struct Session {
    net: Network,
    conduct: Conduct,
}

impl Session {
    /// Bad settings are a failure like any other, so that they are reported once.
    pub(crate) fn start(
        conduct: Conduct,
        transport: Box<dyn Transport>,
        settings: Result<Settings>,
    ) -> Result<Self, JobError> {
        let engine = Engine::new(
            transport,
            Settings::or_default(&settings),
            conduct.build,
            conduct.owns_process,
            conduct.observer.clone(),
        );
        let session = Self { net: Network::of_world(Rc::new(engine)), conduct };
        let engine = &session.net.engine;
        match settings.and_then(|_| engine.prepare_report()).and_then(|()| engine.shake_hands()) {
            Ok(()) => Ok(session),
            Err(error) => session.finish(Err(error)),
        }
    }

    /// The group of all ranks.
    pub fn net(&self) -> &Network {
        &self.net
    }

    /// Takes the result of this rank's program, and waits for that of the job.
    ///
    /// # Errors
    /// If any rank fails. Every rank gets the same error.
    pub fn finish<T>(self, result: Result<T>) -> Result<T, JobError> {
        let (engine, Conduct { owns_process, replay, .. }, mut value) =
            (&self.net.engine, self.conduct, None);
        let (failures, is_verdict) = match engine.conclude(result.map(|own| value = Some(own))) {
            Ok(all) => (all, true),
            Err(known) => (known, false),
        };
        let mut error = (!failures.is_empty()).then(|| JobError::new(failures, replay));

        // Before the transport closes, because a launcher kills all ranks once one has exited.
        let is_reporter = if is_verdict { engine.here == Rank::ROOT } else { owns_process };
        if is_reporter && let Err(unwritten) = engine.report(error.clone()) {
            error.get_or_insert(unwritten.into());
        }
        if owns_process {
            error = error.map(|error| error.printed_if(is_reporter));
        }
        let mut tidying = engine.at_success.take();
        tidying.retain(|_| error.is_none());
        // Last, since what is tidied away is gone if the process is killed before it ends. But a
        // simulated rank runs only until its transport closes.
        if self.net.is_simulated() {
            tidying.drain(..).for_each(|tidy| tidy());
        }
        let transport = &mut engine.links.borrow_mut().transport;
        let closed = match (is_verdict, owns_process) {
            (true, _) => transport.close(),
            (false, true) => transport.abort(),
            (false, false) => Ok(()),
        };
        tidying.into_iter().filter(|_| closed.is_ok()).for_each(|tidy| tidy());
        match (value, error) {
            (_, Some(error)) => Err(error),
            (Some(value), None) => Ok(closed.map(|()| value)?),
            (None, None) => Err(error!(Transport, "the job ended before this rank did").into()),
        }
    }
}

/// Runs a rank on a thread for each transport.
pub(crate) fn on_threads<T: Send>(
    transports: Vec<impl Transport + Send + 'static>,
    conduct: &Conduct,
    settings: &Settings,
    program: &(impl Fn(&Network) -> Result<T> + Sync),
) -> Result<Vec<T>, JobError> {
    // No rank starts unless all can, or it would wait for the missing one for ever.
    let all_exist = OnceLock::<bool>::new();
    thread::scope(|scope| {
        let spawn = |(rank, transport)| {
            let all_exist = &all_exist;
            let play = move || {
                all_exist.wait().then(|| conduct.run(Box::new(transport), Ok(settings.clone()), program))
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
