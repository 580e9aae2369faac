//! A Gaussian likelihood as cross-products, from which a solve reads no row.

use super::{Arm, Design, Model};
use crate::dense::{axpy, difference, dot, product, transposed_product};
use faer::Mat;
use std::sync::Arc;

/// The share of entries from which a dense product with `G` is the faster.
const DENSE_SHARE: f64 = 0.25;

/// The log-likelihood `c - tau(theta) S(x) / 2`, where `S` is a weighted sum of squared residuals:
///
/// `S(x) = squares - 2 pullᵀ d + dᵀ G d`, with `d = x - centre` and `G = Aᵀ W A`.
///
/// With the centre near the least-squares fit, no two large terms cancel.
#[derive(Clone)]
pub(crate) struct CrossProducts {
    /// `G` among the sparse coordinates, in the factor's input order.
    pub sparse: Vec<f64>,
    /// `G` between the sparse coordinates and the dense coefficients, by rows.
    pub border: Vec<f64>,
    /// `G` among the dense coefficients.
    pub corner: Mat<f64>,
    /// The whole of `G`, where it has too few zeros for their indices to pay.
    pub whole: Option<Mat<f64>>,
    pub centre: Vec<f64>,
    pub pull: Vec<f64>,
    pub squares: f64,
    /// `c`.
    pub peak: f64,
}

impl CrossProducts {
    /// These products with `G` laid out whole too, if it is nearly dense.
    pub fn with_whole(self, model: &Model) -> Self {
        let (n, p, entries) = (model.design.n, self.corner.nrows(), &model.structure.entries);
        if (entries.len() as f64) < DENSE_SHARE * (n * n / 2) as f64 {
            return self;
        }
        let mut whole = Mat::zeros(n + p, n + p);
        let sparse = entries
            .iter()
            .map(|e| (e.row as usize, e.column as usize, self.sparse[e.slot as usize]));
        let border = self.border.iter().enumerate().map(|(k, &g)| (k / p, n + k % p, g));
        for (i, j, g) in sparse.chain(border) {
            (whole[(i, j)], whole[(j, i)]) = (g, g);
        }
        whole.submatrix_mut(n, n, p, p).copy_from(&self.corner);
        Self { whole: Some(whole), ..self }
    }

    /// `G d`.
    fn times(&self, model: &Model, d: &[f64]) -> Vec<f64> {
        if let Some(whole) = &self.whole {
            return transposed_product(whole.as_ref(), d);
        }
        let (n, p) = (model.design.n, self.corner.nrows());
        let mut out = vec![0.0; n];
        for column in model.structure.entries.chunk_by(|a, b| a.column == b.column) {
            let (j, mut sum) = (column[0].column as usize, 0.0);
            for entry in &column[1..] {
                let (i, g) = (entry.row as usize, self.sparse[entry.slot as usize]);
                out[i] += g * d[j];
                sum += g * d[i];
            }
            out[j] += sum + self.sparse[column[0].slot as usize] * d[j];
        }
        let mut dense = product(self.corner.as_ref(), &d[n..]);
        for (i, row) in self.border.chunks(p.max(1)).enumerate() {
            for (k, g) in row.iter().enumerate() {
                out[i] += g * d[n + k];
                dense[k] += g * d[i];
            }
        }
        out.extend(dense);
        out
    }

    /// The log-likelihood at `x`, whose gradient is added to `gradient`.
    pub fn evaluate(&self, model: &Model, tau: f64, x: &[f64], gradient: &mut [f64]) -> f64 {
        let d = difference(x, &self.centre);
        let slope = difference(&self.pull, &self.times(model, &d));
        axpy(tau, &slope, gradient);
        self.peak - 0.5 * tau * (self.squares - dot(&self.pull, &d) - dot(&slope, &d))
    }

    /// These products with every weight multiplied by `factor`.
    pub fn scaled(&self, factor: f64) -> Self {
        let times = |values: &[f64]| values.iter().map(|v| factor * v).collect();
        Self {
            sparse: times(&self.sparse),
            border: times(&self.border),
            corner: &self.corner * faer::Scale(factor),
            whole: None,
            centre: self.centre.clone(),
            pull: times(&self.pull),
            squares: factor * self.squares,
            peak: self.peak,
        }
    }
}

impl Model {
    /// This model of one Gaussian arm with cross-products in place of its rows. The arm keeps one
    /// cell of `W`, which holds `tau`, so that `H = Q + tau G`.
    pub(crate) fn with_cross_products(&self, products: CrossProducts) -> Self {
        let (n, p) = (self.design.n, self.coefficients.n_dense());
        let design = Design::new(Mat::zeros(0, p), n, &[]).expect("no rows can be at fault");
        Self {
            arms: vec![Arm { rows: 0..0, cells: 0..1, ..self.arms[0].clone() }],
            offset: Vec::new(),
            design: Arc::new(design),
            cross_products: Some(products),
            ..self.with_coefficients(self.coefficients.clone())
        }
    }

    /// `tau`, if the model is one Gaussian arm whose rows could be condensed.
    pub(crate) fn common_precision(&self, theta: &[f64]) -> Option<f64> {
        match &self.arms[..] {
            [arm] if arm.width == 1 && self.scaled.is_empty() => {
                arm.likelihood.common_precision(&theta[arm.theta.clone()])
            }
            _ => None,
        }
    }
}
