//! One Gaussian, at the mode of `theta` or at a given value.

use super::fit::{Fit, Known, Method};
use super::integrate::cells::Grid;
use super::modes::climb::{Peak, Stop, ascend, climb, measure, visit};
use super::modes::search::{self, Modes};
use super::whitening::Whitening;
use crate::inner::laplace::Space;
use crate::inner::laplace::Target;
use crate::inner::laplace::{Gradient, Outcome, Solver, failure, gradient};
use crate::model::Model;
use crate::posterior::Cloud;
use crate::random::{Purpose, hypercube, scores, stream};
use crate::{Control, Error, Monitor, Result, Stage};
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
    if let Some(theta) = theta {
        model.check(theta)?;
        return at(&mut Target::new(model, control, monitor)?, theta.to_vec(), None);
    }
    let stop = Stop { within: 1e-3, ..Stop::ROUGH };
    around_modes_to(stop, model, control, monitor, |target, modes| {
        let peak = highest(target, modes, stop)?;
        at(target, target.space.theta(&peak.u), Some(Whitening::around(&peak)))
    })
}

/// The highest mode of the density of `theta` itself, with the curvature in `theta`.
fn highest(target: &mut Target<'_>, modes: &Modes, stop: Stop) -> Result<Peak> {
    let height = |peak: &&Peak| peak.value - target.space.log_jacobian(&peak.u);
    let mut peak = modes
        .peaks
        .iter()
        .max_by(|a, b| height(a).total_cmp(&height(b)))
        .unwrap_or(&modes.peaks[0])
        .clone();
    if peak.decrement() > 6.0 * stop.within {
        visit(target, &peak.u, |_| true)?;
        peak = ascend(target, peak.clone(), stop, &[])?.unwrap_or(peak);
    }
    if target.space.theta(&peak.u) == peak.u {
        return Ok(peak);
    }
    let slopes: Vec<f64> = target.space.log_slopes(&peak.u).iter().map(|log| log.exp()).collect();
    let d = target.dim();
    let guess = Mat::from_fn(d, d, |i, j| slopes[i] * slopes[j] * peak.covariance[(i, j)]);
    // The mode of theta itself may be on a wall, where that of u never is.
    target.jacobian = false;
    let from = visit(target, &peak.u, |_| true)?.1.unwrap_or(peak.clone());
    peak = climb(target, from, stop)?.pop().unwrap_or(peak);
    peak.u = target.space.theta(&peak.u);
    target.monitor.relax();
    target.space = Space::identity(d);
    peak.slope = log_marginal_gradient(target.model, &peak.u, target.control, target.monitor)?;
    peak.covariance = guess;
    measure(target, &mut peak, None)?;
    Ok(peak)
}

/// Searches for the modes and goes on with `fit`. If the time limit passes first, the result is
/// the Gaussian at the best point so far.
pub(super) fn around_modes<T: From<Fit>>(
    model: &Model,
    control: &Control,
    monitor: &Monitor,
    fit: impl FnOnce(&mut Target<'_>, &Modes) -> Result<T>,
) -> Result<T> {
    around_modes_to(Stop::ROUGH, model, control, monitor, fit)
}

fn around_modes_to<T: From<Fit>>(
    stop: Stop,
    model: &Model,
    control: &Control,
    monitor: &Monitor,
    fit: impl FnOnce(&mut Target<'_>, &Modes) -> Result<T>,
) -> Result<T> {
    let (mut target, mut found) = (Target::new(model, control, monitor)?, None);
    monitor.limited(control.time_limit, || {
        monitor.enter(Stage::Modes, None);
        let result = search::modes(&mut target, stop).and_then(|modes| {
            monitor.enter(Stage::Laplace, None);
            fit(&mut target, found.insert(modes))
        });
        let Err(Error::TimeLimit) = result else { return result };
        monitor.relax();
        found.iter().for_each(|modes| modes.anchor(&mut target));
        let theta = target
            .anchor
            .as_ref()
            .map_or_else(|| target.space.theta(&target.start()), |anchor| anchor.theta.clone());
        let spread = found.map(|modes| Whitening::around(&modes.peaks[0]));
        Ok(Fit {
            timed_out: monitor.stage().map(|stage| stage.0),
            ..at(&mut target, theta, spread)?
        }
        .into())
    })
}

/// The Gaussian approximation at `theta`. `spread` is a Gaussian over `u`, if one is known.
fn at(target: &mut Target<'_>, theta: Vec<f64>, spread: Option<Whitening>) -> Result<Fit> {
    let (model, d) = (target.model, target.dim());
    target.monitor.relax();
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
                .map(|z: Vec<f64>| target.space.theta(&whitening.outward(&z)))
                .filter(|theta| model.contains(theta))
                .collect();
            let inside = (points.len() as f64 / 4000.0).ln();
            (
                if points.is_empty() { node.clone() } else { Cloud::even(points) },
                inside
                    + target.space.log_jacobian(&whitening.centre)
                    + whitening.log_det
                    + 0.5 * d as f64 * TAU.ln(),
            )
        }
        None => (node.clone(), -model.log_prior(&theta)?),
    };
    let grid = Grid { theta: vec![theta], outcomes: vec![outcome], weights: vec![1.0] };
    Ok(Fit {
        log_evidence: outcome.log_marginal + volume,
        method: Method::Point,
        grid,
        ..Fit::new(target, cloud, node, Known::default())?
    })
}
