//! A likelihood made of a user's Python functions.

use crate::convert::callback;
use crate::handles;
use nestlap_core::Result;
use nestlap_core::model::{Axis, Hyperparameters, Likelihood};
use numpy::{PyArray1, PyReadonlyArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

struct Custom {
    /// `terms(eta, theta)` lists the weighted log-likelihoods, then two or four derivatives.
    terms: Py<PyAny>,
    prior: Py<PyAny>,
    axes: Vec<Axis>,
    units: usize,
    width: usize,
    /// Set once `terms` has given two derivatives only, which saves asking it for more.
    lacks_higher: AtomicBool,
}

impl Custom {
    /// Copies the derivatives from order `first` on into `outputs`. Returns the total, or `None`
    /// if there are too few.
    fn call(
        &self,
        theta: &[f64],
        eta: &[f64],
        first: usize,
        outputs: &mut [&mut [f64]],
    ) -> Result<Option<f64>> {
        Python::attach(|py| {
            let arguments = (PyArray1::from_slice(py, eta), PyArray1::from_slice(py, theta));
            let terms: Vec<PyReadonlyArrayDyn<f64>> =
                self.terms.bind(py).call1(arguments)?.extract()?;
            self.lacks_higher.store(terms.len() < 5, Ordering::Relaxed);
            let Some(wanted) = terms.get(first..first + outputs.len()) else { return Ok(None) };
            for (output, term) in outputs.iter_mut().zip(wanted) {
                let term = term.as_slice()?;
                if term.len() != output.len() {
                    return Err(PyValueError::new_err("a derivative has the wrong length"));
                }
                output.copy_from_slice(term);
            }
            Ok(Some(terms[0].as_array().sum()))
        })
        .map_err(callback)
    }
}

impl Hyperparameters for Custom {
    fn axes(&self) -> Vec<Axis> {
        self.axes.clone()
    }

    fn overhead(&self) -> f64 {
        // A dozen operations on NumPy arrays.
        2e4 + 20.0 * (self.units() * self.width()) as f64
    }

    fn log_prior(&self, theta: &[f64]) -> Result<f64> {
        if self.axes.is_empty() {
            return Ok(0.0);
        }
        Python::attach(|py| {
            self.prior.bind(py).call1((PyArray1::from_slice(py, theta),))?.extract()
        })
        .map_err(callback)
    }
}

impl Likelihood for Custom {
    fn units(&self) -> usize {
        self.units
    }

    fn width(&self) -> usize {
        self.width
    }

    fn evaluate(
        &self,
        theta: &[f64],
        eta: &[f64],
        slope: &mut [f64],
        curvature: &mut [f64],
    ) -> Result<f64> {
        let total = self.call(theta, eta, 1, &mut [slope, curvature])?;
        curvature.iter_mut().for_each(|second| *second = -*second);
        // A point whose derivatives have overflowed is no place to step to.
        let usable = slope.iter().chain(&*curvature).all(|d| d.is_finite());
        Ok(total.filter(|_| usable).unwrap_or(f64::NAN))
    }

    fn higher(
        &self,
        theta: &[f64],
        eta: &[f64],
        third: &mut [f64],
        fourth: &mut [f64],
    ) -> Result<bool> {
        Ok(!self.lacks_higher.load(Ordering::Relaxed)
            && self.call(theta, eta, 3, &mut [third, fourth])?.is_some())
    }

    fn pointwise(&self, theta: &[f64], eta: &[f64], out: &mut [f64]) -> Result<()> {
        self.call(theta, eta, 0, &mut [out]).map(drop)
    }
}

/// Each axis is a name, a starting value and two walls.
#[pyfunction]
pub fn custom_likelihood(
    terms: Py<PyAny>,
    prior: Py<PyAny>,
    axes: Vec<(String, f64, f64, f64)>,
    units: usize,
    width: usize,
) -> handles::Likelihood {
    let axes = axes.into_iter().map(|(name, init, lower, upper)| Axis { name, init, lower, upper });
    let (axes, lacks_higher) = (axes.collect(), AtomicBool::new(false));
    handles::Likelihood(Arc::new(Custom { terms, prior, axes, units, width, lacks_higher }))
}
