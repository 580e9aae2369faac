//! Zero-inflated and hurdle likelihoods, built on the kernels of one predictor.
//!
//! A unit reads the kernel's `eta`, then `zeta`, the logit of the probability of a structural zero.

use super::jet::Jet;
use super::kernel::{Class, Count, Kernel, Row};
use super::links::{Link, Logit, ln_any_event, logistic};
use super::sum::Sum;
use super::units::Units;
use super::{Dispersion, Observations};
use crate::Result;
use crate::model::{Likelihood, hyperparameters_from};
use std::sync::Arc;

/// A count given that it is positive.
pub struct Truncated<K>(K);

impl<K: Count> Kernel for Truncated<K> {
    const PARAMETERS: &[&str] = K::PARAMETERS;
    const SUPPORT: &str = K::SUPPORT;

    fn at(parameters: &[f64]) -> Self {
        Self(K::at(parameters))
    }

    fn row(y: f64, extra: f64) -> Option<Row> {
        K::row(y, extra)
    }

    fn class(row: Row) -> Class {
        K::class(row)
    }

    fn constant(&self, class: Class) -> f64 {
        self.0.constant(class)
    }

    #[inline(always)]
    fn terms(&self, row: Row, eta: f64) -> Jet {
        let ln_hazard = self.0.ln_hazard(eta);
        self.0.terms(row, eta) - ln_any_event(ln_hazard.value()).of(ln_hazard)
    }
}

struct Zeros<K> {
    units: Units<K>,
    /// Whether the kernel too gives zeros.
    inflated: bool,
}

hyperparameters_from!([K] Zeros<K>, units);

/// A structural zero, or else a count that may be zero too.
pub fn inflated<K: Count>(
    data: Observations<'_>,
    priors: &[Dispersion],
) -> Result<Arc<dyn Likelihood>> {
    Ok(Arc::new(Zeros { units: Units::<K>::new(data, priors, true)?, inflated: true }))
}

/// A structural zero, or else a response that cannot be zero.
pub fn hurdle<K: Kernel>(
    data: Observations<'_>,
    priors: &[Dispersion],
) -> Result<Arc<dyn Likelihood>> {
    Ok(Arc::new(Zeros { units: Units::<K>::new(data, priors, true)?, inflated: false }))
}

/// A log density, its gradient in `(eta, zeta)`, and minus its Hessian.
type Terms = (f64, [f64; 2], [f64; 4]);

fn separable(Jet(mean): Jet, Jet(zero): Jet) -> Terms {
    (mean[0] + zero[0], [mean[1], zero[1]], [-mean[2], 0.0, 0.0, -zero[2]])
}

/// `ln(π + (1 - π) P(0))`, from `ln P(0)` and the logit of `π`.
fn either_zero(Jet([ln_zero, d1, d2, ..]): Jet, zeta: f64) -> Terms {
    // Given a zero, the probabilities that it was counted and that it is structural.
    let (counted, structural, tail) = logistic(ln_zero - zeta);
    if counted == 0.0 {
        return separable(Jet::ZERO, Logit::outcomes(1.0, 0.0, zeta));
    }
    let (p, q, prior_tail) = logistic(zeta);
    let value = (ln_zero.max(zeta) - zeta.max(0.0)) + (tail - prior_tail);
    let doubt = counted * structural;
    let cross = doubt * d1;
    let slope = [counted * d1, structural * q - counted * p];
    (value, slope, [-counted * d2 - cross * d1, cross, cross, p * q - doubt])
}

impl<K: Kernel> Zeros<K> {
    fn terms(&self, kernel: &K, i: usize, [eta, zeta]: [f64; 2]) -> Terms {
        let (weight, zero) = (self.units.weight(i), self.units.is_apart(i));
        let (value, slope, curvature) = if weight == 0.0 {
            Terms::default()
        } else if zero && !self.inflated {
            separable(Jet::ZERO, Logit::outcomes(1.0, 0.0, zeta))
        } else {
            let base = kernel.terms(self.units.row(i), eta);
            if zero {
                either_zero(base, zeta)
            } else {
                separable(base, Logit::outcomes(0.0, 1.0, zeta))
            }
        };
        (weight * value, slope.map(|d| weight * d), curvature.map(|d| weight * d))
    }
}

impl<K: Kernel> Likelihood for Zeros<K> {
    fn units(&self) -> usize {
        self.units.len()
    }

    fn width(&self) -> usize {
        2
    }

    fn constant(&self, theta: &[f64]) -> Result<f64> {
        Ok(self.units.constant(theta))
    }

    fn evaluate(
        &self,
        theta: &[f64],
        eta: &[f64],
        slope: &mut [f64],
        curvature: &mut [f64],
    ) -> Result<f64> {
        self.units.check(2, &[eta.len(), slope.len()])?;
        self.units.check(4, &[curvature.len()])?;
        let (kernel, mut sum) = (self.units.kernel(theta), Sum::default());
        let (slope, curvature) = (slope.as_chunks_mut().0, curvature.as_chunks_mut().0);
        for (i, &pair) in eta.as_chunks().0.iter().enumerate() {
            let value;
            (value, slope[i], curvature[i]) = self.terms(&kernel, i, pair);
            sum.add(value);
        }
        Ok(sum.total())
    }

    fn pointwise(&self, theta: &[f64], eta: &[f64], out: &mut [f64]) -> Result<()> {
        self.units.check(2, &[eta.len()])?;
        self.units.check(1, &[out.len()])?;
        let kernel = self.units.kernel(theta);
        for (i, &pair) in eta.as_chunks().0.iter().enumerate() {
            out[i] = self.terms(&kernel, i, pair).0;
        }
        self.units.add_constants(theta, out);
        Ok(())
    }
}
