//! The beta-binomial family, with shapes `phi p` and `phi (1 - p)` and a logit link for `p`.

use super::draws;
use super::jet::{Jet, Number};
use super::kernel::{Class, Column, Kernel, Row, Support};
use super::links::{Link, Logit, shares};
use super::special::{ln_choose, ln_rising};
use crate::model::Domain;
use crate::random::Stream;
use std::f64::consts::LN_2;

pub struct BetaBinomial {
    phi: f64,
}

impl Kernel for BetaBinomial {
    const PARAMETERS: &[(&str, Domain)] = &[("phi", Domain::Positive)];
    const SUPPORT: Support = Support::Successes;
    const COLUMN: Option<Column> = Some(Column::Trials);

    fn at(parameters: &[f64]) -> Self {
        Self { phi: parameters[0] }
    }

    fn row(y: f64, n: f64) -> Row {
        [y, n - y, 0.0]
    }

    fn class([successes, failures, _]: Row) -> Class {
        [successes, failures]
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

    fn tails<N: Number>(&self, y: f64, n: f64, eta: N) -> [N; 2] {
        let eta = eta.value();
        let below = self.ln_at_most(y, n, eta);
        if below < -LN_2 {
            return [below, below.complement()].map(N::constant);
        }
        // Failures have the same distribution at minus the predictor.
        let above = self.ln_at_most(n - y - 1.0, n, -eta);
        [above.complement(), above].map(N::constant)
    }

    fn mean(&self, eta: f64) -> f64 {
        Logit::probability(eta)
    }

    fn sample(&self, n: f64, eta: f64, rng: &mut Stream) -> f64 {
        draws::binomial(n, draws::beta(self.phi, eta, rng), rng)
    }
}

impl BetaBinomial {
    /// Adds up the probabilities from `y` down, each from the one above it.
    fn ln_at_most(&self, y: f64, n: f64, eta: f64) -> f64 {
        const HUGE: f64 = 1e100;
        let [a, b] = [eta, -eta].map(|eta| self.phi * Logit::probability(eta) + 1.0 / HUGE);
        let mut ln_unit = self.terms([y, n - y, 0.0], eta).value() + self.constant([y, n - y]);
        let (mut term, mut total) = (1.0, 1.0);
        for k in (1..=y as u64).rev().map(|k| k as f64) {
            term *= k * (b + (n - k)) / ((n - k + 1.0) * (a + (k - 1.0)));
            total += term;
            if total > HUGE {
                (ln_unit, term, total) = (ln_unit + total.ln(), term / total, 1.0);
            }
        }
        ln_unit + total.ln()
    }
}

/// The log of `(shape + 1) (shape + 2) … (shape + count - 1)`.
#[inline(always)]
fn later_factors(shape: Jet, count: f64) -> Jet {
    ln_rising(shape.value() + 1.0, count.max(1.0) - 1.0).of(shape)
}
