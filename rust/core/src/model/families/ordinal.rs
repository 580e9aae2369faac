//! Ordered categories: `P(y <= k) = F(threshold_k - eta)`.
//!
//! A unit reads `-z = eta - threshold` for the threshold above its category, or below the last
//! category, and then the `gap` down to the threshold below.

use super::jet::Jet;
use super::links::{Cloglog, Link, Logit, Probit, ln_any_event};
use super::taylor::Taylor;
use super::thresholds::{floored, ln_share};
use super::wide::{Unit, Wide};
use crate::Result;
use crate::elementary::exp;
use crate::error::require;
use crate::model::Likelihood;
use std::marker::PhantomData;
use std::sync::Arc;

/// The directions of `z` and of `z - gap` among a unit's predictors.
const UPPER: &[f64] = &[-1.0, 0.0];
const LOWER: &[f64] = &[-1.0, -1.0];

/// The distribution function `F` of an ordinal model, named by its inverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cumulative {
    /// Proportional odds.
    Logit,
    /// A latent normal variable.
    Probit,
    /// Proportional hazards.
    Cloglog,
}

impl Cumulative {
    /// The likelihood of the categories `y`, numbered from zero. `shares` is about how common each
    /// category is, which says how close its thresholds can come.
    ///
    /// # Errors
    /// If lengths differ, a response is no category, a weight is negative or a share not positive.
    pub fn likelihood(
        self,
        y: &[f64],
        shares: &[f64],
        weights: &[f64],
    ) -> Result<Arc<dyn Likelihood>> {
        let units = super::categorical::checked(y, shares.len(), Some(weights))?;
        require!(shares.iter().all(|&share| share > 0.0), "each category needs a share above 0");
        Ok(match self {
            Self::Logit => ordinal::<Logit>(&units, shares),
            Self::Probit => ordinal::<Probit>(&units, shares),
            Self::Cloglog => ordinal::<Cloglog>(&units, shares),
        })
    }
}

fn ordinal<F: Latent>(units: &[(usize, f64)], shares: &[f64]) -> Arc<dyn Likelihood> {
    let unit = |&(y, weight): &(usize, f64)| {
        let (below, above) = (f64::from(y + 1 < shares.len()), f64::from(y > 0));
        Rating::<F> { below, above, gap: below * above * shares[y], weight, latent: PhantomData }
    };
    let ln_orderings = libm::lgamma(shares.len() as f64);
    Arc::new(Wide { units: units.iter().map(unit).collect(), ln_orderings })
}

#[derive(Clone, Copy)]
struct Rating<F> {
    /// One if the latent variable is below some threshold, and likewise above.
    below: f64,
    above: f64,
    gap: f64,
    weight: f64,
    latent: PhantomData<F>,
}

impl<F: Latent> Unit<2> for Rating<F> {
    #[inline(always)]
    fn terms(&self, eta: [f64; 2]) -> Taylor<2> {
        floored(
            self.gap,
            eta,
            #[inline(always)]
            |[minus_z, gap]| F::terms(self, -minus_z, gap),
        )
        .times(self.weight)
    }
}

/// Each link has a form of `ln(F(z) - F(z - gap))` in which a small gap cancels little.
trait Latent: Link + Copy + Send + Sync {
    fn terms(unit: &Rating<Self>, z: f64, gap: f64) -> Taylor<2>;
}

fn end_category<F: Link>(unit: &Rating<F>, z: f64) -> Taylor<2> {
    Taylor::along(F::outcomes(unit.below, unit.above, z), UPPER)
}

impl Latent for Logit {
    /// `F(z) (1 - F(z - gap)) (1 - exp(-gap))`, of which an end category has one factor.
    #[inline(always)]
    fn terms(unit: &Rating<Self>, z: f64, gap: f64) -> Taylor<2> {
        let inner = unit.below * unit.above;
        Taylor::along(Self::outcomes(unit.below, 0.0, z), UPPER)
            + Taylor::along(Self::outcomes(0.0, unit.above, z - inner * gap), &[-1.0, -inner])
            + ln_share(gap).times(inner)
    }
}

impl Latent for Cloglog {
    /// `exp(-exp(z - gap)) (1 - exp(-hazard))`, where `hazard = exp(z) (1 - exp(-gap))`.
    #[inline(never)]
    fn terms(unit: &Rating<Self>, z: f64, gap: f64) -> Taylor<2> {
        if unit.gap == 0.0 {
            return end_category(unit, z);
        }
        let ln_hazard = Taylor::along(Jet::line(z, 1.0), UPPER) + ln_share(gap);
        ln_hazard.through(ln_any_event(ln_hazard.value, exp(ln_hazard.value)))
            + Taylor::along(Jet([-exp(z - gap); 5]), LOWER)
    }
}

impl Latent for Probit {
    /// The difference of the two smaller tails.
    #[inline(never)]
    fn terms(unit: &Rating<Self>, z: f64, gap: f64) -> Taylor<2> {
        if unit.gap == 0.0 {
            return end_category(unit, z);
        }
        let below = f64::from(z < 0.5 * gap);
        let tail = |at: f64, way| Taylor::along(Self::outcomes(below, 1.0 - below, at), way);
        let (upper, lower) = (tail(z, UPPER), tail(z - gap, LOWER));
        let (whole, cut) = if below == 1.0 { (upper, lower) } else { (lower, upper) };
        let ln_ratio = cut + whole * -1.0;
        whole + ln_ratio.through(Jet::ln_complement(ln_ratio.value))
    }
}
