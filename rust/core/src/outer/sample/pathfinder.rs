//! Pathfinder (Zhang, Carpenter, Gelman and Vehtari 2022) on the Laplace marginal of `theta`: of the
//! Gaussians along a quasi-Newton climb, the one with the best ELBO, corrected by importance weights.

use super::marginal::{fit, frames};
use super::pilot::pilot;
use crate::dense::{axpy, product, reach};
use crate::diagnostics::{Score, psis};
use crate::error::require;
use crate::inner::laplace::Target;
use crate::model::Model;
use crate::outer::integrate::frame::Frame;
use crate::outer::modes::climb::{Peak, Stop, climb, measure, visit};
use crate::outer::policy::modes::ASTRAY;
use crate::outer::proposal::{Blend, Proposal, SkewNormal, StudentT};
use crate::outer::whitening::Whitening;
use crate::outer::{Fit, OuterK, Scope};
use crate::posterior::Cloud;
use crate::random::{Purpose, hypercube, scores, stream};
use crate::{Control, Error, Monitor, Result};
use rand::seq::SliceRandom;

/// The pairs of draws, common to all Gaussians, by which their ELBOs are compared.
const PAIRS: usize = 6;
/// Gaussians whose centres are within this many sds of the one after them are not compared.
const ALIKE: f64 = 0.1;
/// One draw in this many comes from a wide t, without which the weights of any posterior with
/// heavier tails than a Gaussian's would have no variance.
const GUARDS: usize = 4;
const MAX_DRAWS: usize = 1_000_000;

/// The settings of [`vi`].
#[derive(Clone, Copy, Debug)]
pub struct Vi {
    /// The number of draws.
    pub n_draws: usize,
    /// The most steps of the climb.
    pub max_lbfgs: usize,
    /// The distance to the mode, in sds, at which the climb stops.
    pub lbfgs_tol: f64,
    /// The points on each axis of the pilot grid.
    pub pilot_axis_points: usize,
}

/// A variational fit.
#[derive(Clone, Debug)]
pub struct Variational {
    /// The fit over the weighted draws, with their k-hat.
    pub fit: Fit,
    /// Where the climb ended.
    pub mode: Vec<f64>,
    /// The evidence lower bound of the chosen Gaussian.
    pub elbo: f64,
    /// The draws, resampled by their weights.
    pub resampled: Vec<Vec<f64>>,
}

fn log_densities(target: &Target<'_>, points: &[Vec<f64>]) -> Result<Vec<f64>> {
    let outcomes = target.solve_draws(points)?.into_iter().zip(points);
    Ok(outcomes.map(|(outcome, u)| target.density(outcome, u)).collect())
}

/// The ELBO of a proposal cut down to where the posterior has density, from the values at its draws.
fn elbo(values: &[f64], points: &[Vec<f64>], proposal: &dyn Proposal) -> f64 {
    let ratios = values.iter().zip(points).map(|(value, u)| value - proposal.log_density(u));
    let finite: Vec<f64> = ratios.filter(|ratio| ratio.is_finite()).collect();
    let count = finite.len() as f64;
    finite.iter().sum::<f64>() / count.max(1.0) + (count / points.len() as f64).ln()
}

/// The path from `start`, which the anchor follows.
fn path(target: &mut Target<'_>, start: &[f64], stop: Stop) -> Result<Vec<Peak>> {
    let Some(first) = visit(target, start, |_| true)?.1 else {
        let at = target.model.describe(&target.space.theta(start));
        return Err(Error::Fit(format!("the inner solve failed at {at}; raise max_iter")));
    };
    climb(target, first, stop)
}

/// The Gaussian with the best ELBO, among those of the path and the curvature at its end.
fn choose(target: &mut Target<'_>, mut path: Vec<Peak>) -> Result<Whitening> {
    let mut last = path[path.len() - 1].clone();
    measure(target, &mut last, None)?;
    path.push(last);
    let half = hypercube(&mut stream(target.control.seed, Purpose::Chain, 0), PAIRS, target.dim());
    let mut common: Vec<Vec<f64>> = half.iter().map(|p| scores(p)).collect();
    common.extend(common.clone().iter().map(|z| z.iter().map(|z| -z).collect::<Vec<_>>()));
    let (mut best, mut after): (Option<(f64, Whitening)>, Option<Whitening>) = (None, None);
    for peak in path.iter().rev() {
        let mut gaussian = Whitening::around(peak);
        axpy(1.0, &product(peak.covariance.as_ref(), &peak.slope), &mut gaussian.centre);
        if after.as_ref().is_some_and(|after| reach(&after.inward(&peak.u)) < ALIKE) {
            continue;
        }
        let points: Vec<_> = common.iter().map(|z| gaussian.outward(z)).collect();
        let value = elbo(
            &log_densities(target, &points)?,
            &points,
            &SkewNormal::gaussian(gaussian.clone()),
        );
        if best.as_ref().is_none_or(|best| value > best.0) {
            best = Some((value, gaussian.clone()));
        }
        after = Some(gaussian);
    }
    Ok(best.expect("a path has a point").1)
}

