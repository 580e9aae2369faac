//! The sites as a solver and an anchor hold them, and how they follow a move of the mean or of `theta`.

use super::quadrature::Quadrature;
use super::tilted::Tilted;
use super::unit::{matrices, times, vectors, vectors_mut, with_width};
use crate::Result;
use crate::dense::axpy;
use crate::inner::laplace::{Covariance, Point, Solver};
use crate::model::{Arm, Model};
use std::iter::zip;

/// The sites at a fixed point, from which sweeps at a neighbouring `theta` start.
pub(crate) struct Sites {
    pub(super) eta: Vec<f64>,
    pub(super) slope: Vec<f64>,
    pub(super) precision: Vec<f64>,
    /// `None` for an arm that needs no site, as it is Gaussian or empty.
    pub(super) quadratures: Vec<Option<Quadrature>>,
}

impl Sites {
    /// Whether the quadrature behind them is accurate.
    pub(super) fn are_resolved(&self) -> bool {
        self.quadratures.iter().flatten().all(|quadrature| quadrature.resolved)
    }
}

/// What a solver keeps of its last sweep.
pub(crate) struct Propagated {
    /// The covariance, until someone takes it.
    pub covariance: Option<Covariance>,
    pub(super) tilted: Vec<Option<Tilted>>,
    pub(super) quadratures: Vec<Option<Quadrature>>,
}

impl Solver<'_> {
    /// The sites, if the last solve was by expectation propagation.
    pub fn sites(&self) -> Option<Sites> {
        self.propagated.as_ref().map(|last| Sites {
            eta: self.point.eta.clone(),
            slope: self.point.slope.clone(),
            precision: self.point.curvature.clone(),
            quadratures: last.quadratures.clone(),
        })
    }

    /// Fills `trial` at the Gaussian's mean, after `theta` has moved, as `Conditional::evaluate`
    /// would with the sites for likelihoods. The evidence is stationary in the sites, so they stay
    /// as they are, but for the scale of those whose likelihood has parameters.
    pub(in crate::inner) fn evaluate_sites(&mut self, covariances: &[f64]) -> Result<()> {
        let model = self.model();
        copy_sites(&self.point, &mut self.trial);
        follow_mean(model, self.conditional.values(), &mut self.trial);
        let (mut value, size) = (0.0, model.rows() + model.cells());
        let quadratures = self.propagated.as_ref().map(|last| last.quadratures.clone());
        for (arm, quadrature) in zip(&model.arms, quadratures.unwrap_or_default()) {
            let Some(Quadrature { rule, .. }) = quadrature else {
                value += evaluate(arm, &self.conditional.theta, &mut self.trial)?;
                continue;
            };
            // A quadratic rises by the step times the mean of its slopes at the two ends.
            let (from, to) = (&self.point, &self.trial);
            let rise = |i: usize| (to.eta[i] - from.eta[i]) * (to.slope[i] + from.slope[i]);
            value += 0.5 * arm.rows.clone().map(rise).sum::<f64>();
            if arm.theta.is_empty() {
                continue;
            }
            let covariances = &covariances[arm.cells.clone()];
            let tilted = Tilted::new(self, arm, covariances, &rule)?;
            let (mut change, mut scaled) = (vec![0.0; size], vec![0.0; size]);
            let (theta, eta) = (&self.conditional.theta, &self.point.eta[arm.rows.clone()]);
            let (slope, curvature) = part(model, arm, &mut scaled);
            value += arm.likelihood.evaluate(&theta[arm.theta.clone()], eta, slope, curvature)?;
            value += tilted.log_ratio;
            let sites = (&self.point.curvature[arm.cells.clone()], covariances);
            tilted.mismatch(sites, part(model, arm, &mut change), part(model, arm, &mut scaled));
            axpy(1.0, &change[arm.rows.clone()], &mut self.trial.slope[arm.rows.clone()]);
        }
        let Solver { conditional, trial, .. } = self;
        trial.value = value + conditional.prior(&trial.x, &mut trial.gradient);
        model.design.add_transposed(conditional.values(), &trial.slope, &mut trial.gradient);
        Ok(())
    }
}

/// An arm's slopes and precisions in a vector that holds those of all arms.
pub(super) fn part<'a>(
    model: &Model,
    arm: &Arm,
    all: &'a mut [f64],
) -> (&'a mut [f64], &'a mut [f64]) {
    let (slopes, precisions) = all.split_at_mut(model.rows());
    (&mut slopes[arm.rows.clone()], &mut precisions[arm.cells.clone()])
}

pub(super) fn copy_sites(from: &Point, to: &mut Point) {
    to.x.copy_from_slice(&from.x);
    to.eta.copy_from_slice(&from.eta);
    to.slope.copy_from_slice(&from.slope);
    to.curvature.copy_from_slice(&from.curvature);
}

/// Gives a Gaussian arm its own likelihood for sites, and returns the value of that.
pub(super) fn evaluate(arm: &Arm, theta: &[f64], point: &mut Point) -> Result<f64> {
    if arm.rows.is_empty() {
        return Ok(0.0);
    }
    let (slope, curvature) =
        (&mut point.slope[arm.rows.clone()], &mut point.curvature[arm.cells.clone()]);
    arm.likelihood.evaluate(
        &theta[arm.theta.clone()],
        &point.eta[arm.rows.clone()],
        slope,
        curvature,
    )
}

/// Brings the predictors up to date with `x`, and takes the sites' slopes there.
pub(super) fn follow_mean(model: &Model, values: &[f64], point: &mut Point) {
    let mut eta = model.offset.clone();
    model.design.add(values, &point.x, &mut eta);
    axpy(-1.0, &eta, &mut point.eta);
    for arm in model.arms.iter().filter(|arm| !arm.rows.is_empty()) {
        let (back, slopes) = (&point.eta[arm.rows.clone()], &mut point.slope[arm.rows.clone()]);
        with_width!(M = arm.width => {
            let moves = zip(matrices::<M>(&point.curvature[arm.cells.clone()]), vectors(back));
            for (slope, (precision, back)) in zip(vectors_mut::<M>(slopes), moves) {
                zip(slope, times(precision, back)).for_each(|(slope, gain)| *slope += gain);
            }
        });
    }
    point.eta = eta;
}
