//! Turning a panic into an error that says where it happened.

use std::any::Any;
use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::error::error;
use crate::{Error, Result};

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
    /// The message of the last panic on this thread, and its whole description.
    static LAST_PANIC: RefCell<Option<(String, String)>> = const { RefCell::new(None) };
}

const NO_MESSAGE: &str = "a value that is not text";

/// Runs `work`, and turns a panic in it into an error with its message, file and line, which is
/// not printed. Panics on other threads reach the hook that they would have reached anyway.
///
/// # Errors
/// If `work` panics.
#[inline]
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(install_hook);
    let was_catching = IS_CATCHING.replace(cfg!(panic = "unwind"));
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(was_catching);
    result.map_err(describe)
}

#[cold]
fn describe(payload: Box<dyn Any + Send>) -> Error {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let message = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or(NO_MESSAGE);
    match LAST_PANIC.take() {
        Some((seen, description)) if seen == message => error!(Panic, "{description}"),
        // It was raised on another thread, and resumed on this one.
        _ => error!(Panic, "panicked: {message}"),
    }
}

fn install_hook() {
    let previous = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        let Some(place) = info.location().filter(|_| IS_CATCHING.get()) else { return previous(info) };
        let message = info.payload_as_str().unwrap_or(NO_MESSAGE);
        let mut description = format!("panicked at {}:{}: {message}", place.file(), place.line());
        let backtrace = Backtrace::capture();
        if backtrace.status() == BacktraceStatus::Captured {
            description += &format!("\n{backtrace}");
        }
        log::debug!("{description}");
        LAST_PANIC.set(Some((message.to_owned(), description)));
    }));
}
