//! Dense kernels for long vectors and for tall matrices of few columns.
//!
//! Sums are taken in a fixed order, so results do not depend on alignment or on threads.

use crate::simd::vectorised;
use faer::linalg::matmul::matmul;
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::{Accum, Mat, MatMut, MatRef, Par};

/// Up to this many columns, passes over whole columns beat a packed matrix product.
const NARROW: usize = 8;
const LANES: usize = 16;
/// The rows of a sum of columns that are finished at a time, while they are in cache.
const STRETCH: usize = 8192;

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let (whole_a, rest_a) = a.as_chunks::<LANES>();
    let (whole_b, rest_b) = b[..a.len()].as_chunks::<LANES>();
    let rest: f64 = rest_a.iter().zip(rest_b).map(|(a, b)| a * b).sum();
    if whole_a.is_empty() {
        return rest;
    }
    let lanes = vectorised!(_ => {
        let mut lanes = [0.0; LANES];
        for (a, b) in whole_a.iter().zip(whole_b) {
            for k in 0..LANES {
                lanes[k] += a[k] * b[k];
            }
        }
        lanes
    });
    lanes.iter().sum::<f64>() + rest
}

/// `y += alpha x`.
pub fn axpy(alpha: f64, x: &[f64], y: &mut [f64]) {
    vectorised!(_ => for (y, x) in y.iter_mut().zip(x) {
        *y += alpha * x;
    });
}

pub fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

/// The largest absolute value.
pub fn reach(a: &[f64]) -> f64 {
    a.iter().fold(0.0, |most, a| a.abs().max(most))
}

pub fn column<'a>(a: MatRef<'a, f64>, j: usize) -> &'a [f64] {
    a.col(j).try_as_col_major().expect("columns are contiguous").as_slice()
}

pub fn column_mut<'a>(a: MatMut<'a, f64>, j: usize) -> &'a mut [f64] {
    a.col_mut(j).try_as_col_major_mut().expect("columns are contiguous").as_slice_mut()
}

/// `y += alpha A x`.
pub fn add_product(alpha: f64, a: MatRef<'_, f64>, x: &[f64], y: &mut [f64]) {
    for (k, y) in y.chunks_mut(STRETCH).enumerate() {
        for (j, x) in x.iter().enumerate().take(a.ncols()) {
            axpy(alpha * x, &column(a, j)[k * STRETCH..], y);
        }
    }
}

/// `Aᵀ x`.
pub fn transposed_product(a: MatRef<'_, f64>, x: &[f64]) -> Vec<f64> {
    (0..a.ncols()).map(|j| dot(column(a, j), x)).collect()
}

/// `A x` for a small matrix in any layout.
pub fn product(a: MatRef<'_, f64>, x: &[f64]) -> Vec<f64> {
    (0..a.nrows()).map(|i| (0..a.ncols()).map(|j| a[(i, j)] * x[j]).sum()).collect()
}

/// `out += alpha Aᵀ B`.
pub fn add_cross(alpha: f64, a: MatRef<'_, f64>, b: MatRef<'_, f64>, mut out: MatMut<'_, f64>) {
    if a.ncols().min(b.ncols()) > NARROW {
        return matmul(out, Accum::Add, a.transpose(), b, alpha, Par::Seq);
    }
    for j in 0..b.ncols() {
        for i in 0..a.ncols() {
            out[(i, j)] += alpha * dot(column(a, i), column(b, j));
        }
    }
}

/// `out += alpha A B`.
pub fn add_matrix_product(
    alpha: f64,
    a: MatRef<'_, f64>,
    b: MatRef<'_, f64>,
    mut out: MatMut<'_, f64>,
) {
    if a.ncols().min(b.ncols()) > NARROW {
        return matmul(out, Accum::Add, a, b, alpha, Par::Seq);
    }
    for j in 0..b.ncols() {
        for k in (0..a.ncols()).filter(|&k| b[(k, j)] != 0.0) {
            axpy(alpha * b[(k, j)], column(a, k), column_mut(out.as_mut(), j));
        }
    }
}

/// A small symmetric positive definite matrix `L Lᵀ`.
#[derive(Clone, Debug)]
pub struct Cholesky {
    pub lower: Mat<f64>,
    /// `L⁻¹`.
    pub inverse: Mat<f64>,
    pub log_det: f64,
}

impl Cholesky {
    /// Reads the lower triangle. `None` if the matrix is not positive definite.
    pub fn new(matrix: MatRef<'_, f64>) -> Option<Self> {
        use faer::dyn_stack::{MemBuffer, MemStack};
        use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
        let n = matrix.nrows();
        let mut lower = matrix.to_owned();
        if n == 1 {
            lower[(0, 0)] = lower[(0, 0)].sqrt();
        } else if n > 1 {
            let mut scratch =
                MemBuffer::new(cholesky_in_place_scratch::<f64>(n, Par::Seq, Default::default()));
            let stack = MemStack::new(&mut scratch);
            cholesky_in_place(
                lower.as_mut(),
                Default::default(),
                Par::Seq,
                stack,
                Default::default(),
            )
            .ok()?;
            (1..n).for_each(|j| lower.col_as_slice_mut(j)[..j].fill(0.0));
        }
        let log_det = 2.0 * (0..n).map(|i| lower[(i, i)].ln()).sum::<f64>();
        log_det.is_finite().then(|| Self { inverse: invert_lower(lower.as_ref()), lower, log_det })
    }

    pub fn empty() -> Self {
        Self { lower: Mat::new(), inverse: Mat::new(), log_det: 0.0 }
    }

    pub fn solve(&self, b: &[f64]) -> Vec<f64> {
        product(self.inverse.transpose(), &product(self.inverse.as_ref(), b))
    }
}

pub fn invert_lower(lower: MatRef<'_, f64>) -> Mat<f64> {
    let mut inverse = Mat::zeros(lower.nrows(), lower.nrows());
    invert_lower_triangular(inverse.as_mut(), lower, Par::Seq);
    inverse
}

/// The log of the absolute determinant of a square matrix.
pub fn log_abs_det(matrix: MatRef<'_, f64>) -> f64 {
    let lu = matrix.partial_piv_lu();
    (0..matrix.nrows()).map(|i| lu.U()[(i, i)].abs().ln()).sum()
}
