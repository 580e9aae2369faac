//! Opaque Python handles on blocks and likelihoods.

use crate::convert::raise;
use nestlap_core::model;
use numpy::{AllowTypeChange, IntoPyArray, PyArray1, PyArrayLikeDyn};
use pyo3::prelude::*;
use std::sync::Arc;

/// Defines a handle with the methods that every owner of hyperparameters has, and its own.
macro_rules! handle {
    ($name:ident { $($methods:tt)* }) => {
        #[pyclass(frozen, module = "nestlap._core")]
        pub struct $name(pub Arc<dyn model::$name>);

        #[pymethods]
        impl $name {
            fn axes(&self) -> Vec<(String, f64, f64, f64)> {
                self.0.axes().into_iter().map(|a| (a.name, a.init, a.lower, a.upper)).collect()
            }

            fn reported_names(&self) -> Vec<String> {
                self.0.reported_names()
            }

            fn report(&self, theta: Vec<f64>) -> Vec<f64> {
                self.0.report(&theta)
            }

            fn log_prior(&self, theta: Vec<f64>) -> PyResult<f64> {
                self.0.log_prior(&theta).map_err(raise)
            }

            $($methods)*
        }
    };
}

type Vector<'py> = Bound<'py, PyArray1<f64>>;

type Precision<'py> = (Vec<usize>, Vec<u32>, Vector<'py>, Option<f64>);

handle!(Block {
    #[getter]
    fn n(&self) -> usize {
        self.0.pattern().n()
    }

    /// The column starts, rows and values of `Q`, and its log-determinant if closed-form.
    fn precision<'py>(&self, py: Python<'py>, theta: Vec<f64>) -> PyResult<Precision<'py>> {
        let pattern = self.0.pattern();
        let mut values = vec![0.0; pattern.nnz()];
        let log_det = self.0.precision(&theta, &mut values).map_err(raise)?;
        Ok((pattern.starts().to_vec(), pattern.rows().to_vec(), values.into_pyarray(py), log_det))
    }

    /// Each coordinate's normal score and sd given the others, or NaN if a constraint holds it.
    fn conditionals<'py>(&self, py: Python<'py>, theta: Vec<f64>, z: Predictors<'py>) -> PyResult<(Vector<'py>, Vector<'py>)> {
        let (scores, sds) = model::conditionals(&*self.0, &theta, &flat(&z)).map_err(raise)?;
        Ok((scores.into_pyarray(py), sds.into_pyarray(py)))
    }
});

type Predictors<'py> = PyArrayLikeDyn<'py, f64, AllowTypeChange>;

/// A copy of the predictors, unit after unit.
fn flat(eta: &Predictors<'_>) -> Vec<f64> {
    let eta = eta.as_array();
    eta.as_slice().map_or_else(|| eta.iter().copied().collect(), <[f64]>::to_vec)
}

handle!(Likelihood {
    #[getter]
    fn width(&self) -> usize {
        self.0.width()
    }

    /// Each unit's weighted log-likelihood.
    fn pointwise<'py>(&self, py: Python<'py>, theta: Vec<f64>, eta: Predictors<'py>) -> PyResult<Vector<'py>> {
        let (eta, mut out) = (flat(&eta), vec![0.0; self.0.units()]);
        py.detach(|| self.0.pointwise(&theta, &eta, &mut out)).map_err(raise)?;
        Ok(out.into_pyarray(py))
    }

    /// The total, constant included, with the flat first derivatives and minus the second.
    fn evaluate<'py>(&self, py: Python<'py>, theta: Vec<f64>, eta: Predictors<'py>) -> PyResult<(f64, Vector<'py>, Vector<'py>)> {
        let eta = flat(&eta);
        let (mut slope, mut curvature) = (vec![0.0; eta.len()], vec![0.0; eta.len() * self.0.width()]);
        let varying = self.0.evaluate(&theta, &eta, &mut slope, &mut curvature).map_err(raise)?;
        let total = varying + self.0.constant(&theta).map_err(raise)?;
        Ok((total, slope.into_pyarray(py), curvature.into_pyarray(py)))
    }

    /// The third and fourth derivatives, if the likelihood has them.
    fn higher<'py>(&self, py: Python<'py>, theta: Vec<f64>, eta: Predictors<'py>) -> PyResult<Option<(Vector<'py>, Vector<'py>)>> {
        let eta = flat(&eta);
        let (mut third, mut fourth) = (vec![0.0; eta.len()], vec![0.0; eta.len()]);
        let given = self.0.higher(&theta, &eta, &mut third, &mut fourth).map_err(raise)?;
        Ok(given.then(|| (third.into_pyarray(py), fourth.into_pyarray(py))))
    }
});

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Block>()?;
    module.add_class::<Likelihood>()
}
