//! The gradient of the log marginal in `theta`, without differencing the inner solve.
//!
//! With the mode `x`, its covariance `Σ` and the mean shift `δ` held fixed, the log marginal has
//! the same gradient as `S(theta) = f(x) + δᵀ ∇f(x) - tr(Σ H(x)) / 2`. Differencing `S` calls the
//! blocks and the likelihood, and never factorises `H`. Under expectation propagation `x` is the
//! mean, `δ` is zero, and the sites stand in for the likelihood.

use super::covariance::Covariance;
use super::expansion::Expansion;
use super::newton::Solver;
use crate::dense::{axpy, dot};
use crate::{Error, Result};
use rayon::prelude::*;

/// The default half-width of the differences.
pub(crate) const STEP: f64 = 5e-4;

pub(crate) struct Gradient {
    pub slope: Vec<f64>,
    /// The curvature that each axis would have if `x` were observed: a guide to its scale.
    pub stiffness: Vec<f64>,
    /// `d∇f / dtheta_j`, from which the mode's tangents follow.
    pulls: Vec<Vec<f64>>,
}

impl Gradient {
    /// The gradient at the solver's mode, by differences of half-width `step`.
    pub fn new(solver: &mut Solver<'_>, step: f64) -> Result<Self> {
        let (model, theta) = (solver.model(), solver.conditional.theta.clone());
        let (covariance, shift) = match solver.propagated {
            Some(_) => (Covariance::new(solver), vec![0.0; model.len()]),
            None => Expansion::new(solver).map(|found| (found.covariance, found.shift))?,
        };
        let on_prior = covariance.on_prior(&solver.conditional);
        let first_arm = model.fields.last().map_or(0, |field| field.theta.end);
        // Only the terms of S that can vary along axis j. `trial.gradient` takes their ∇f.
        let surrogate = |solver: &mut Solver<'_>, j: usize| -> Result<f64> {
            if j >= first_arm && solver.propagated.is_some() {
                solver.evaluate_sites(&covariance.cells)?;
            } else if j >= first_arm {
                solver.trial.x.copy_from_slice(&solver.point.x);
                solver.conditional.evaluate(&mut solver.trial)?;
            }
            let Solver { conditional, point, trial, .. } = solver;
            let value = if j < first_arm {
                conditional.prior(&point.x, &mut trial.gradient)
                    - 0.5 * dot(&on_prior, &conditional.q)
            } else {
                let moved = model
                    .scale_axes()
                    .contains(&j)
                    .then(|| covariance.of_predictors(conditional).1);
                trial.value
                    - 0.5 * dot(&trial.curvature, moved.as_ref().unwrap_or(&covariance.cells))
            };
            Ok(value + dot(&shift, &trial.gradient))
        };
        let mut centres = [0.0; 2];
        for (centre, j) in centres.iter_mut().zip([0, first_arm]).filter(|(_, j)| *j < theta.len())
        {
            *centre = surrogate(solver, j)?;
        }

        let mut gradient = Self { slope: Vec::new(), stiffness: Vec::new(), pulls: Vec::new() };
        for (j, axis) in model.axes().iter().enumerate() {
            // Near a wall, the distance to it is the scale on which the model changes.
            let gap = (theta[j] - axis.lower).min(axis.upper - theta[j]);
            let room =
                if gap > 1e-10 * theta[j].abs().max(1e-2) { gap } else { axis.upper - axis.lower };
            let mut h = (step * (0.05 * theta[j].abs()).max(1.0)).min(0.01 * room);
            loop {
                let ends = [(theta[j] - h).max(axis.lower), (theta[j] + h).min(axis.upper)];
                let (mut moved, mut pull, mut values) =
                    (theta.clone(), vec![0.0; model.len()], [f64::NAN; 2]);
                for (side, sign) in [-1.0, 1.0].into_iter().enumerate() {
                    moved[j] = ends[side];
                    if solver.conditional.set(&moved, solver.run())? {
                        values[side] = surrogate(solver, j)?;
                        axpy(sign / (ends[1] - ends[0]), &solver.trial.gradient, &mut pull);
                    }
                }
                let slope = (values[1] - values[0]) / (ends[1] - ends[0]);
                if slope.is_finite() {
                    let centre = centres[usize::from(j >= first_arm)];
                    let (below, above) = (theta[j] - ends[0], ends[1] - theta[j]);
                    let bend =
                        2.0 * (values[1] - centre - slope * above) / (above * (above + below));
                    gradient.stiffness.push(if above.min(below) > 0.9 * h {
                        2.0 * bend.abs()
                    } else {
                        f64::NAN
                    });
                    gradient.slope.push(slope);
                    gradient.pulls.push(pull);
                    break;
                }
                h *= 0.03;
                if h < 1e-13 {
                    return Err(Error::Fit(format!(
                        "the model is not defined on both sides of {} along {}; give that axis bounds",
                        model.describe(&theta),
                        axis.name
                    )));
                }
            }
        }
        solver.conditional.set(&theta, solver.run())?;
        Ok(gradient)
    }

    /// `dx / dtheta_j` for each axis.
    pub fn tangents(&self, solver: &Solver<'_>) -> Vec<Vec<f64>> {
        let (gaussian, batch) = (&solver.gaussian, if solver.parallel { 1 } else { usize::MAX });
        self.pulls.par_iter().with_min_len(batch).map(|pull| gaussian.solve(pull)).collect()
    }
}