/// Fits a Gaussian to the plain Laplace marginal of `theta`, and one more at each further mode.
///
/// # Errors
///
/// If the settings cannot be right, the posterior is improper, a solve that matters or a callback
/// fails, or the monitor is cancelled.
pub fn vi(
    model: &Model,
    settings: Vi,
    control: &Control,
    monitor: &Monitor,
) -> Result<Variational> {
    monitor.limited(control.time_limit, || pathfinder(model, settings, control, monitor))
}

fn pathfinder(
    model: &Model,
    settings: Vi,
    control: &Control,
    monitor: &Monitor,
) -> Result<Variational> {
    let Vi { n_draws, max_lbfgs, lbfgs_tol, pilot_axis_points } = settings;
    require!((2..=MAX_DRAWS).contains(&n_draws), "n_draws must be from 2 to {MAX_DRAWS}");
    let plain = Control { correct: false, ..control.clone() };
    let mut target = Target::new(model, control, monitor)?;
    pilot(&mut target, pilot_axis_points)?;
    let start = target.origin.clone().unwrap_or_else(|| target.start());
    let stop = Stop { within: lbfgs_tol, steps: max_lbfgs };
    let climbed = path(&mut target, &start, stop)?;
    let mut end = climbed[climbed.len() - 1].u.clone();
    let arrived = (climbed.len() <= max_lbfgs).then(|| end.clone());
    let mut chosen = choose(&mut target, climbed)?;
    target.origin = Some(end.clone());
    if target.space.theta(&end) != end {
        // The Jacobian of the walls is no part of the density of theta, and moves its mode.
        target.jacobian = false;
        let on = path(&mut target, &end, Stop { within: lbfgs_tol.max(1e-3), ..stop })?;
        (end, target.jacobian) = (on[on.len() - 1].u.clone(), true);
    }

    let frames = frames(&mut target, &plain, None)?;
    let beyond = |u: &[f64]| frames.iter().all(|frame| reach(&frame.whitening.inward(u)) > ASTRAY);
    if arrived.is_some_and(|u| beyond(&u)) {
        // The path led to a mode of no mass, and the search has found the main one.
        chosen = frames[0].whitening.clone();
        end.clone_from(&chosen.centre);
    }
    let distance = |frame: &Frame| reach(&chosen.inward(&frame.whitening.centre));
    let own = frames.iter().map(distance).fold(f64::INFINITY, f64::min);
    let gaussian = |frame: &Frame| {
        SkewNormal::gaussian(if distance(frame) > own { &frame.whitening } else { &chosen }.clone())
    };
    let gaussians: Vec<_> = frames.iter().map(gaussian).collect();
    let shares = Blend::of_frames(&frames).0.into_iter().map(|part| part.0);
    let proposal = Blend(shares.zip(gaussians.iter().map(|g| g as &dyn Proposal)).collect());
    let (mut rng, guards) = (stream(control.seed, Purpose::Chain, 1), n_draws / GUARDS);
    let (guard, mut points) = (
        StudentT { whitening: chosen.widened(1.4), df: 3 },
        proposal.draw(&mut rng, n_draws - guards),
    );
    points.extend(guard.draw(&mut rng, guards));
    let values = log_densities(&target, &points)?;
    monitor.relax();
    let bound = elbo(&values, &points[..n_draws - guards], &proposal);
    let whole = Blend(vec![((n_draws - guards) as f64, &proposal), (guards as f64, &guard)]);
    let ratios: Vec<f64> =
        values.iter().zip(&points).map(|(value, u)| value - whole.log_density(u)).collect();
    if !ratios.iter().any(|ratio| ratio.is_finite()) {
        return Err(Error::Fit("no draw has any density; raise n_draws or max_lbfgs".into()));
    }
    let cloud = Cloud::from_log_weights(points, &psis(&ratios, None)?.log_weights)
        .map(|u| target.space.theta(u));
    let mut picks = cloud.resample(&mut rng, n_draws);
    picks.shuffle(&mut rng);
    let resampled = picks.iter().map(|&k| cloud.points[k].clone()).collect();
    let fit = Fit {
        outer: Score::Computed(OuterK::new(&ratios, Scope::Variational)?),
        log_evidence: crate::special::log_sum_exp(&ratios) - (n_draws as f64).ln(),
        ..fit(&target, &frames, cloud)?
    };
    Ok(Variational { fit, mode: target.space.theta(&end), elbo: bound, resampled })
}
