//! Opaque Python handles on blocks and likelihoods.

use crate::convert::raise;
use nestlap_core::model;
use numpy::{IntoPyArray, PyArray1};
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

handle!(Block {
    #[getter]
    fn n(&self) -> usize {
        self.0.pattern().n()
    }

    /// The column starts, rows and values of `Q`, and its log-determinant if closed-form.
    fn precision<'py>(&self, py: Python<'py>, theta: Vec<f64>) -> PyResult<(Vec<usize>, Vec<u32>, Vector<'py>, Option<f64>)> {
        let pattern = self.0.pattern();
        let mut values = vec![0.0; pattern.nnz()];
        let log_det = self.0.precision(&theta, &mut values).map_err(raise)?;
        Ok((pattern.starts().to_vec(), pattern.rows().to_vec(), values.into_pyarray(py), log_det))
    }
});

handle!(Likelihood {
    #[getter]
    fn width(&self) -> usize {
        self.0.width()
    }
});

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Block>()?;
    module.add_class::<Likelihood>()
}
