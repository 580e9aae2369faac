//! The Student-t family: `-(nu + 1) / 2 ln(1 + z²)`, with `z = (y - eta) / (sigma √nu)`.

use super::jet::Jet;
use super::kernel::{Class, Kernel, Row};
use super::special::ln_rising;
use crate::elementary::ln_1p;
use std::f64::consts::PI;

pub struct StudentT {
    nu: f64,
    /// `1 / (sigma √nu)`.
    rate: f64,
}

impl Kernel for StudentT {
    const PARAMETERS: &[&str] = &["sigma", "nu"];
    const SUPPORT: &str = "finite";

    fn at(parameters: &[f64]) -> Self {
        Self { nu: parameters[1], rate: 1.0 / (parameters[0] * parameters[1].sqrt()) }
    }

    fn row(y: f64, _: f64) -> Option<Row> {
        Some([y, 0.0, 0.0])
    }

    fn constant(&self, _: Class) -> f64 {
        ln_rising(0.5 * self.nu, 0.5).value() + (self.rate / PI.sqrt()).ln()
    }

    #[inline(always)]
    fn terms(&self, [y, ..]: Row, eta: f64) -> Jet {
        let z = (eta - y) * self.rate;
        let w = 1.0 / (1.0 + z * z);
        let d2 = w * (2.0 * w - 1.0);
        let d3 = 2.0 * z * w * w * (1.0 - 4.0 * w);
        let d4 = -6.0 * w * w * (1.0 - 8.0 * w * (1.0 - w));
        Jet([0.5 * ln_1p(z * z), z * w, d2, d3, d4]).stretched(self.rate) * -(self.nu + 1.0)
    }
}
