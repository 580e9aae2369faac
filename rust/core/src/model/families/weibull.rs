//! The right-censored Weibull family, with cumulative hazard `exp(shape (ln y - eta))`.

use super::jet::Jet;
use super::kernel::{Class, Kernel, Row};
use crate::elementary::exp;

pub struct Weibull {
    shape: f64,
}

impl Kernel for Weibull {
    const PARAMETERS: &[&str] = &["shape"];
    const SUPPORT: &str = "a positive time with an event of 0 or 1";

    fn at(parameters: &[f64]) -> Self {
        Self { shape: parameters[0] }
    }

    fn row(y: f64, event: f64) -> Option<Row> {
        (y > 0.0 && (event == 0.0 || event == 1.0)).then(|| [y.ln(), event, 0.0])
    }

    fn class([_, event, _]: Row) -> Class {
        [event, 0.0]
    }

    fn constant(&self, [event, _]: Class) -> f64 {
        event * self.shape.ln()
    }

    #[inline(always)]
    fn terms(&self, [ln_y, event, _]: Row, eta: f64) -> Jet {
        let z = self.shape * (ln_y - eta);
        (Jet::line(event * (z - ln_y), event) - Jet([exp(z); 5])).stretched(-self.shape)
    }
}
