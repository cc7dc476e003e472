//! The error of the quick ways to read and to write a row.

/// The row needs the slow way, which also says what is wrong with it.
#[derive(Debug, thiserror::Error)]
#[error("the row is odd")]
pub(super) struct Odd;

pub(super) type Result<T = ()> = std::result::Result<T, Odd>;

impl serde::ser::Error for Odd {
    fn custom<T>(_: T) -> Self {
        Self
    }
}

impl serde::de::Error for Odd {
    fn custom<T>(_: T) -> Self {
        Self
    }
}
