//! Starting MPI, and seeing that a thread may call it.
#![allow(unsafe_code, reason = "this is the MPI binding")]

use std::marker::PhantomData;
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use mpi::ffi;

use super::ffi::{call, output};
use crate::Result;
use crate::error::error;

/// The thread of each job that uses MPI. The lock is held while MPI starts and ends.
static USERS: Mutex<Vec<ThreadId>> = Mutex::new(Vec::new());

fn users() -> MutexGuard<'static, Vec<ThreadId>> {
    USERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Proof that MPI is initialized, and that this thread may call it. Dropping it finalizes nothing,
/// since on an error path that would wait for the other ranks for ever.
pub(crate) struct Library {
    is_ours: bool,
    on_one_thread: PhantomData<*const ()>,
}

impl Library {
    /// For a job on the world. It initializes MPI, unless the host program has.
    pub(crate) fn start() -> Result<Self> {
        Self::enter(true)
    }

    /// For a job on a communicator of the host program's.
    pub(crate) fn join() -> Result<Self> {
        Self::enter(false)
    }

    fn enter(takes_world: bool) -> Result<Self> {
        let (mut users, own) = (users(), thread::current().id());
        // SAFETY: any thread may make these two queries at any time.
        let (is_finalized, is_ours) = unsafe {
            (
                output(|flag| call!(MPI_Finalized(flag)))? != 0,
                output(|flag| call!(MPI_Initialized(flag)))? == 0,
            )
        };
        if is_finalized {
            return Err(error!(
                Usage,
                "MPI has been finalized; to run several jobs, initialize MPI yourself first"
            ));
        }
        if is_ours && !takes_world {
            return Err(error!(Usage, "MPI is not initialized; call `mpi::initialize` before `try_run_on`"));
        }
        // SAFETY: the lock lets one thread initialize MPI, and then any may make these queries.
        let (is_main, is_for_any_thread, is_for_many_threads) = unsafe {
            if is_ours {
                call!(MPI_Init_thread(ptr::null_mut(), ptr::null_mut(), ffi::RSMPI_THREAD_FUNNELED, &mut 0))?;
            }
            let level = output(|level| call!(MPI_Query_thread(level)))?;
            let is_main = output(|flag| call!(MPI_Is_thread_main(flag)))? != 0;
            (is_main, level >= ffi::RSMPI_THREAD_SERIALIZED, level >= ffi::RSMPI_THREAD_MULTIPLE)
        };
        if !is_main && !is_for_any_thread {
            return Err(error!(
                Usage,
                "at MPI's thread level, only the thread that initialized it may call it; run the job on that \
                 thread, or initialize MPI with `Threading::Serialized`"
            ));
        }
        if users.iter().any(|&user| user != own) && (takes_world || !is_for_many_threads) {
            return Err(error!(
                Usage,
                "another thread is running a job on MPI; run one job at a time, or initialize MPI with \
                 `Threading::Multiple` and give each job a communicator of its own"
            ));
        }
        users.push(own);
        Ok(Self { is_ours, on_one_thread: PhantomData })
    }

    pub(crate) fn world(&self) -> ffi::MPI_Comm {
        // SAFETY: it is a constant.
        unsafe { ffi::RSMPI_COMM_WORLD }
    }

    pub(crate) fn world_size(&self) -> Result<usize> {
        // SAFETY: MPI is initialized, and the output is a local.
        unsafe { output(|size| call!(MPI_Comm_size(self.world(), size))) }.map(|size| size as usize)
    }

    /// The library's name and version.
    pub(crate) fn name(&self) -> String {
        let description = mpi::environment::library_version().unwrap_or_default();
        let name = description.split([',', '\n', '\0']).next().unwrap_or_default();
        name.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// Finalizes MPI if [`start`](Self::start) initialized it.
    pub(crate) fn finish(self) {
        if self.is_ours {
            let _users = users();
            // SAFETY: it was initialized on this thread, at a level that lets no other use it.
            unsafe { ffi::MPI_Finalize() };
        }
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        let (mut users, own) = (users(), thread::current().id());
        if let Some(place) = users.iter().position(|&user| user == own) {
            users.swap_remove(place);
        }
    }
}
