//! The random pipelines and the random streams, killed at random steps.

use rankflow_tests::{SMALLEST_MEMORY, seeds};

use super::{Site, budgets};
use crate::{random, random_streams};

#[test]
fn random_pipelines_that_are_killed_give_the_unbroken_answer() {
    let (seeds, mut resumed) = (seeds(150), 0);
    // In these, the parts of a large record wait for credit while a checkpoint is taken.
    for seed in seeds.clone().chain([2040, 8483, 10_017, 12_103]) {
        resumed += Site::new().survive(seed, &budgets(2 << 20), |net, site| {
            random::check_with(net, seed, |pipeline| site.saving(pipeline))
        });
    }
    assert!(resumed >= seeds.count() / 3, "only {resumed} runs were resumed");
}

#[test]
fn random_streams_that_are_killed_give_the_unbroken_answer() {
    let (seeds, mut resumed) = (seeds(80), 0);
    for seed in seeds.clone() {
        resumed += Site::new().survive(seed, &budgets(SMALLEST_MEMORY), |net, site| {
            random_streams::check_in(net, seed, &site.input(), |pipeline| site.saving(pipeline))
        });
    }
    assert!(resumed >= seeds.count() / 3, "only {resumed} runs were resumed");
}
