//! Blocks made of a user's Python callables or C function pointers.

mod function;
mod precision;

use crate::convert::raise;
use crate::handles;
use function::{Fault, Function};
use nestlap_core::model::{Axis, Block, Definiteness, Hyperparameters, NullSpace, definiteness};
use nestlap_core::sparse::Pattern;
use nestlap_core::{Error, Result};
use numpy::PyReadonlyArray1;
use precision::Precision;
use pyo3::prelude::*;
use std::sync::Arc;

struct UserBlock {
    name: String,
    axes: Vec<Axis>,
    precision: Precision,
    null_space: NullSpace,
    prior: Function,
    mu: Option<Function>,
    log_det: Option<Function>,
    report: Option<Report>,
}

/// The names of the parameters that people read, and a function of theta that lists their values.
type Report = (Vec<String>, Py<PyAny>);

impl UserBlock {
    /// The error for a fault of the function `role` at `theta`.
    fn blame(&self, role: &str, theta: &[f64], fault: Fault) -> Error {
        let place = || {
            let point = self.axes.iter().zip(theta).map(|(a, x)| format!("{} = {x:?}", a.name));
            format!("{}: at theta ({}), {role}", self.name, point.collect::<Vec<_>>().join(", "))
        };
        match fault {
            Fault::Raised(exception) => crate::convert::callback(exception),
            Fault::Output(complaint) => Error::Model(format!("{} {complaint}", place())),
            Fault::Code(code) => Error::Fit(format!(
                "{} returned the error code {code}. Return 0 on success, and write NaN to mark a \
                 theta as infeasible.",
                place()
            )),
        }
    }

    fn number(&self, role: &str, function: &Function, theta: &[f64]) -> Result<f64> {
        function.number(theta).map_err(|fault| self.blame(role, theta, fault))
    }
}

impl Hyperparameters for UserBlock {
    fn axes(&self) -> Vec<Axis> {
        self.axes.clone()
    }

    fn log_prior(&self, theta: &[f64]) -> Result<f64> {
        self.number("prior", &self.prior, theta)
    }

    fn overhead(&self) -> f64 {
        // A few operations on SciPy matrices.
        if matches!(self.prior, Function::Python(_)) {
            1e5 + 3.0 * self.pattern().nnz() as f64
        } else {
            0.0
        }
    }

    fn reported_names(&self) -> Vec<String> {
        match &self.report {
            Some((names, _)) => names.clone(),
            None => self.axes.iter().map(|axis| axis.name.clone()).collect(),
        }
    }

    fn report(&self, theta: &[f64]) -> Vec<f64> {
        let Some((names, function)) = &self.report else { return theta.to_vec() };
        let values = Python::attach(|py| function.call1(py, (theta,))?.extract::<Vec<f64>>(py));
        values.ok().filter(|own| own.len() == names.len()).unwrap_or(vec![f64::NAN; names.len()])
    }
}

impl Block for UserBlock {
    fn pattern(&self) -> &Pattern {
        &self.precision.pattern
    }

    fn precision(&self, theta: &[f64], values: &mut [f64]) -> Result<Option<f64>> {
        self.precision.write(theta, values).map_err(|fault| self.blame("Q", theta, fault))?;
        self.log_det.as_ref().map(|f| self.number("log_det", f, theta)).transpose()
    }

    fn mean(&self, theta: &[f64], mean: &mut [f64]) -> Result<()> {
        let Some(mu) = &self.mu else { return Ok(()) };
        mu.vector(theta, mean).map_err(|fault| self.blame("mu", theta, fault))
    }

    fn null_space(&self) -> NullSpace {
        self.null_space.clone()
    }
}

type Indices<'py> = PyReadonlyArray1<'py, usize>;

/// A block from `(Q, prior, mu, log_det)`, the rows and columns of `Q`'s entries, and its null
/// vectors (the rows of a CSR array) with their pins. `grow` is told of entries outside those.
#[pyfunction]
#[pyo3(signature = (name, axes, functions, pattern, null_space, grow, report=None))]
fn user_block(
    name: String,
    axes: Vec<(String, f64, f64, f64)>,
    functions: (Function, Function, Option<Function>, Option<Function>),
    pattern: (usize, Indices, Indices),
    null_space: Option<(Bound<PyAny>, Vec<usize>)>,
    grow: Option<Py<PyAny>>,
    report: Option<Report>,
) -> PyResult<handles::Block> {
    let (q, prior, mu, log_det) = functions;
    let entries = pattern.1.as_slice()?.iter().copied().zip(pattern.2.as_slice()?.iter().copied());
    let pattern = Pattern::from_entries(pattern.0, entries).map_err(raise)?;
    let null_space = crate::blocks::null_space(null_space)?;
    let axes = axes.into_iter().map(|(name, init, lower, upper)| Axis { name, init, lower, upper });
    let precision = Precision::new(q, pattern, &null_space, grow);
    let block =
        UserBlock { name, axes: axes.collect(), precision, null_space, prior, mu, log_det, report };
    Ok(handles::Block(Arc::new(block)))
}

/// Evaluates a block at `theta`. Gives the first of its functions that is not finite, `log_det`,
/// and the log-determinant and margin of the pinned `Q`: 0 if singular, and -1 if indefinite.
#[pyfunction]
fn examine_block(
    py: Python<'_>,
    block: &handles::Block,
    theta: Vec<f64>,
) -> PyResult<(Option<&'static str>, Option<f64>, f64, f64)> {
    let (block, pattern) = (&block.0, block.0.pattern());
    let examine = || {
        let (mut values, mut mean) = (vec![0.0; pattern.nnz()], vec![0.0; pattern.n()]);
        let stated = block.precision(&theta, &mut values)?;
        block.mean(&theta, &mut mean)?;
        let prior = [block.log_prior(&theta)?];
        let outputs =
            [("Q", &values[..]), ("mu", &mean), ("prior", &prior), ("log_det", stated.as_slice())];
        let broken = outputs.iter().find(|(_, x)| !x.iter().all(|x| x.is_finite())).map(|x| x.0);
        Ok(match definiteness(pattern, &values, &block.null_space().pins)? {
            Definiteness::Factorised { log_det, margin } => (broken, stated, log_det, margin),
            Definiteness::Singular => (broken, stated, f64::NAN, 0.0),
            Definiteness::Indefinite => (broken, stated, f64::NAN, -1.0),
        })
    };
    py.detach(examine).map_err(raise)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(user_block, module)?)?;
    module.add_function(wrap_pyfunction!(examine_block, module)?)
}
