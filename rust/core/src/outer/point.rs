//! One Gaussian, at the mode of `theta` or at a given value.

use super::fit::{Fit, Method};
use super::integrate::cells::Grid;
use super::modes::climb::{Peak, Stop, climb, measure, visit};
use super::modes::search;
use super::whitening::Whitening;
use crate::inner::laplace::Space;
use crate::inner::laplace::Target;
use crate::inner::laplace::{Gradient, Outcome, Solver, failure, gradient};
use crate::model::Model;
use crate::posterior::Cloud;
use crate::random::{Purpose, hypercube, scores, stream};
use crate::{Control, Monitor, Result};
use faer::Mat;
use std::f64::consts::TAU;

/// The plain Laplace approximation to `log p(y | theta) + log p(theta)`, every constant included.
/// It is minus infinity where `theta` is infeasible.
///
/// # Errors
///
/// If the solve does not converge, a callback fails, or the monitor is cancelled.
pub fn log_marginal(
    model: &Model,
    theta: &[f64],
    control: &Control,
    monitor: &Monitor,
) -> Result<f64> {
    model.check(theta)?;
    let outcome =
        Target::new(model, control, monitor)?.alone(|solver| solver.solve(theta, None))?;
    match outcome.status {
        crate::inner::laplace::Status::Unconverged => Err(failure(model, theta, outcome)),
        _ => Ok(outcome.log_marginal),
    }
}

/// The gradient of [`log_marginal`].
///
/// # Errors
///
/// As for [`log_marginal`], and if `theta` is infeasible.
pub fn log_marginal_gradient(
    model: &Model,
    theta: &[f64],
    control: &Control,
    monitor: &Monitor,
) -> Result<Vec<f64>> {
    model.check(theta)?;
    Target::new(model, control, monitor)?.alone(|solver| {
        solver.require(theta, None)?;
        Ok(Gradient::new(solver, gradient::STEP)?.slope)
    })
}

/// The Gaussian approximation at `theta`, or at the highest mode of the plain log marginal. In that
/// case the posterior of `theta` is the Gaussian with the curvature there, cut at the walls.
///
/// # Errors
///
/// If the posterior is improper, the solve fails, a callback fails, or the monitor is cancelled.
pub fn laplace(
    model: &Model,
    theta: Option<&[f64]>,
    control: &Control,
    monitor: &Monitor,
) -> Result<Fit> {
    let mut target = Target::new(model, control, monitor)?;
    let (d, mut spread) = (model.dim(), None);
    let theta = match theta {
        Some(theta) => model.check(theta).map(|()| theta.to_vec())?,
        None => {
            let stop = Stop { within: 1e-3, ..Stop::ROUGH };
            let peaks = search::modes(&mut target, stop)?;
            let height = |peak: &Peak| peak.value - target.space.log_jacobian(&peak.u);
            let mut peak = peaks
                .into_iter()
                .max_by(|a, b| height(a).total_cmp(&height(b)))
                .expect("there is a mode");
            let slopes: Vec<f64> =
                target.space.log_slopes(&peak.u).iter().map(|log| log.exp()).collect();
            let guess = Mat::from_fn(d, d, |i, j| slopes[i] * slopes[j] * peak.covariance[(i, j)]);
            if target.space.theta(&peak.u) != peak.u {
                // The mode of theta itself may be on a wall, where that of u never is.
                target.jacobian = false;
                let from = visit(&mut target, &peak.u, |_| true)?.1.unwrap_or(peak.clone());
                peak = climb(&mut target, from, stop)?.pop().unwrap_or(peak);
            }
            let theta = target.space.theta(&peak.u);
            if theta != peak.u {
                target.space = Space::identity(d);
                peak.slope = log_marginal_gradient(model, &theta, control, monitor)?;
                (peak.u, peak.covariance) = (theta.clone(), guess);
                measure(&mut target, &mut peak, None)?;
            }
            spread = Some(Whitening::around(&peak));
            theta
        }
    };
    let solve = |solver: &mut Solver<'_>| -> Result<(Outcome, _)> {
        let outcome = solver.solve(&theta, target.anchor.as_ref())?;
        outcome.value().ok_or_else(|| failure(model, &theta, outcome))?;
        Ok((outcome, solver.anchor(Vec::new(), None)))
    };
    let (outcome, anchor) = target.alone(solve)?;
    target.anchor = Some(anchor);

    let node = Cloud::even(vec![theta.clone()]);
    let (cloud, volume) = match spread.filter(|_| d > 0) {
        Some(whitening) => {
            let half = hypercube(&mut stream(0, Purpose::Draws, 0), 2000, d);
            let mirrored =
                half.iter().map(|p| scores(p)).flat_map(|z| [z.iter().map(|z| -z).collect(), z]);
            let points: Vec<_> = mirrored
                .map(|z: Vec<f64>| whitening.outward(&z))
                .filter(|theta| model.contains(theta))
                .collect();
            let inside = (points.len() as f64 / 4000.0).ln();
            (
                if points.is_empty() { node.clone() } else { Cloud::even(points) },
                inside + whitening.log_det + 0.5 * d as f64 * TAU.ln(),
            )
        }
        None => (node.clone(), -model.log_prior(&theta)?),
    };
    let grid = Grid { theta: vec![theta], outcomes: vec![outcome], weights: vec![1.0] };
    Ok(Fit {
        log_evidence: outcome.log_marginal + volume,
        method: Method::Point,
        grid,
        ..Fit::new(&target, cloud, node, Vec::new(), None)?
    })
}
