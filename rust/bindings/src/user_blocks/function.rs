//! A user's function of theta, in Python or in C.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use std::ffi::{c_int, c_void};

pyo3::import_exception!(nestlap.blocks._outputs, BadOutput);

/// `nestlap_function` of nestlap.h.
type Native = unsafe extern "C" fn(*const f64, i64, *mut f64, i64, *mut c_void) -> c_int;

/// A NaN that no arithmetic makes, which marks what a C function has not written.
const UNWRITTEN: u64 = 0x7ff8_6e65_7374_6c70;

/// How a call went wrong.
pub enum Fault {
    /// The user's own exception.
    Raised(PyErr),
    /// What is wrong with the output, as the rest of a sentence about the function.
    Output(String),
    /// A C function's non-zero return code.
    Code(c_int),
}

impl From<PyErr> for Fault {
    fn from(error: PyErr) -> Self {
        Python::attach(|py| match error.is_instance_of::<BadOutput>(py) {
            true => Self::Output(error.value(py).to_string()),
            false => Self::Raised(error),
        })
    }
}

#[derive(FromPyObject)]
pub enum Function {
    /// The addresses of a C function and of its data, and what keeps both alive.
    Native(usize, usize, #[expect(dead_code)] Py<PyAny>),
    /// A callable whose output `nestlap.blocks._outputs` has put in a standard form.
    Python(Py<PyAny>),
}

impl Function {
    pub fn number(&self, theta: &[f64]) -> Result<f64, Fault> {
        if let Self::Python(callable) = self {
            return call(callable, theta, |output| Ok(output.extract()?));
        }
        let mut out = [0.0];
        self.vector(theta, &mut out).map(|()| out[0])
    }

    pub fn vector(&self, theta: &[f64], out: &mut [f64]) -> Result<(), Fault> {
        match *self {
            Self::Python(ref callable) => call(callable, theta, |output| copy(output, out)),
            Self::Native(address, data, _) => {
                out.fill(f64::from_bits(UNWRITTEN));
                let (n_theta, n_out) = (theta.len() as i64, out.len() as i64);
                // SAFETY: `tgmrf_native` takes the non-null address from a function object that
                // the third field keeps alive. Its caller vouches for the contract of nestlap.h,
                // and both buffers have the lengths that are passed with them.
                let code = unsafe {
                    let function = std::mem::transmute::<usize, Native>(address);
                    function(theta.as_ptr(), n_theta, out.as_mut_ptr(), n_out, data as *mut c_void)
                };
                if code == 0 { check_written(out) } else { Err(Fault::Code(code)) }
            }
        }
    }
}

/// A Numba `cfunc` that raises returns 0, so its unwritten output is the only sign of the error.
/// A NaN of the function's own marks theta as infeasible, and then the rest need not be written.
fn check_written(out: &[f64]) -> Result<(), Fault> {
    let unwritten = out.iter().filter(|value| value.to_bits() == UNWRITTEN).count();
    if unwritten == 0 || out.iter().filter(|value| value.is_nan()).count() > unwritten {
        return Ok(());
    }
    Err(Fault::Output(format!(
        "returned 0 but left {unwritten} of its {} values unwritten. A Numba cfunc does so when it \
         raises an exception, which Numba prints. Write NaN to mark a theta as infeasible.",
        out.len()
    )))
}

/// Calls with an array of its own, which the callable may change or keep, and reads the output.
pub fn call<T>(
    callable: &Py<PyAny>,
    theta: &[f64],
    read: impl FnOnce(&Bound<'_, PyAny>) -> Result<T, Fault>,
) -> Result<T, Fault> {
    Python::attach(|py| read(&callable.bind(py).call1((PyArray1::from_slice(py, theta),))?))
}

/// Copies a contiguous array of floats that must be as long as `out`.
pub fn copy(output: &Bound<'_, PyAny>, out: &mut [f64]) -> Result<(), Fault> {
    let array: PyReadonlyArray1<f64> = output.extract()?;
    let values = array.as_slice().map_err(PyErr::from)?;
    if values.len() != out.len() {
        let (found, wanted) = (values.len(), out.len());
        return Err(Fault::Output(format!("returned {found} values, but must return {wanted}.")));
    }
    out.copy_from_slice(values);
    Ok(())
}
