//! Where a surrogate's next solves go, and those solves.

use super::chains::Draw;
use super::regression::{Solved, Surrogate};
use crate::inner::laplace::{Outcome, Target};
use crate::outer::integrate::frame::Frame;
use crate::outer::proposal::{Blend, Proposal};
use crate::posterior::Cloud;
use crate::random::{Stream, normals};
use crate::special::normal_cdf;
use crate::{Error, Result};
use rand::RngExt;

/// The decrement at which a solve gives a gradient that is good to about 0.01 per sd.
const TOLERANCE: f64 = 2e-4;
/// The depth, below a typical draw, at which a point of no density enters the regression.
const FLOOR: f64 = 20.0;

/// The fall of a surrogate, beyond the typical one, that costs a draw nothing. Chains are slow to
/// refill the arm of a ridge, so only a plain hole is emptied.
const SPARED: f64 = 3.0;

/// The corrected log density at the main mode.
pub(super) fn top(frames: &[Frame]) -> f64 {
    frames[0].value + frames[0].correction(&frames[0].whitening.centre)
}

/// What the walks along the frames' axes have already solved.
pub(super) fn walked(frames: &[Frame]) -> Vec<Solved> {
    let mut solved = Vec::new();
    for frame in frames {
        let height = frame.value + frame.correction(&frame.whitening.centre) - top(frames);
        for (j, profile) in frame.profiles.iter().enumerate() {
            let stop = |&(z, value): &(f64, f64)| {
                let u = frame.whitening.along(j, z);
                observation(frames, &u, height + value, frame.correction(&u))
            };
            solved.extend(profile.knots().iter().filter(|knot| j == 0 || knot.0 != 0.0).map(stop));
        }
    }
    solved
}

/// Draws from the frames' profiles, widened as tempering would widen a Gaussian.
pub(super) fn first_draws(
    frames: &[Frame],
    heat: f64,
    count: usize,
    rng: &mut Stream,
) -> Vec<Draw> {
    let blend = Blend::of_frames(frames);
    let draw = |_| {
        let mut scores = vec![0.0; frames[0].profiles.len()];
        normals(rng, &mut scores);
        let quantiles: Vec<f64> =
            scores.iter().map(|z| normal_cdf(z / heat.sqrt()).clamp(1e-4, 1.0 - 1e-4)).collect();
        let u = frames[blend.pick(rng)].point(&quantiles);
        Draw { value: blend.log_density(&u), u, scores }
    };
    (0..count).map(draw).collect()
}

/// Starts for `count` chains on a new surrogate. A draw where it has fallen far more than at most
/// is passed over, since a chain there might never leave.
pub(super) fn survivors<'a>(
    draws: &'a [Draw],
    surrogate: &Surrogate,
    count: usize,
    rng: &mut Stream,
) -> Vec<&'a [f64]> {
    let changes: Vec<f64> =
        draws.iter().map(|draw| surrogate.value(&draw.u) - draw.value).collect();
    let mut sorted = changes.clone();
    let typical = *sorted.select_nth_unstable_by(3 * draws.len() / 4, f64::total_cmp).1;
    let kept = draws
        .iter()
        .zip(changes)
        .rev()
        .filter(|(_, change)| rng.random::<f64>().ln() < change - typical + SPARED);
    let kept: Vec<&[f64]> = kept.map(|(draw, _)| &draw.u[..]).collect();
    kept.into_iter().cycle().take(count).collect()
}

/// `count` of the draws: half as they come, and half one by one as far as can be from every solved
/// point. Those find the arms of a funnel, and any bump that the surrogate has made up.
pub(super) fn next_points(draws: &[Draw], solved: &[Solved], count: usize) -> Vec<Draw> {
    let whitening = Cloud::even(draws.iter().map(|draw| draw.u.clone()).collect()).whitening();
    let white = |u: &Vec<f64>| {
        whitening.as_ref().map_or_else(|| u.clone(), |whitening| whitening.inward(u))
    };
    let candidates: Vec<Vec<f64>> = draws.iter().map(|draw| white(&draw.u)).collect();
    let mut gaps = vec![f64::INFINITY; draws.len()];
    let approach = |gaps: &mut [f64], point: &[f64]| {
        for (gap, candidate) in gaps.iter_mut().zip(&candidates) {
            *gap = gap.min(candidate.iter().zip(point).map(|(a, b)| (a - b) * (a - b)).sum());
        }
    };
    solved.iter().for_each(|point| approach(&mut gaps, &white(&point.u)));
    let pick = |k: usize| {
        let farthest = || (0..gaps.len()).max_by(|&a, &b| gaps[a].total_cmp(&gaps[b])).unwrap_or(k);
        let chosen = if k < count / 2 { k } else { farthest() };
        approach(&mut gaps, &candidates[chosen]);
        draws[chosen].clone()
    };
    (0..count).map(pick).collect()
}

/// A solve as the regression takes it, from its corrected log density less the top.
fn observation(frames: &[Frame], u: &[f64], value: f64, correction: f64) -> Solved {
    let at_mode = frames[0].correction(&frames[0].whitening.centre);
    let (value, correction) = if value.is_finite() {
        (value, correction - at_mode)
    } else {
        (-FLOOR - u.len() as f64, 0.0)
    };
    Solved { u: u.to_vec(), value, correction, gradient: None }
}

/// A solve at a draw.
pub(super) struct Fresh {
    pub outcome: Outcome,
    /// The corrected log density less the top, which is minus infinity unless the solve converged.
    pub value: f64,
    pub solved: Solved,
}

/// Solves at each draw, with or without the gradient.
pub(super) fn solve(
    target: &Target<'_>,
    frames: &[Frame],
    draws: &[Draw],
    sloped: bool,
) -> Result<Vec<Fresh>> {
    let points: Vec<_> = draws.iter().map(|draw| draw.u.clone()).collect();
    target.each_draw(&points, |solver, u| {
        if sloped {
            solver.tol = target.control.tol.max(TOLERANCE);
        }
        let (outcome, correction) = frames[0].solve(target, solver, u)?;
        let value = target.density(outcome, u) + correction - top(frames);
        let mut solved = observation(frames, u, value, correction);
        solved.gradient =
            match (sloped && value.is_finite()).then(|| target.gradient(solver, u)).transpose() {
                Err(Error::Fit(_)) => None,
                other => other?.map(|gradient| gradient.slope),
            };
        Ok(Fresh { outcome, value, solved })
    })
}
