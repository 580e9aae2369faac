//! A latent variable that is seen only to lie between thresholds: ordinal responses and Cox models.
//!
//! The thresholds are coefficients. A unit reads `z`, a threshold's distance from the variable's
//! location; then `gap`, from there down to the threshold below; and, if any unit entered late,
//! `span`, from `z` down to the threshold above which it had to be.

use super::jet::Jet;
use super::links::{Cloglog, Link, Logit, Probit, ln_any_event};
use super::sum::Sum;
use super::taylor::Taylor;
use super::units::{check_lengths, gather};
use crate::Result;
use crate::elementary::exp;
use crate::error::require;
use crate::model::{Axis, Hyperparameters, Likelihood};
use std::iter::zip;
use std::marker::PhantomData;
use std::sync::Arc;

/// Below this share of its typical size, a gap's log-likelihood goes on as a parabola. Thresholds
/// out of order then have next to no mass, and yet a search can start from them.
const FLOOR: f64 = 1e-3;

/// The directions of `z`, `gap`, `z - gap` and `z - span` among a unit's predictors.
const UPPER: &[f64] = &[1.0, 0.0, 0.0];
const GAP: &[f64] = &[0.0, 1.0, 0.0];
const LOWER: &[f64] = &[1.0, -1.0, 0.0];
const ENTRY: &[f64] = &[1.0, 0.0, -1.0];

/// The distribution function `F` of the latent variable, named by its inverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cumulative {
    /// Proportional odds.
    Logit,
    /// A normal variable.
    Probit,
    /// Proportional hazards.
    Cloglog,
}

/// Where each unit's latent variable lies. Every slice has one entry per unit.
#[derive(Clone, Copy, Debug)]
pub struct Brackets<'a> {
    /// The typical size of `gap`, for the probability `F(z) - F(z - gap)`. Infinity gives `F(z)`,
    /// and zero `1 - F(z)`.
    pub gap: &'a [f64],
    /// One where the probability is divided by `1 - F(z - span)`, and otherwise zero.
    pub late: Option<&'a [f64]>,
    /// Case weights.
    pub weights: &'a [f64],
    /// Whether a unit's first predictor is `-z`.
    pub mirrored: bool,
    /// Minus the log of the prior probability that the thresholds are in order.
    pub ln_orderings: f64,
}

impl Cumulative {
    /// The likelihood of `data`, which it copies.
    ///
    /// # Errors
    /// If lengths differ, or an entry is negative.
    pub fn likelihood(self, data: Brackets<'_>) -> Result<Arc<dyn Likelihood>> {
        let late = data.late.unwrap_or(data.weights);
        check_lengths(data.gap.len(), &[data.weights.len(), late.len()])?;
        let valid = data.gap.iter().chain(data.weights).chain(late).all(|&x| x >= 0.0);
        require!(valid, "no gap, weight or late entry can be negative");
        Ok(match (self, data.late.is_some()) {
            (Self::Logit, false) => Thresholds::<Logit, 2>::shared(data),
            (Self::Probit, false) => Thresholds::<Probit, 2>::shared(data),
            (Self::Cloglog, false) => Thresholds::<Cloglog, 2>::shared(data),
            (Self::Cloglog, true) => Thresholds::<Cloglog, 3>::shared(data),
            _ => return Err(crate::Error::Model("late entry needs the cloglog link".into())),
        })
    }
}

trait Latent: Link {
    /// `ln(F(z) - F(z - gap))`, in a form in which a small gap cancels nothing.
    fn between<const M: usize>(z: f64, gap: f64) -> Taylor<M>;
}

/// `ln(1 - exp(-gap))`.
#[inline(always)]
fn ln_share<const M: usize>(gap: f64) -> Taylor<M> {
    Taylor::along(Jet::ln_complement(-gap).stretched(-1.0), GAP)
}

impl Latent for Logit {
    /// `F(z) (1 - F(z - gap)) (1 - exp(-gap))`.
    #[inline(always)]
    fn between<const M: usize>(z: f64, gap: f64) -> Taylor<M> {
        Taylor::along(Self::outcomes(1.0, 0.0, z), UPPER)
            + Taylor::along(Self::outcomes(0.0, 1.0, z - gap), LOWER)
            + ln_share(gap)
    }
}

impl Latent for Cloglog {
    /// `exp(-exp(z - gap)) (1 - exp(-hazard))`, where `hazard = exp(z) (1 - exp(-gap))`.
    #[inline(always)]
    fn between<const M: usize>(z: f64, gap: f64) -> Taylor<M> {
        let ln_hazard = Taylor::along(Jet::line(z, 1.0), UPPER) + ln_share(gap);
        ln_hazard.through(ln_any_event(ln_hazard.value, exp(ln_hazard.value)))
            + Taylor::along(Jet([-exp(z - gap); 5]), LOWER)
    }
}

