//! The Poisson family: `y eta - exp(eta) - ln y!`.

use super::draws;
use super::incomplete::incomplete_gamma;
use super::jet::{Jet, Number};
use super::kernel::{Class, Kernel, Row, Support};
use super::special::ln_factorial_excess;
use super::truncated::Count;
use crate::elementary::exp;
use crate::random::Stream;

pub struct Poisson;

impl Kernel for Poisson {
    const SUPPORT: Support = Support::Count;

    fn at(_: &[f64]) -> Self {
        Self
    }

    fn row(y: f64, _: f64) -> Row {
        [y, y.max(1.0).ln(), 0.0]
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

    fn tails<N: Number>(&self, y: f64, _: f64, eta: N) -> [N; 2] {
        let [above, below] = incomplete_gamma(y + 1.0, eta);
        [below, above]
    }

    fn mean(&self, eta: f64) -> f64 {
        exp(eta)
    }

    fn sample(&self, _: f64, eta: f64, rng: &mut Stream) -> f64 {
        draws::poisson(exp(eta), rng)
    }
}

impl Count for Poisson {
    #[inline(always)]
    fn ln_hazard(&self, eta: f64) -> Jet {
        Jet::line(eta, 1.0)
    }
}
