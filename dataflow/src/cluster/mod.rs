//! One root with workers: commands, the job queue and quantiles.
