//! The error of one call on one rank.

mod panic;
mod report;

use std::error::Error as StdError;
use std::fmt;

pub use panic::catch_panic;
pub use report::{Failure, JobError};

/// The result of a rankflow call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The kind of an [`Error`] or a [`Failure`](crate::Failure).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An error of the program's own.
    Program,
    /// The program panicked.
    Panic,
    /// A setting is bad, or the launcher does not suit this build.
    Settings,
    /// A call that the API does not allow, such as a send from another rank's task.
    Usage,
    /// Ranks disagree about their settings, their build or an operation.
    Mismatch,
    /// A record could not be encoded, or bytes could not be decoded.
    Codec,
    /// The budget is too small, or a message is too large.
    Memory,
    /// A spill file could not be written or read.
    Spill,
    /// The transport failed.
    Transport,
    /// An operation was left unfinished, or a message was never received.
    Unfinished,
    /// Every rank waits for another.
    Deadlock,
    /// The job had already failed. Return this error; the report names the real cause.
    Stopped,
    /// A streaming job was told to stop, and has published what was complete.
    Interrupted,
    /// A job was told to stop, and has written a checkpoint to go on from.
    Suspended,
    /// A checkpoint is of another job or of other input, is in use, or is damaged.
    Checkpoint,
}

/// Why a call failed.
///
/// Any standard error converts to it, so `?` works on all of them inside a program. For that
/// reason it is not itself a [`std::error::Error`], but it converts to a boxed one.
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    cause: Option<Box<dyn StdError + Send + Sync>>,
}

impl Error {
    /// An error of the given kind.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new(Details { kind, message: message.to_string(), cause: None }))
    }

    /// An error of the program's own.
    pub fn msg(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Program, message)
    }

    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The error that this one was converted from, if it was an `E`.
    pub fn downcast_ref<E: StdError + 'static>(&self) -> Option<&E> {
        self.0.cause.as_ref()?.downcast_ref()
    }
}

impl<E: StdError + Send + Sync + 'static> From<E> for Error {
    fn from(cause: E) -> Self {
        let mut message = cause.to_string();
        for source in std::iter::successors(cause.source(), |&error| error.source()) {
            let source = source.to_string();
            if !message.contains(&source) {
                message = format!("{message}: {source}");
            }
        }
        Self(Box::new(Details { kind: ErrorKind::Program, message, cause: Some(Box::new(cause)) }))
    }
}

impl From<Error> for Box<dyn StdError + Send + Sync> {
    fn from(error: Error) -> Self {
        error.0.message.into()
    }
}

impl From<Error> for Box<dyn StdError> {
    fn from(error: Error) -> Self {
        error.0.message.into()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.message)
    }
}

/// Says what was being done when a result failed, or what an option lacks.
pub trait Context<T>: Sized {
    /// Puts `doing` in front of the error's message, and keeps its kind.
    ///
    /// # Errors
    /// If `self` is an error or `None`.
    fn context(self, doing: impl fmt::Display) -> Result<T> {
        self.with_context(|| doing)
    }

    /// Like [`context`](Self::context), with words that are made only if they are needed.
    ///
    /// # Errors
    /// If `self` is an error or `None`.
    fn with_context<D: fmt::Display>(self, doing: impl FnOnce() -> D) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn with_context<D: fmt::Display>(self, doing: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|error| {
            let mut error = error.into();
            error.0.message = format!("{}: {}", doing(), error.0.message);
            error
        })
    }
}

impl<T> Context<T> for Option<T> {
    fn with_context<D: fmt::Display>(self, doing: impl FnOnce() -> D) -> Result<T> {
        self.ok_or_else(|| Error::msg(doing()))
    }
}

/// Builds an [`Error`] from a kind and a format string.
macro_rules! error {
    ($kind:ident, $($format:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format_args!($($format)+))
    };
}
pub(crate) use error;