impl Latent for Probit {
    /// The difference of the two smaller tails.
    #[inline(never)]
    fn between<const M: usize>(z: f64, gap: f64) -> Taylor<M> {
        let below = f64::from(z < 0.5 * gap);
        let tail = |at: f64, way| Taylor::along(Self::outcomes(below, 1.0 - below, at), way);
        let (upper, lower) = (tail(z, UPPER), tail(z - gap, LOWER));
        let (whole, cut) = if below == 1.0 { (upper, lower) } else { (lower, upper) };
        let ln_ratio = cut + whole * -1.0;
        whole + ln_ratio.through(Jet::ln_complement(ln_ratio.value))
    }
}

#[derive(Clone, Copy)]
struct Unit {
    gap: f64,
    late: f64,
    weight: f64,
}

struct Thresholds<F, const M: usize> {
    units: Vec<Unit>,
    /// What the first predictor is multiplied by to give `z`.
    sign: f64,
    ln_orderings: f64,
    latent: PhantomData<fn() -> F>,
}

impl<F: Latent, const M: usize> Thresholds<F, M> {
    fn shared(data: Brackets<'_>) -> Arc<dyn Likelihood> {
        let unit = |i: usize| {
            let late = data.late.map_or(0.0, |late| late[i]);
            Unit { gap: data.gap[i], late, weight: data.weights[i] }
        };
        let units = (0..data.gap.len()).map(unit).collect();
        let sign = if data.mirrored { -1.0 } else { 1.0 };
        Arc::new(Self { units, sign, ln_orderings: data.ln_orderings, latent: PhantomData })
    }

    #[inline(always)]
    fn terms(&self, unit: &Unit, eta: &[f64; M]) -> Taylor<M> {
        let (z, below) = (self.sign * eta[0], f64::from(unit.gap > 0.0));
        let mut terms = if unit.gap == 0.0 || unit.gap == f64::INFINITY {
            Taylor::along(F::outcomes(below, 1.0 - below, z), UPPER)
        } else if eta[1] >= FLOOR * unit.gap {
            F::between(z, eta[1])
        } else {
            Self::out_of_order(z, eta[1], FLOOR * unit.gap)
        };
        if M == 3 && unit.late != 0.0 {
            // With thresholds out of order, this term could otherwise grow without bound.
            let way = if eta[M - 1] < 0.0 { UPPER } else { ENTRY };
            terms =
                terms + Taylor::along(F::outcomes(0.0, 1.0, z - eta[M - 1].max(0.0)) * -1.0, way);
        }
        terms.slope[0] *= self.sign;
        for a in 1..M {
            terms.bend[a][0] *= self.sign;
            terms.bend[0][a] *= self.sign;
        }
        terms.times(unit.weight)
    }

    /// The value at the floor, plus `t - t² / 2`, the start of `ln(gap / floor)` in `t = gap / floor - 1`.
    #[cold]
    fn out_of_order(z: f64, gap: f64, floor: f64) -> Taylor<M> {
        let (at, t) = (F::between::<M>(z, floor), gap / floor - 1.0);
        let parabola = Jet([t - 0.5 * t * t, 1.0 - t, -1.0, 0.0, 0.0]).stretched(1.0 / floor);
        let in_z = Jet([at.value, at.slope[0], at.bend[0][0], 0.0, 0.0]);
        Taylor::along(in_z, UPPER) + Taylor::along(parabola, GAP)
    }
}

impl<F, const M: usize> Hyperparameters for Thresholds<F, M> {
    fn axes(&self) -> Vec<Axis> {
        Vec::new()
    }

    fn log_prior(&self, _: &[f64]) -> Result<f64> {
        Ok(self.ln_orderings)
    }
}

impl<F: Latent, const M: usize> Likelihood for Thresholds<F, M> {
    fn units(&self) -> usize {
        self.units.len()
    }

    fn width(&self) -> usize {
        M
    }

    fn evaluate(
        &self,
        _: &[f64],
        eta: &[f64],
        slope: &mut [f64],
        curvature: &mut [f64],
    ) -> Result<f64> {
        check_lengths(self.units() * M, &[eta.len(), slope.len()])?;
        check_lengths(self.units() * M * M, &[curvature.len()])?;
        let out = zip(slope.as_chunks_mut::<M>().0, curvature.chunks_exact_mut(M * M));
        let (units, mut sum) = (zip(&self.units, eta.as_chunks().0), Sum::default());
        for ((unit, eta), (slope, curvature)) in zip(units, out) {
            let terms = self.terms(unit, eta);
            terms.write(slope, curvature);
            sum.add(terms.value);
        }
        Ok(sum.total())
    }

    fn subset(&self, units: &[usize]) -> Option<Arc<dyn Likelihood>> {
        Some(Arc::new(Self { units: gather(&self.units, units)?, ..*self }))
    }

    fn pointwise(&self, _: &[f64], eta: &[f64], out: &mut [f64]) -> Result<()> {
        check_lengths(self.units() * M, &[eta.len()])?;
        check_lengths(self.units(), &[out.len()])?;
        for ((unit, eta), out) in zip(zip(&self.units, eta.as_chunks().0), out) {
            *out = self.terms(unit, eta).value;
        }
        Ok(())
    }
}
