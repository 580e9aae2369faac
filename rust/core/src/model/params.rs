//! Scalar parameters with priors, and their maps to the unconstrained scale.

use super::{Axis, Hyperparameters, Prior};
use crate::Result;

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

/// A named parameter with its prior.
#[derive(Clone, Debug)]
pub struct Param {
    name: String,
    prior: Prior,
    init: f64,
}

impl Param {
    /// `init` is a starting value on the natural scale.
    pub fn new(name: &str, domain: Domain, prior: Prior, init: f64) -> Result<Self> {
        crate::error::require!(domain == Domain::Positive, "{name} must be positive");
        Ok(Self { name: name.into(), prior, init })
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
            _ => free.next().map_or(f64::NAN, |t| t.exp()),
        };
        self.0.iter().map(value).collect()
    }

    fn free(&self) -> impl Iterator<Item = &Param> {
        self.0.iter().filter(|param| !matches!(param.prior, Prior::Fixed(_)))
    }
}

impl Hyperparameters for Params {
    fn axes(&self) -> Vec<Axis> {
        self.free().map(|param| Axis::new(format!("log_{}", param.name), param.init.ln())).collect()
    }

    fn log_prior(&self, theta: &[f64]) -> Result<f64> {
        let term = |(param, t): (&Param, &f64)| match param.prior {
            Prior::Exponential { rate } => rate.ln() - rate * t.exp() + t,
            Prior::Fixed(_) => 0.0,
        };
        Ok(self.free().zip(theta).map(term).sum())
    }

    fn reported_names(&self) -> Vec<String> {
        self.free().map(|param| param.name.clone()).collect()
    }

    fn report(&self, theta: &[f64]) -> Vec<f64> {
        theta.iter().map(|t| t.exp()).collect()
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
