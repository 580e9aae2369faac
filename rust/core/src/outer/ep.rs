//! The integration over `theta` with expectation propagation in place of the Laplace step.

use super::integrate::frame::Frame;
use super::integrate::nested;
use super::modes::climb::{Peak, Stop, ascend, visit};
use super::modes::search;
use super::{Fit, point};
use crate::inner::ep::unsettled;
use crate::inner::laplace::Target;
use crate::model::Model;
use crate::{Control, Monitor, Result, Stage};

/// Integrates over `theta` as [`nested_laplace`](super::nested_laplace) does, but takes the
/// evidence and the latent margins from expectation propagation with its pair correction. That is
/// far more accurate for binary data and sparse counts.
///
/// # Errors
///
/// As for nested Laplace, and if the sweeps do not settle where the posterior has mass.
pub fn ep(model: &Model, control: &Control, monitor: &Monitor) -> Result<Fit> {
    point::around_modes(model, control, monitor, |target, modes| {
        monitor.enter(Stage::Ep, None);
        let frames = relocate(target, &modes.peaks)?;
        let audited = nested::audited(target, frames, true)?;
        nested::integrate(target, &audited, None)
    })
}

/// Switches to expectation propagation, and returns the frames around the modes that it has near
/// those of the Laplace approximation. The anchor must be at the first of those.
pub(crate) fn relocate(target: &mut Target<'_>, laplace: &[Peak]) -> Result<Vec<Frame>> {
    target.propagate()?;
    if !target.is_propagated() {
        return nested::frames(target, laplace);
    }
    let mut peaks: Vec<Peak> = Vec::new();
    for start in laplace {
        let Some(from) = visit(target, &start.u, |_| true)?.1 else {
            return Err(unsettled(target.model, &target.space.theta(&start.u)));
        };
        let from = Peak { covariance: start.covariance.clone(), ..from };
        let found = ascend(target, from, Stop::ROUGH, &peaks)?;
        peaks.extend(found);
    }
    if laplace.len() > 1 {
        peaks.sort_by(|a, b| search::mass(b).total_cmp(&search::mass(a)));
        visit(target, &peaks[0].u, |_| true)?;
    }
    target.check_quadrature()?;
    nested::frames(target, &peaks)
}
