//! The vector loop of a likelihood with no hyperparameter, whose units read several predictors.

use super::Observations;
use super::kernel::Column;
use super::sum::{RUN, Sum};
use super::taylor::Taylor;
use super::units::{check_lengths, gather};
use crate::Result;
use crate::model::{Axis, Hyperparameters, Likelihood};
use crate::simd::vectorised;
use std::iter::zip;
use std::sync::Arc;

/// One observation that reads `M` predictors.
pub trait Unit<const M: usize>: Copy + Send + Sync + 'static {
    /// Its weighted log-likelihood. Inline it always, so that it joins the vector loop.
    fn terms(&self, eta: [f64; M]) -> Taylor<M>;
}

pub struct Wide<U, const M: usize> {
    pub units: Vec<U>,
    /// What the log prior of the coefficients gains by a restriction, such as thresholds in order.
    pub ln_orderings: f64,
}

impl<U: Unit<M>, const M: usize> Hyperparameters for Wide<U, M> {
    fn axes(&self) -> Vec<Axis> {
        Vec::new()
    }

    fn log_prior(&self, _: &[f64]) -> Result<f64> {
        Ok(self.ln_orderings)
    }
}

impl<U: Unit<M>, const M: usize> Likelihood for Wide<U, M> {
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
        let (slope, eta) = (slope.as_chunks_mut::<M>().0, eta.as_chunks::<M>().0);
        let curvature = curvature.as_chunks_mut::<M>().0.as_chunks_mut::<M>().0;
        let (mut sum, mut values) = (Sum::default(), [0.0; RUN]);
        for (units, start) in zip(self.units.chunks(RUN), (0..).step_by(RUN)) {
            let values = &mut values[..units.len()];
            let out = zip(&mut *values, zip(&mut slope[start..], &mut curvature[start..]));
            vectorised!(_ => {
                for ((unit, &eta), (value, (slope, curvature))) in zip(zip(units, &eta[start..]), out) {
                    let terms = unit.terms(eta);
                    (*value, *slope, *curvature) = (terms.value, terms.slope, (terms * -1.0).bend);
                }
            });
            sum.extend(values);
        }
        Ok(sum.total())
    }

    fn subset(&self, units: &[usize]) -> Option<Arc<dyn Likelihood>> {
        Some(Arc::new(Self { units: gather(&self.units, units)?, ..*self }))
    }

    fn pointwise(&self, _: &[f64], eta: &[f64], out: &mut [f64]) -> Result<()> {
        check_lengths(self.units() * M, &[eta.len()])?;
        check_lengths(self.units(), &[out.len()])?;
        vectorised!(_ => {
            for ((unit, &eta), out) in zip(zip(&self.units, eta.as_chunks().0), out) {
                *out = unit.terms(eta).value;
            }
        });
        Ok(())
    }
}

/// The likelihood of checked data, where `unit` takes a response, its precision and its weight.
pub fn pairs<U: Unit<2>>(
    data: Observations<'_>,
    unit: fn(f64, f64, f64) -> U,
) -> Arc<dyn Likelihood> {
    let one = |i: usize| unit(data.y[i], data.known(Some(Column::Precision), i), data.weight(i));
    Arc::new(Wide { units: (0..data.y.len()).map(one).collect(), ln_orderings: 0.0 })
}
