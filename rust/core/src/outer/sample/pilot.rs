//! A coarse grid whose best cell is one more start for the search for modes.

use crate::error::require;
use crate::inner::laplace::Target;
use crate::outer::integrate::frame::Frame;
use crate::outer::integrate::{fixed, nested};
use crate::outer::modes::climb::{Peak, Stop, measure, visit};
use crate::outer::modes::search::{self, Modes};
use crate::{Error, Result};

/// A pilot grid of more cells than this is searched one axis at a time.
const MAX_PILOT: f64 = 1024.0;

/// Makes the target start from the best cell of a grid of `points` on each axis, which also shows
/// before any sampling that the model can be solved.
pub(super) fn pilot(target: &mut Target<'_>, points: usize) -> Result<()> {
    require!(points > 0, "pilot_axis_points must be at least 1");
    let (model, d) = (target.model, target.dim());
    let best = |mut cells: Vec<Vec<f64>>| -> Result<(Vec<f64>, f64)> {
        let outcomes = target.solve_draws(&cells)?;
        let values = outcomes.iter().zip(&cells).map(|(outcome, u)| target.density(*outcome, u));
        let (k, value) = values
            .enumerate()
            .fold((0, f64::NEG_INFINITY), |best, next| if next.1 > best.1 { next } else { best });
        Ok((cells.swap_remove(k), value))
    };
    let free = |theta: &[f64]| target.space.free(theta, 0.02);
    let mut found = (target.start(), f64::NEG_INFINITY);
    if d == 0 || (points as f64).powi(d as i32) <= MAX_PILOT {
        let grid = if d == 0 { Vec::new() } else { fixed::even_grid(model, points)? };
        found = best([found.0].into_iter().chain(grid.iter().map(|cell| free(cell))).collect())?;
    } else {
        for (j, axis) in model.axes().iter().enumerate() {
            let moved = |value: f64| {
                let mut theta = target.space.theta(&found.0);
                theta[j] = value;
                free(&theta)
            };
            let line = fixed::nodes(axis, points).into_iter().map(moved);
            found = best([found.0.clone()].into_iter().chain(line).collect())?;
        }
    }
    if !found.1.is_finite() {
        return Err(Error::Fit(format!(
            "the inner solve failed at the start, {}, and at every cell of the pilot grid. Check that Q is positive definite and the prior finite there, or raise max_iter",
            model.describe(&target.space.theta(&found.0))
        )));
    }
    target.origin = Some(found.0);
    Ok(())
}

/// The frames for a sampler of the exact posterior.
pub(super) fn surveyed(target: &mut Target<'_>) -> Result<Vec<Frame>> {
    let modes = search::modes(target, Stop::ROUGH)?;
    let frames = nested::frames(target, &modes.peaks)?;
    prepared(target, &modes, frames)
}

/// The same from modes and frames that are known. It depends on nothing else that the target has
/// done, so the chains are the same whichever mode of fitting asked for them.
///
/// Chains cannot be relied on to find a mode that the search missed, so a pilot grid has another
/// look where that is cheap.
pub(crate) fn prepared(
    target: &mut Target<'_>,
    modes: &Modes,
    frames: Vec<Frame>,
) -> Result<Vec<Frame>> {
    modes.anchor(target);
    let (d, solves) = (target.dim() as i32, target.affordable(5e7, 0, 250) as f64);
    if let Some(points) = [5, 3].into_iter().find(|&n| d > 1 && (n as f64).powi(d) <= solves) {
        pilot(target, points)?;
        let best = target.origin.clone().unwrap_or_else(|| target.start());
        if modes.miss_one_from(target, &best)? {
            let peaks = search::modes(target, Stop::ROUGH)?.peaks;
            return nested::frames(target, &peaks);
        }
        modes.anchor(target);
    }
    if let Some(centre) = visit(target, &frames[0].whitening.centre, |_| true)?.1 {
        measure(
            target,
            &mut Peak { covariance: modes.peaks[0].covariance.clone(), ..centre },
            None,
        )?;
    }
    Ok(frames)
}
