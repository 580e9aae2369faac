//! The constrained Gaussian with precision `H`, held as a square root `R Rᵀ` of its covariance.
//!
//! `L Lᵀ` is the sparse part of `H` with its pins. In the coordinates that `L` whitens, one
//! low-rank map `P` projects the constraints out and another, `T`, takes the pins away again. The
//! coefficients come last, through their Schur complement `L_b L_bᵀ`:
//!
//! `R u = (L⁻ᵀ T P (u_z - G b), b)`, where `b = L_b⁻ᵀ u_b` and `G = (T P)ᵀ L⁻¹ H_zb`.

use super::hessian::Hessian;
use crate::dense::{
    Cholesky, add_cross, add_matrix_product, add_product, invert_lower, product, transposed_product,
};
use crate::model::Model;
use crate::sparse::{Factor, Run};
use faer::{Mat, MatMut, MatRef};

/// The map `I + V M Vᵀ`, where `V` is some columns of the whitened border.
struct Update {
    first: usize,
    core: Mat<f64>,
    /// `B`, such that the map changes the covariance by `± (V Bᵀ)(V Bᵀ)ᵀ`.
    spread: Mat<f64>,
}

impl Update {
    fn none() -> Self {
        Self { first: 0, core: Mat::new(), spread: Mat::new() }
    }

    fn apply(&self, border: &Mat<f64>, core: MatRef<'_, f64>, w: &mut [f64]) {
        let v = border.subcols(self.first, core.nrows());
        add_product(1.0, v, &product(core, &transposed_product(v, w)), w);
    }

    /// Applies the transposed map to the columns that follow its own.
    fn pass_on(&self, border: MatMut<'_, f64>) {
        let k = self.core.nrows();
        let (v, rest) = border.split_at_col_mut(self.first + k);
        let v = v.as_ref().subcols(self.first, k);
        let mut cross = Mat::zeros(k, rest.ncols());
        add_cross(1.0, v, rest.as_ref(), cross.as_mut());
        add_matrix_product(1.0, v, (self.core.transpose() * cross).as_ref(), rest);
    }
}

pub(crate) struct Gaussian {
    pub factor: Factor,
    /// `L⁻¹` times the border, each group of columns passed through the maps before it.
    border: Mat<f64>,
    projection: Update,
    release: Update,
    corner: Cholesky,
    /// `log |H|` on the constrained subspace.
    pub log_det: f64,
    interleaved: Vec<f64>,
}

impl Gaussian {
    pub fn new(model: &Model, hessian: &Hessian) -> Self {
        Self {
            factor: Factor::new(&model.structure.symbolic),
            border: Mat::zeros(model.design.n, hessian.width()),
            projection: Update::none(),
            release: Update::none(),
            corner: Cholesky::empty(),
            log_det: f64::NAN,
            interleaved: vec![0.0; hessian.border.len()],
        }
    }

    /// `None` if `H` is not positive definite on the constrained subspace.
    pub fn factorise(&mut self, model: &Model, hessian: &Hessian, run: Run<'_>) -> Option<()> {
        self.factor.factorise(&hessian.sparse, run).then_some(())?;
        self.log_det = self.factor.log_det() - model.log_gram;
        let (n, width) = self.border.shape();
        if n * width > 0 {
            self.factor.forward(&hessian.border, &mut self.interleaved, width);
            for j in 0..width {
                let from = self.interleaved[j..].iter().step_by(width);
                self.border
                    .col_as_slice_mut(j)
                    .iter_mut()
                    .zip(from)
                    .for_each(|(to, from)| *to = *from);
            }
        }
        let (constraints, pins) = (hessian.constraints, hessian.pins);
        if constraints > 0 {
            let gram = self.gram(0, Mat::zeros(constraints, constraints), 1.0)?;
            let core = -(gram.inverse.transpose() * &gram.inverse);
            self.projection = Update { first: 0, core, spread: gram.inverse };
            self.projection.pass_on(self.border.as_mut());
        }
        if pins > 0 {
            // With S Sᵀ = I - VᵀV, the map I + V S⁻ᵀ (S + I)⁻¹ Vᵀ is a root of (I - V Vᵀ)⁻¹.
            let s = self.gram(constraints, Mat::identity(pins, pins), -1.0)?;
            let shifted = invert_lower((s.lower + Mat::<f64>::identity(pins, pins)).as_ref());
            self.release = Update {
                first: constraints,
                core: s.inverse.transpose() * shifted,
                spread: s.inverse,
            };
            self.release.pass_on(self.border.as_mut());
        }
        self.corner = self.gram(constraints + pins, hessian.corner.clone(), -1.0)?;
        self.log_det.is_finite().then_some(())
    }

