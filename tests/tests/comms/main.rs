//! The edge, the first operations, failure and the simulator.

mod delivery;
