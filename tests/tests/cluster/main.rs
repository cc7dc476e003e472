//! Commands, the job queue and quantiles.

mod commands;
mod jobs;
mod journal;
mod quantile;
mod scheduling;
