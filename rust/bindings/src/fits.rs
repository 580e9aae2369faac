//! The fits by Laplace approximation, and their results as dictionaries of arrays.

use crate::arrays::{dict, rows, summaries, table};
use crate::convert::raise;
use crate::model::Model;
use crate::work::Job;
use nestlap_core::diagnostics::{Score, UNIFORM};
use nestlap_core::inner::laplace::Status;
use nestlap_core::outer::{self, Fit};
use nestlap_core::posterior::Cloud;
use numpy::{IntoPyArray, PyReadonlyArray2};
use pyo3::prelude::*;
use pyo3::types::PyDict;

type Dict<'py> = Bound<'py, PyDict>;

#[derive(FromPyObject)]
enum GridChoice<'py> {
    Even(usize),
    Cells(PyReadonlyArray2<'py, f64>),
}

#[pyfunction]
fn nested_laplace<'py>(
    py: Python<'py>,
    model: &Model,
    grid: Option<GridChoice<'py>>,
    mend: bool,
    job: Job,
) -> PyResult<Dict<'py>> {
    let cells = grid.map(|grid| match grid {
        GridChoice::Even(points) => outer::even_grid(&model.0, points).map_err(raise),
        GridChoice::Cells(cells) => Ok(rows(&cells)),
    });
    let cells = cells.transpose()?;
    let (fit, work) = job.run(py, |control, monitor| {
        let fit = match cells {
            Some(cells) => outer::on_grid(&model.0, cells, control, monitor),
            None => outer::nested_laplace(&model.0, mend, control, monitor),
        };
        Ok((fit?, monitor.work()))
    })?;
    let result = fit_dict(py, model, fit)?;
    result.set_item("work", work)?;
    Ok(result)
}

#[pyfunction]
fn ep<'py>(py: Python<'py>, model: &Model, job: Job) -> PyResult<Dict<'py>> {
    let (fit, work) = job
        .run(py, |control, monitor| Ok((outer::ep(&model.0, control, monitor)?, monitor.work())))?;
    let result = fit_dict(py, model, fit)?;
    result.set_item("work", work)?;
    Ok(result)
}

#[pyfunction]
fn laplace<'py>(
    py: Python<'py>,
    model: &Model,
    theta: Option<Vec<f64>>,
    job: Job,
) -> PyResult<Dict<'py>> {
    let fit = job
        .run(py, |control, monitor| outer::laplace(&model.0, theta.as_deref(), control, monitor))?;
    fit_dict(py, model, fit)
}

pub fn cloud_dict<'py>(py: Python<'py>, cloud: Cloud, dim: usize) -> PyResult<Dict<'py>> {
    Ok(dict!(py, { points: table(py, cloud.points, dim), weights: cloud.weights.into_pyarray(py) }))
}

/// A variant's name as Python spells it.
pub fn snake(variant: impl std::fmt::Debug) -> String {
    let spell =
        |c: char| if c.is_uppercase() { format!("_{}", c.to_lowercase()) } else { c.into() };
    format!("{variant:?}").chars().map(spell).collect::<String>().split_off(1)
}

/// A computed score as a dictionary, and a declined one as its reason.
fn score<'py, T>(
    py: Python<'py>,
    score: Score<T>,
    convert: impl FnOnce(T) -> PyResult<Dict<'py>>,
) -> PyResult<Bound<'py, PyAny>> {
    Ok(match score {
        Score::Computed(value) => convert(value)?.into_any(),
        Score::Declined(reason) => snake(reason).into_pyobject(py)?.into_any(),
    })
}

pub fn fit_dict<'py>(py: Python<'py>, model: &Model, fit: Fit) -> PyResult<Dict<'py>> {
    let (d, latent, grid) = (model.0.dim(), fit.latent, fit.grid);
    let outer = score(py, fit.outer, |k| {
        Ok(
            dict!(py, { k: k.k, ess: k.ess, draws: k.draws, uniform: k.is_uniform(), scope: snake(k.scope), skew: k.skew }),
        )
    })?;
    let inner = score(py, fit.inner, |inner| {
        let probes = inner.probes.iter().map(|p| {
            [p.index as f64, p.skew, p.k, p.efficiency, p.ess, f64::from(p.efficiency > UNIFORM)]
        });
        Ok(
            dict!(py, { probes: table(py, probes, 6), arms_declined: inner.arms_declined, contested: inner.contested }),
        )
    })?;
    let bias = match fit.bias {
        Some(b) => Some(
            dict!(py, { value: b.value, error: b.error, spread: b.spread, series: b.series, size: b.size, corrected: b.corrected, removed: b.removed }),
        ),
        None => None,
    };
    Ok(dict!(py, {
        theta: cloud_dict(py, fit.theta, d)?,
        hyperparameters: summaries(py, &fit.hyperparameters),
        summaries: summaries(py, &fit.summaries),
        log_evidence: fit.log_evidence,
        nodes: cloud_dict(py, latent.nodes, d)?,
        mixture: dict!(py, {
            centre: latent.centre.into_pyarray(py),
            start: latent.start.into_pyarray(py),
            shift: latent.shift.into_pyarray(py),
            corrected: latent.corrected,
            ep: latent.ep,
        }),
        grid: dict!(py, {
            method: snake(fit.method),
            theta: table(py, &grid.theta, d),
            log_marginal: grid.outcomes.iter().map(|outcome| outcome.log_marginal).collect::<Vec<_>>().into_pyarray(py),
            weights: grid.weights.clone().into_pyarray(py),
            n_iter: grid.outcomes.iter().map(|outcome| outcome.steps as isize).collect::<Vec<_>>().into_pyarray(py),
            converged: grid.outcomes.iter().map(|outcome| outcome.status == Status::Converged).collect::<Vec<_>>().into_pyarray(py),
            lower: model.0.axes().iter().map(|axis| axis.lower).collect::<Vec<_>>().into_pyarray(py),
            upper: model.0.axes().iter().map(|axis| axis.upper).collect::<Vec<_>>().into_pyarray(py),
        }),
        scores: dict!(py, { outer: outer, inner: inner, bias: bias, field_skew: fit.field_skew, timed_out: fit.timed_out.map(snake) }),
    }))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(nested_laplace, module)?)?;
    module.add_function(wrap_pyfunction!(ep, module)?)?;
    module.add_function(wrap_pyfunction!(laplace, module)?)
}
