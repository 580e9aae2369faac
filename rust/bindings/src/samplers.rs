//! The samplers, and their results as dictionaries of arrays.

use crate::arrays::{Table, dict, flat, summaries, table};
use crate::convert::csr;
use crate::fits::{cloud_dict, snake};
use crate::model::Model;
use crate::work::Job;
use nestlap_core::explore::sample::{self, Chains, Length, Sampled};
use nestlap_core::posterior::Rows;
use numpy::{PyArrayMethods, PyReadonlyArray2};
use pyo3::prelude::*;
use pyo3::types::PyDict;

type Dict<'py> = Bound<'py, PyDict>;

/// The attributes of a Python `Length`.
#[derive(FromPyObject, Clone, Copy)]
struct Size {
    n_iter: Option<usize>,
    warmup: Option<usize>,
    chains: usize,
    thin: usize,
}

impl From<Size> for Length {
    fn from(Size { n_iter, warmup, chains, thin }: Size) -> Self {
        Self { n_iter, warmup, chains, thin }
    }
}

/// The fields of a Python `Run`, whose `values` are shaped (chain, quantity, draw).
fn run_dict<'py>(py: Python<'py>, chains: &Chains) -> PyResult<Dict<'py>> {
    let (traces, first) = (&chains.traces, &chains.traces[0]);
    let values = table(py, traces.iter().flat_map(|trace| &trace.columns), first.theta.len());
    Ok(dict!(py, {
        values: values.reshape([traces.len(), first.columns.len(), first.theta.len()])?,
        warmup: chains.warmup,
        stopped: snake(chains.stopped),
        mean_accept: chains.mean_accept,
        unconverged: chains.unconverged,
    }))
}

fn sampled_dict<'py>(py: Python<'py>, model: &Model, found: Sampled) -> PyResult<Dict<'py>> {
    let (d, width) = (model.0.dim(), model.0.n_latent() + model.0.n_coefficients());
    Ok(dict!(py, {
        run: run_dict(py, &found.chains)?,
        theta: cloud_dict(py, found.chains.cloud(), d)?,
        watched: found.watched,
        hyperparameters: summaries(py, &found.hyperparameters),
        summaries: summaries(py, &found.summaries),
        kept: (table(py, found.kept.theta, d), table(py, found.kept.latent, width)),
        log_evidence: found.log_evidence,
    }))
}

#[pyfunction]
fn exact<'py>(
    py: Python<'py>,
    model: &Model,
    length: Size,
    keep_all: bool,
    job: Job,
) -> PyResult<Dict<'py>> {
    let found = job.run(py, |control, monitor| {
        sample::exact(&model.0, length.into(), keep_all, control, monitor)
    })?;
    sampled_dict(py, model, found)
}

/// Chosen draws of theta, and of the latent vector or of some rows, from the same chains again.
#[pyfunction]
fn replay<'py>(
    py: Python<'py>,
    model: &Model,
    length: Size,
    chosen: Vec<Vec<usize>>,
    rows: Option<(PyReadonlyArray2<'py, f64>, Bound<'py, PyAny>)>,
    job: Job,
) -> PyResult<(Table<'py>, Table<'py>)> {
    let rows = match rows {
        Some((fixed, fields)) => {
            Some(Rows { fixed: flat(&fixed), fields: csr(&fields)?, values: Vec::new() })
        }
        None => None,
    };
    let draws = job.run(py, |control, monitor| {
        sample::replay(&model.0, length.into(), chosen, rows.as_ref(), control, monitor)
    })?;
    let width = draws.latent.first().map_or(0, Vec::len);
    Ok((table(py, draws.theta, model.0.dim()), table(py, draws.latent, width)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(exact, module)?)?;
    module.add_function(wrap_pyfunction!(replay, module)?)
}
