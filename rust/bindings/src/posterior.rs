//! Marginals, draws and leave-out scores from a stored posterior.

use crate::arrays::{CloudArrays, Table, dict, flat, rows, summaries, table, vector};
use crate::convert::{ModelError, csr, raise};
use crate::fits::cloud_dict;
use crate::model::Model;
use crate::work::Job;
use nestlap_core::inner::laplace::Moments;
use nestlap_core::posterior::{self, Components, Link, Mixture, Rows, Summary};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use pyo3::types::PyDict;

/// The attributes of a Python `Mixture`.
#[derive(FromPyObject)]
struct MixtureArrays<'py> {
    nodes: CloudArrays<'py>,
    centre: PyReadonlyArray1<'py, f64>,
    start: PyReadonlyArray1<'py, f64>,
    shift: PyReadonlyArray1<'py, f64>,
    corrected: bool,
    ep: bool,
}

impl From<MixtureArrays<'_>> for Mixture {
    fn from(m: MixtureArrays<'_>) -> Self {
        Self {
            nodes: m.nodes.into(),
            centre: vector(&m.centre),
            start: vector(&m.start),
            shift: vector(&m.shift),
            corrected: m.corrected,
            ep: m.ep,
        }
    }
}

/// The attributes of a Python `Components`.
#[derive(FromPyObject)]
struct ComponentArrays<'py> {
    weights: PyReadonlyArray1<'py, f64>,
    mean: PyReadonlyArray2<'py, f64>,
    sd: PyReadonlyArray2<'py, f64>,
    skew: PyReadonlyArray2<'py, f64>,
}

impl From<ComponentArrays<'_>> for Components {
    fn from(c: ComponentArrays<'_>) -> Self {
        let parts = rows(&c.mean).into_iter().zip(rows(&c.sd)).zip(rows(&c.skew));
        Self {
            weights: vector(&c.weights),
            moments: parts.map(|((mean, sd), skew)| Moments { mean, sd, skew }).collect(),
        }
    }
}

/// `X`, dense or in CSR; the fields' design; and its values at each node, or none.
#[derive(FromPyObject)]
pub struct RowArrays<'py>(Bound<'py, PyAny>, Bound<'py, PyAny>, Vec<PyReadonlyArray1<'py, f64>>);

impl RowArrays<'_> {
    pub fn rows(&self) -> PyResult<Rows> {
        let mut rows = Rows::new(Vec::new(), csr(&self.1)?);
        rows.values = self.2.iter().map(vector).collect();
        match self.0.extract::<PyReadonlyArray2<'_, f64>>() {
            Ok(fixed) => rows.fixed = flat(&fixed),
            Err(_) => rows.sparse_fixed = Some(csr(&self.0)?),
        }
        Ok(rows)
    }
}

#[pyclass(frozen, module = "nestlap._core")]
struct Solved(posterior::Solved);

/// The mixture's Gaussians with their factors, unless they are too large to hold.
#[pyfunction]
fn solve(
    py: Python<'_>,
    model: &Model,
    mixture: MixtureArrays<'_>,
    job: Job,
) -> PyResult<Option<Solved>> {
    let mixture = Mixture::from(mixture);
    Ok(job.run(py, |control, monitor| mixture.solve(&model.0, control, monitor))?.map(Solved))
}

/// The mean, sd and skewness of each row at each node.
#[pyfunction]
fn components<'py>(
    py: Python<'py>,
    model: &Model,
    mixture: MixtureArrays<'py>,
    solved: Option<&Solved>,
    rows: RowArrays<'py>,
    job: Job,
) -> PyResult<[Table<'py>; 3]> {
    let (model, mixture, rows) = (&model.0, Mixture::from(mixture), rows.rows()?);
    let found = job.run(py, |control, monitor| match solved {
        Some(solved) => solved.0.components(model, &rows, monitor),
        None => mixture.components(model, &rows, control, monitor),
    })?;
    let part = |pick: fn(&Moments) -> &Vec<f64>| {
        table(py, found.moments.iter().map(pick), rows.fields.rows())
    };
    Ok([part(|m| &m.mean), part(|m| &m.sd), part(|m| &m.skew)])
}

