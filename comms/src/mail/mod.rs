//! Mail: records that any code may post to a handler on another rank, with no stages and no end.
//!
//! A group has one post office on each rank. Each mailbox, service and container is a [`MailStream`] through
//! it, with an [`Address`] for each of its handlers. An [`Asker`] posts questions, and gets their answers.

mod address;
mod answers;
mod asker;
mod block;
mod lanes;
mod mailbox;
mod office;
mod quiet;
mod stream;

pub use address::Address;
pub use answers::Answers;
pub use asker::Asker;
pub use mailbox::Mailbox;
pub use office::StreamId;
pub use stream::{Access, MailStream};
