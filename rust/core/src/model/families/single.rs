//! The likelihood of a kernel that reads one predictor: vector loops over the units.

use super::Observations;
use super::jet::Jet;
use super::kernel::Kernel;
use super::sum::{RUN, Sum};
use super::units::{Units, check_lengths};
use crate::Result;
use crate::model::{Likelihood, Params, hyperparameters_from};
use crate::simd::vectorised;
use std::iter::zip;
use std::sync::Arc;

struct Single<K> {
    units: Units<K>,
}

hyperparameters_from!([K] Single<K>, units);

/// The likelihood of `data`, which has been checked.
pub fn single<K: Kernel>(data: Observations<'_>, params: Params) -> Arc<dyn Likelihood> {
    Arc::new(Single { units: Units::<K>::new(data, params, false) })
}

impl<K: Kernel> Single<K> {
    /// Writes the weighted values of the units from `start` on, and hands each one's derivatives to
    /// `write` with its place in `out`. Iterators keep bounds checks out of the vector loops.
    #[inline(always)]
    fn run<T>(
        &self,
        (kernel, start): (&K, usize),
        eta: &[f64],
        values: &mut [f64],
        out: impl Iterator<Item = T>,
        write: impl Fn(T, [f64; 5]),
    ) {
        for (head, &eta) in zip(&mut *values, eta) {
            *head = kernel.head(eta);
        }
        let units = zip(zip(self.units.rows(start), eta), zip(values, out));
        if let Some(weights) = self.units.weights(start) {
            for (((row, &eta), (value, place)), &weight) in zip(units, weights) {
                let Jet(terms) = kernel.finish(row, eta, *value).times(weight);
                *value = terms[0];
                write(place, terms);
            }
        } else {
            for ((row, &eta), (value, place)) in units {
                let Jet(terms) = kernel.finish(row, eta, *value);
                *value = terms[0];
                write(place, terms);
            }
        }
    }

    /// Writes the two derivatives that `pick` chooses, and returns the total.
    #[inline(always)]
    fn pass(
        &self,
        theta: &[f64],
        eta: &[f64],
        [first, second]: [&mut [f64]; 2],
        pick: impl Fn([f64; 5]) -> (f64, f64),
    ) -> f64 {
        let (kernel, mut sum, mut values) = (self.units.kernel(theta), Sum::default(), [0.0; RUN]);
        for (run, eta) in eta.chunks(RUN).enumerate() {
            let (start, values) = (run * RUN, &mut values[..eta.len()]);
            let out = zip(&mut first[start..], &mut second[start..]);
            self.run((&kernel, start), eta, values, out, |(a, b), terms| (*a, *b) = pick(terms));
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

    fn common_precision(&self, theta: &[f64]) -> Option<f64> {
        self.units.kernel(theta).common_precision()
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
        check_lengths(self.units(), &[eta.len(), slope.len(), curvature.len()])?;
        Ok(vectorised!(_ => self.pass(theta, eta, [slope, curvature], |d| (d[1], -d[2]))))
    }

    fn higher(
        &self,
        theta: &[f64],
        eta: &[f64],
        third: &mut [f64],
        fourth: &mut [f64],
    ) -> Result<bool> {
        check_lengths(self.units(), &[eta.len(), third.len(), fourth.len()])?;
        vectorised!(_ => _ = self.pass(theta, eta, [third, fourth], |d| (d[3], d[4])));
        Ok(true)
    }

    fn subset(&self, units: &[usize]) -> Option<Arc<dyn Likelihood>> {
        Some(Arc::new(Self { units: self.units.subset(units)? }))
    }

    fn pointwise(&self, theta: &[f64], eta: &[f64], out: &mut [f64]) -> Result<()> {
        check_lengths(self.units(), &[eta.len(), out.len()])?;
        vectorised!(_ => self.run((&self.units.kernel(theta), 0), eta, out, 0..eta.len(), |_, _| ()));
        self.units.add_constants(theta, out);
        Ok(())
    }
}
