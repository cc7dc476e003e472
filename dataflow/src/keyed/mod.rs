//! Operations on keys that go on past the budget: reduce, gather, sort and join.
