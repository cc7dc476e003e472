//! `SIGINT`, `SIGTERM` and `SIGUSR1`, for work that would rather wind up than be killed.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1};
use signal_hook::flag;

use crate::Result;

/// The number of the signal that has been caught, or 0.
static CAUGHT: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);
/// Whether a signal ends the process, as it does while nobody listens, and the second time.
static IS_FATAL: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
/// How many listen, once the handlers are in place.
static LISTENERS: Mutex<Option<usize>> = Mutex::new(None);

/// While it lives, the first of those signals is only noted.
#[non_exhaustive]
pub struct Signals;

impl Signals {
    pub(crate) fn listen() -> Result<Self> {
        let mut listeners = LISTENERS.lock().unwrap_or_else(PoisonError::into_inner);
        for signal in [SIGINT, SIGTERM].into_iter().filter(|_| listeners.is_none()) {
            flag::register_conditional_default(signal, IS_FATAL.clone())?;
            flag::register(signal, IS_FATAL.clone())?;
            flag::register_usize(signal, CAUGHT.clone(), signal as usize)?;
        }
        let count = listeners.get_or_insert(0);
        if *count == 0 {
            IS_FATAL.store(last_caught().is_some(), Ordering::SeqCst);
        }
        *count += 1;
        Ok(Self)
    }

    /// Notes `SIGUSR1` too from now on, however often it comes.
    ///
    /// # Errors
    /// If the system refuses the handler.
    pub fn and_user_signal(self) -> Result<Self> {
        flag::register_usize(SIGUSR1, CAUGHT.clone(), SIGUSR1 as usize)?;
        Ok(self)
    }

    /// The number of the signal that has come.
    pub fn caught(&self) -> Option<u8> {
        last_caught()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        let mut listeners = LISTENERS.lock().unwrap_or_else(PoisonError::into_inner);
        *listeners = listeners.map(|count| count - 1);
        if *listeners == Some(0) {
            IS_FATAL.store(true, Ordering::SeqCst);
        }
    }
}

fn last_caught() -> Option<u8> {
    Some(CAUGHT.load(Ordering::SeqCst) as u8).filter(|&signal| signal != 0)
}
