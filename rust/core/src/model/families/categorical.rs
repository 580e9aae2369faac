//! The multinomial logit. A unit reads the log odds of each later category against the first.

use super::Observations;
use super::sum::Sum;
use super::units::{check_lengths, gather};
use crate::Result;
use crate::elementary::exp;
use crate::error::require;
use crate::model::{Likelihood, Params, hyperparameters_from};
use std::iter::zip;
use std::sync::Arc;

struct Categorical {
    params: Params,
    width: usize,
    /// Each unit's category and weight.
    units: Vec<(usize, f64)>,
}

hyperparameters_from!(Categorical, params);

/// The likelihood of responses `y` that are one of `categories`, numbered from zero.
///
/// # Errors
/// If there are not two categories, a response is none of them, or a weight is negative.
pub fn categorical(
    y: &[f64],
    categories: usize,
    weights: Option<&[f64]>,
) -> Result<Arc<dyn Likelihood>> {
    let units = checked(y, categories, weights)?;
    Ok(Arc::new(Categorical { params: Params::default(), width: categories - 1, units }))
}

/// Each unit's category and weight.
pub(super) fn checked(
    y: &[f64],
    categories: usize,
    weights: Option<&[f64]>,
) -> Result<Vec<(usize, f64)>> {
    let data = Observations { y, weights, ..Observations::default() };
    data.check_shape()?;
    require!(categories >= 2, "the response needs two categories or more");
    let unit = |(i, &y): (usize, &f64)| {
        let known = y as usize as f64 == y && (y as usize) < categories;
        require!(known, "row {i}: the response {y} is not one of {categories} categories");
        Ok((y as usize, data.weight(i)))
    };
    y.iter().enumerate().map(unit).collect()
}

/// Writes the probabilities of the later categories, and returns the log of that of `category`.
fn softmax(category: usize, eta: &[f64], shares: &mut [f64]) -> f64 {
    let top = eta.iter().fold(0.0, |top, eta| eta.max(top));
    zip(&mut *shares, eta).for_each(|(share, eta)| *share = exp(eta - top));
    let total = exp(-top) + shares.iter().sum::<f64>();
    shares.iter_mut().for_each(|share| *share /= total);
    category.checked_sub(1).map_or(0.0, |k| eta[k]) - top - total.ln()
}

impl Likelihood for Categorical {
    fn units(&self) -> usize {
        self.units.len()
    }

    fn width(&self) -> usize {
        self.width
    }

    fn evaluate(
        &self,
        _: &[f64],
        eta: &[f64],
        slope: &mut [f64],
        curvature: &mut [f64],
    ) -> Result<f64> {
        let (m, mut sum, mut p) = (self.width, Sum::default(), vec![0.0; self.width]);
        check_lengths(self.units() * m, &[eta.len(), slope.len()])?;
        check_lengths(self.units() * m * m, &[curvature.len()])?;
        let out = zip(slope.chunks_mut(m), curvature.chunks_mut(m * m));
        for ((&(y, weight), eta), (slope, curvature)) in zip(zip(&self.units, eta.chunks(m)), out) {
            sum.add(weight * softmax(y, eta, &mut p));
            for (a, (slope, row)) in zip(slope, curvature.chunks_mut(m)).enumerate() {
                *slope = weight * (f64::from(a + 1 == y) - p[a]);
                for (b, cell) in row.iter_mut().enumerate() {
                    *cell = weight * p[a] * (f64::from(a == b) - p[b]);
                }
            }
        }
        Ok(sum.total())
    }

    fn subset(&self, units: &[usize]) -> Option<Arc<dyn Likelihood>> {
        Some(Arc::new(Self {
            params: Params::default(),
            units: gather(&self.units, units)?,
            ..*self
        }))
    }

    fn pointwise(&self, _: &[f64], eta: &[f64], out: &mut [f64]) -> Result<()> {
        check_lengths(self.units() * self.width, &[eta.len()])?;
        check_lengths(self.units(), &[out.len()])?;
        let mut shares = vec![0.0; self.width];
        for ((&(y, weight), eta), out) in zip(zip(&self.units, eta.chunks(self.width)), out) {
            *out = weight * softmax(y, eta, &mut shares);
        }
        Ok(())
    }
}
