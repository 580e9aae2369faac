//! The climb to a mode of `theta`, and the curvature there.

use crate::dense::{axpy, difference, dot, product, reach};
use crate::inner::laplace::Target;
use crate::inner::laplace::{Anchor, failure};
use crate::outer::policy::modes::{FAR, SAME_BASIN, UNRESOLVED};
use crate::{Error, Result};
use faer::{Mat, Side};

/// The most numbers that the anchor's second derivatives may hold.
const MAX_BENDS: usize = 50_000_000;

/// A point of a climb, with the Gaussian that the climb has learned by then.
#[derive(Clone, Debug)]
pub(crate) struct Peak {
    pub u: Vec<f64>,
    pub value: f64,
    pub slope: Vec<f64>,
    /// An estimate of the inverse of minus the Hessian.
    pub covariance: Mat<f64>,
}

impl Peak {
    pub fn sd(&self, j: usize) -> f64 {
        self.covariance[(j, j)].sqrt()
    }

    /// The distance to the mode in sds, if the Gaussian is right.
    pub fn decrement(&self) -> f64 {
        dot(&self.slope, &product(self.covariance.as_ref(), &self.slope)).sqrt()
    }

    /// Whether a climb that has come to `point` will end at this mode.
    pub fn attracts(&self, point: &Self) -> bool {
        let near = |j: usize| (point.u[j] - self.u[j]).abs() < SAME_BASIN;
        point.value < self.value + 0.1 && (0..self.u.len()).all(near)
    }

    /// The BFGS update after a step that changed the gradient by minus `change`.
    fn learn(&mut self, step: &[f64], change: &[f64], first: bool) {
        let curvature = dot(step, change);
        let mut pulled = product(self.covariance.as_ref(), change);
        // Where the density is not concave the steps must grow; elsewhere a cautious guess is let out.
        let ratio = curvature / dot(change, &pulled);
        let growth =
            if ratio > 0.0 { ratio.clamp(if first { 0.01 } else { 1.0 }, 100.0) } else { 3.0 };
        self.covariance *= faer::Scale(growth);
        if ratio > 0.0 {
            pulled.iter_mut().for_each(|p| *p *= growth);
            let along = 1.0 + dot(change, &pulled) / curvature;
            let update = |i: usize, j: usize| {
                (along * step[i] * step[j] - step[i] * pulled[j] - pulled[i] * step[j]) / curvature
            };
            self.covariance += Mat::from_fn(step.len(), step.len(), update);
        }
    }
}

/// When a climb stops.
#[derive(Clone, Copy)]
pub(crate) struct Stop {
    /// The distance to the mode, in sds.
    pub within: f64,
    pub steps: usize,
}

impl Stop {
    /// Near enough to centre an integration.
    pub const ROUGH: Self = Self { within: 0.05, steps: 300 };
}

/// Solves at `u` and makes it the anchor, if `accept` likes its value. Returns the value, and the
/// peak with a first guess at its covariance.
pub(crate) fn visit(
    target: &mut Target<'_>,
    u: &[f64],
    accept: impl Fn(f64) -> bool,
) -> Result<(f64, Option<Peak>)> {
    let mut old = target.anchor.take();
    let visited = target.alone(|solver| {
        let theta = target.space.theta(u);
        let outcome = solver.solve(&theta, old.as_ref())?;
        let value = target.density(outcome, u);
        if !value.is_finite() && old.is_none() {
            return Err(failure(target.model, &theta, outcome));
        }
        if !value.is_finite() || !accept(value) {
            return Ok((value, None));
        }
        let gradient = target.gradient(solver, u)?;
        let tangents = gradient.tangents(solver);
        old = Some(solver.anchor(tangents, old.take().and_then(|anchor| anchor.gaussian)));
        // Seeing the data in place of the field loses information, so the guess is widened.
        let variance = |j: usize| {
            (4.0 / gradient.stiffness[j].max(gradient.slope[j].abs()).max(1e-2)).min(1e2)
        };
        let covariance =
            Mat::from_fn(u.len(), u.len(), |i, j| if i == j { variance(j) } else { 0.0 });
        Ok((value, Some(Peak { u: u.to_vec(), value, slope: gradient.slope, covariance })))
    });
    target.anchor = old;
    visited
}

