//! Zero-inflated and hurdle likelihoods, built on the kernels of one predictor.
//!
//! A unit reads the kernel's `eta`, then `zeta`, the logit of the probability of a structural zero.

use super::jet::Jet;
use super::kernel::{Class, Count, Kernel, Row};
use super::lanes::{RUN, Sum, dispatch};
use super::links::{ln_any_event, logistic};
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

/// `INFLATED` says whether the kernel too gives zeros.
struct Zeros<K, const INFLATED: bool> {
    units: Units<K>,
}

hyperparameters_from!([K, const INFLATED: bool] Zeros<K, INFLATED>, units);

/// A structural zero, or else a count that may be zero too.
pub fn inflated<K: Count>(
    data: Observations<'_>,
    priors: &[Dispersion],
) -> Result<Arc<dyn Likelihood>> {
    Ok(Arc::new(Zeros::<K, true> { units: Units::new(data, priors, true)? }))
}

/// A structural zero, or else a response that cannot be zero.
pub fn hurdle<K: Kernel>(
    data: Observations<'_>,
    priors: &[Dispersion],
) -> Result<Arc<dyn Likelihood>> {
    Ok(Arc::new(Zeros::<K, false> { units: Units::new(data, priors, true)? }))
}

/// A log density, its gradient in `(eta, zeta)`, and minus its Hessian's upper triangle.
type Terms = [f64; 6];

/// The terms of a unit whose kernel gave `base`.
#[inline(always)]
fn mix(Jet([base, d1, d2, ..]): Jet, zeta: f64, zero: bool, inflated: bool) -> Terms {
    let (p, q, tail) = logistic(zeta);
    let structural = [zeta.min(0.0) - tail, 0.0, q, 0.0, 0.0, p * q];
    let counted = [base - (zeta.max(0.0) + tail), d1, -p, -d2, 0.0, p * q];
    if !inflated {
        return if zero { structural } else { counted };
    }
    // Given a zero, the probabilities that it was counted and that it is structural.
    let (r, s, overlap) = logistic(base - zeta);
    let cross = r * s * d1;
    let value = (base.max(zeta) - zeta.max(0.0)) + (overlap - tail);
    let either = [value, r * d1, s * q - r * p, -r * d2 - cross * d1, cross, p * q - r * s];
    let either = if r == 0.0 { structural } else { either };
    if zero { either } else { counted }
}

impl<K: Kernel, const INFLATED: bool> Zeros<K, INFLATED> {
    /// Hands `write` the first unit of each run, and that run's weighted terms by column.
    #[inline(always)]
    fn each(&self, theta: &[f64], eta: &[f64], mut write: impl FnMut(usize, [&[f64]; 6])) {
        let (kernel, mut out) = (self.units.kernel(theta), [[0.0; RUN]; 6]);
        for (run, eta) in eta.as_chunks::<2>().0.chunks(RUN).enumerate() {
            let (start, n) = (run * RUN, eta.len().min(RUN));
            let ([a, b, c], classes) = (self.units.columns(start, n), self.units.classes(start, n));
            let weights = self.units.weights(start, n).unwrap_or(&[1.0; RUN][..n]);
            for i in 0..n {
                let base = kernel.terms([a[i], b[i], c[i]], eta[i][0]);
                let terms = mix(base, eta[i][1], classes[i] == 0, INFLATED);
                for (column, term) in out.iter_mut().zip(terms) {
                    column[i] = if weights[i] == 0.0 { 0.0 } else { weights[i] * term };
                }
            }
            write(start, out.each_ref().map(|column| &column[..n]));
        }
    }
}

impl<K: Kernel, const INFLATED: bool> Likelihood for Zeros<K, INFLATED> {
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
        let (slope, curvature) = (slope.as_chunks_mut().0, curvature.as_chunks_mut().0);
        let mut sum = Sum::default();
        dispatch(
            #[inline(always)]
            || {
                self.each(theta, eta, |start, [values, mean, zero, first, cross, second]| {
                    sum.extend(values);
                    for i in 0..values.len() {
                        slope[start + i] = [mean[i], zero[i]];
                        curvature[start + i] = [first[i], cross[i], cross[i], second[i]];
                    }
                });
            },
        );
        Ok(sum.total())
    }

    fn pointwise(&self, theta: &[f64], eta: &[f64], out: &mut [f64]) -> Result<()> {
        self.units.check(2, &[eta.len()])?;
        self.units.check(1, &[out.len()])?;
        dispatch(
            #[inline(always)]
            || {
                self.each(theta, eta, |start, [values, ..]| {
                    out[start..][..values.len()].copy_from_slice(values)
                })
            },
        );
        self.units.add_constants(theta, out);
        Ok(())
    }
}
