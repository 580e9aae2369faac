//! The built-in likelihoods.
//!
//! A family is one file that implements `kernel::Kernel`, and one line of the table below. The
//! rest wraps any kernel: `single` and `zeros` are the vector loops, `truncated` drops a count's
//! zeros, and `general` adds censoring, late entry and predictors of parameters.

mod beta;
mod beta_binomial;
mod binomial;
mod categorical;
mod cox;
mod distribution;
mod draws;
mod gamma;
mod gaussian;
mod general;
pub(super) mod incomplete;
mod jet;
mod kernel;
mod law;
mod links;
mod negative_binomial;
mod nodes;
mod observations;
mod ordered_beta;
mod ordinal;
mod poisson;
mod single;
mod special;
mod student_t;
mod sum;
mod taylor;
mod thresholds;
mod times;
mod truncated;
mod tweedie;
mod units;
mod wide;
mod zeros;

pub use categorical::categorical;
pub use cox::Spells;
pub use distribution::Distribution;
pub use kernel::Support;
pub use observations::Observations;
pub use ordinal::Cumulative;

use super::{Likelihood, Prior};
use crate::error::require;
use crate::{Error, Result};
use binomial::Binomial;
use general::General;
use kernel::Column;
use law::{Law, Zeros};
use negative_binomial::NegativeBinomial;
use poisson::Poisson;
use std::sync::Arc;
use truncated::Truncated;

/// A parameter of a family.
#[derive(Clone, Debug)]
pub struct Dispersion {
    /// Its prior, or its fixed value.
    pub prior: Prior,
    /// Where the search starts, on the natural scale.
    pub init: f64,
}

