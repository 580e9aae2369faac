//! The solved points behind an integration over `theta`.

use crate::inner::laplace::Target;
use crate::inner::laplace::{Outcome, Status, failure};
use crate::outer::policy::verdict::UNCONVERGED;
use crate::special::log_sum_exp;
use crate::{Error, Result};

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
        check_solves(target, &theta, &outcomes)?;
        let total = log_sum_exp(log_weights);
        if !total.is_finite() {
            return Err(Error::Fit("no point of the grid has a finite weight".into()));
        }
        let weights = log_weights.iter().map(|w| (w - total).exp()).collect();
        Ok((Self { theta, outcomes, weights }, total))
    }
}

/// Fails if no solve converged, or if those that did not would hold weight that matters.
pub(crate) fn check_solves(
    target: &Target<'_>,
    theta: &[Vec<f64>],
    outcomes: &[Outcome],
) -> Result<()> {
    let mass = |status| {
        log_sum_exp(
            &outcomes
                .iter()
                .filter(|o| o.status == status)
                .map(|o| o.log_marginal.max(f64::MIN))
                .collect::<Vec<_>>(),
        )
    };
    if mass(Status::Unconverged) < mass(Status::Converged) + UNCONVERGED.1.ln() {
        return Ok(());
    }
    let failed = (0..outcomes.len()).filter(|&k| outcomes[k].status != Status::Converged);
    let worst =
        failed.rev().max_by(|&a, &b| outcomes[a].log_marginal.total_cmp(&outcomes[b].log_marginal));
    worst.map_or(Ok(()), |k| Err(failure(target.model, &theta[k], outcomes[k])))
}
