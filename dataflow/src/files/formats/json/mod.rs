//! JSON: a value on each line, or one array of them.

mod array;
mod lines;
mod nulls;
mod value;
mod watch;

pub use array::JsonArray;
pub use lines::JsonLines;
