//! The built-in families: their likelihoods, means, tails and draws.

use crate::convert::raise;
use crate::custom_likelihood::custom_likelihood;
use crate::handles::Likelihood;
use crate::priors::{PriorSpec, prior};
use nestlap_core::Error;
use nestlap_core::model::families::{self, Cumulative, Dispersion, Family, Observations, Spells};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use std::collections::HashMap;

type Column<'py> = PyReadonlyArray1<'py, f64>;
type Vector<'py> = Bound<'py, PyArray1<f64>>;

fn optional<'a>(column: Option<&'a Column<'_>>) -> PyResult<Option<&'a [f64]>> {
    Ok(column.map(Column::as_slice).transpose()?)
}

/// A family with its priors. `eta` holds a unit's predictors side by side.
#[pyclass(frozen, module = "nestlap._core")]
struct Distribution(families::Distribution);

#[pymethods]
impl Distribution {
    /// `parameters` maps each name to its prior and starting value.
    #[new]
    fn new(
        name: &str,
        parameters: HashMap<String, (PriorSpec, f64)>,
        predicted: Vec<String>,
    ) -> PyResult<Self> {
        let dispersion =
            |(name, (spec, init))| Ok((name, Dispersion { prior: prior(spec)?, init }));
        let given: HashMap<_, _> =
            parameters.into_iter().map(dispersion).collect::<PyResult<_>>()?;
        let parameter = |name: &str| {
            given.get(name).cloned().ok_or_else(|| Error::Model(format!("{name} has no prior")))
        };
        let predicted: Vec<&str> = predicted.iter().map(String::as_str).collect();
        let family = Family::named(name, parameter).map_err(raise)?;
        family.distribution(&predicted).map(Self).map_err(raise)
    }

    #[getter]
    fn support(&self) -> String {
        format!("{:?}", self.0.support())
    }

    #[getter]
    fn known_column(&self) -> Option<&'static str> {
        self.0.known_column()
    }

    fn likelihood(
        &self,
        y: Column<'_>,
        columns: HashMap<String, Column<'_>>,
    ) -> PyResult<Likelihood> {
        let column = |name: &str| optional(columns.get(name));
        let data = Observations {
            y: y.as_slice()?,
            n_trials: column("n_trials")?,
            precision: column("precision")?,
            event: column("event")?,
            between: column("lower")?.zip(column("upper")?).map(Into::into),
            entry: column("entry")?,
            weights: column("weights")?,
        };
        self.0.likelihood(data).map(Likelihood).map_err(raise)
    }

    fn mean<'py>(&self, theta: Vec<f64>, eta: Column<'py>) -> PyResult<Vector<'py>> {
        let (py, eta) = (eta.py(), eta.as_slice()?);
        let mut out = vec![0.0; eta.len() / self.0.width()];
        py.detach(|| self.0.mean(&theta, eta, &mut out)).map_err(raise)?;
        Ok(out.into_pyarray(py))
    }

    /// `ln P(Y <= y)` and `ln P(Y > y)`, side by side.
    fn ln_tails<'py>(
        &self,
        theta: Vec<f64>,
        eta: Column<'py>,
        y: Column<'py>,
        known: Column<'py>,
    ) -> PyResult<Vector<'py>> {
        let (py, eta, columns) = (eta.py(), eta.as_slice()?, [y.as_slice()?, known.as_slice()?]);
        let mut out = vec![[0.0; 2]; columns[0].len()];
        py.detach(|| self.0.ln_tails(&theta, eta, columns, &mut out)).map_err(raise)?;
        Ok(out.into_flattened().into_pyarray(py))
    }

    fn sample<'py>(
        &self,
        theta: Vec<f64>,
        eta: Column<'py>,
        known: Column<'py>,
        seed: u64,
    ) -> PyResult<Vector<'py>> {
        let (py, eta, known) = (eta.py(), eta.as_slice()?, known.as_slice()?);
        let mut out = vec![0.0; known.len()];
        py.detach(|| self.0.sample(&theta, eta, known, seed, &mut out)).map_err(raise)?;
        Ok(out.into_pyarray(py))
    }
}

#[pyfunction]
fn categorical_likelihood(
    y: Column<'_>,
    categories: usize,
    weights: Column<'_>,
) -> PyResult<Likelihood> {
    let weights = Some(weights.as_slice()?);
    families::categorical(y.as_slice()?, categories, weights).map(Likelihood).map_err(raise)
}

#[pyfunction]
fn ordinal_likelihood(
    link: &str,
    y: Column<'_>,
    shares: Vec<f64>,
    weights: Column<'_>,
) -> PyResult<Likelihood> {
    let latent = match link {
        "logit" => Cumulative::Logit,
        "probit" => Cumulative::Probit,
        "cloglog" => Cumulative::Cloglog,
        _ => return Err(raise(Error::Model(format!("an ordinal model takes no link {link:?}")))),
    };
    latent.likelihood(y.as_slice()?, &shares, weights.as_slice()?).map(Likelihood).map_err(raise)
}

#[pyfunction]
fn cox_likelihood(
    gap: Column<'_>,
    exposure: Column<'_>,
    late: Option<Column<'_>>,
    weights: Column<'_>,
) -> PyResult<Likelihood> {
    let (gap, exposure, weights) = (gap.as_slice()?, exposure.as_slice()?, weights.as_slice()?);
    let spells = Spells { gap, exposure, late: optional(late.as_ref())?, weights };
    spells.likelihood().map(Likelihood).map_err(raise)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Distribution>()?;
    module.add_function(wrap_pyfunction!(categorical_likelihood, module)?)?;
    module.add_function(wrap_pyfunction!(custom_likelihood, module)?)?;
    module.add_function(wrap_pyfunction!(cox_likelihood, module)?)?;
    module.add_function(wrap_pyfunction!(ordinal_likelihood, module)?)
}