/// Each row's quantiles from the true likelihoods. `rough` has a row of its mean and sd for each.
#[pyfunction]
fn quantiles<'py>(
    py: Python<'py>,
    model: &Model,
    mixture: MixtureArrays<'py>,
    rows: RowArrays<'py>,
    rough: PyReadonlyArray2<'py, f64>,
    probabilities: Vec<f64>,
    job: Job,
) -> PyResult<Table<'py>> {
    let (mixture, rows) = (Mixture::from(mixture), rows.rows()?);
    let rough: Vec<_> = flat(&rough).as_chunks().0.iter().map(|&[mean, sd]| (mean, sd)).collect();
    let found = job.run(py, |control, monitor| {
        mixture.quantiles(&model.0, &rows, &rough, &probabilities, control, monitor)
    })?;
    Ok(table(py, found, probabilities.len()))
}

#[pyclass(frozen, module = "nestlap._core")]
struct Schedule(posterior::Schedule);

/// A plan of draws, and the first and end tasks of each batch of them.
#[pyfunction]
fn schedule(
    py: Python<'_>,
    model: &Model,
    mixture: MixtureArrays<'_>,
    theta: CloudArrays<'_>,
    count: usize,
    job: Job,
) -> PyResult<(Schedule, Vec<(usize, usize)>)> {
    let (model, mixture, theta) = (&model.0, Mixture::from(mixture), theta.into());
    let plan =
        job.run(py, |control, monitor| mixture.schedule(model, &theta, count, control, monitor))?;
    let batches = plan.batches(model).into_iter().map(|tasks| (tasks.start, tasks.end)).collect();
    Ok((Schedule(plan), batches))
}

/// One batch of draws of theta, and of the blocks' coordinates followed by the coefficients.
#[pyfunction]
fn draw<'py>(
    py: Python<'py>,
    model: &Model,
    mixture: MixtureArrays<'py>,
    schedule: &Schedule,
    tasks: (usize, usize),
    job: Job,
) -> PyResult<(Table<'py>, Table<'py>)> {
    let (model, mixture) = (&model.0, Mixture::from(mixture));
    let draws = job.run(py, |control, monitor| {
        mixture.draw(model, &schedule.0, tasks.0..tasks.1, control, monitor)
    })?;
    Ok((
        table(py, draws.theta, model.dim()),
        table(py, draws.latent, model.n_latent() + model.n_coefficients()),
    ))
}

/// The scores of each unit, or of each group given every unit's label and their count.
#[pyfunction]
fn leave_out<'py>(
    py: Python<'py>,
    model: &Model,
    mixture: MixtureArrays<'py>,
    groups: Option<(PyReadonlyArray1<'py, usize>, usize)>,
    held_out: bool,
    job: Job,
) -> PyResult<Bound<'py, PyDict>> {
    let mixture = Mixture::from(mixture);
    let groups = groups.map(|(labels, count)| (labels.as_array().to_vec(), count));
    let found = job.run(py, |control, monitor| {
        let groups = groups.as_ref().map(|(labels, count)| (&labels[..], *count));
        mixture.leave_out(&model.0, groups, held_out, control, monitor)
    })?;
    let held_out = found.held_out.into_iter().map(|(weights, held)| {
        [weights, held.mean, held.covariance, held.skew].map(|values| values.into_pyarray(py))
    });
    Ok(dict!(py, {
        elpd: found.elpd.into_pyarray(py),
        fitted: found.fitted.into_pyarray(py),
        variance: found.variance.into_pyarray(py),
        leverage: found.leverage.into_pyarray(py),
        efficiency: found.efficiency.into_pyarray(py),
        near: found.near.into_pyarray(py),
        propagated: found.propagated,
        nodes: cloud_dict(py, found.nodes, model.0.dim())?,
        held_out: held_out.collect::<Vec<_>>(),
    }))
}

/// A row for each node: the log marginal, and its correction.
#[pyfunction]
fn log_marginals<'py>(
    py: Python<'py>,
    model: &Model,
    mixture: MixtureArrays<'py>,
    job: Job,
) -> PyResult<Table<'py>> {
    let mixture = Mixture::from(mixture);
    Ok(table(
        py,
        job.run(py, |control, monitor| mixture.log_marginals(&model.0, control, monitor))?,
        2,
    ))
}

/// The log of a cloud's mean of `exp(logs)`, and the effective share of its reweighted points.
#[pyfunction]
fn reweighted(cloud: CloudArrays<'_>, logs: Vec<f64>) -> (f64, f64) {
    posterior::Cloud::from(cloud).reweighted(logs.iter().copied())
}

