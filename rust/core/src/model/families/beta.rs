//! The beta family, with shapes `phi p` and `phi (1 - p)` and a logit link for `p`.

use super::draws;
use super::incomplete::incomplete_beta;
use super::jet::{Jet, Number};
use super::kernel::{Kernel, Row, Support};
use super::links::{Link, Logit, shares};
use super::special::ln_gamma;
use crate::model::Domain;
use crate::random::Stream;

pub struct Beta {
    phi: f64,
    /// `ln Γ(phi) + 2 ln phi`. It is as large as the terms that it cancels, so it stays with them.
    normaliser: f64,
}

impl Kernel for Beta {
    const PARAMETERS: &[(&str, Domain)] = &[("phi", Domain::Positive)];
    const SUPPORT: Support = Support::Proportion;

    fn at(parameters: &[f64]) -> Self {
        let phi = parameters[0];
        Self { phi, normaliser: libm::lgamma(phi) + 2.0 * phi.ln() }
    }

    fn row(y: f64, _: f64) -> Row {
        [y.ln(), (-y).ln_1p(), 0.0]
    }

    /// `Γ(shape)` is written `Γ(shape + 1) / shape`, since a shape can underflow.
    #[inline(always)]
    fn terms(&self, [ln_y, ln_rest, _]: Row, eta: f64) -> Jet {
        let (p, q) = shares(eta);
        Logit::outcomes(1.0, 1.0, eta)
            + side(p * self.phi, ln_y)
            + side(q * self.phi, ln_rest)
            + self.normaliser
    }

    fn tails<N: Number>(&self, y: f64, _: f64, eta: N) -> [N; 2] {
        let shapes =
            Logit::tails(eta).map(|ln_share| ln_share.exp() * self.phi + f64::MIN_POSITIVE);
        incomplete_beta(shapes, [y.ln(), (-y).ln_1p()].map(N::constant))
    }

    fn mean(&self, eta: f64) -> f64 {
        Logit::probability(eta)
    }

    fn sample(&self, _: f64, eta: f64, rng: &mut Stream) -> f64 {
        draws::beta(self.phi, eta, rng).clamp(f64::MIN_POSITIVE, 1f64.next_down())
    }
}

/// `(shape - 1) log - ln Γ(shape + 1)`.
#[inline(always)]
fn side(shape: Jet, log: f64) -> Jet {
    (shape + -1.0) * log - ln_gamma(shape.value() + 1.0).of(shape)
}
