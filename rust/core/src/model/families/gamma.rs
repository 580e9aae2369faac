//! The gamma family, with mean `exp(eta)`.

use super::draws;
use super::incomplete::incomplete_gamma;
use super::jet::{Jet, Number};
use super::kernel::{Class, Kernel, Row, Support};
use super::special::ln_gamma_excess;
use crate::elementary::exp;
use crate::model::Domain;
use crate::random::Stream;

pub struct Gamma {
    shape: f64,
}

impl Kernel for Gamma {
    const PARAMETERS: &[(&str, Domain)] = &[("shape", Domain::Positive)];
    const SUPPORT: Support = Support::Positive;

    fn at(parameters: &[f64]) -> Self {
        Self { shape: parameters[0] }
    }

    fn row(y: f64, _: f64) -> Row {
        [y.ln(), 0.0, 0.0]
    }

    fn constant(&self, _: Class) -> f64 {
        -ln_gamma_excess(self.shape)
    }

    #[inline(always)]
    fn terms(&self, [ln_y, ..]: Row, eta: f64) -> Jet {
        let ratio = exp(ln_y - eta);
        Jet([(ln_y - eta) + (1.0 - ratio), ratio - 1.0, -ratio, ratio, -ratio]) * self.shape + -ln_y
    }

    fn tails<N: Number>(&self, y: f64, _: f64, eta: N) -> [N; 2] {
        incomplete_gamma(self.shape, eta * -1.0 + (self.shape * y).ln())
    }

    fn mean(&self, eta: f64) -> f64 {
        exp(eta)
    }

    fn sample(&self, _: f64, eta: f64, rng: &mut Stream) -> f64 {
        (draws::gamma(self.shape, rng) * exp(eta) / self.shape).max(f64::MIN_POSITIVE)
    }
}
