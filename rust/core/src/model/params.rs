//! Scalar parameters with priors, and their maps to the unconstrained scale.

use super::prior::{Point, softplus};
use super::{Axis, Hyperparameters, Prior};
use crate::error::require;
use crate::{Error, Result};
use std::f64::consts::LN_2;

/// The values that a parameter can take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Domain {
    /// Any number.
    Real,
    /// Above zero; `theta` is the log.
    Positive,
    /// Between zero and one; `theta` is the logit.
    Unit,
    /// Between minus one and one; `theta` is the inverse hyperbolic tangent.
    Correlation,
}

impl Domain {
    fn ends(self) -> (f64, f64) {
        match self {
            Self::Real => (f64::NEG_INFINITY, f64::INFINITY),
            Self::Positive => (0.0, f64::INFINITY),
            Self::Unit => (0.0, 1.0),
            Self::Correlation => (-1.0, 1.0),
        }
    }

    fn in_words(self) -> &'static str {
        match self {
            Self::Real => "any number",
            Self::Positive => "above 0",
            Self::Unit => "between 0 and 1",
            Self::Correlation => "between -1 and 1",
        }
    }
}

/// A smooth map from all numbers onto an open interval.
#[derive(Clone, Copy, Debug)]
enum Transform {
    Identity,
    Log { low: f64 },
    Logit { low: f64, high: f64 },
    Atanh,
}

impl Transform {
    fn onto(low: f64, high: f64) -> Self {
        match (low.is_finite(), high.is_finite()) {
            (false, _) => Self::Identity,
            (true, false) => Self::Log { low },
            _ if (low, high) == (-1.0, 1.0) => Self::Atanh,
            _ => Self::Logit { low, high },
        }
    }

    fn prefix(self) -> &'static str {
        match self {
            Self::Identity => "",
            Self::Log { .. } => "log_",
            Self::Logit { .. } => "logit_",
            Self::Atanh => "atanh_",
        }
    }

    fn natural(self, t: f64) -> f64 {
        match self {
            Self::Identity => t,
            Self::Log { low } => low + t.exp(),
            Self::Logit { low, high } if t > 0.0 => high - (high - low) / (1.0 + t.exp()),
            Self::Logit { low, high } => low + (high - low) / (1.0 + (-t).exp()),
            Self::Atanh => t.tanh(),
        }
    }

    /// The point at `t`, and the log of the map's slope there.
    fn point(self, t: f64) -> (Point, f64) {
        let between = |ln_width: f64, t: f64| (ln_width - softplus(-t), ln_width - softplus(t));
        let ((ln_above, ln_below), ln_factor) = match self {
            Self::Identity => ((0.0, 0.0), 0.0),
            Self::Log { .. } => ((t, 0.0), 0.0),
            Self::Logit { low, high } => (between((high - low).ln(), t), -(high - low).ln()),
            Self::Atanh => (between(LN_2, 2.0 * t), 0.0),
        };
        (Point { x: self.natural(t), ln_above, ln_below }, ln_above + ln_below + ln_factor)
    }

    /// The coordinate of `x`, or of a value well inside the interval if `x` is not in it.
    fn start(self, x: f64) -> f64 {
        let (t, inside) = match self {
            Self::Identity => (x, 0.0),
            Self::Log { low } => ((x - low).ln(), if low > 0.0 { low.ln() } else { 0.0 }),
            Self::Logit { low, high } => (((x - low) / (high - x)).ln(), 0.0),
            Self::Atanh => (x.atanh(), 0.0),
        };
        if t.is_finite() { t } else { inside }
    }
}

/// A named parameter with its prior.
///
/// Its coordinate in `theta` spans the values that both the domain and the prior allow, so a prior
/// with ends puts no walls in `theta`.
#[derive(Clone, Debug)]
pub struct Param {
    name: String,
    prior: Prior,
    transform: Transform,
    ln_integral: f64,
    start: f64,
}

impl Param {
    /// `init` is a starting value on the natural scale.
    pub fn new(name: &str, domain: Domain, prior: Prior, init: f64) -> Result<Self> {
        prior.check(name)?;
        let (ends, support, words) = (domain.ends(), prior.support(), domain.in_words());
        let (low, high) = (ends.0.max(support.0), ends.1.min(support.1));
        let ln_integral = match prior {
            Prior::Fixed(x) => {
                let inside = x < high && (x > low || (x == low && domain == Domain::Unit));
                require!(inside, "{name} is {words}, so it cannot be fixed at {x}");
                Some(0.0)
            }
            Prior::OnPrecision(_) | Prior::PcRange { .. } if domain != Domain::Positive => None,
            Prior::Lkj { .. } if domain != Domain::Correlation => None,
            Prior::PcCorrelation { .. } if ends.1 != 1.0 => None,
            _ => prior.ln_integral(low, high).filter(|value| low < high && value.is_finite()),
        };
        let Some(ln_integral) = ln_integral else {
            let suited = match domain {
                Domain::Real => "Normal or Uniform",
                Domain::Positive => "Exponential, HalfNormal or LogNormal",
                Domain::Unit => "Beta or Uniform",
                Domain::Correlation => "LKJ, PCCorrelation or Uniform",
            };
            return Err(Error::Model(format!(
                "{name} is {words}, and its prior does not fit it; try {suited}"
            )));
        };
        let transform = Transform::onto(low, high);
        Ok(Self { name: name.into(), prior, transform, ln_integral, start: transform.start(init) })
    }

