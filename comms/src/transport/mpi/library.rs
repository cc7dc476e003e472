//! Starting MPI, and seeing that a thread may call it.
#![allow(unsafe_code, reason = "this is the MPI binding")]

use std::marker::PhantomData;
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use super::abi::{AnyApi, Api, Handle, call, output, with_api};
use super::comm::Comm;
use super::lifeline;
use super::links::{Connected, MpiTransport};
use super::load::{Clues, find, load};
use crate::error::error;
use crate::{Result, Settings};

/// The thread of each job that uses MPI. The lock is held while MPI starts and ends.
static USERS: Mutex<Vec<ThreadId>> = Mutex::new(Vec::new());

fn users() -> MutexGuard<'static, Vec<ThreadId>> {
    USERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Proof that MPI is initialized, and that this thread may call it. Dropping it finalizes nothing,
/// since on an error path that would wait for the other ranks for ever.
pub(crate) struct Library {
    api: &'static AnyApi,
    is_ours: bool,
    on_one_thread: PhantomData<*const ()>,
}

impl Library {
    /// For a job on the world. It initializes MPI, unless the host program has.
    pub(crate) fn start(clues: impl FnOnce() -> Clues) -> Result<Self> {
        Self::enter(load(|| find(&clues()))?, true)
    }

    fn enter(any: &'static AnyApi, takes_world: bool) -> Result<Self> {
        let mut users = users();
        let is_ours = with_api!(any, |api| admit(api, &users, takes_world))?;
        users.push(thread::current().id());
        Ok(Self { api: any, is_ours, on_one_thread: PhantomData })
    }

    /// This process's rank in the world, and how many that has.
    pub(crate) fn place(&self) -> Result<(usize, usize)> {
        with_api!(self.api, |api| Ok((Comm::world(api).rank()?, Comm::world(api).size()?)))
    }

    /// The library's name and version.
    pub(crate) fn name(&self) -> String {
        with_api!(self.api, |api| api.name())
    }

    /// Collective over the world.
    pub(crate) fn connect(&self, settings: Result<Settings>, owns_process: bool) -> Result<Connected> {
        with_api!(self.api, |api| MpiTransport::on(&Comm::world(api), settings, owns_process))
    }

    /// Collective over the world. Its first `ranks` ranks call `job`, while the others sleep.
    pub(crate) fn on_first<T>(
        &self,
        ranks: usize,
        settings: Result<Settings>,
        job: impl FnOnce(Result<Connected>) -> T,
    ) -> Result<Option<T>> {
        with_api!(self.api, |api| {
            let world = Comm::world(api).duplicate()?;
            let is_in = world.rank()? < ranks;
            let side = world.split(is_in)?;
            let result = is_in.then(|| job(MpiTransport::on(&side, settings, false)));
            world.sleep_until_all_have_come(lifeline::check)?;
            side.free().and_then(|()| world.free()).map(|()| result)
        })
    }

    /// Collective over a communicator of the host program's.
    #[cfg(feature = "mpi")]
    pub(crate) fn join(
        communicator: &impl mpi::traits::Communicator,
        settings: Result<Settings>,
    ) -> Result<(Self, Connected)> {
        let (library, raw) = (Self::enter(load(super::load::in_process)?, false)?, communicator.as_raw());
        let connected = with_api!(library.api, |api| {
            if size_of_val(&raw) != size_of_val(&api.constants.world) {
                return Err(error!(Usage, "this process has two MPI libraries; unset RANKFLOW_MPI_LIBRARY"));
            }
            // SAFETY: it is a live handle of the one library, in the `mpi` crate's wrapping.
            MpiTransport::on(&unsafe { Comm::borrowed(api, std::mem::transmute_copy(&raw)) }, settings, false)
        });
        Ok((library, connected?))
    }

    /// Finalizes MPI if [`start`](Self::start) initialized it.
    pub(crate) fn finish(self) {
        if self.is_ours && lifeline::check().is_ok() {
            let _users = users();
            // SAFETY: it was initialized on this thread, at a level that lets no other use it.
            with_api!(self.api, |api| unsafe { (api.MPI_Finalize)() });
        }
    }
}

/// Checks that this thread may join the `users`, and says whether it had to initialize MPI.
fn admit<H: Handle>(api: &Api<H>, users: &[ThreadId], takes_world: bool) -> Result<bool> {
    let [funneled, serialized, multiple] = api.constants.levels;
    // SAFETY: any thread may make these two queries at any time.
    let (is_finalized, is_ours) = unsafe {
        (
            output(|flag| call!(api, MPI_Finalized(flag)))? != 0,
            output(|flag| call!(api, MPI_Initialized(flag)))? == 0,
        )
    };
    if is_finalized {
        return Err(error!(
            Usage,
            "MPI has been finalized; to run several jobs, keep an `MpiWorld` meanwhile"
        ));
    }
    if is_ours && !takes_world {
        return Err(error!(Usage, "MPI is not initialized; call `mpi::initialize` before `try_run_on`"));
    }
    // SAFETY: the lock lets one thread initialize MPI, and then any may make these queries.
    let (level, is_main) = unsafe {
        if is_ours {
            call!(api, MPI_Init_thread(ptr::null_mut(), ptr::null_mut(), funneled, &mut 0))?;
        }
        (
            output(|level| call!(api, MPI_Query_thread(level)))?,
            output(|flag| call!(api, MPI_Is_thread_main(flag)))? != 0,
        )
    };
    if !is_main && level < serialized {
        return Err(error!(
            Usage,
            "at MPI's thread level, only the thread that initialized it may call it; run the job on that \
             thread, or initialize MPI with `Threading::Serialized`"
        ));
    }
    if users.iter().any(|&user| user != thread::current().id()) && (takes_world || level < multiple) {
        return Err(error!(
            Usage,
            "another thread is running a job on MPI; run one job at a time, or initialize MPI with \
             `Threading::Multiple` and give each job a communicator of its own"
        ));
    }
    Ok(is_ours)
}

impl Drop for Library {
    fn drop(&mut self) {
        let (mut users, own) = (users(), thread::current().id());
        if let Some(place) = users.iter().position(|&user| user == own) {
            users.swap_remove(place);
        }
    }
}
