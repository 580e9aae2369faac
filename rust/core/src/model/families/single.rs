//! The likelihood of a kernel that reads one predictor: vector loops over the units.

use super::kernel::Kernel;
use super::lanes::{RUN, Sum, dispatch};
use super::units::Units;
use super::{Dispersion, Observations};
use crate::Result;
use crate::model::{Likelihood, hyperparameters_from};
use std::sync::Arc;

struct Single<K> {
    units: Units<K>,
}

hyperparameters_from!([K] Single<K>, units);

pub fn single<K: Kernel>(
    data: Observations<'_>,
    priors: &[Dispersion],
) -> Result<Arc<dyn Likelihood>> {
    Ok(Arc::new(Single { units: Units::<K>::new(data, priors, false)? }))
}

impl<K: Kernel> Single<K> {
    /// Hands `write` the weighted derivatives of each unit from `start` on, one per `eta`.
    #[inline(always)]
    fn each(&self, kernel: &K, start: usize, eta: &[f64], mut write: impl FnMut(usize, [f64; 5])) {
        let n = eta.len();
        let [a, b, c] = self.units.columns(start, n);
        if let Some(weights) = self.units.weights(start, n) {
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
        Ok(dispatch(
            #[inline(always)]
            || self.total(kernel, eta, slope, curvature),
        ))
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
        dispatch(
            #[inline(always)]
            move || {
                let (third, fourth) = (&mut third[..eta.len()], &mut fourth[..eta.len()]);
                self.each(&kernel, 0, eta, |i, d| (third[i], fourth[i]) = (d[3], d[4]));
            },
        );
        Ok(true)
    }

    fn pointwise(&self, theta: &[f64], eta: &[f64], out: &mut [f64]) -> Result<()> {
        self.units.check(1, &[eta.len(), out.len()])?;
        let (kernel, values) = (self.units.kernel(theta), &mut *out);
        dispatch(
            #[inline(always)]
            move || {
                let values = &mut values[..eta.len()];
                self.each(&kernel, 0, eta, |i, d| values[i] = d[0]);
            },
        );
        self.units.add_constants(theta, out);
        Ok(())
    }
}
