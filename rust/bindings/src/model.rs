//! A whole model, built from the handles and arrays that Python has checked.

use crate::arrays::{flat, vector};
use crate::convert::{csr, raise};
use crate::handles::{Block, Likelihood};
use crate::priors::{PriorSpec, prior};
use crate::work::watch;
use nestlap_core::inner::laplace::unshrunk;
use nestlap_core::model::{
    self, Domain, FixedEffects, HeavyTail, HeavyTails, ModelSpec, Param, Scale, SparseFixedEffects,
    Term,
};
use nestlap_core::{Control, outer};
use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

/// The rows, their mode and their covariance.
type Unshrunk = (Vec<usize>, Vec<f64>, Vec<f64>);

#[pyclass(frozen, module = "nestlap._core")]
pub struct Model(pub model::Model);

#[pymethods]
impl Model {
    #[new]
    #[pyo3(signature = (likelihoods, offset, x, beta_mean, beta_root, terms, scales, names = Vec::new()))]
    #[allow(clippy::too_many_arguments)]
    fn new(
        py: Python<'_>,
        likelihoods: Vec<PyRef<'_, Likelihood>>,
        offset: PyReadonlyArray1<'_, f64>,
        x: &Bound<'_, PyAny>,
        beta_mean: PyReadonlyArray1<'_, f64>,
        beta_root: &Bound<'_, PyAny>,
        terms: Vec<(PyRef<'_, Block>, Bound<'_, PyAny>, Bound<'_, PyAny>)>,
        scales: Vec<(String, PriorSpec, usize, usize, usize)>,
        names: Vec<String>,
    ) -> PyResult<Self> {
        let mut spec = ModelSpec {
            likelihoods: likelihoods.iter().map(|handle| handle.0.clone()).collect(),
            offset: vector(&offset),
            names,
            ..ModelSpec::default()
        };
        let mean = vector(&beta_mean);
        if let Ok(x) = x.extract::<PyReadonlyArray2<'_, f64>>() {
            let root = flat(&beta_root.extract::<PyReadonlyArray2<'_, f64>>()?);
            spec.fixed = FixedEffects { design: flat(&x), mean, root };
        } else {
            let (design, root) = (csr(x)?, csr(beta_root)?);
            spec.sparse_fixed = Some(SparseFixedEffects { design, mean, root });
        }
        for (block, design, readout) in terms {
            spec.terms.push(Term {
                block: block.0.clone(),
                design: csr(&design)?,
                readout: csr(&readout)?,
            });
        }
        for (name, spec_of_prior, term, first, end) in scales {
            let param =
                Param::new(&name, Domain::Real, prior(spec_of_prior)?, 1.0).map_err(raise)?;
            spec.scales.push(Scale { param, term, rows: first..end });
        }
        py.detach(|| model::Model::new(spec)).map(Self).map_err(raise)
    }

    fn axes(&self) -> Vec<(String, f64, f64, f64)> {
        self.0.axes().iter().map(|a| (a.name.clone(), a.init, a.lower, a.upper)).collect()
    }

    fn log_prior(&self, theta: Vec<f64>) -> PyResult<f64> {
        self.0.log_prior(&theta).map_err(raise)
    }

    fn log_marginal(&self, py: Python<'_>, theta: Vec<f64>) -> PyResult<f64> {
        watch(py, Some(1), None, |monitor| outer::log_marginal(&self.0, &theta, &tight(), monitor))
    }

    fn unshrunk(
        &self,
        py: Python<'_>,
        rows: Vec<usize>,
        factor: f64,
        threads: Option<usize>,
    ) -> PyResult<Option<Unshrunk>> {
        let found = watch(py, threads, None, |monitor| unshrunk(&self.0, &rows, factor, monitor))?;
        Ok(found.map(|found| (found.rows, found.mode, found.covariance)))
    }

    fn gradient(&self, py: Python<'_>, theta: Vec<f64>) -> PyResult<Vec<f64>> {
        watch(py, Some(1), None, |monitor| {
            outer::log_marginal_gradient(&self.0, &theta, &tight(), monitor)
        })
    }
}

#[pyfunction]
fn heavy_tails(coefficients: Vec<(String, PriorSpec, f64)>) -> PyResult<Likelihood> {
    let each = |(name, spec, base_sd)| Ok(HeavyTail { name, prior: prior(spec)?, base_sd });
    let tails = HeavyTails::new(coefficients.into_iter().map(each).collect::<PyResult<_>>()?);
    Ok(Likelihood(std::sync::Arc::new(tails.map_err(raise)?)))
}

/// Settings for a single value, which callers may difference.
fn tight() -> Control {
    Control { tol: 1e-9, max_iter: 200, ..Control::default() }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(heavy_tails, module)?)?;
    module.add_class::<Model>()
}
