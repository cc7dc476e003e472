//! The edge and the first operations; codecs; channels; failure; the simulator.

mod busy;
mod channels;
mod codecs;
mod delivery;
#[cfg(feature = "mpi")]
mod embedding;
mod failure;
mod flow;
mod in_place;
#[cfg(not(feature = "mpi"))]
mod launchers;
mod layers;
mod lost_calls;
mod process;
mod progress;
mod random_graphs;
mod rounds;
mod scale;
mod serde_records;
mod simulator;
mod sort_keys;
mod wire;
