//! The samplers, and their results as dictionaries of arrays.

use crate::arrays::{Table, dict, summaries, table};
use crate::fits::{cloud_dict, fit_dict, snake};
use crate::model::Model;
use crate::posterior::RowArrays;
use crate::work::Job;
use nestlap_core::outer::sample::{self, Chains, Imh, Length, Marginal, Nuts, Sampled, Vi};
use numpy::{IntoPyArray, PyArrayMethods};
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

pub fn sampled_dict<'py>(py: Python<'py>, model: &Model, found: Sampled) -> PyResult<Dict<'py>> {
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
    rows: Option<RowArrays<'py>>,
    job: Job,
) -> PyResult<(Table<'py>, Table<'py>)> {
    let rows = rows.map(|rows| rows.rows()).transpose()?;
    let draws = job.run(py, |control, monitor| {
        sample::replay(&model.0, length.into(), chosen, rows.as_ref(), control, monitor)
    })?;
    let width = draws.latent.first().map_or(0, Vec::len);
    Ok((table(py, draws.theta, model.0.dim()), table(py, draws.latent, width)))
}

#[pyfunction]
fn smc<'py>(
    py: Python<'py>,
    model: &Model,
    n_particles: Option<usize>,
    job: Job,
) -> PyResult<Dict<'py>> {
    let found =
        job.run(py, |control, monitor| sample::smc(&model.0, n_particles, control, monitor))?;
    sampled_dict(py, model, found)
}

pub fn marginal_dict<'py>(py: Python<'py>, model: &Model, found: Marginal) -> PyResult<Dict<'py>> {
    let result = fit_dict(py, model, found.fit)?;
    result.set_item("run", run_dict(py, &found.chains)?)?;
    Ok(result)
}

#[pyfunction]
fn imh<'py>(
    py: Python<'py>,
    model: &Model,
    length: Size,
    own: (f64, Option<f64>, usize),
    job: Job,
) -> PyResult<Dict<'py>> {
    let (scale, fd_step, pilot_axis_points) = own;
    let settings = Imh { length: length.into(), scale, fd_step, pilot_axis_points };
    let found =
        job.run(py, |control, monitor| sample::imh(&model.0, settings, control, monitor))?;
    marginal_dict(py, model, found)
}

#[pyfunction]
fn nuts<'py>(
    py: Python<'py>,
    model: &Model,
    length: Size,
    own: (f64, u64, f64, Option<f64>, usize),
    job: Job,
) -> PyResult<Dict<'py>> {
    let (epsilon, max_depth, target_accept, fd_gradient_step, pilot_axis_points) = own;
    let length = length.into();
    let settings =
        Nuts { length, epsilon, max_depth, target_accept, fd_gradient_step, pilot_axis_points };
    let (found, transitions) =
        job.run(py, |control, monitor| sample::nuts(&model.0, settings, control, monitor))?;
    nuts_dict(py, model, found, &transitions)
}

/// Its `transitions` have a row per draw: the depth, the step size, and whether it diverged.
pub fn nuts_dict<'py>(
    py: Python<'py>,
    model: &Model,
    found: Marginal,
    transitions: &[Vec<sample::Transition>],
) -> PyResult<Dict<'py>> {
    let rows =
        transitions.iter().flatten().map(|t| [t.depth as f64, t.epsilon, f64::from(t.divergent)]);
    let result = marginal_dict(py, model, found)?;
    result.set_item("transitions", table(py, rows, 3))?;
    Ok(result)
}

#[pyfunction]
fn vi<'py>(
    py: Python<'py>,
    model: &Model,
    own: (usize, usize, f64, usize),
    job: Job,
) -> PyResult<Dict<'py>> {
    let (n_draws, max_lbfgs, lbfgs_tol, pilot_axis_points) = own;
    let settings = Vi { n_draws, max_lbfgs, lbfgs_tol, pilot_axis_points };
    let found = job.run(py, |control, monitor| sample::vi(&model.0, settings, control, monitor))?;
    let result = fit_dict(py, model, found.fit)?;
    result.set_item("mode", found.mode.into_pyarray(py))?;
    result.set_item("elbo", found.elbo)?;
    result.set_item("resampled", table(py, found.resampled, model.0.dim()))?;
    Ok(result)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(vi, module)?)?;
    module.add_function(wrap_pyfunction!(imh, module)?)?;
    module.add_function(wrap_pyfunction!(nuts, module)?)?;
    module.add_function(wrap_pyfunction!(smc, module)?)?;
    module.add_function(wrap_pyfunction!(exact, module)?)?;
    module.add_function(wrap_pyfunction!(replay, module)?)
}
