//! The gamma family, with mean `exp(eta)`.

use super::jet::Jet;
use super::kernel::{Class, Kernel, Row};
use super::special::ln_gamma_excess;
use crate::elementary::exp;

pub struct Gamma {
    shape: f64,
}

impl Kernel for Gamma {
    const PARAMETERS: &[&str] = &["shape"];
    const SUPPORT: &str = "positive";

    fn at(parameters: &[f64]) -> Self {
        Self { shape: parameters[0] }
    }

    fn row(y: f64, _: f64) -> Option<Row> {
        (y > 0.0).then(|| [y.ln(), 0.0, 0.0])
    }

    fn constant(&self, _: Class) -> f64 {
        -ln_gamma_excess(self.shape)
    }

    #[inline(always)]
    fn terms(&self, [ln_y, ..]: Row, eta: f64) -> Jet {
        let ratio = exp(ln_y - eta);
        Jet([(ln_y - eta) + (1.0 - ratio), ratio - 1.0, -ratio, ratio, -ratio]) * self.shape + -ln_y
    }
}
