//! The steps that bring equal keys together. They spill at the budget, and give their results once
//! their input has ended.

mod group;
mod join;
mod pairs;
mod reduce;
