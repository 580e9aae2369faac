//! The fixed effects and their normal prior, in coordinates that are well conditioned.

use crate::Result;
use crate::dense::{
    Cholesky, add_cross, add_matrix_product, difference, dot, log_abs_det, product,
};
use crate::error::require;
use faer::{Mat, MatRef};
use std::f64::consts::TAU;

/// Coefficients with the prior `N(mean, (rootᵀ root)⁻¹)`. Matrices are stored by rows.
#[derive(Clone, Debug, Default)]
pub struct FixedEffects {
    /// The design, with a row per predictor and a column per coefficient.
    pub design: Vec<f64>,
    /// The prior mean.
    pub mean: Vec<f64>,
    /// A square root of the prior precision.
    pub root: Vec<f64>,
}

impl FixedEffects {
    /// An intercept alone, with the prior `N(0, sd²)`.
    pub fn intercept(rows: usize, sd: f64) -> Self {
        Self::normal(vec![1.0; rows], 1, sd)
    }

    /// `p` coefficients with independent `N(0, sd²)` priors.
    pub fn normal(design: Vec<f64>, p: usize, sd: f64) -> Self {
        let root = (0..p * p).map(|k| if k % (p + 1) == 0 { 1.0 / sd } else { 0.0 }).collect();
        Self { design, mean: vec![0.0; p], root }
    }
}

/// The engine's coefficients `b`, with `beta = basis b` chosen to make the columns of the design
/// nearly orthonormal. The change is exact, and it spares every later step the columns' units.
#[derive(Debug)]
pub(crate) struct Coefficients {
    pub basis: Mat<f64>,
    pub mean: Vec<f64>,
    pub precision: Mat<f64>,
    root: Mat<f64>,
    normaliser: f64,
}

impl Coefficients {
    /// Also returns the design in the new coordinates.
    pub fn new(fixed: &FixedEffects, rows: usize) -> Result<(Self, Mat<f64>)> {
        let p = fixed.mean.len();
        require!(
            fixed.design.len() == rows * p,
            "the design of the coefficients must be {rows} x {p}"
        );
        require!(
            fixed.root.len() == p * p,
            "the root of the coefficients' precision must be {p} x {p}"
        );
        let mut numbers = fixed.design.iter().chain(&fixed.mean).chain(&fixed.root);
        require!(
            numbers.all(|v| v.is_finite()),
            "the coefficients' design and prior must be finite"
        );
        let design = MatRef::from_row_major_slice(&fixed.design, rows, p).to_owned();
        let root = MatRef::from_row_major_slice(&fixed.root, p, p);
        let mut gram = root.transpose() * root;
        add_cross(1.0, design.as_ref(), design.as_ref(), gram.as_mut());
        (0..p).for_each(|j| gram[(j, j)] *= 1.0 + 1e-11);
        let log_root = log_abs_det(root);
        let Some(gram) = Cholesky::new(gram.as_ref()).filter(|_| log_root.is_finite()) else {
            let message =
                "the coefficients' prior is singular, or their columns overflow when squared";
            return Err(crate::Error::Model(message.into()));
        };
        let basis = gram.inverse.transpose().to_owned();
        let root = root * &basis;
        let coefficients = Self {
            mean: product(gram.lower.transpose(), &fixed.mean),
            precision: root.transpose() * &root,
            normaliser: log_root - 0.5 * gram.log_det - 0.5 * p as f64 * TAU.ln(),
            basis,
            root,
        };
        let design = coefficients.convert(design.as_ref());
        Ok((coefficients, design))
    }

    /// A design for `beta` as a design for `b`.
    pub fn convert(&self, design: MatRef<'_, f64>) -> Mat<f64> {
        let mut converted = Mat::zeros(design.nrows(), design.ncols());
        add_matrix_product(1.0, design, self.basis.as_ref(), converted.as_mut());
        converted
    }

    /// The log prior density of `b`, whose gradient is written too.
    pub fn log_density(&self, b: &[f64], gradient: &mut [f64]) -> f64 {
        let white = product(self.root.as_ref(), &difference(b, &self.mean));
        for (j, gradient) in gradient.iter_mut().enumerate() {
            *gradient = -dot(self.root.col_as_slice(j), &white);
        }
        self.normaliser - 0.5 * dot(&white, &white)
    }
}
