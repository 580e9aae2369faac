//! The beta-binomial family, with shapes `phi p` and `phi (1 - p)` and a logit link for `p`.

use super::binomial::Binomial;
use super::jet::Jet;
use super::kernel::{Class, Kernel, Row};
use super::links::{Link, Logit, shares};
use super::special::{ln_choose, ln_rising};

pub struct BetaBinomial {
    phi: f64,
}

impl Kernel for BetaBinomial {
    const PARAMETERS: &[&str] = &["phi"];
    const SUPPORT: &str = Binomial::<Logit>::SUPPORT;

    fn at(parameters: &[f64]) -> Self {
        Self { phi: parameters[0] }
    }

    fn row(y: f64, n: f64) -> Option<Row> {
        Binomial::<Logit>::row(y, n)
    }

    fn class(row: Row) -> Class {
        Binomial::<Logit>::class(row)
    }

    fn constant(&self, [successes, failures]: Class) -> f64 {
        let first_factors = (successes.min(1.0) + failures.min(1.0)) * self.phi.ln();
        ln_choose(successes, failures) - ln_rising(self.phi, successes + failures).value()
            + first_factors
    }

    /// Each rising factorial has its first factor taken out, since that one can underflow.
    #[inline(always)]
    fn terms(&self, [successes, failures, _]: Row, eta: f64) -> Jet {
        let (p, q) = shares(eta);
        Logit::outcomes(successes.min(1.0), failures.min(1.0), eta)
            + later_factors(p * self.phi, successes)
            + later_factors(q * self.phi, failures)
    }
}

/// The log of `(shape + 1) (shape + 2) … (shape + count - 1)`.
#[inline(always)]
fn later_factors(shape: Jet, count: f64) -> Jet {
    ln_rising(shape.value() + 1.0, count.max(1.0) - 1.0).of(shape)
}
