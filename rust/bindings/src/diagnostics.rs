//! PSIS and chain statistics.

use crate::convert::raise;
use nestlap_core::diagnostics::{self, Undefined};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray3, PyUntypedArrayMethods};
use pyo3::prelude::*;

type Smoothed<'py> = (f64, f64, Bound<'py, PyArray1<f64>>, usize, bool, f64, Option<&'static str>);

/// The fields of `nestlap.diagnostics.Psis`, in order.
#[pyfunction]
fn psis<'py>(
    py: Python<'py>,
    log_ratios: PyReadonlyArray1<f64>,
    tail_points: Option<usize>,
) -> PyResult<Smoothed<'py>> {
    let log_ratios = log_ratios.as_slice()?;
    let fit = py.detach(|| diagnostics::psis(log_ratios, tail_points)).map_err(raise)?;
    let cause = fit.undefined.map(|reason| match reason {
        Undefined::TooFew => "too few draws",
        Undefined::Tied => "tied tail",
        Undefined::FewDistinct => "too few distinct tail ratios",
    });
    let threshold = fit.k_threshold();
    let weights = fit.log_weights.into_pyarray(py);
    Ok((fit.pareto_k, fit.is_ess, weights, fit.tail_len, fit.tail_smoothed, threshold, cause))
}

/// The columns of `mcmc_diagnostics`, from C-ordered draws shaped (parameter, chain, draw).
#[pyfunction]
fn chain_summaries(py: Python<'_>, draws: PyReadonlyArray3<f64>) -> PyResult<Vec<[f64; 6]>> {
    let (chains, length) = (draws.shape()[1].max(1), draws.shape()[2].max(1));
    let summarise = |parameter: &[f64]| {
        py.check_signals()?;
        let chains: Vec<_> = parameter.chunks(length).collect();
        let s = py.detach(|| diagnostics::chain_summary(&chains));
        Ok([s.mean, s.sd, s.mcse_mean, s.ess_bulk, s.ess_tail, s.rhat])
    };
    draws.as_slice()?.chunks(chains * length).map(summarise).collect()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(psis, module)?)?;
    module.add_function(wrap_pyfunction!(chain_summaries, module)?)
}
