//! The negative binomial family: `y` successes and `phi` failures at log odds `eta - ln phi`.

use super::jet::Jet;
use super::kernel::{Class, Count, Kernel, Row, is_count};
use super::links::{Link, Logit};
use super::special::ln_choose;

pub struct NegativeBinomial {
    phi: f64,
    ln_phi: f64,
}

impl Kernel for NegativeBinomial {
    const PARAMETERS: &[&str] = &["phi"];
    const SUPPORT: &str = "a count";

    fn at(parameters: &[f64]) -> Self {
        Self { phi: parameters[0], ln_phi: parameters[0].ln() }
    }

    fn row(y: f64, _: f64) -> Option<Row> {
        is_count(y).then_some([y, 0.0, 0.0])
    }

    fn class([y, ..]: Row) -> Class {
        [y, 0.0]
    }

    fn constant(&self, [y, _]: Class) -> f64 {
        ln_choose(y, self.phi) - (y / self.phi).ln_1p()
    }

    #[inline(always)]
    fn terms(&self, row: Row, eta: f64) -> Jet {
        self.tail(row, eta, self.head(eta))
    }

    #[inline(always)]
    fn head(&self, eta: f64) -> f64 {
        Logit::head(eta - self.ln_phi)
    }

    #[inline(always)]
    fn tail(&self, [y, ..]: Row, eta: f64, head: f64) -> Jet {
        Logit::tail(y, self.phi, eta - self.ln_phi, head)
    }
}

impl Count for NegativeBinomial {
    #[inline(always)]
    fn ln_hazard(&self, eta: f64) -> Jet {
        let log_odds = eta - self.ln_phi;
        let per_failure = Logit::outcomes(0.0, 1.0, log_odds) * -1.0;
        let direct = Jet::ln(per_failure.value()).of(per_failure) + self.ln_phi;
        let series = Jet::line(eta, 1.0) + Jet([-0.5 * per_failure.value(); 5]);
        if log_odds < -18.0 { series } else { direct }
    }
}
