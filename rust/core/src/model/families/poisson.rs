//! The Poisson family: `y eta - exp(eta) - ln y!`.

use super::jet::Jet;
use super::kernel::{Class, Count, Kernel, Row, is_count};
use super::special::ln_factorial_excess;
use crate::elementary::exp;

pub struct Poisson;

impl Kernel for Poisson {
    const SUPPORT: &str = "a count";

    fn at(_: &[f64]) -> Self {
        Self
    }

    fn row(y: f64, _: f64) -> Option<Row> {
        is_count(y).then(|| [y, y.max(1.0).ln(), 0.0])
    }

    fn class([y, ..]: Row) -> Class {
        [y, 0.0]
    }

    fn constant(&self, [y, _]: Class) -> f64 {
        -ln_factorial_excess(y)
    }

    #[inline(always)]
    fn terms(&self, [y, ln_y, _]: Row, eta: f64) -> Jet {
        let mu = exp(eta);
        Jet([y * (eta - ln_y) + (y - mu), y - mu, -mu, -mu, -mu])
    }
}

impl Count for Poisson {
    #[inline(always)]
    fn ln_hazard(&self, eta: f64) -> Jet {
        Jet::line(eta, 1.0)
    }
}
