//! Marginals, predictions and draws from a stored posterior.

use crate::arrays::{CloudArrays, Table, flat, rows, summaries, table, vector};
use crate::convert::{ModelError, csr, raise};
use crate::model::Model;
use crate::work::Job;
use nestlap_core::inner::laplace::Moments;
use nestlap_core::posterior::{Components, Link, Mixture, Rows, Summary};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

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

/// The mean, sd and skewness of each row at each node.
#[pyfunction]
fn components<'py>(
    model: PyRef<'py, Model>,
    mixture: MixtureArrays<'py>,
    fixed: PyReadonlyArray2<'py, f64>,
    fields: &Bound<'py, PyAny>,
    values: Vec<PyReadonlyArray1<'py, f64>>,
    job: Job,
) -> PyResult<[Table<'py>; 3]> {
    let (py, model, mixture) = (fields.py(), &model.0, Mixture::from(mixture));
    let rows = Rows {
        fixed: flat(&fixed),
        fields: csr(fields)?,
        values: values.iter().map(vector).collect(),
    };
    let moments =
        job.run(py, |control, monitor| mixture.components(model, &rows, control, monitor))?.moments;
    let part =
        |pick: fn(&Moments) -> &Vec<f64>| table(py, moments.iter().map(pick), rows.fields.rows());
    Ok([part(|m| &m.mean), part(|m| &m.sd), part(|m| &m.skew)])
}

/// Joint draws of theta, and of the blocks' coordinates followed by the coefficients.
#[pyfunction]
fn draws<'py>(
    py: Python<'py>,
    model: &Model,
    mixture: MixtureArrays<'py>,
    theta: CloudArrays<'py>,
    count: usize,
    job: Job,
) -> PyResult<(Table<'py>, Table<'py>)> {
    let (model, mixture, theta) = (&model.0, Mixture::from(mixture), theta.into());
    let draws =
        job.run(py, |control, monitor| mixture.draws(model, &theta, count, control, monitor))?;
    Ok((
        table(py, draws.theta, model.dim()),
        table(py, draws.latent, model.n_latent() + model.n_coefficients()),
    ))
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

#[pyfunction]
fn summarise_components<'py>(
    py: Python<'py>,
    components: ComponentArrays<'py>,
    link: &str,
    job: Job,
) -> PyResult<Table<'py>> {
    let link = match link {
        "identity" => Link::Identity,
        "log" => Link::Log,
        "logit" => Link::Logit,
        "probit" => Link::Probit,
        "cloglog" => Link::Cloglog,
        other => return Err(ModelError::new_err(format!("unknown link {other:?}"))),
    };
    let components = Components::from(components);
    Ok(summaries(py, &job.run(py, |_, monitor| components.summarise(link, monitor))?))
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
fn summarise_values<'py>(
    py: Python<'py>,
    values: PyReadonlyArray2<'py, f64>,
    weights: PyReadonlyArray1<'py, f64>,
) -> Table<'py> {
    let (values, weights) = (values.as_array(), weights.as_array());
    let summary =
        |j| Summary::weighted(values.column(j).iter().copied().zip(weights.iter().copied()));
    summaries(py, &py.detach(|| (0..values.ncols()).map(summary).collect::<Vec<_>>()))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(components, module)?)?;
    module.add_function(wrap_pyfunction!(draws, module)?)?;
    module.add_function(wrap_pyfunction!(report, module)?)?;
    module.add_function(wrap_pyfunction!(summarise_components, module)?)?;
    module.add_function(wrap_pyfunction!(exceedance, module)?)?;
    module.add_function(wrap_pyfunction!(summarise_values, module)?)
}