/// Climbs by BFGS from a visited point, and returns the path. The anchor ends at its last point.
pub(crate) fn climb(target: &mut Target<'_>, from: Peak, stop: Stop) -> Result<Vec<Peak>> {
    climb_unless_known(target, from, stop, &[])
}

/// The same, but it also stops in the basin of a known mode.
fn climb_unless_known(
    target: &mut Target<'_>,
    from: Peak,
    stop: Stop,
    known: &[Peak],
) -> Result<Vec<Peak>> {
    let (mut path, mut radius) = (vec![from], 1.0_f64);
    let goes_on = |here: &&Peak| {
        here.decrement() > stop.within && !known.iter().any(|mode| mode.attracts(here))
    };
    while let Some(here) = path.last().filter(|here| goes_on(here) && path.len() <= stop.steps) {
        let direction = product(here.covariance.as_ref(), &here.slope);
        let rise = dot(&direction, &here.slope);
        let full = (radius / reach(&direction)).min(1.0);
        let mut length = full;
        let mut next = loop {
            let mut u = here.u.clone();
            axpy(length, &direction, &mut u);
            match visit(target, &u, |value| value >= here.value + 1e-4 * length * rise)? {
                (_, Some(next)) => break next,
                _ if length * rise < 1e-6 || length < 1e-12 * full || (length * rise).is_nan() => {
                    return Ok(path);
                }
                (value, None) => {
                    length *=
                        (0.5 * rise * length / (rise * length + here.value - value)).clamp(0.1, 0.5)
                }
            }
        };
        radius = if length < full {
            (length * reach(&direction)).max(1.0)
        } else if full < 1.0 {
            1.6 * radius
        } else {
            radius
        };
        next.covariance = here.covariance.clone();
        next.learn(
            &difference(&next.u, &here.u),
            &difference(&here.slope, &next.slope),
            path.len() == 1,
        );
        path.push(next);
    }
    Ok(path)
}

/// Climbs from a visited point to a mode, and measures the curvature there. `None` if the climb
/// leads to a known one.
pub(crate) fn ascend(
    target: &mut Target<'_>,
    mut peak: Peak,
    stop: Stop,
    known: &[Peak],
) -> Result<Option<Peak>> {
    let start = peak.u.clone();
    for _ in 0..5 {
        let mut path = climb_unless_known(target, peak, stop, known)?;
        let (steps, exhausted) = (path.len(), path.len() > stop.steps);
        peak = path.swap_remove(steps - 1);
        if known.iter().any(|mode| mode.attracts(&peak)) {
            return Ok(None);
        }
        if exhausted {
            let at = target.model.describe(&target.space.theta(&peak.u));
            return Err(Error::Fit(format!(
                "no mode was found in {} steps, which ended at {at}; the posterior may be improper, so give every axis a proper prior or bounds",
                stop.steps
            )));
        }
        if peak.value.abs() > UNRESOLVED {
            let at = target.model.describe(&target.space.theta(&peak.u));
            return Err(Error::Fit(format!(
                "the log density is {:.1e} at {at}, too large for its changes to be resolved; check the scale of the data, the weights and the priors",
                peak.value
            )));
        }
        measure(target, &mut peak, None)?;
        if peak.decrement() < (6.0 * stop.within).max(Stop::ROUGH.within) {
            return Ok(Some(peak));
        }
    }
    // The climb ended at a cliff. Far from the start, that is where the arithmetic overflows.
    let runaway = |j: usize| {
        if (peak.u[j] - start[j]).abs() > FAR && peak.slope[j].abs() > 0.1 {
            peak.u[j] - start[j]
        } else {
            0.0
        }
    };
    let direction: Vec<f64> = (0..start.len()).map(runaway).collect();
    if reach(&direction) > 0.0 {
        return Err(improper(target, &direction, 1.0));
    }
    Ok(Some(peak))
}

