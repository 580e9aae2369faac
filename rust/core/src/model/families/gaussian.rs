//! The Gaussian family, and the log-normal that applies it to `ln y`.

use super::jet::Jet;
use super::kernel::{Class, Kernel, Row};
use super::special::LN_ROOT_TAU;

pub struct Gaussian {
    precision: f64,
}

impl Kernel for Gaussian {
    const PARAMETERS: &[&str] = &["sigma"];
    const SUPPORT: &str = "finite";
    const QUADRATIC: bool = true;

    fn at(parameters: &[f64]) -> Self {
        Self { precision: parameters[0].powi(-2) }
    }

    fn row(y: f64, _: f64) -> Option<Row> {
        Some([y, 0.0, 0.0])
    }

    fn constant(&self, _: Class) -> f64 {
        0.5 * self.precision.ln() - LN_ROOT_TAU
    }

    #[inline(always)]
    fn terms(&self, [y, ..]: Row, eta: f64) -> Jet {
        let slope = (y - eta) * self.precision;
        Jet([-0.5 * (y - eta) * slope, slope, -self.precision, 0.0, 0.0])
    }
}

pub struct LogNormal(Gaussian);

impl Kernel for LogNormal {
    const PARAMETERS: &[&str] = Gaussian::PARAMETERS;
    const SUPPORT: &str = "positive";
    const QUADRATIC: bool = true;

    fn at(parameters: &[f64]) -> Self {
        Self(Gaussian::at(parameters))
    }

    fn row(y: f64, _: f64) -> Option<Row> {
        (y > 0.0).then(|| [y.ln(), 0.0, 0.0])
    }

    fn constant(&self, class: Class) -> f64 {
        self.0.constant(class)
    }

    #[inline(always)]
    fn terms(&self, row @ [ln_y, ..]: Row, eta: f64) -> Jet {
        self.0.terms(row, eta) + -ln_y
    }
}
