//! Nested Laplace with the integration chosen to suit the posterior.

use super::frame::Frame;
use super::importance;
use super::lattice::{Lattice, MAX_DIM};
use crate::dense::reach;
use crate::diagnostics::Score;
use crate::inner::laplace::Target;
use crate::model::Model;
use crate::outer::check::bias::{Bias, audit};
use crate::outer::check::pareto_k;
use crate::outer::fit::{Fit, Method, node_budget};
use crate::outer::modes::climb::{Peak, Stop};
use crate::outer::modes::search;
use crate::outer::whitening::Whitening;
use crate::posterior::Cloud;
use crate::{Control, Monitor, Result};

/// A measured bias above this is worth removing, and one that leaves more than this is not removed.
const MENDABLE: f64 = 0.07;
/// Above this ratio of the series, sds and quantiles are off too, and no shift of the means mends them.
const TAME: f64 = 0.6;
/// Over a posterior with smaller sds than this, whatever is smooth in `theta` is nearly quadratic.
const NARROW: f64 = 0.15;

/// The frames around every mode that holds mass, with the anchor at the first.
pub(crate) fn locate(target: &mut Target<'_>) -> Result<Vec<Frame>> {
    let peaks = search::modes(target, Stop::ROUGH)?;
    frames(target, &peaks)
}

/// The frames around the given modes.
pub(crate) fn frames(target: &mut Target<'_>, peaks: &[Peak]) -> Result<Vec<Frame>> {
    let flat = vec![0.0; target.dim()];
    let mut frames = Vec::new();
    for peak in peaks.iter().rev() {
        frames.insert(0, Frame::new(target, Whitening::around(peak), flat.clone())?);
    }
    frames[0].pointwise |= frames[0].corrected && frames.len() > 1;
    Ok(frames)
}

/// Integrates over `theta` on an adaptive grid or, past three axes, by importance sampling.
///
/// With `mend`, a bias that had to be measured is also taken out, where a tilt of the weights and
/// a shift of the means can do that.
///
/// # Errors
///
/// If the posterior is improper, a solve that matters fails, a callback fails, or the monitor is
/// cancelled.
pub fn nested_laplace(
    model: &Model,
    mend: bool,
    control: &Control,
    monitor: &Monitor,
) -> Result<Fit> {
    let mut target = Target::new(model, control, monitor)?;
    let frames = locate(&mut target)?;
    integrate(target, frames, mend)
}

/// Audits the bias around the modes, removes it if `mend` and it can be, and integrates.
pub(crate) fn integrate(mut target: Target<'_>, mut frames: Vec<Frame>, mend: bool) -> Result<Fit> {
    let model = target.model;
    let found = audit(&target, &frames[0])?;
    let (mut bias, mut shift) = (found.bias, Vec::new());
    for other in &frames[1..] {
        // The modes' shares are as doubtful as the difference between their corrections.
        let size = other.second.size.max(bias.size);
        bias.value =
            bias.value.max((other.second.gross - frames[0].second.gross).abs() * size.min(1.0));
    }
    let narrow = |frame: &Frame| reach(&frame.whitening.sds()) < NARROW;
    let hopeful = found.left < MENDABLE || (narrow(&frames[0]) && found.left.is_finite());
    if mend
        && frames.len() == 1
        && bias.value > MENDABLE
        && bias.size < TAME
        && hopeful
        && !found.shift.is_empty()
    {
        frames[0] = Frame::new(&mut target, frames[0].whitening.clone(), found.tilt)?;
        // After a long move the error may have changed, so what is left is measured again.
        let again = (found.left >= MENDABLE).then(|| audit(&target, &frames[0])).transpose()?;
        let (left, spread) =
            again.as_ref().map_or((found.left, bias.spread), |a| (a.untilted, a.bias.spread));
        shift = again.map_or(found.shift, |again| again.shift);
        bias = Bias { value: left, spread, removed: Some(bias.value), ..bias };
    }

    let to_theta = |cloud: &Cloud| cloud.map(|u| target.space.theta(u));
    let lattice = if model.dim() <= MAX_DIM { Lattice::grow(&target, &frames)? } else { None };
    let (method, grid, log_evidence, theta, outer) = if let Some(lattice) = lattice {
        let ((grid, log_evidence), cloud) = (lattice.grid(&target)?, lattice.cloud());
        let outer = match pareto_k::declined(&target) {
            Some(reason) => Score::Declined(reason),
            None => pareto_k::score(&target, &cloud, Some(&lattice), <[f64]>::to_vec)?,
        };
        let theta =
            to_theta(&cloud).matched_to(&Cloud::new(grid.theta.clone(), grid.weights.clone()));
        (Method::Lattice, grid, log_evidence, theta, outer)
    } else {
        let importance::Sample { mut grid, cloud, log_evidence, k } =
            importance::sample(&target, &frames)?;
        let theta = to_theta(&cloud);
        grid.weights = Cloud::new(grid.theta.clone(), grid.weights).matched_to(&theta).weights;
        (
            Method::Importance,
            grid,
            log_evidence,
            theta,
            pareto_k::declined(&target).map_or(Score::Computed(k), Score::Declined),
        )
    };

    let budget = node_budget(&target);
    let cells = Cloud::new(grid.theta.clone(), grid.weights.clone()).pruned(1e-5);
    let narrow = frames.len() == 1 && frames[0].is_gaussian() && narrow(&frames[0]);
    let nodes = match narrow.then(|| sigma_points(&theta)).flatten() {
        _ if cells.points.len() <= budget
            && target.affordable(1e7, 0, budget) >= cells.points.len() =>
        {
            cells
        }
        Some(nodes) if nodes.points.iter().all(|theta| model.contains(theta)) => nodes,
        _ if cells.points.len() <= budget => cells,
        _ => theta.thinned(budget),
    };
    Ok(Fit {
        log_evidence,
        method,
        grid,
        outer,
        bias: Some(bias),
        ..Fit::new(&target, theta, nodes, shift, None)?
    })
}

/// The mean and a pair of points on each axis, with the cloud's mean and covariance. They
/// integrate what is nearly quadratic over the cloud, as latent moments are when it is narrow.
fn sigma_points(cloud: &Cloud) -> Option<Cloud> {
    let whitening = cloud.whitening()?;
    let d = whitening.centre.len();
    let square = (d + 1).max(3) as f64;
    let sides = (0..d).flat_map(|j| {
        [-1.0, 1.0].map(|sign| (whitening.along(j, sign * square.sqrt()), 0.5 / square))
    });
    let (points, weights) =
        sides.chain([(whitening.centre.clone(), 1.0 - d as f64 / square)]).unzip();
    Some(Cloud::new(points, weights))
}
