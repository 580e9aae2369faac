//! The likelihood of a kernel that reads one predictor: vector loops over the units.

use super::kernel::Kernel;
use super::sum::Sum;
use super::units::Units;
use super::{Dispersion, Observations};
use crate::Result;
use crate::model::{Likelihood, hyperparameters_from};
use pulp::{Arch, Simd, WithSimd};
use std::sync::Arc;

/// Rows between compensated additions.
const RUN: usize = 64;

struct Single<K> {
    units: Units<K>,
    arch: Arch,
}

hyperparameters_from!([K] Single<K>, units);

pub fn single<K: Kernel>(
    data: Observations<'_>,
    priors: &[Dispersion],
) -> Result<Arc<dyn Likelihood>> {
    Ok(Arc::new(Single { units: Units::<K>::new(data, priors, false)?, arch: Arch::new() }))
}

/// Compiles a closure, which must be inlined always, once per instruction set.
struct Dispatched<F>(F);

impl<T, F: FnOnce() -> T> WithSimd for Dispatched<F> {
    type Output = T;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> T {
        self.0()
    }
}

impl<K: Kernel> Single<K> {
    /// Hands `write` the weighted derivatives of each unit from `start` on, one per `eta`.
    #[inline(always)]
    fn each(&self, kernel: &K, start: usize, eta: &[f64], mut write: impl FnMut(usize, [f64; 5])) {
        let (n, [a, b, c]) = (eta.len(), &self.units.columns);
        let (a, b, c) = (&a[start..][..n], &b[start..][..n], &c[start..][..n]);
        if let Some(weights) = &self.units.weights {
            let weights = &weights[start..][..n];
            for i in 0..n {
                write(i, kernel.terms([a[i], b[i], c[i]], eta[i]).times(weights[i]).0);
            }
        } else {
            for i in 0..n {
                write(i, kernel.terms([a[i], b[i], c[i]], eta[i]).0);
            }
        }
    }

    #[inline(always)]
    fn total(&self, kernel: K, eta: &[f64], slope: &mut [f64], curvature: &mut [f64]) -> f64 {
        let (mut sum, mut values) = (Sum::default(), [0.0; RUN]);
        for (run, eta) in eta.chunks(RUN).enumerate() {
            let (start, n) = (run * RUN, eta.len());
            let (slope, curvature) = (&mut slope[start..][..n], &mut curvature[start..][..n]);
            let values = &mut values[..n];
            self.each(&kernel, start, eta, |i, d| {
                (values[i], slope[i], curvature[i]) = (d[0], d[1], -d[2]);
            });
            sum.extend(values);
        }
        sum.total()
    }
}

impl<K: Kernel> Likelihood for Single<K> {
    fn units(&self) -> usize {
        self.units.len()
    }

    fn is_quadratic(&self) -> bool {
        K::QUADRATIC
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
        self.units.check(1, &[eta.len(), slope.len(), curvature.len()])?;
        let kernel = self.units.kernel(theta);
        Ok(self.arch.dispatch(Dispatched(
            #[inline(always)]
            || self.total(kernel, eta, slope, curvature),
        )))
    }

    fn higher(
        &self,
        theta: &[f64],
        eta: &[f64],
        third: &mut [f64],
        fourth: &mut [f64],
    ) -> Result<bool> {
        self.units.check(1, &[eta.len(), third.len(), fourth.len()])?;
        let kernel = self.units.kernel(theta);
        self.arch.dispatch(Dispatched(
            #[inline(always)]
            move || {
                let (third, fourth) = (&mut third[..eta.len()], &mut fourth[..eta.len()]);
                self.each(&kernel, 0, eta, |i, d| (third[i], fourth[i]) = (d[3], d[4]));
            },
        ));
        Ok(true)
    }

    fn pointwise(&self, theta: &[f64], eta: &[f64], out: &mut [f64]) -> Result<()> {
        self.units.check(1, &[eta.len(), out.len()])?;
        let (kernel, values) = (self.units.kernel(theta), &mut *out);
        self.arch.dispatch(Dispatched(
            #[inline(always)]
            move || {
                let values = &mut values[..eta.len()];
                self.each(&kernel, 0, eta, |i, d| values[i] = d[0]);
            },
        ));
        self.units.add_constants(theta, out);
        Ok(())
    }
}
