//! Expectation propagation at one `theta`: the Gaussian whose margins along every unit's predictors
//! have the right mean and covariance.
//!
//! Each unit's likelihood is replaced by a Gaussian *site*, `exp(slope e - eᵀ W e / 2)` at
//! `eta + e`. A [`Solver`](super::laplace::Solver) holds the sites where it would hold the
//! likelihood's derivatives, and the Gaussian's mean where it would hold the mode, so whatever reads
//! a solve reads this one alike. The *tilted* distribution of a unit is the Gaussian with that
//! unit's site replaced by its likelihood.

mod beyond;
mod correction;
mod groups;
mod mixing;
mod pairs;
mod quadrature;
mod rule;
mod sites;
mod sweeps;
mod switch;
mod tilted;
mod unit;

pub(crate) use correction::Correction;
pub(crate) use rule::cost;
pub(crate) use sites::{Propagated, Sites};
pub(crate) use sweeps::unsettled;
