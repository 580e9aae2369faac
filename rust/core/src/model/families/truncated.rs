//! Any count, given that it is above zero.

use super::draws;
use super::jet::{Jet, Number};
use super::kernel::{Class, Column, Kernel, Row, Support};
use super::links::ln_any_event;
use crate::elementary::exp;
use crate::model::Domain;
use crate::random::Stream;

/// The draws of a count that may be zero before one is found by inversion instead.
const TRIES: usize = 8;

/// A kernel of counts that can be truncated.
pub trait Count: Kernel {
    /// `ln(-ln P(y = 0))`.
    fn ln_hazard(&self, eta: f64) -> Jet;
}

pub struct Truncated<K>(K);

impl<K: Count> Truncated<K> {
    /// `ln P(y > 0)` before truncation.
    #[inline(always)]
    fn ln_kept(&self, eta: f64) -> Jet {
        let ln_hazard = self.0.ln_hazard(eta);
        ln_any_event(ln_hazard.value(), exp(ln_hazard.value())).of(ln_hazard)
    }

    /// The least count above which lies a log probability of at most `ln_above`.
    fn upper_quantile(&self, ln_above: f64, known: f64, eta: f64) -> f64 {
        let short = |y: f64| self.tails(y, known, eta)[1] > ln_above;
        let (mut low, mut high) = (0.0, 1.0);
        while high < f64::MAX / 2.0 && short(high) {
            (low, high) = (high, 2.0 * high);
        }
        while high - low > (high * f64::EPSILON).max(1.0) {
            let middle = (0.5 * (low + high)).floor();
            *if short(middle) { &mut low } else { &mut high } = middle;
        }
        high
    }
}

impl<K: Count> Kernel for Truncated<K> {
    const PARAMETERS: &[(&str, Domain)] = K::PARAMETERS;
    const SUPPORT: Support = Support::PositiveCount;
    const COLUMN: Option<Column> = K::COLUMN;

    fn at(parameters: &[f64]) -> Self {
        Self(K::at(parameters))
    }

    fn row(y: f64, known: f64) -> Row {
        K::row(y, known)
    }

    fn class(row: Row) -> Class {
        K::class(row)
    }

    fn constant(&self, class: Class) -> f64 {
        self.0.constant(class)
    }

    #[inline(always)]
    fn terms(&self, row: Row, eta: f64) -> Jet {
        self.0.terms(row, eta) - self.ln_kept(eta)
    }

    fn tails<N: Number>(&self, y: f64, known: f64, eta: N) -> [N; 2] {
        let [below, above] = self.0.tails(y, known, eta);
        let (ln_kept, hazard) = (self.ln_kept(eta.value()), self.0.ln_hazard(eta.value()).exp());
        let above = above - eta.through(ln_kept);
        if above.value() < -1.0 {
            return [above.complement(), above];
        }
        // P(0 < Y <= y) = P(Y <= y) (1 - P(Y = 0) / P(Y <= y)).
        let positive = below + (eta.through(hazard * -1.0) - below).complement();
        [positive - eta.through(ln_kept), above]
    }

    fn mean(&self, eta: f64) -> f64 {
        /// Below this predictor, a positive count is surely 1.
        const LOWEST: f64 = -200.0;
        let eta = if eta < LOWEST { LOWEST } else { eta };
        self.0.mean(eta) * exp(-self.ln_kept(eta).value())
    }

    fn sample(&self, known: f64, eta: f64, rng: &mut Stream) -> f64 {
        let found = (0..TRIES).map(|_| self.0.sample(known, eta, rng)).find(|&y| y != 0.0);
        found.unwrap_or_else(|| self.upper_quantile(-draws::gamma(1.0, rng), known, eta))
    }
}
