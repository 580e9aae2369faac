//! The Gaussian family, with variance `sigma² / precision`, and the log-normal that applies it to
//! `ln y`.

use super::draws;
use super::jet::{Jet, Number};
use super::kernel::{Class, Column, Kernel, Predicted, Row, Support};
use super::links::{Link, Probit};
use super::special::LN_ROOT_TAU;
use super::taylor::Taylor;
use super::wide::{Unit, pairs};
use crate::elementary::exp;
use crate::model::Domain;
use crate::random::Stream;

pub type Gaussian = Normal<false>;
pub type LogNormal = Normal<true>;

pub struct Normal<const LOG: bool> {
    /// `1 / sigma²`.
    tau: f64,
}

impl<const LOG: bool> Kernel for Normal<LOG> {
    const PARAMETERS: &[(&str, Domain)] = &[("sigma", Domain::Positive)];
    const SUPPORT: Support = if LOG { Support::Positive } else { Support::Real };
    const COLUMN: Option<Column> = Some(Column::Precision);
    const QUADRATIC: bool = true;
    const PREDICTED: Option<Predicted> =
        Some(|data| pairs(data, |y, known, weight| Scaled(Self::row(y, known), weight)));

    fn at(parameters: &[f64]) -> Self {
        Self { tau: parameters[0].powi(-2) }
    }

    fn row(y: f64, precision: f64) -> Row {
        let (target, ln_slope) = if LOG { (y.ln(), -y.ln()) } else { (y, 0.0) };
        [target, precision, 0.5 * precision.ln() + ln_slope]
    }

    fn constant(&self, _: Class) -> f64 {
        0.5 * self.tau.ln() - LN_ROOT_TAU
    }

    #[inline(always)]
    fn terms(&self, [target, precision, fixed]: Row, eta: f64) -> Jet {
        let (residual, weight) = (target - eta, self.tau * precision);
        Jet([fixed - 0.5 * residual * (residual * weight), residual * weight, -weight, 0.0, 0.0])
    }

    fn tails<N: Number>(&self, y: f64, precision: f64, eta: N) -> [N; 2] {
        Probit::tails((eta + -if LOG { y.ln() } else { y }) * -(self.tau * precision).sqrt())
    }

    fn mean(&self, eta: f64) -> f64 {
        if LOG { (eta + 0.5 / self.tau).exp() } else { eta }
    }

    fn sample(&self, precision: f64, eta: f64, rng: &mut Stream) -> f64 {
        let draw = eta + draws::normal(rng) / (self.tau * precision).sqrt();
        if LOG { draw.exp() } else { draw }
    }

    fn common_precision(&self) -> Option<f64> {
        Some(self.tau)
    }
}

/// A row and its weight, which read `eta` and `ln sigma`.
#[derive(Clone, Copy)]
struct Scaled(Row, f64);

impl Unit<2> for Scaled {
    #[inline(always)]
    fn terms(&self, [eta, ln_sigma]: [f64; 2]) -> Taylor<2> {
        let Self([target, precision, fixed], weight) = *self;
        let tau = precision * exp(-2.0 * ln_sigma);
        let (slope, square) = ((target - eta) * tau, (target - eta) * (target - eta) * tau);
        let value = fixed - ln_sigma - 0.5 * square - LN_ROOT_TAU;
        let bend = [[-tau, -2.0 * slope], [-2.0 * slope, -2.0 * square]];
        Taylor { value, slope: [slope, square - 1.0], bend }.times(weight)
    }
}