/// Defines [`Family`] from a line for each: its variant and parameters, its name, and its law.
macro_rules! families {
    (@type $parameter:ident) => { Dispersion };
    ($($(#[$doc:meta])* $variant:ident $(($($p:ident),+))? = $name:literal => $law:expr,)+) => {
        /// A built-in observation model.
        ///
        /// The zero-inflated and hurdle families read two predictors a unit: that of the base
        /// family, then the logit of the probability of a structural zero.
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub enum Family {
            $($(#[$doc])* $variant $(($(families!(@type $p)),+))?,)+
        }

        impl Family {
            /// The family of a name such as `"negative_binomial"`. `parameter` is asked for each
            /// of its parameters by name.
            ///
            /// # Errors
            /// If there is no such family, or `parameter` fails.
            pub fn named(name: &str, parameter: impl Fn(&str) -> Result<Dispersion>) -> Result<Self> {
                match name {
                    $($name => Ok(Self::$variant $(($(parameter(stringify!($p))?),+))?),)+
                    _ => Err(Error::Model(format!("there is no family named {name:?}"))),
                }
            }

            fn unpacked(self) -> (Law, Vec<Dispersion>) {
                match self {
                    $(Self::$variant $(($($p),+))? => ($law, vec![$($($p),+)?]),)+
                }
            }
        }
    };
}

families! {
    /// Mean `eta` and standard deviation `sigma`.
    Gaussian(sigma) = "gaussian" => Law::of::<gaussian::Gaussian>(),
    /// Location `eta`, scale `sigma` and `nu` degrees of freedom, in that order.
    StudentT(sigma, nu) = "student_t" => Law::of::<student_t::StudentT>(),
    /// `ln y` has mean `eta` and standard deviation `sigma`.
    LogNormal(sigma) = "lognormal" => Law::of::<gaussian::LogNormal>(),
    /// Mean `mu = exp(eta)` and variance `mu² / shape`.
    Gamma(shape) = "gamma" => Law::of::<gamma::Gamma>(),
    /// Survival `exp(-(y / exp(eta))^shape)`.
    Weibull(shape) = "weibull" => Law::of::<times::Weibull>(),
    /// Survival `1 / (1 + (y / exp(eta))^shape)`.
    LogLogistic(shape) = "loglogistic" => Law::of::<times::LogLogistic>(),
    /// Mean `mu = exp(eta)` and variance `phi mu^power`. The prior must keep `power` within 1 and 2.
    Tweedie(phi, power) = "tweedie" => Law::of::<tweedie::Tweedie>(),
    /// Mean `exp(eta)`.
    Poisson = "poisson" => Law::of::<Poisson>(),
    /// Mean `mu = exp(eta)` and variance `mu + mu² / phi`.
    NegativeBinomial(phi) = "negative_binomial" => Law::of::<NegativeBinomial>(),
    /// A Poisson count given that it is positive.
    TruncatedPoisson = "truncated_poisson" => Law::of::<Truncated<Poisson>>(),
    /// A negative binomial count given that it is positive.
    TruncatedNegativeBinomial(phi) = "truncated_negative_binomial"
        => Law::of::<Truncated<NegativeBinomial>>(),
    /// Success probability `1 / (1 + exp(-eta))`.
    BinomialLogit = "binomial_logit" => Law::of::<Binomial<links::Logit>>(),
    /// Success probability `Φ(eta)`.
    BinomialProbit = "binomial_probit" => Law::of::<Binomial<links::Probit>>(),
    /// Success probability `1 - exp(-exp(eta))`.
    BinomialCloglog = "binomial_cloglog" => Law::of::<Binomial<links::Cloglog>>(),
    /// Success probability `exp(eta)` up to 0.99, from where it levels off below 1.
    BinomialLog = "binomial_log" => Law::of::<Binomial<links::Log>>(),
    /// A binomial whose probability is drawn from [`Beta`](Self::Beta).
    BetaBinomial(phi) = "beta_binomial" => Law::of::<beta_binomial::BetaBinomial>(),
    /// Mean `mu = 1 / (1 + exp(-eta))` and variance `mu (1 - mu) / (1 + phi)`.
    Beta(phi) = "beta" => Law::of::<beta::Beta>(),
    /// 0 where a logistic variable about `eta` is below `cut`, 1 above `cut + gap`, or else beta.
    OrderedBeta(phi, cut, gap) = "ordered_beta"
        => Law::scalar::<ordered_beta::OrderedBeta>(Zeros::None),
    /// A structural zero, or else a Poisson count.
    ZeroInflatedPoisson = "zero_inflated_poisson" => Law::inflated::<Poisson>(),
    /// A structural zero, or else a negative binomial count.
    ZeroInflatedNegativeBinomial(phi) = "zero_inflated_negative_binomial"
        => Law::inflated::<NegativeBinomial>(),
    /// Zero, or else a Poisson count given that it is positive.
    HurdlePoisson = "hurdle_poisson" => Law::hurdle::<Truncated<Poisson>>(),
    /// Zero, or else a negative binomial count given that it is positive.
    HurdleNegativeBinomial(phi) = "hurdle_negative_binomial"
        => Law::hurdle::<Truncated<NegativeBinomial>>(),
    /// Zero, or else a beta proportion.
    HurdleBeta(phi) = "hurdle_beta" => Law::hurdle::<beta::Beta>(),
    /// Zero, or else a gamma response.
    HurdleGamma(shape) = "hurdle_gamma" => Law::hurdle::<gamma::Gamma>(),
    /// Zero, or else a log-normal response.
    HurdleLogNormal(sigma) = "hurdle_lognormal" => Law::hurdle::<gaussian::LogNormal>(),
    /// Detections in `n_trials` visits. The predictors are the logits of the probabilities that a
    /// site is occupied, and that a visit to an occupied site detects it.
    Occupancy = "occupancy" => Law::scalar::<Binomial<links::Logit>>(Zeros::Occupancy),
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
    /// As [`Distribution::likelihood`].
    pub fn likelihood(self, data: Observations<'_>) -> Result<Arc<dyn Likelihood>> {
        self.distribution(&[])?.likelihood(data)
    }

    /// This family with a predictor, under a log link, for each of the parameters named.
    ///
    /// # Errors
    /// If a name is not a positive parameter, or a prior does not fit its parameter.
    pub fn distribution(self, predicted: &[&str]) -> Result<Distribution> {
        let (law, priors) = self.unpacked();
        Distribution::new(law, priors, predicted)
    }
}

impl Distribution {
    /// The likelihood of `data`, which it copies.
    ///
    /// # Errors
    /// If lengths differ, a weight is negative, a response is outside the family's support, or a
    /// column is given that the family does not read.
    pub fn likelihood(&self, data: Observations<'_>) -> Result<Arc<dyn Likelihood>> {
        data.check(&self.law)?;
        require!(self.width() <= general::MAX_WIDTH, "too many parameters have a predictor");
        let censored = self.law.column != Some(Column::Event)
            && data.event.is_some_and(|event| event.contains(&0.0));
        let plain = !censored && data.between.is_none() && data.entry.is_none();
        Ok(match (self.law.loops, self.law.predicted_loops) {
            (Some(loops), _) if plain && self.predicted.is_empty() => {
                loops(data, self.params.clone())
            }
            (_, Some(loops)) if plain => loops(data),
            _ => Arc::new(General::new(self.clone(), data)),
        })
    }
}