    fn log_prior(&self, t: f64) -> f64 {
        let (point, ln_slope) = self.transform.point(t);
        if point.x.is_infinite() {
            return f64::NEG_INFINITY;
        }
        self.prior.ln_kernel(point) + ln_slope - self.ln_integral
    }
}

/// The parameters of a block or a family, of which the fixed ones take no part in `theta`.
#[derive(Clone, Debug, Default)]
pub struct Params(pub Vec<Param>);

impl Params {
    /// Every parameter on the natural scale, fixed ones included.
    pub fn natural(&self, theta: &[f64]) -> Vec<f64> {
        let mut free = theta.iter();
        let value = |param: &Param| match param.prior {
            Prior::Fixed(value) => value,
            _ => free.next().map_or(f64::NAN, |&t| param.transform.natural(t)),
        };
        self.0.iter().map(value).collect()
    }

    fn free(&self) -> impl Iterator<Item = &Param> {
        self.0.iter().filter(|param| !matches!(param.prior, Prior::Fixed(_)))
    }
}

impl Hyperparameters for Params {
    fn axes(&self) -> Vec<Axis> {
        let axis = |p: &Param| Axis::new(format!("{}{}", p.transform.prefix(), p.name), p.start);
        self.free().map(axis).collect()
    }

    fn log_prior(&self, theta: &[f64]) -> Result<f64> {
        Ok(self.free().zip(theta).map(|(param, &t)| param.log_prior(t)).sum())
    }

    fn reported_names(&self) -> Vec<String> {
        self.free().map(|param| param.name.clone()).collect()
    }

    fn report(&self, theta: &[f64]) -> Vec<f64> {
        self.free().zip(theta).map(|(param, &t)| param.transform.natural(t)).collect()
    }
}

/// Implements [`Hyperparameters`] for a type by passing every call to one of its fields.
macro_rules! hyperparameters_from {
    ([$($generics:tt)*] $type:ty, $field:ident) => {
        impl<$($generics)*> $crate::model::Hyperparameters for $type {
            fn axes(&self) -> Vec<$crate::model::Axis> {
                self.$field.axes()
            }
            fn log_prior(&self, theta: &[f64]) -> $crate::Result<f64> {
                self.$field.log_prior(theta)
            }
            fn overhead(&self) -> f64 {
                self.$field.overhead()
            }
            fn reported_names(&self) -> Vec<String> {
                self.$field.reported_names()
            }
            fn report(&self, theta: &[f64]) -> Vec<f64> {
                self.$field.report(theta)
            }
        }
    };
    ($type:ty, $field:ident) => {
        $crate::model::hyperparameters_from!([] $type, $field);
    };
}
pub(crate) use hyperparameters_from;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_prior_that_fits_a_domain_integrates_to_one() {
        let simple = [
            Prior::Normal { mean: 0.3, sd: 0.7 },
            Prior::Normal { mean: -40.0, sd: 1.0 },
            Prior::HalfNormal { sd: 2.0 },
            Prior::HalfT { df: 1.0, scale: 2.0 },
            Prior::Exponential { rate: 3.0 },
            Prior::Uniform { low: -0.5, high: 4.0 },
            Prior::Uniform { low: 0.2, high: 0.6 },
            Prior::LogNormal { mu: 0.5, sd: 2.0 },
            Prior::Beta { a: 0.5, b: 0.7 },
            Prior::Gamma { shape: 0.7, rate: 5e-5 },
            Prior::Lkj { eta: 0.6 },
            Prior::PcCorrelation { rate: 2.0 },
            Prior::PcRange { rate: 2.0 },
        ];
        let on_precision = simple.clone().map(|prior| Prior::OnPrecision(Box::new(prior)));
        let mut fitted = 0;
        for prior in simple.iter().chain(&on_precision) {
            for domain in [Domain::Real, Domain::Positive, Domain::Unit, Domain::Correlation] {
                let Ok(param) = Param::new("x", domain, prior.clone(), 7.0) else { continue };
                let density = |i: i32| param.log_prior(f64::from(i) * 0.001).exp();
                let mass = 0.001 * (-100_000..100_000).map(density).sum::<f64>();
                assert!((mass - 1.0).abs() < 1e-6, "{prior:?} on {domain:?}: {mass}");
                assert!(param.log_prior(param.start).is_finite());
                assert!(!param.log_prior(-800.0).is_nan() && !param.log_prior(800.0).is_nan());
                fitted += 1;
            }
        }
        assert_eq!(fitted, 52);
    }
}
