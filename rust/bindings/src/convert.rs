//! Errors and matrices across the language boundary.

use nestlap_core::Error;
use nestlap_core::sprs::CsMat;
use numpy::PyReadonlyArray1;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

pyo3::import_exception!(nestlap.errors, ModelError);
pyo3::import_exception!(nestlap.errors, FitError);

/// The Python exception for a core error. One raised in a callback arrives as itself.
pub fn raise(error: Error) -> PyErr {
    match error {
        Error::Model(message) => ModelError::new_err(message),
        Error::Cancelled => PyKeyboardInterrupt::new_err(()),
        Error::Callback(cause) => match cause.downcast::<PyErr>() {
            Ok(exception) => *exception,
            Err(other) => FitError::new_err(other.to_string()),
        },
        other => FitError::new_err(other.to_string()),
    }
}

/// Carries a Python exception through the core.
pub fn callback(exception: PyErr) -> Error {
    Error::Callback(Box::new(exception))
}

/// Copies a SciPy CSR array whose indices are sorted and unique.
pub fn csr(matrix: &Bound<'_, PyAny>) -> PyResult<CsMat<f64>> {
    let indices = |name: &str| -> PyResult<Vec<usize>> {
        let array = matrix.getattr(name)?.call_method1("astype", ("uintp",))?;
        Ok(array.extract::<PyReadonlyArray1<usize>>()?.as_array().to_vec())
    };
    let values = matrix.getattr("data")?.extract::<PyReadonlyArray1<f64>>()?.as_array().to_vec();
    CsMat::try_new(
        matrix.getattr("shape")?.extract()?,
        indices("indptr")?,
        indices("indices")?,
        values,
    )
    .map_err(|(.., cause)| ModelError::new_err(format!("malformed sparse matrix: {cause}")))
}
