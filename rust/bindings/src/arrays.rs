//! Vectors and tables across the language boundary.

use nestlap_core::posterior::{Cloud, Summary};
use numpy::ndarray::Array2;
use numpy::{IntoPyArray, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

pub type Table<'py> = Bound<'py, PyArray2<f64>>;

pub fn vector(array: &PyReadonlyArray1<'_, f64>) -> Vec<f64> {
    array.as_array().to_vec()
}

pub fn rows(array: &PyReadonlyArray2<'_, f64>) -> Vec<Vec<f64>> {
    array.as_array().outer_iter().map(|row| row.to_vec()).collect()
}

/// The values of a matrix, row after row.
pub fn flat(array: &PyReadonlyArray2<'_, f64>) -> Vec<f64> {
    array.as_array().as_standard_layout().into_owned().into_raw_vec_and_offset().0
}

/// Rows of one length as a matrix. Each is freed once it is copied.
pub fn table<'py>(
    py: Python<'py>,
    rows: impl IntoIterator<Item = impl AsRef<[f64]>>,
    width: usize,
) -> Table<'py> {
    let rows = rows.into_iter();
    let (mut values, mut count) = (Vec::with_capacity(rows.size_hint().0 * width), 0);
    for row in rows {
        values.extend_from_slice(row.as_ref());
        count += 1;
    }
    Array2::from_shape_vec((count, width), values)
        .expect("the rows have one length")
        .into_pyarray(py)
}

/// A row per summary: the mean, the sd and the three quantiles.
pub fn summaries<'py>(py: Python<'py>, summaries: &[Summary]) -> Table<'py> {
    table(
        py,
        summaries.iter().map(|&Summary { mean, sd, quantiles: [a, b, c] }| [mean, sd, a, b, c]),
        5,
    )
}

/// The attributes of a Python `Cloud`.
#[derive(FromPyObject)]
pub struct CloudArrays<'py> {
    points: PyReadonlyArray2<'py, f64>,
    weights: PyReadonlyArray1<'py, f64>,
}

impl From<CloudArrays<'_>> for Cloud {
    fn from(arrays: CloudArrays<'_>) -> Self {
        Self { points: rows(&arrays.points), weights: vector(&arrays.weights) }
    }
}

/// A dictionary with the given keys and values.
macro_rules! dict {
    ($py:expr, { $($key:ident: $value:expr),* $(,)? }) => {{
        let dict = pyo3::types::PyDict::new($py);
        $(dict.set_item(stringify!($key), $value)?;)*
        dict
    }};
}
pub(crate) use dict;
