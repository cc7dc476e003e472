//! The built-in formats.

mod lines;

pub use lines::{Lines, TextLines};