    /// Factorises `base ± VᵀV` for columns of the border, and counts its determinant.
    fn gram(&mut self, first: usize, mut base: Mat<f64>, sign: f64) -> Option<Cholesky> {
        let v = self.border.subcols(first, base.nrows());
        add_cross(sign, v, v, base.as_mut());
        let cholesky = Cholesky::new(base.as_ref())?;
        self.log_det += cholesky.log_det;
        Some(cholesky)
    }

    /// The least share of a diagonal entry of `H` that elimination left as its pivot. The relative
    /// error of that pivot is about the machine's epsilon over this share.
    pub fn smallest_relative_pivot(&self, hessian: &Hessian) -> f64 {
        let (corner, pins) = (&self.corner.lower, &self.release.spread);
        (0..corner.nrows())
            .map(|j| corner[(j, j)].powi(2) / hessian.corner[(j, j)].abs())
            .chain((0..pins.nrows()).map(|j| pins[(j, j)].powi(-2)))
            .fold(self.factor.smallest_relative_pivot(&hessian.sparse), f64::min)
    }

    /// `G`.
    fn cross(&self) -> MatRef<'_, f64> {
        let p = self.corner.lower.nrows();
        self.border.subcols(self.border.ncols() - p, p)
    }

    /// `out = Rᵀ g`.
    pub fn whiten(&self, g: &[f64], out: &mut [f64]) {
        let n = self.border.nrows();
        let (z, b) = out.split_at_mut(n);
        self.factor.forward(&g[..n], z, 1);
        for update in [&self.projection, &self.release] {
            update.apply(&self.border, update.core.transpose(), z);
        }
        let mut rest = transposed_product(self.cross(), z);
        rest.iter_mut().zip(&g[n..]).for_each(|(rest, g)| *rest = g - *rest);
        b.copy_from_slice(&product(self.corner.inverse.as_ref(), &rest));
    }

    /// `out = R u`. Overwrites `u`.
    pub fn colour(&self, u: &mut [f64], out: &mut [f64]) {
        let n = self.border.nrows();
        let b = product(self.corner.inverse.transpose(), &u[n..]);
        let z = &mut u[..n];
        add_product(-1.0, self.cross(), &b, z);
        for update in [&self.projection, &self.release] {
            update.apply(&self.border, update.core.as_ref(), z);
        }
        self.factor.backward(z, &mut out[..n], 1);
        out[n..].copy_from_slice(&b);
    }

    /// The covariance times `g`.
    pub fn solve(&self, g: &[f64]) -> Vec<f64> {
        let (mut white, mut out) = (vec![0.0; g.len()], vec![0.0; g.len()]);
        self.whiten(g, &mut white);
        self.colour(&mut white, &mut out);
        out
    }

    /// Columns `U` and signs `s` such that the covariance is `(L Lᵀ)⁻¹ + U diag(s) Uᵀ`.
    pub fn low_rank(&self) -> (Mat<f64>, Vec<f64>) {
        let ((n, width), p) = (self.border.shape(), self.corner.lower.nrows());
        let mut white = Mat::zeros(n, width);
        for Update { first, spread, .. } in [&self.projection, &self.release] {
            let (v, out) = (
                self.border.subcols(*first, spread.nrows()),
                white.subcols_mut(*first, spread.nrows()),
            );
            add_matrix_product(1.0, v, spread.transpose(), out);
        }
        add_matrix_product(
            -1.0,
            self.cross(),
            self.corner.inverse.transpose(),
            white.subcols_mut(width - p, p),
        );
        for j in width - p..width {
            self.release.apply(&self.border, self.release.core.as_ref(), white.col_as_slice_mut(j));
        }
        let (mut from, mut to) = (vec![0.0; n * width], vec![0.0; n * width]);
        let mut columns = Mat::zeros(n + p, width);
        if n * width > 0 {
            MatMut::from_row_major_slice_mut(&mut from, n, width).copy_from(&white);
            self.factor.backward(&mut from, &mut to, width);
            columns.subrows_mut(0, n).copy_from(MatRef::from_row_major_slice(&to, n, width));
        }
        columns.submatrix_mut(n, width - p, p, p).copy_from(self.corner.inverse.transpose());
        let removed = self.projection.core.nrows();
        (columns, (0..width).map(|j| if j < removed { -1.0 } else { 1.0 }).collect())
    }
}
