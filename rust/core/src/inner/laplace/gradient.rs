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
use std::ops::Range;

/// The default half-width of the differences.
pub(crate) const STEP: f64 = 5e-4;

pub(crate) struct Gradient {
    pub slope: Vec<f64>,
    /// The curvature that each axis would have if `x` were observed: a guide to its scale.
    pub stiffness: Vec<f64>,
    /// `d∇f / dtheta_j`, from which the mode's tangents follow.
    pulls: Vec<Vec<f64>>,
}

/// What stays as it is at the mode while `theta` moves.
struct Held {
    covariance: Covariance,
    /// The covariance on the pattern of `Q`.
    on_prior: Vec<f64>,
    shift: Vec<f64>,
}

impl Held {
    /// The terms of `S` that vary along axis `j`, and the part of `trial.gradient` that takes their
    /// `∇f`. For a block's axis, those are that block's alone.
    fn terms(&self, solver: &mut Solver<'_>, j: usize) -> Result<(f64, Range<usize>)> {
        let model = solver.model();
        let (value, part) = match model.fields.iter().position(|field| field.theta.contains(&j)) {
            Some(k) => {
                let (Solver { conditional, point, trial, .. }, field) =
                    (&mut *solver, &model.fields[k]);
                let trace =
                    dot(&self.on_prior[field.values.clone()], &conditional.q[field.values.clone()]);
                (
                    conditional.field_prior(k, &point.x, &mut trial.gradient) - 0.5 * trace,
                    field.latent.clone(),
                )
            }
            None => (self.likelihood_terms(solver, j)?, 0..model.len()),
        };
        Ok((value + dot(&self.shift[part.clone()], &solver.trial.gradient[part.clone()]), part))
    }

    fn likelihood_terms(&self, solver: &mut Solver<'_>, j: usize) -> Result<f64> {
        if solver.propagated.is_some() {
            solver.evaluate_sites(&self.covariance.cells)?;
        } else {
            solver.trial.x.copy_from_slice(&solver.point.x);
            solver.conditional.evaluate(&mut solver.trial)?;
        }
        let is_scale = solver.model().scale_axes().contains(&j);
        let moved = is_scale.then(|| self.covariance.of_predictors(&solver.conditional).1);
        let cells = moved.as_ref().unwrap_or(&self.covariance.cells);
        Ok(solver.trial.value - 0.5 * dot(&solver.trial.curvature, cells))
    }

    /// The slope, the stiffness and the pull along one axis, where its terms are `centre`.
    fn difference(
        &self,
        solver: &mut Solver<'_>,
        theta: &[f64],
        j: usize,
        centre: f64,
        step: f64,
    ) -> Result<(f64, f64, Vec<f64>)> {
        let (model, axis) = (solver.model(), &solver.model().axes()[j]);
        // Near a wall, the distance to it is the scale on which the model changes.
        let gap = (theta[j] - axis.lower).min(axis.upper - theta[j]);
        let room =
            if gap > 1e-10 * theta[j].abs().max(1e-2) { gap } else { axis.upper - axis.lower };
        let mut h = (step * (0.05 * theta[j].abs()).max(1.0)).min(0.01 * room);
        loop {
            let ends = [(theta[j] - h).max(axis.lower), (theta[j] + h).min(axis.upper)];
            let (mut moved, mut pull, mut values) =
                (theta.to_vec(), vec![0.0; model.len()], [f64::NAN; 2]);
            for (side, sign) in [-1.0, 1.0].into_iter().enumerate() {
                moved[j] = ends[side];
                if solver.conditional.set(&moved, solver.run())? {
                    let (value, part) = self.terms(solver, j)?;
                    values[side] = value;
                    axpy(
                        sign / (ends[1] - ends[0]),
                        &solver.trial.gradient[part.clone()],
                        &mut pull[part],
                    );
                }
            }
            let slope = (values[1] - values[0]) / (ends[1] - ends[0]);
            if slope.is_finite() {
                let (below, above) = (theta[j] - ends[0], ends[1] - theta[j]);
                let bend = 2.0 * (values[1] - centre - slope * above) / (above * (above + below));
                return Ok((
                    slope,
                    if above.min(below) > 0.9 * h { 2.0 * bend.abs() } else { f64::NAN },
                    pull,
                ));
            }
            h *= 0.03;
            if h < 1e-13 {
                return Err(Error::Fit(format!(
                    "the model is not defined on both sides of {} along {}; give that axis bounds",
                    model.describe(theta),
                    axis.name
                )));
            }
        }
    }
}

impl Gradient {
    /// The gradient at the solver's mode, by differences of half-width `step`.
    pub fn new(solver: &mut Solver<'_>, step: f64) -> Result<Self> {
        let (model, theta) = (solver.model(), solver.conditional.theta.clone());
        let (covariance, shift) = match solver.propagated {
            Some(_) => (Covariance::new(solver), vec![0.0; model.len()]),
            None => Expansion::new(solver).map(|found| (found.covariance, found.shift))?,
        };
        let held = Held { on_prior: covariance.on_prior(&solver.conditional), covariance, shift };
        // The axes of one block share their terms, and so do all that belong to no block.
        let first_arm = model.fields.last().map_or(0, |field| field.theta.end);
        let mut centres: Vec<f64> = Vec::new();
        for j in 0..theta.len() {
            let is_first =
                j == first_arm || model.fields.iter().any(|field| field.theta.start == j);
            centres.push(if is_first { held.terms(solver, j)?.0 } else { centres[j - 1] });
        }
        let axes = centres
            .iter()
            .enumerate()
            .map(|(j, &centre)| held.difference(solver, &theta, j, centre, step));
        let (slope, stiffness, pulls) = axes.collect::<Result<_>>()?;
        solver.conditional.set(&theta, solver.run())?;
        Ok(Self { slope, stiffness, pulls })
    }

    /// `dx / dtheta_j` for each axis.
    pub fn tangents(&self, solver: &Solver<'_>) -> Vec<Vec<f64>> {
        let (gaussian, batch) = (&solver.gaussian, if solver.parallel { 1 } else { usize::MAX });
        self.pulls.par_iter().with_min_len(batch).map(|pull| gaussian.solve(pull)).collect()
    }
}
