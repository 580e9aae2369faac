//! Constructors of the likelihoods.

use crate::convert::raise;
use crate::custom_likelihood::custom_likelihood;
use crate::handles::Likelihood;
use crate::priors::{PriorSpec, prior};
use nestlap_core::model::families::{Dispersion, Family, Observations};
use numpy::PyReadonlyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

type Column<'py> = Option<PyReadonlyArray1<'py, f64>>;

fn slice<'a>(column: &'a Column<'_>) -> PyResult<Option<&'a [f64]>> {
    Ok(column.as_ref().map(PyReadonlyArray1::as_slice).transpose()?)
}

/// A built-in likelihood, from each parameter's prior and starting value.
#[pyfunction]
fn likelihood(
    name: &str,
    link: &str,
    parameters: Vec<(PriorSpec, f64)>,
    y: PyReadonlyArray1<'_, f64>,
    n_trials: Column<'_>,
    event: Column<'_>,
    weights: Column<'_>,
) -> PyResult<Likelihood> {
    let mut parameters = parameters.into_iter();
    let mut next = || match parameters.next() {
        Some((spec, init)) => Ok(Dispersion { prior: prior(spec)?, init }),
        None => Err(PyValueError::new_err(format!("too few parameters for {name}"))),
    };
    let family = match (name, link) {
        ("gaussian", _) => Family::Gaussian(next()?),
        ("student_t", _) => Family::StudentT(next()?, next()?),
        ("lognormal", _) => Family::LogNormal(next()?),
        ("poisson", _) => Family::Poisson,
        ("negative_binomial", _) => Family::NegativeBinomial(next()?),
        ("binomial" | "bernoulli", "logit") => Family::BinomialLogit,
        ("binomial" | "bernoulli", "probit") => Family::BinomialProbit,
        ("binomial" | "bernoulli", "cloglog") => Family::BinomialCloglog,
        ("beta_binomial", _) => Family::BetaBinomial(next()?),
        ("gamma", _) => Family::Gamma(next()?),
        ("beta", _) => Family::Beta(next()?),
        ("weibull", _) => Family::Weibull(next()?),
        ("zero_inflated_poisson", _) => Family::ZeroInflatedPoisson,
        ("zero_inflated_negative_binomial", _) => Family::ZeroInflatedNegativeBinomial(next()?),
        ("hurdle_poisson", _) => Family::HurdlePoisson,
        ("hurdle_negative_binomial", _) => Family::HurdleNegativeBinomial(next()?),
        ("hurdle_beta", _) => Family::HurdleBeta(next()?),
        _ => return Err(PyValueError::new_err(format!("unknown family {name} ({link})"))),
    };
    let data = Observations {
        y: y.as_slice()?,
        n_trials: slice(&n_trials)?,
        event: slice(&event)?,
        weights: slice(&weights)?,
    };
    family.likelihood(data).map(Likelihood).map_err(raise)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(custom_likelihood, module)?)?;
    module.add_function(wrap_pyfunction!(likelihood, module)?)
}
