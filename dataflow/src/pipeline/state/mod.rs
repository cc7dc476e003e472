//! What a streaming step keeps between records: states by key, and entries that wait for their time.
//! Both count their bytes, and spill at the budget.

mod agenda;
mod key;
mod run;
mod runs;
mod store;
mod table;

pub(super) use agenda::Agenda;
pub(super) use key::{Key, Keys, with_canonical};
pub(super) use store::{Keep, Store};
