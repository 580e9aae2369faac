//! The binomial family, under any link.

use super::draws;
use super::incomplete::incomplete_beta;
use super::jet::{Jet, Number};
use super::kernel::{Class, Column, Kernel, Row, Support};
use super::links::Link;
use super::special::ln_factorial_excess;
use crate::random::Stream;
use std::marker::PhantomData;

pub struct Binomial<L>(PhantomData<L>);

impl<L: Link> Kernel for Binomial<L> {
    const SUPPORT: Support = Support::Successes;
    const COLUMN: Option<Column> = Some(Column::Trials);

    fn at(_: &[f64]) -> Self {
        Self(PhantomData)
    }

    fn row(y: f64, n: f64) -> Row {
        // The two parts of minus the maximum of the outcomes' log probability.
        let entropy = |k: f64| if k > 0.0 && k < n { k * ((n - k) / k).ln_1p() } else { 0.0 };
        [y, n - y, entropy(y) + entropy(n - y)]
    }

    fn class([successes, failures, _]: Row) -> Class {
        [successes, failures]
    }

    fn constant(&self, [successes, failures]: Class) -> f64 {
        ln_factorial_excess(successes + failures)
            - ln_factorial_excess(successes)
            - ln_factorial_excess(failures)
    }

    #[inline(always)]
    fn terms(&self, row: Row, eta: f64) -> Jet {
        self.finish(row, eta, self.head(eta))
    }

    #[inline(always)]
    fn head(&self, eta: f64) -> f64 {
        L::head(eta)
    }

    #[inline(always)]
    fn finish(&self, [successes, failures, entropy]: Row, eta: f64, head: f64) -> Jet {
        L::finish(successes, failures, eta, head) + entropy
    }

    fn tails<N: Number>(&self, y: f64, n: f64, eta: N) -> [N; 2] {
        let [ln_p, ln_q] = L::tails(eta);
        incomplete_beta([n - y, y + 1.0].map(N::constant), [ln_q, ln_p])
    }

    fn mean(&self, eta: f64) -> f64 {
        L::probability(eta)
    }

    fn sample(&self, n: f64, eta: f64, rng: &mut Stream) -> f64 {
        draws::binomial(n, self.mean(eta), rng)
    }
}
