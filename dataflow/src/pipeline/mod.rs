//! Batch and streaming jobs, written like an iterator chain.
