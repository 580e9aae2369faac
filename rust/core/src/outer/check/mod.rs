//! Scores of a fit: the bias of its inner approximation, that approximation's shape, and the
//! Pareto k-hat of the integration over `theta`.

pub(super) mod bias;
pub(super) mod inner;
pub(super) mod pareto_k;
