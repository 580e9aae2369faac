//! The beta family, with shapes `phi p` and `phi (1 - p)` and a logit link for `p`.

use super::jet::Jet;
use super::kernel::{Class, Kernel, Row};
use super::links::{Link, Logit, shares};
use super::special::ln_gamma;

pub struct Beta {
    phi: f64,
    /// `ln Γ(phi) + 2 ln phi`. It is as large as the terms that it cancels, so it stays with them.
    normaliser: f64,
}

impl Kernel for Beta {
    const PARAMETERS: &[&str] = &["phi"];
    const SUPPORT: &str = "strictly between 0 and 1";

    fn at(parameters: &[f64]) -> Self {
        let phi = parameters[0];
        Self { phi, normaliser: libm::lgamma(phi) + 2.0 * phi.ln() }
    }

    fn row(y: f64, _: f64) -> Option<Row> {
        (y > 0.0 && y < 1.0).then(|| [y.ln(), (-y).ln_1p(), 0.0])
    }

    fn constant(&self, _: Class) -> f64 {
        0.0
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
}

/// `(shape - 1) log - ln Γ(shape + 1)`.
#[inline(always)]
fn side(shape: Jet, log: f64) -> Jet {
    (shape + -1.0) * log - ln_gamma(shape.value() + 1.0).of(shape)
}
