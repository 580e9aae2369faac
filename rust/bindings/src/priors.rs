//! Priors as they cross from Python.

use nestlap_core::model::Prior;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// A prior's kind and its numbers, as `nestlap.priors.Prior.spec` gives them.
pub type PriorSpec = (String, Vec<f64>);

pub fn prior((kind, numbers): PriorSpec) -> PyResult<Prior> {
    match (kind.as_str(), numbers.as_slice()) {
        ("fixed", &[value]) => Ok(Prior::Fixed(value)),
        ("exponential", &[rate]) => Ok(Prior::Exponential { rate }),
        _ => Err(PyValueError::new_err(format!("unknown prior {kind}{numbers:?}"))),
    }
}
