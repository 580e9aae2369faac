//! The vector loops of zero-inflated and hurdle likelihoods.
//!
//! A unit reads the kernel's `eta`, then `zeta`, the logit of the probability of a structural zero.

use super::Observations;
use super::jet::Jet;
use super::kernel::Kernel;
use super::links::logistic;
use super::sum::{RUN, Sum};
use super::units::{Units, check_lengths};
use crate::Result;
use crate::model::{Likelihood, Params, hyperparameters_from};
use crate::simd::vectorised;
use std::iter::zip;
use std::sync::Arc;

/// `INFLATED` says whether the kernel too gives zeros. If so, a row of zeros must stand for that
/// response, and have no constant.
struct Zeros<K, const INFLATED: bool> {
    units: Units<K>,
}

hyperparameters_from!([K, const INFLATED: bool] Zeros<K, INFLATED>, units);

/// The likelihood of `data`, which has been checked.
pub fn zeros<K: Kernel, const INFLATED: bool>(
    data: Observations<'_>,
    params: Params,
) -> Arc<dyn Likelihood> {
    Arc::new(Zeros::<K, INFLATED> { units: Units::new(data, params, true) })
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
    /// Hands `write` the weighted terms of up to [`RUN`] units from `start` on, each with its place.
    #[inline(always)]
    fn run<T>(
        &self,
        (kernel, start): (&K, usize),
        eta: &[f64],
        out: impl Iterator<Item = T>,
        write: impl Fn(T, Terms),
    ) {
        let weights = self.units.weights(start).unwrap_or(&[1.0; RUN]);
        let units = zip(zip(self.units.rows(start), self.units.apart(start)), weights);
        let inputs = zip(units, eta[2 * start..].as_chunks().0);
        for ((((row, zero), &weight), &[eta, zeta]), place) in zip(inputs, out) {
            let mut terms = mix(kernel.terms(row, eta), zeta, zero, INFLATED);
            for term in &mut terms {
                *term = if weight == 0.0 { 0.0 } else { weight * *term };
            }
            write(place, terms);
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
        check_lengths(2 * self.units(), &[eta.len(), slope.len()])?;
        check_lengths(4 * self.units(), &[curvature.len()])?;
        let (slope, curvature) = (slope.as_chunks_mut().0, curvature.as_chunks_mut().0);
        let (kernel, mut sum, mut values) = (self.units.kernel(theta), Sum::default(), [0.0; RUN]);
        for start in (0..self.units.len()).step_by(RUN) {
            let values = &mut values[..RUN.min(self.units.len() - start)];
            let out = zip(&mut *values, zip(&mut slope[start..], &mut curvature[start..]));
            vectorised!(_ => {
                self.run((&kernel, start), eta, out, |(value, (slope, curvature)), t| {
                    (*value, *slope, *curvature) =
                        (t[0], [t[1], t[2]], [t[3], t[4], t[4], t[5]]);
                });
            });
            sum.extend(values);
        }
        Ok(sum.total())
    }

    fn subset(&self, units: &[usize]) -> Option<Arc<dyn Likelihood>> {
        Some(Arc::new(Self { units: self.units.subset(units)? }))
    }

    fn pointwise(&self, theta: &[f64], eta: &[f64], out: &mut [f64]) -> Result<()> {
        check_lengths(2 * self.units(), &[eta.len()])?;
        check_lengths(self.units(), &[out.len()])?;
        let kernel = self.units.kernel(theta);
        for (run, out) in out.chunks_mut(RUN).enumerate() {
            vectorised!(_ => self.run((&kernel, run * RUN), eta, out.iter_mut(), |value, t| *value = t[0]));
        }
        self.units.add_constants(theta, out);
        Ok(())
    }
}
