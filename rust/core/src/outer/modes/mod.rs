//! The modes of the posterior of `theta`: the climb to one, and the search for all.

pub(super) mod climb;
mod ends;
mod outliers;
mod probes;
pub(super) mod search;
