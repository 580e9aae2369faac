//! Times with `P(T <= y) = F(shape (ln y - eta))`: the Weibull, where `F` is the inverse of the
//! complementary log-log link, and the log-logistic.
//!
//! These kernels read `event`, which keeps right-censored times in the vector loops.

use super::draws;
use super::jet::{Jet, Number};
use super::kernel::{Class, Column, Kernel, Row, Support};
use super::links::{Cloglog, Link, Logit};
use crate::elementary::exp;
use crate::model::Domain;
use crate::random::Stream;
use std::f64::consts::PI;
use std::marker::PhantomData;

pub type Weibull = Time<Cloglog>;
pub type LogLogistic = Time<Logit>;

/// The distribution of the standardised log time `z`.
pub trait LogTime: Link {
    /// `ln F'(z)` for an event of 1, and `ln(1 - F(z))` for 0.
    fn observed(event: f64, z: f64) -> Jet;

    /// `E exp(power z)`.
    fn moment(power: f64) -> f64;

    /// The `exp(z)` at which the cumulative hazard is this.
    fn time_at(hazard: f64) -> f64;
}

impl LogTime for Cloglog {
    #[inline(always)]
    fn observed(event: f64, z: f64) -> Jet {
        Jet::line(event * z, event) - Jet([exp(z); 5])
    }

    fn moment(power: f64) -> f64 {
        libm::tgamma(1.0 + power)
    }

    fn time_at(hazard: f64) -> f64 {
        hazard
    }
}

impl LogTime for Logit {
    #[inline(always)]
    fn observed(event: f64, z: f64) -> Jet {
        Self::outcomes(event, 1.0, z)
    }

    fn moment(power: f64) -> f64 {
        if power < 1.0 { PI * power / (PI * power).sin() } else { f64::INFINITY }
    }

    fn time_at(hazard: f64) -> f64 {
        hazard.exp_m1()
    }
}

pub struct Time<F> {
    shape: f64,
    log_time: PhantomData<F>,
}

impl<F: LogTime> Kernel for Time<F> {
    const PARAMETERS: &[(&str, Domain)] = &[("shape", Domain::Positive)];
    const SUPPORT: Support = Support::Positive;
    const COLUMN: Option<Column> = Some(Column::Event);

    fn at(parameters: &[f64]) -> Self {
        Self { shape: parameters[0], log_time: PhantomData }
    }

    fn row(y: f64, event: f64) -> Row {
        [y.ln(), event, 0.0]
    }

    fn class([_, event, _]: Row) -> Class {
        [event, 0.0]
    }

    fn constant(&self, [event, _]: Class) -> f64 {
        event * self.shape.ln()
    }

    #[inline(always)]
    fn terms(&self, [ln_y, event, _]: Row, eta: f64) -> Jet {
        F::observed(event, self.shape * (ln_y - eta)).stretched(-self.shape) + -event * ln_y
    }

    fn tails<N: Number>(&self, y: f64, _: f64, eta: N) -> [N; 2] {
        F::tails((eta + -y.ln()) * -self.shape)
    }

    fn mean(&self, eta: f64) -> f64 {
        exp(eta) * F::moment(1.0 / self.shape)
    }

    fn sample(&self, _: f64, eta: f64, rng: &mut Stream) -> f64 {
        exp(eta) * F::time_at(draws::gamma(1.0, rng)).powf(1.0 / self.shape)
    }
}
