//! The steps that keep state on a stream with no end: windows, keyed state with timers, and joins.

mod by_count;
mod by_time;
mod context;
mod fixed;
mod gather;
mod grid;
mod holder;
mod in_order;
mod joins;
mod machine;
mod panes;
mod process;
mod sessions;
mod shape;
mod timeless;

pub use context::KeyContext;
pub use joins::Side;
pub use process::Process;
pub use shape::{Window, Windows};
