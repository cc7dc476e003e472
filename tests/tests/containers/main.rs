//! Mailboxes, request and reply, and the containers.

mod agreement;
mod mail;
mod memory;
mod mistakes;
mod streams;