/// Each row's value in the given components, at the quantile of the normal score beside each.
#[pyfunction]
fn at_scores<'py>(
    py: Python<'py>,
    components: ComponentArrays<'py>,
    places: Vec<(usize, f64)>,
) -> Table<'py> {
    let width = components.mean.as_array().ncols();
    let moments = Components::from(components).moments;
    let rows = places.into_iter().filter_map(|(k, score)| Some(moments.get(k)?.at(score)));
    table(py, rows.map(Iterator::collect::<Vec<_>>), width)
}

/// Each row of `theta` on the scale of a summary.
#[pyfunction]
fn report<'py>(
    py: Python<'py>,
    model: &Model,
    theta: PyReadonlyArray2<'py, f64>,
) -> PyResult<Table<'py>> {
    let reported = rows(&theta)
        .iter()
        .map(|theta| model.0.report(theta))
        .collect::<Result<Vec<_>, _>>()
        .map_err(raise)?;
    let width = reported.first().map_or(0, Vec::len);
    Ok(table(py, reported, width))
}

fn link_named(name: &str) -> PyResult<Link> {
    Ok(match name {
        "identity" => Link::Identity,
        "log" => Link::Log,
        "logit" => Link::Logit,
        "probit" => Link::Probit,
        "cloglog" => Link::Cloglog,
        other => return Err(ModelError::new_err(format!("unknown link {other:?}"))),
    })
}

#[pyfunction]
fn inverse_link<'py>(
    link: &str,
    eta: PyReadonlyArray1<'py, f64>,
) -> PyResult<Bound<'py, numpy::PyArray1<f64>>> {
    let link = link_named(link)?;
    Ok(eta.as_array().mapv(|eta| link.inverse(eta)).into_pyarray(eta.py()))
}

#[pyfunction]
fn summarise_components<'py>(
    py: Python<'py>,
    components: ComponentArrays<'py>,
    link: &str,
    levels: [f64; 3],
    own_weights: Vec<PyReadonlyArray1<'py, f64>>,
    job: Job,
) -> PyResult<Table<'py>> {
    let link = link_named(link)?;
    let components = Components::from(components);
    let own: Vec<_> = own_weights.iter().map(vector).collect();
    Ok(summaries(
        py,
        &job.run(py, |_, monitor| components.summarise_at(link, levels, &own, monitor))?,
    ))
}

#[pyfunction]
fn exceedance<'py>(
    py: Python<'py>,
    components: ComponentArrays<'py>,
    threshold: f64,
    job: Job,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let components = Components::from(components);
    Ok(job.run(py, |_, monitor| components.exceedance(threshold, monitor))?.into_pyarray(py))
}

/// The summary of each column of weighted values.
#[pyfunction]
#[pyo3(signature = (values, weights, levels = posterior::LEVELS))]
fn summarise_values<'py>(
    py: Python<'py>,
    values: PyReadonlyArray2<'py, f64>,
    weights: PyReadonlyArray1<'py, f64>,
    levels: [f64; 3],
) -> Table<'py> {
    let (values, weights) = (values.as_array(), weights.as_array());
    let summary = |j| {
        Summary::weighted_at(values.column(j).iter().copied().zip(weights.iter().copied()), levels)
    };
    summaries(py, &py.detach(|| (0..values.ncols()).map(summary).collect::<Vec<_>>()))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(components, module)?)?;
    module.add_function(wrap_pyfunction!(solve, module)?)?;
    module.add_function(wrap_pyfunction!(quantiles, module)?)?;
    module.add_function(wrap_pyfunction!(schedule, module)?)?;
    module.add_function(wrap_pyfunction!(draw, module)?)?;
    module.add_function(wrap_pyfunction!(leave_out, module)?)?;
    module.add_function(wrap_pyfunction!(log_marginals, module)?)?;
    module.add_function(wrap_pyfunction!(at_scores, module)?)?;
    module.add_function(wrap_pyfunction!(reweighted, module)?)?;
    module.add_class::<Solved>()?;
    module.add_class::<Schedule>()?;
    module.add_function(wrap_pyfunction!(report, module)?)?;
    module.add_function(wrap_pyfunction!(summarise_components, module)?)?;
    module.add_function(wrap_pyfunction!(inverse_link, module)?)?;
    module.add_function(wrap_pyfunction!(exceedance, module)?)?;
    module.add_function(wrap_pyfunction!(summarise_values, module)?)
}
