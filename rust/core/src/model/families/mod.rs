//! The built-in likelihoods.
//!
//! A family is one file that implements `kernel::Kernel`, the log density of one observation with
//! its derivatives. `single` and `zeros` run a kernel over the data.

mod beta;
mod beta_binomial;
mod binomial;
mod gamma;
mod gaussian;
mod jet;
mod kernel;
mod links;
mod negative_binomial;
mod poisson;
mod single;
mod special;
mod student_t;
mod sum;
mod units;
mod weibull;
mod zeros;

use super::{Likelihood, Prior};
use crate::Result;
use single::single;
use std::sync::Arc;
use zeros::{Truncated, hurdle, inflated};

/// The data of a built-in likelihood. Every slice has one entry per unit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Observations<'a> {
    /// The responses, none of them missing.
    pub y: &'a [f64],
    /// The trials of a binomial or beta-binomial response; one each when absent.
    pub n_trials: Option<&'a [f64]>,
    /// One for an observed Weibull time and zero for a right-censored one; one when absent.
    pub event: Option<&'a [f64]>,
    /// Case weights, which multiply each unit's log-likelihood.
    pub weights: Option<&'a [f64]>,
}

/// A positive parameter of a family.
#[derive(Clone, Debug)]
pub struct Dispersion {
    /// Its prior, or its fixed value.
    pub prior: Prior,
    /// Where the search starts, on the natural scale.
    pub init: f64,
}

/// A built-in observation model.
///
/// The zero-inflated and hurdle families read two predictors a unit: that of the base family, then
/// the logit of the probability of a structural zero.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Family {
    /// Mean `eta` and standard deviation `sigma`.
    Gaussian(Dispersion),
    /// Location `eta`, scale `sigma` and `nu` degrees of freedom, in that order.
    StudentT(Dispersion, Dispersion),
    /// `ln y` has mean `eta` and standard deviation `sigma`.
    LogNormal(Dispersion),
    /// Mean `exp(eta)`.
    Poisson,
    /// Mean `mu = exp(eta)` and variance `mu + mu² / phi`.
    NegativeBinomial(Dispersion),
    /// Success probability `1 / (1 + exp(-eta))`.
    BinomialLogit,
    /// Success probability `Φ(eta)`.
    BinomialProbit,
    /// Success probability `1 - exp(-exp(eta))`.
    BinomialCloglog,
    /// A binomial whose probability is drawn from [`Beta`](Self::Beta).
    BetaBinomial(Dispersion),
    /// Mean `mu = exp(eta)` and variance `mu² / shape`.
    Gamma(Dispersion),
    /// Mean `mu = 1 / (1 + exp(-eta))` and variance `mu (1 - mu) / (1 + phi)`.
    Beta(Dispersion),
    /// Survival `exp(-(y / exp(eta))^shape)`.
    Weibull(Dispersion),
    /// A structural zero, or else a Poisson count.
    ZeroInflatedPoisson,
    /// A structural zero, or else a negative binomial count.
    ZeroInflatedNegativeBinomial(Dispersion),
    /// Zero, or else a Poisson count given that it is positive.
    HurdlePoisson,
    /// Zero, or else a negative binomial count given that it is positive.
    HurdleNegativeBinomial(Dispersion),
    /// Zero, or else a beta proportion.
    HurdleBeta(Dispersion),
}

impl Family {
    /// The likelihood of responses that have no trials, censoring or weights.
    ///
    /// # Errors
    /// If a response is outside the family's support.
    pub fn of(self, y: &[f64]) -> Result<Arc<dyn Likelihood>> {
        self.likelihood(Observations { y, ..Observations::default() })
    }

    /// The likelihood of `data`, which it copies.
    ///
    /// # Errors
    /// If lengths differ, a weight is negative, or a response is outside the family's support.
    pub fn likelihood(self, data: Observations<'_>) -> Result<Arc<dyn Likelihood>> {
        use {binomial::Binomial, negative_binomial::NegativeBinomial, poisson::Poisson};
        match self {
            Self::Gaussian(sigma) => single::<gaussian::Gaussian>(data, &[sigma]),
            Self::StudentT(sigma, nu) => single::<student_t::StudentT>(data, &[sigma, nu]),
            Self::LogNormal(sigma) => single::<gaussian::LogNormal>(data, &[sigma]),
            Self::Poisson => single::<Poisson>(data, &[]),
            Self::NegativeBinomial(phi) => single::<NegativeBinomial>(data, &[phi]),
            Self::BinomialLogit => single::<Binomial<links::Logit>>(data, &[]),
            Self::BinomialProbit => single::<Binomial<links::Probit>>(data, &[]),
            Self::BinomialCloglog => single::<Binomial<links::Cloglog>>(data, &[]),
            Self::BetaBinomial(phi) => single::<beta_binomial::BetaBinomial>(data, &[phi]),
            Self::Gamma(shape) => single::<gamma::Gamma>(data, &[shape]),
            Self::Beta(phi) => single::<beta::Beta>(data, &[phi]),
            Self::Weibull(shape) => single::<weibull::Weibull>(data, &[shape]),
            Self::ZeroInflatedPoisson => inflated::<Poisson>(data, &[]),
            Self::ZeroInflatedNegativeBinomial(phi) => inflated::<NegativeBinomial>(data, &[phi]),
            Self::HurdlePoisson => hurdle::<Truncated<Poisson>>(data, &[]),
            Self::HurdleNegativeBinomial(phi) => {
                hurdle::<Truncated<NegativeBinomial>>(data, &[phi])
            }
            Self::HurdleBeta(phi) => hurdle::<beta::Beta>(data, &[phi]),
        }
    }
}
