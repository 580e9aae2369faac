//! Timings of the sparse kernel, for `benches/cholesky.py`.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use nestlap_core::sparse::{Factor, Layout, Pattern, Run, Symbolic};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::convert::{csr, raise};

/// The best time of as many calls as fit in `budget` seconds, and of at least two.
fn best_time(budget: f64, mut call: impl FnMut()) -> f64 {
    let (start, mut best, mut calls) = (Instant::now(), f64::INFINITY, 0);
    while calls < 2 || start.elapsed().as_secs_f64() < budget {
        let before = Instant::now();
        call();
        best = best.min(before.elapsed().as_secs_f64());
        calls += 1;
    }
    best
}

/// The seconds that each step takes on a positive definite matrix, and the factor's figures.
#[pyfunction]
fn time_cholesky(
    matrix: &Bound<'_, PyAny>,
    budget: f64,
    parallel: bool,
) -> PyResult<HashMap<&'static str, f64>> {
    let matrix = csr(matrix)?;
    let n = matrix.rows();
    let entries: Vec<_> = matrix.iter().map(|(_, position)| position).collect();
    let pattern = Pattern::from_entries(n, entries.iter().copied()).map_err(raise)?;
    let symbolic = Symbolic::new(&pattern, Layout::Auto).map_err(raise)?;
    let mut values = vec![0.0; symbolic.input_len()];
    let slots = entries.iter().filter_map(|&(i, j)| symbolic.input_slot(i, j));
    slots.zip(matrix.data()).for_each(|(slot, &value)| values[slot] = value);

    let run = Run { parallel, cancel: &AtomicBool::new(false) };
    let mut factor = Factor::new(&symbolic);
    if !factor.factorise(&values, run) {
        return Err(PyValueError::new_err("the matrix is not positive definite"));
    }
    let mut inverse = vec![0.0; symbolic.inverse_len()];
    let solve = |factor: &Factor, k: usize| {
        let (b, mut half, mut x) = (vec![1.0; n * k], vec![0.0; n * k], vec![0.0; n * k]);
        best_time(budget, || {
            factor.forward(&b, &mut half, k);
            factor.backward(&mut half, &mut x, k);
        })
    };
    Ok(HashMap::from([
        ("analyse", best_time(budget, || drop(Symbolic::new(&pattern, Layout::Auto)))),
        ("factorise", best_time(budget, || _ = factor.factorise(&values, run))),
        ("solve", solve(&factor, 1)),
        ("solve4", solve(&factor, 4)),
        ("invert", best_time(budget, || factor.selected_inverse(&mut inverse, run))),
        ("log_det", factor.log_det()),
        ("nnz", symbolic.nnz() as f64),
        ("stored", symbolic.inverse_len() as f64),
        ("flops", symbolic.flops()),
    ]))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(time_cholesky, module)?)
}