/// Replaces the peak's covariance by the inverse curvature, from gradients on either side, `step`
/// apart or a share of an sd. The anchor, which must be at the peak, gains its second derivatives.
pub(crate) fn measure(target: &mut Target<'_>, peak: &mut Peak, step: Option<f64>) -> Result<()> {
    let d = target.dim();
    let bent = d * d * target.model.len() < MAX_BENDS;
    let sides = target.map(2 * d, 3.0, |task, solver| {
        let (j, mut u) = (task / 2, peak.u.clone());
        let h = step.unwrap_or((0.5 * peak.sd(j)).clamp(1e-7, 0.1 * (0.05 * u[j].abs()).max(1.0)));
        for h in [h, 0.1 * h, 0.001 * h] {
            u[j] = peak.u[j] + if task % 2 == 0 { -h } else { h };
            if target.value(solver, &u)?.is_finite() {
                let gradient = target.gradient(solver, &u)?;
                let tangents = if bent { gradient.tangents(solver) } else { Vec::new() };
                return Ok((u, gradient.slope, tangents));
            }
        }
        Ok((peak.u.clone(), peak.slope.clone(), Vec::new()))
    })?;
    let column = |i: usize, j: usize| {
        (sides[2 * j].1[i] - sides[2 * j + 1].1[i]) / (sides[2 * j + 1].0[j] - sides[2 * j].0[j])
    };
    let information = Mat::from_fn(d, d, |i, j| 0.5 * (column(i, j) + column(j, i)));
    // In units that make the diagonal one, a flat or convex direction gets a wide finite sd.
    let scale: Vec<f64> = (0..d).map(|j| information[(j, j)].abs().max(1e-8).sqrt()).collect();
    let scaled = Mat::from_fn(d, d, |i, j| information[(i, j)] / (scale[i] * scale[j]));
    if let Some(inverse) = spectral(&scaled, |value| 1.0 / value.abs().max(1e-6)) {
        peak.covariance = Mat::from_fn(d, d, |i, j| inverse[(i, j)] / (scale[i] * scale[j]));
    }
    let narrow = (0..d).all(|j| peak.sd(j) < 0.3);
    let Some(anchor) =
        target.anchor.as_mut().filter(|_| narrow && sides.iter().all(|side| !side.2.is_empty()))
    else {
        return Ok(());
    };
    anchor.bends = bends(
        anchor,
        &sides
            .into_iter()
            .map(|(u, _, tangents)| (target.space.theta(&u), tangents))
            .collect::<Vec<_>>(),
    );
    Ok(())
}

fn bends(anchor: &Anchor, sides: &[(Vec<f64>, Vec<Vec<f64>>)]) -> Vec<Vec<f64>> {
    let mut bends = Vec::new();
    for (j, [(below, before), (above, after)]) in sides.as_chunks().0.iter().enumerate() {
        for k in 0..=j {
            let mut bend = vec![0.0; anchor.x.len()];
            axpy(
                1.0 / (above[j] - below[j]).max(1e-12),
                &difference(&after[k], &before[k]),
                &mut bend,
            );
            bends.push(bend);
        }
    }
    bends
}

/// A function of a symmetric matrix, applied to its eigenvalues. `None` if it is not finite.
pub(crate) fn spectral(matrix: &Mat<f64>, function: impl Fn(f64) -> f64) -> Option<Mat<f64>> {
    let d = matrix.nrows();
    if d == 0 {
        return Some(Mat::new());
    }
    let eigen = matrix.is_all_finite().then(|| matrix.self_adjoint_eigen(Side::Lower).ok())??;
    let (vectors, values) = (eigen.U(), eigen.S().column_vector());
    let mapped =
        Mat::from_fn(d, d, |i, j| vectors[(i, j)] * function(values[j])) * vectors.transpose();
    mapped.is_all_finite().then_some(mapped)
}

/// The error for a posterior that does not fall off along a direction.
pub(crate) fn improper(target: &Target<'_>, direction: &[f64], sign: f64) -> Error {
    let moving = target
        .model
        .axes()
        .iter()
        .zip(direction)
        .filter(|(_, step)| step.abs() > 0.3 * reach(direction));
    let ways: Vec<_> = moving
        .map(|(axis, step)| {
            format!("{} {}", axis.name, if step * sign > 0.0 { "rises" } else { "falls" })
        })
        .collect();
    Error::Fit(format!(
        "the posterior is improper: its density does not fall off as {}. Give that axis a proper prior or bounds",
        ways.join(" and ")
    ))
}
