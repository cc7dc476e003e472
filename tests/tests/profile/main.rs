//! The counters, the profile's findings and files, and progress.

mod browser;
mod counters;
mod failure;
mod files;
mod findings;
mod folder;
mod progress;
mod released;
mod shuffle;
