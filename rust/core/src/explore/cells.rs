//! The solved points behind an integration over `theta`.

use crate::laplace::Target;
use crate::laplace::{Outcome, Status, failure};
use crate::special::log_sum_exp;
use crate::{Error, Result};

/// An unconverged cell this far below the best is reported; a nearer one ends the fit.
const HARMLESS: f64 = 20.0;

/// The cells of a grid, or the draws of an importance sample.
#[derive(Clone, Debug, Default)]
pub struct Grid {
    /// Each cell's hyperparameters.
    pub theta: Vec<Vec<f64>>,
    /// Each cell's inner solve.
    pub outcomes: Vec<Outcome>,
    /// The normalised weights, with corrections and volumes. A cell that did not converge has none.
    pub weights: Vec<f64>,
}

impl Grid {
    /// Also returns the log of the sum of the weights.
    pub(crate) fn new(
        target: &Target<'_>,
        theta: Vec<Vec<f64>>,
        outcomes: Vec<Outcome>,
        log_weights: &[f64],
    ) -> Result<(Self, f64)> {
        let best = outcomes.iter().filter_map(Outcome::value).fold(f64::NEG_INFINITY, f64::max);
        let matters =
            |o: &Outcome| o.status == Status::Unconverged && o.log_marginal > best - HARMLESS;
        if let Some(k) = outcomes
            .iter()
            .position(matters)
            .or((!best.is_finite() && !theta.is_empty()).then_some(0))
        {
            return Err(failure(target.model, &theta[k], outcomes[k]));
        }
        let total = log_sum_exp(log_weights);
        if !total.is_finite() {
            return Err(Error::Fit("no point of the grid has a finite weight".into()));
        }
        let weights = log_weights.iter().map(|w| (w - total).exp()).collect();
        Ok((Self { theta, outcomes, weights }, total))
    }
}
