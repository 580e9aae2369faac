//! The Student-t family: `-(nu + 1) / 2 ln(1 + z²)`, with `z = (y - eta) √precision / (sigma √nu)`.

use super::draws;
use super::incomplete::incomplete_beta;
use super::jet::{Jet, Number};
use super::kernel::{Class, Column, Kernel, Row, Support};
use super::special::ln_rising;
use crate::elementary::ln_1p;
use crate::model::Domain;
use crate::random::Stream;
use std::f64::consts::{LN_2, PI};

pub struct StudentT {
    nu: f64,
    /// `1 / (sigma √nu)`.
    rate: f64,
}

impl Kernel for StudentT {
    const PARAMETERS: &[(&str, Domain)] = &[("sigma", Domain::Positive), ("nu", Domain::Positive)];
    const SUPPORT: Support = Support::Real;
    const COLUMN: Option<Column> = Some(Column::Precision);

    fn at(parameters: &[f64]) -> Self {
        Self { nu: parameters[1], rate: 1.0 / (parameters[0] * parameters[1].sqrt()) }
    }

    fn row(y: f64, precision: f64) -> Row {
        [y, precision.sqrt(), 0.5 * precision.ln()]
    }

    fn constant(&self, _: Class) -> f64 {
        ln_rising(0.5 * self.nu, 0.5).value() + (self.rate / PI.sqrt()).ln()
    }

    #[inline(always)]
    fn terms(&self, [y, root, ln_root]: Row, eta: f64) -> Jet {
        let z = (eta - y) * (self.rate * root);
        let w = 1.0 / (1.0 + z * z);
        let d2 = w * (2.0 * w - 1.0);
        let d3 = 2.0 * z * w * w * (1.0 - 4.0 * w);
        let d4 = -6.0 * w * w * (1.0 - 8.0 * w * (1.0 - w));
        let half_log = Jet([0.5 * ln_1p(z * z), z * w, d2, d3, d4]);
        half_log.stretched(self.rate * root) * -(self.nu + 1.0) + ln_root
    }

    /// The tail away from `eta` is `I(1 / (1 + z²); nu / 2, 1 / 2) / 2`, and its slope in `eta` is
    /// the density, up to sign.
    fn tails<N: Number>(&self, y: f64, precision: f64, eta: N) -> [N; 2] {
        let z = (y - eta.value()) * self.rate * precision.sqrt();
        let logs = [z * z, 1.0 / (z * z)].map(|odds| -odds.ln_1p());
        let ln_tail = incomplete_beta([0.5 * self.nu, 0.5], logs)[0] - LN_2;
        let ln_density = self.terms(Self::row(y, precision), eta.value()) + self.constant([0.0; 2]);
        let Jet([d1, d2, d3, d4, _]) = (ln_density + -ln_tail).exp() * z.signum();
        let far = eta.through(Number::ln(Jet([1.0, d1, d2, d3, d4])) + ln_tail);
        if z.is_sign_negative() { [far, far.complement()] } else { [far.complement(), far] }
    }

    fn mean(&self, eta: f64) -> f64 {
        eta
    }

    fn sample(&self, precision: f64, eta: f64, rng: &mut Stream) -> f64 {
        let chi_squared = 2.0 * draws::gamma(0.5 * self.nu, rng);
        eta + draws::normal(rng) / (self.rate * (precision * chi_squared).sqrt())
    }
}
