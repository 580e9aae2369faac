//! What the methods that target the plain Laplace marginal share: their frames, and the
//! latent mixture and scores that follow from their draws.

use super::schedule::Chains;
use crate::inner::laplace::Target;
use crate::outer::Fit;
use crate::outer::check::bias::audit;
use crate::outer::integrate::frame::Frame;
use crate::outer::integrate::nested;
use crate::outer::modes::climb::{Stop, measure};
use crate::outer::modes::search;
use crate::posterior::Cloud;
use crate::{Control, Result};

/// Chains on the Laplace marginal of `theta`, and the fit over their draws.
#[derive(Clone, Debug)]
pub struct Marginal {
    /// The draws.
    pub chains: Chains,
    /// The latent mixture, and the scores of the Laplace approximation.
    pub fit: Fit,
}

impl Marginal {
    pub(super) fn new(target: &Target<'_>, frames: &[Frame], chains: Chains) -> Result<Self> {
        Ok(Self { fit: fit(target, frames, chains.cloud())?, chains })
    }
}

/// The frames of the plain marginal, whose settings `plain` has. `step` is that of the differences
/// behind the curvature at the main mode.
pub(super) fn frames<'m>(
    target: &mut Target<'m>,
    plain: &'m Control,
    step: Option<f64>,
) -> Result<Vec<Frame>> {
    let control = std::mem::replace(&mut target.control, plain);
    let mut peaks = search::modes(target, Stop::ROUGH)?.peaks;
    if step.is_some() {
        measure(target, &mut peaks[0], step)?;
    }
    let frames = nested::frames(target, &peaks)?;
    target.control = control;
    Ok(frames)
}

/// The fit over a cloud of `theta`, with the bias that the plain marginal has.
pub(super) fn fit(target: &Target<'_>, frames: &[Frame], theta: Cloud) -> Result<Fit> {
    Ok(Fit { bias: Some(audit(target, &frames[0])?.bias), ..Fit::over(target, theta)? })
}
