//! Student-t and Laplace priors of coefficients, as normal priors whose sd is a hyperparameter.

use super::{Axis, Hyperparameters, Likelihood, Prior};
use crate::Result;
use crate::error::require;
use libm::lgamma;
use std::f64::consts::LN_2;

/// A coefficient with a heavy-tailed prior.
#[derive(Clone, Debug)]
pub struct HeavyTail {
    /// The coefficient's name.
    pub name: String,
    /// [`Prior::StudentT`] or [`Prior::Laplace`].
    pub prior: Prior,
    /// The sd of the normal prior, with the same mean, that the model gives this coefficient.
    pub base_sd: f64,
}

/// A likelihood whose rows each read one coefficient, and swap its prior for a heavy-tailed one.
///
/// A row is `N(beta | mean, sd²) / N(beta | mean, base_sd²)`, and `log sd` is an axis of `theta`.
/// The field stays Gaussian given `theta`, so neither the kink nor the tails cost any accuracy.
pub struct HeavyTails(Vec<HeavyTail>);

impl HeavyTail {
    fn mean_and_scale(&self) -> (f64, f64) {
        match self.prior {
            Prior::StudentT { mean, scale, .. } | Prior::Laplace { mean, scale } => (mean, scale),
            _ => (f64::NAN, f64::NAN),
        }
    }

    /// The density of `log sd`. With `v = sd² / scale²`, Student's t has
    /// `1 / v ~ Gamma(df / 2, df / 2)`, and Laplace's has `v ~ Exponential(1 / 2)`.
    fn log_mixing(&self, log_sd: f64) -> f64 {
        let log_v = 2.0 * (log_sd - self.mean_and_scale().1.ln());
        match self.prior {
            Prior::StudentT { df, .. } => {
                let half = 0.5 * df;
                LN_2 + half * (half.ln() - log_v - (-log_v).exp()) - lgamma(half)
            }
            _ => log_v - 0.5 * log_v.exp(),
        }
    }

    /// The row's log-likelihood less its constant, its slope, and minus its second derivative.
    fn terms(&self, log_sd: f64, beta: f64) -> [f64; 3] {
        let distance = beta - self.mean_and_scale().0;
        let curvature = (-2.0 * log_sd).exp() - self.base_sd.powi(-2);
        [-0.5 * curvature * distance * distance, -curvature * distance, curvature]
    }
}

impl HeavyTails {
    /// A row for each coefficient, in this order.
    pub fn new(coefficients: Vec<HeavyTail>) -> Result<Self> {
        for coefficient in &coefficients {
            coefficient.prior.check(&coefficient.name)?;
            require!(
                coefficient.mean_and_scale().1 > 0.0 && coefficient.base_sd > 0.0,
                "{}: give a Student-t or Laplace prior, and a positive base sd",
                coefficient.name
            );
        }
        Ok(Self(coefficients))
    }
}

impl Hyperparameters for HeavyTails {
    fn axes(&self) -> Vec<Axis> {
        let axis = |each: &HeavyTail| {
            Axis::new(format!("{}.log_prior_sd", each.name), each.mean_and_scale().1.ln())
        };
        self.0.iter().map(axis).collect()
    }

    fn log_prior(&self, theta: &[f64]) -> Result<f64> {
        Ok(self.0.iter().zip(theta).map(|(each, &log_sd)| each.log_mixing(log_sd)).sum())
    }

    fn reported_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn report(&self, _theta: &[f64]) -> Vec<f64> {
        Vec::new()
    }
}

impl Likelihood for HeavyTails {
    fn units(&self) -> usize {
        self.0.len()
    }

    fn is_quadratic(&self) -> bool {
        true
    }

    fn constant(&self, theta: &[f64]) -> Result<f64> {
        Ok(self.0.iter().zip(theta).map(|(each, log_sd)| each.base_sd.ln() - log_sd).sum())
    }

    fn evaluate(
        &self,
        theta: &[f64],
        eta: &[f64],
        slope: &mut [f64],
        curvature: &mut [f64],
    ) -> Result<f64> {
        let mut total = 0.0;
        for (j, each) in self.0.iter().enumerate() {
            let terms = each.terms(theta[j], eta[j]);
            (total, slope[j], curvature[j]) = (total + terms[0], terms[1], terms[2]);
        }
        Ok(total)
    }

    fn pointwise(&self, theta: &[f64], eta: &[f64], out: &mut [f64]) -> Result<()> {
        for (j, each) in self.0.iter().enumerate() {
            out[j] = each.terms(theta[j], eta[j])[0] + each.base_sd.ln() - theta[j];
        }
        Ok(())
    }
}
