//! Keyed reduce, keyed gather, sort and join.

mod agreement;
mod behaviour;
mod cases;
mod equal_keys;
mod spilling;
