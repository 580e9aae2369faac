//! Nested Laplace with the integration chosen to suit the posterior.

use super::cells::Grid;
use super::frame::Frame;
use super::importance;
use super::lattice::{Lattice, MAX_DIM};
use crate::dense::reach;
use crate::diagnostics::Score;
use crate::inner::laplace::Target;
use crate::model::Model;
use crate::outer::check::bias::{Audit, Bias, audit};
use crate::outer::check::inner::Inner;
use crate::outer::check::pareto_k;
use crate::outer::fit::{Fit, Known, Method, node_budget};
use crate::outer::modes::climb::Peak;
use crate::outer::point::around_modes;
use crate::outer::policy::bias::{MENDABLE, TAME};
use crate::outer::policy::integration::{LATTICE_COST, NARROW, NODE_BUDGET};
use crate::outer::whitening::Whitening;
use crate::posterior::Cloud;
use crate::{Control, Error, Monitor, Result};

/// The frames of an approximation, with the bias that is left in it.
pub(crate) struct Audited {
    pub frames: Vec<Frame>,
    pub bias: Bias,
    /// A measured correction of the latent mean, or empty.
    pub shift: Vec<f64>,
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
    around_modes(model, control, monitor, |target, modes| {
        let frames = frames(target, &modes.peaks)?;
        let audited = audited(target, frames, mend)?;
        integrate(target, &audited, None)
    })
}

fn is_narrow(frame: &Frame) -> bool {
    reach(&frame.whitening.sds()) < NARROW
}

/// Audits the bias around the modes, and removes it if `mend` and it can be.
pub(crate) fn audited(target: &mut Target<'_>, frames: Vec<Frame>, mend: bool) -> Result<Audited> {
    let found = audit(target, &frames[0])?;
    let mut bias = found.bias.clone();
    for other in &frames[1..] {
        // The modes' shares are as doubtful as the difference between their corrections.
        let size = other.second.size.max(bias.size);
        bias.value =
            bias.value.max((other.second.gross - frames[0].second.gross).abs() * size.min(1.0));
    }
    let hopeful = found.left < MENDABLE || (is_narrow(&frames[0]) && found.left.is_finite());
    if mend
        && frames.len() == 1
        && bias.value > MENDABLE
        && bias.size < TAME
        && hopeful
        && !found.shift.is_empty()
    {
        match tilted(target, &frames[0], found) {
            Err(Error::Fit(_)) => {}
            mended => return mended,
        }
    }
    Ok(Audited { frames, bias, shift: Vec::new() })
}

/// The frame with what an audit found taken out.
fn tilted(target: &mut Target<'_>, frame: &Frame, found: Audit) -> Result<Audited> {
    let frame = Frame::new(target, frame.whitening.clone(), found.tilt)?;
    // After a long move the error may have changed, so what is left is measured again.
    let (value, spread, shift) = match found.left >= MENDABLE {
        true => {
            audit(target, &frame).map(|again| (again.untilted, again.bias.spread, again.shift))?
        }
        false => (found.left, found.bias.spread, found.shift),
    };
    let bias = Bias { value, spread, removed: Some(found.bias.value), ..found.bias };
    Ok(Audited { frames: vec![frame], bias, shift })
}

/// Whether a lattice takes fewer solves than a surrogate, or so few that its precision comes free.
fn suits_lattice(target: &Target<'_>, frames: &[Frame]) -> bool {
    let regular = frames.len() == 1 && frames[0].is_gaussian();
    target.dim() < MAX_DIM
        || (target.dim() == MAX_DIM && (regular || target.affordable(LATTICE_COST, 0, 1) == 1))
}

/// Integrates over `theta`. `inner` holds the scores at the centre, if they are known.
pub(crate) fn integrate(
    target: &Target<'_>,
    audited: &Audited,
    inner: Option<Score<Inner>>,
) -> Result<Fit> {
    let (frames, declined) = (&audited.frames, pareto_k::declined(target));
    let to_theta = |cloud: &Cloud| cloud.map(|u| target.space.theta(u));
    let lattice = if suits_lattice(target, frames) { Lattice::grow(target, frames)? } else { None };
    let (method, grid, log_evidence, theta, outer) = if let Some(lattice) = lattice {
        let ((grid, log_evidence), cloud) = (lattice.grid(target)?, lattice.cloud());
        let outer = match declined {
            Some(reason) => Score::Declined(reason),
            None => pareto_k::score(target, &cloud, Some(&lattice), <[f64]>::to_vec)?,
        };
        let theta =
            to_theta(&cloud).matched_to(&Cloud::new(grid.theta.clone(), grid.weights.clone()));
        (Method::Lattice, grid, log_evidence, theta, outer)
    } else {
        let importance::Sample { mut grid, cloud, log_evidence, k } =
            importance::sample(target, frames)?;
        let theta = to_theta(&cloud);
        grid.weights = Cloud::new(grid.theta.clone(), grid.weights).matched_to(&theta).weights;
        (
            Method::Importance,
            grid,
            log_evidence,
            theta,
            declined.map_or(Score::Computed(k), Score::Declined),
        )
    };
    let nodes = nodes(target, frames, &grid, &theta);
    let known = Known { shift: audited.shift.clone(), inner, moments: None };
    let bias = Some(audited.bias.clone());
    Ok(Fit { log_evidence, method, grid, outer, bias, ..Fit::new(target, theta, nodes, known)? })
}

/// The values of `theta` over which the latent vector is mixed.
fn nodes(target: &Target<'_>, frames: &[Frame], grid: &Grid, theta: &Cloud) -> Cloud {
    let budget = node_budget(target);
    let cells = Cloud::new(grid.theta.clone(), grid.weights.clone()).pruned(1e-5);
    // Draws that merely check a surrogate are a poorer sample than as many chosen from its cloud.
    let count = if suits_lattice(target, frames) { cells.points.len() } else { usize::MAX };
    let narrow = frames.len() == 1 && frames[0].is_gaussian() && is_narrow(&frames[0]);
    match narrow.then(|| sigma_points(theta)).flatten() {
        _ if count <= target.affordable(NODE_BUDGET.0, 0, budget) => cells,
        Some(nodes) if nodes.points.iter().all(|theta| target.model.contains(theta)) => nodes,
        _ if count <= budget => cells,
        _ => theta.thinned(budget),
    }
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
