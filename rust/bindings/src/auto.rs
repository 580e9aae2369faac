//! The default mode, and the limits by which Python words a verdict.

use crate::arrays::dict;
use crate::fits::{fit_dict, snake};
use crate::model::Model;
use crate::samplers::{marginal_dict, nuts_dict, sampled_dict};
use crate::work::Job;
use nestlap_core::outer::policy::verdict;
use nestlap_core::outer::{self, Attempt, Chosen};
use pyo3::prelude::*;
use pyo3::types::PyDict;

/// The chosen mode's result, with its name and the `attempts` before it. Each of those is a stage,
/// the scores against it with their values, and the error that ended it.
#[pyfunction]
fn auto<'py>(py: Python<'py>, model: &Model, job: Job) -> PyResult<Bound<'py, PyDict>> {
    let (found, work) = job.run(py, |control, monitor| {
        Ok((outer::auto(&model.0, control, monitor)?, monitor.work()))
    })?;
    let (mode, result) = match found.chosen {
        Chosen::Integrated(fit) => {
            (if fit.latent.ep { "ep" } else { "nested_laplace" }, fit_dict(py, model, fit)?)
        }
        Chosen::Imh(marginal) => ("imh", marginal_dict(py, model, marginal)?),
        Chosen::Nuts(marginal, transitions) => {
            ("nuts", nuts_dict(py, model, marginal, &transitions)?)
        }
        Chosen::Exact(sampled) => ("exact", sampled_dict(py, model, sampled)?),
    };
    let attempt = |Attempt { stage, shortfalls, failure }| {
        let scores: Vec<_> =
            shortfalls.iter().map(|found| (snake(found.check), found.value)).collect();
        (snake(stage), scores, failure)
    };
    result.set_item("attempts", found.attempts.into_iter().map(attempt).collect::<Vec<_>>())?;
    result.set_item("chosen", mode)?;
    result.set_item("work", work)?;
    Ok(result)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let bands = dict!(module.py(), {
        pareto_k: verdict::PARETO_K,
        bias: verdict::BIAS,
        sd_error: verdict::SD_ERROR,
        skew: verdict::SKEW,
        unconverged: verdict::UNCONVERGED,
        rhat: verdict::RHAT,
        ess: verdict::ESS,
    });
    module.add("BANDS", bands)?;
    module.add("TARGET_ESS", verdict::TARGET_ESS)?;
    module.add_function(wrap_pyfunction!(auto, module)?)
}
