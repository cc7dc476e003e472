//! Why a row is not a record.

use std::fmt;

use serde::de::{self, Unexpected};

use super::seen::Seen;

pub(super) type Result<T> = std::result::Result<T, Fault>;

/// Why a row is not a record, and in which column if it is about one.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.0)]
pub(super) struct Fault(Box<(Cause, Option<usize>)>);

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error("the row has too few fields")]
    TooFew,
    #[error("missing field `{0}`")]
    Missing(&'static str),
    #[error("duplicate field `{0}`")]
    Twice(&'static str),
    #[error("{1}")]
    Rejected(Seen, String),
    /// A struct that is read in order did not get a field.
    #[error("{0}")]
    Short(String),
    #[error("{0}")]
    Number(String),
    #[error("{0}")]
    Other(String),
}

impl Fault {
    pub(super) fn cause(&self) -> &Cause {
        &self.0.0
    }

    pub(super) fn column(&self) -> Option<usize> {
        self.0.1
    }

    #[cold]
    pub(super) fn in_column(mut self, column: usize) -> Self {
        if matches!(self.cause(), Cause::Number(_) | Cause::Rejected(..) | Cause::Other(_)) {
            self.0.1.get_or_insert(column);
        }
        self
    }
}

impl From<Cause> for Fault {
    #[cold]
    fn from(cause: Cause) -> Self {
        Self(Box::new((cause, None)))
    }
}

impl de::Error for Fault {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Cause::Other(message.to_string()).into()
    }

    fn missing_field(field: &'static str) -> Self {
        Cause::Missing(field).into()
    }

    fn duplicate_field(field: &'static str) -> Self {
        Cause::Twice(field).into()
    }

    fn invalid_type(value: Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        let message = format!("expected {expected}, but found {value}");
        match Seen::rejected(value) {
            Some(seen) => Cause::Rejected(seen, message).into(),
            None => Cause::Other(message).into(),
        }
    }

    fn invalid_value(value: Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        Self::invalid_type(value, expected)
    }

    fn invalid_length(_: usize, expected: &dyn de::Expected) -> Self {
        Cause::Short(format!("the row has too few fields for {expected}")).into()
    }
}
