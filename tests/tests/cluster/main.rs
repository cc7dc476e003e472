//! Commands, the job queue and quantiles.

mod commands;
mod jobs;
mod journal;
mod journal_owners;
mod quantile;
mod scheduling;
