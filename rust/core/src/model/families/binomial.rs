//! The binomial family, under any link.

use super::jet::Jet;
use super::kernel::{Class, Kernel, Row, is_count};
use super::links::Link;
use super::special::ln_factorial_excess;
use std::marker::PhantomData;

pub struct Binomial<L>(PhantomData<L>);

impl<L: Link> Kernel for Binomial<L> {
    const SUPPORT: &str = "a count of at most its trials";

    fn at(_: &[f64]) -> Self {
        Self(PhantomData)
    }

    fn row(y: f64, n: f64) -> Option<Row> {
        // The two parts of minus the maximum of the outcomes' log probability.
        let entropy = |k: f64| if k > 0.0 && k < n { k * ((n - k) / k).ln_1p() } else { 0.0 };
        (is_count(y) && is_count(n - y)).then(|| [y, n - y, entropy(y) + entropy(n - y)])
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
        self.tail(row, eta, self.head(eta))
    }

    #[inline(always)]
    fn head(&self, eta: f64) -> f64 {
        L::head(eta)
    }

    #[inline(always)]
    fn tail(&self, [successes, failures, entropy]: Row, eta: f64, head: f64) -> Jet {
        L::tail(successes, failures, eta, head) + entropy
    }
}
