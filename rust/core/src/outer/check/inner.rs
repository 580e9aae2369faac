//! Scores of the Gaussian approximation, along the curve on which one value of the latent vector
//! moves and the rest follow their conditional means (Rue, Martino and Chopin 2009).

use crate::Result;
use crate::curve::Curve;
use crate::diagnostics::{Reason, Score, psis};
use crate::error::require;
use crate::inner::laplace::Target;
use crate::inner::laplace::{Expansion, Solver, Status, response};
use crate::model::Field;
use crate::special::normal_quantile;

/// The points, in sds, at which the exact density is evaluated. A curve joins them.
const KNOTS: [f64; 6] = [-3.3, -2.2, -1.1, 1.1, 2.2, 3.3];
const DRAWS: usize = 1000;
/// The number of effects that are scored in a model with no coefficients.
const STAND_INS: usize = 5;
/// The fall in log prior density that fitting an outlier can make up for.
const REACHABLE: f64 = 10.0;

/// The scores of one probed value.
#[derive(Clone, Copy, Debug)]
pub struct Probe {
    /// Its position among the coefficients and then the readouts.
    pub index: usize,
    /// The standardised third cumulant `gamma_3`, or NaN if an arm has no third derivative.
    pub skew: f64,
    /// The Pareto shape of the exact density over the Gaussian.
    pub k: f64,
    /// The effective sample size of those ratios, as a share of the draws.
    pub efficiency: f64,
    /// The same as a count.
    pub ess: f64,
}

/// The scores of the inner approximation.
#[derive(Clone, Debug)]
pub struct Inner {
    /// One per probed value.
    pub probes: Vec<Probe>,
    /// The likelihoods whose third derivatives are not finite.
    pub arms_declined: Vec<usize>,
    /// The effects that their observations pull two ways, so that they may have a second mode.
    pub contested: usize,
}

/// Scores the approximation at `theta`. `skews` picks the effects to score if nothing else does.
/// The levels of a large factor count as effects.
pub(crate) fn probe(target: &Target<'_>, theta: &[f64], skews: &[f64]) -> Result<Score<Inner>> {
    let (model, p) = (target.model, target.model.n_coefficients());
    if !target.control.diagnose_skew {
        return Ok(Score::Declined(Reason::NotRequested));
    }
    let indices = target.control.skew_idx.clone().unwrap_or_else(|| {
        let is_effect = |j: &usize| *j >= p || model.coefficients.is_sparse(*j);
        let mut order: Vec<usize> = (0..p).filter(|j| !is_effect(j)).collect();
        if order.is_empty() {
            order.extend(0..skews.len());
            order.sort_by(|&a, &b| skews[b].abs().total_cmp(&skews[a].abs()));
            order.truncate(STAND_INS);
        }
        order
    });
    let count = p + model.readout.rows();
    require!(
        indices.iter().all(|&i| i < count),
        "skew_idx must be below {count}, the number of coefficients and effects"
    );
    if indices.is_empty() {
        return Ok(Score::Declined(Reason::NoProbeIndices));
    }
    target.alone(|solver| {
        match solver.solve(theta, target.anchor.as_ref())?.status {
            Status::Converged => {}
            Status::Unconverged => return Ok(Score::Declined(Reason::NotConverged)),
            Status::Infeasible => return Ok(Score::Declined(Reason::SolveFailed)),
        }
        let expansion = (!model.is_quadratic()).then(|| Expansion::new(solver)).transpose()?;
        let coefficients = model.coefficient_rows()?;
        let mut probes = Vec::new();
        for index in indices {
            let mut probe =
                Probe { index, skew: 0.0, k: f64::NAN, efficiency: 1.0, ess: DRAWS as f64 };
            if let Some(expansion) = &expansion {
                let (rows, row) =
                    if index < p { (&coefficients, index) } else { (&*model.readout, index - p) };
                let (e, variance) = response(solver, rows, &rows.values, row);
                let e: Vec<f64> = e
                    .iter()
                    .map(|e| if variance > 0.0 { e / variance.sqrt() } else { 0.0 })
                    .collect();
                probe.skew = if expansion.declined.is_empty() {
                    expansion.along(model, &e)
                } else {
                    f64::NAN
                };
                if solver.propagated.is_some() {
                    // The density along a line scores a Gaussian at the mode, and no other.
                    probes.push(probe);
                    continue;
                }
                let smoothed = psis(&log_ratios(solver, &e)?, None)?;
                (probe.k, probe.ess, probe.efficiency) =
                    (smoothed.pareto_k, smoothed.is_ess, smoothed.is_ess / DRAWS as f64);
            }
            probes.push(probe);
        }
        Ok(Score::Computed(Inner {
            probes,
            contested: contested(solver),
            arms_declined: expansion.map(|e| e.declined).unwrap_or_default(),
        }))
    })
}

/// Counts the effects for which a third of the observations are where the likelihood is convex, as
/// a heavy-tailed one is at an outlier, and whose prior would let them go there. In a polynomial
/// tail the distance to the observation is the slope over the curvature.
fn contested(solver: &Solver<'_>) -> usize {
    let (model, point, values) = (solver.model(), &solver.point, solver.conditional.values());
    if point.curvature.iter().all(|w| *w >= 0.0) {
        return 0;
    }
    // Per effect: its observations, those that dissent, and the least distance to one of those.
    let mut tally = vec![(0, 0, f64::INFINITY); model.design.n];
    for arm in model.arms.iter().filter(|arm| arm.width == 1) {
        for (row, w) in arm.rows.clone().zip(&point.curvature[arm.cells.clone()]) {
            for entry in model.design.row(row) {
                let (all, against, distance) = &mut tally[model.design.columns[entry] as usize];
                *all += 1;
                if *w < 0.0 {
                    *against += 1;
                    *distance = distance.min((point.slope[row] / (w * values[entry])).abs());
                }
            }
        }
    }
    let count = |field: &Field| {
        let (pattern, q) = (field.block.pattern(), &solver.conditional.q[field.values.clone()]);
        let torn = |(i, &(all, against, distance)): (usize, &(usize, usize, f64))| {
            let cost = 0.5 * pattern.position(i, i).map_or(0.0, |k| q[k]) * distance * distance;
            against > 0 && 3 * against >= all && cost < REACHABLE
        };
        tally[field.latent.clone()].iter().enumerate().filter(|effect| torn(*effect)).count()
    };
    model.fields.iter().map(count).sum()
}

/// The log of the exact density over the Gaussian at evenly spaced quantiles along `e`.
fn log_ratios(solver: &mut Solver<'_>, e: &[f64]) -> Result<Vec<f64>> {
    let mut excess = |t: f64| {
        solver.check()?;
        solver.excess(&e.iter().map(|e| t * e).collect::<Vec<_>>())
    };
    let draws = (0..DRAWS).map(|k| normal_quantile((k as f64 + 0.5) / DRAWS as f64));
    // Over t³ the excess is nearly a straight line, unless the Gaussian is far off.
    let knots =
        KNOTS.iter().map(|&t| Ok((t, excess(t)? / t.powi(3)))).collect::<Result<Vec<_>>>()?;
    if knots.iter().any(|knot| knot.1.abs() > 0.2) {
        return draws.map(excess).collect();
    }
    let curve = Curve::new(knots);
    Ok(draws.map(|t| curve.at(t) * t.powi(3)).collect())
}
