//! Priors as they cross from Python.

use nestlap_core::model::Prior;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// A prior's kind and its numbers, as `nestlap.priors.Prior.spec` gives them.
pub type PriorSpec = (String, Vec<f64>);

pub fn prior((kind, numbers): PriorSpec) -> PyResult<Prior> {
    if let Some(inner) = kind.strip_prefix("precision:") {
        return Ok(Prior::OnPrecision(Box::new(prior((inner.into(), numbers))?)));
    }
    Ok(match (kind.as_str(), numbers.as_slice()) {
        ("fixed", &[value]) => Prior::Fixed(value),
        ("normal", &[mean, sd]) => Prior::Normal { mean, sd },
        ("studentt", &[df, mean, scale]) => Prior::StudentT { df, mean, scale },
        ("laplace", &[mean, scale]) => Prior::Laplace { mean, scale },
        ("halfnormal", &[sd]) => Prior::HalfNormal { sd },
        ("halft", &[df, scale]) => Prior::HalfT { df, scale },
        ("exponential", &[rate]) => Prior::Exponential { rate },
        ("uniform", &[low, high]) => Prior::Uniform { low, high },
        ("lognormal", &[mu, sd]) => Prior::LogNormal { mu, sd },
        ("beta", &[a, b]) => Prior::Beta { a, b },
        ("gamma", &[shape, rate]) => Prior::Gamma { shape, rate },
        ("lkj", &[eta]) => Prior::Lkj { eta },
        ("pccorrelation", &[rate]) => Prior::PcCorrelation { rate },
        ("pcrange", &[rate]) => Prior::PcRange { rate },
        ("pcmix", &[below, probability]) => Prior::PcMix { below, probability },
        _ => return Err(PyValueError::new_err(format!("unknown prior {kind}{numbers:?}"))),
    })
}
