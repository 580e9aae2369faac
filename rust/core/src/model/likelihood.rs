//! The contract of an observation model.

use super::Hyperparameters;
use crate::Result;
use std::sync::Arc;

/// The log-likelihood of independent units, each of which reads `width` linear predictors.
///
/// `eta` and `slope` hold `width` values per unit, unit after unit, and `curvature` holds a full
/// `width × width` matrix per unit. Case weights are already multiplied in. A total that is not
/// finite marks a point of zero density; an `Err` ends the fit.
pub trait Likelihood: Hyperparameters {
    /// The number of units.
    fn units(&self) -> usize;

    /// The number of predictors that a unit reads.
    fn width(&self) -> usize {
        1
    }

    /// Whether the log-likelihood is quadratic in `eta`, which makes the Laplace step exact.
    fn is_quadratic(&self) -> bool {
        false
    }

    /// `tau`, if the total is `c - tau(theta) sum_i w_i (t_i - eta_i)² / 2` with `c`, `w` and `t`
    /// free of `theta`. The engine then sums the rows once, and not at each solve.
    fn common_precision(&self, _theta: &[f64]) -> Option<f64> {
        None
    }

    /// The terms of the total that do not depend on `eta`. Called once per `theta`.
    fn constant(&self, _theta: &[f64]) -> Result<f64> {
        Ok(0.0)
    }

    /// Returns the total less [`constant`](Self::constant), and writes the first derivative and
    /// *minus* the second.
    fn evaluate(
        &self,
        theta: &[f64],
        eta: &[f64],
        slope: &mut [f64],
        curvature: &mut [f64],
    ) -> Result<f64>;

    /// Writes the third and fourth derivatives of a likelihood of width one. Returns `false` if it
    /// has none, and the engine then differences the curvature.
    fn higher(
        &self,
        _theta: &[f64],
        _eta: &[f64],
        _third: &mut [f64],
        _fourth: &mut [f64],
    ) -> Result<bool> {
        Ok(false)
    }

    /// The same likelihood of the units at these places, which may repeat, if it can be had.
    fn subset(&self, _units: &[usize]) -> Option<Arc<dyn Likelihood>> {
        None
    }

    /// Writes each unit's log-likelihood, constants included.
    fn pointwise(&self, theta: &[f64], eta: &[f64], out: &mut [f64]) -> Result<()>;
}
