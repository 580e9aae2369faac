//! Assembly of `H = Q + Aᵀ W A`: sparse in the fields, with a dense border for the coefficients.

use super::conditional::Conditional;
use crate::dense::{add_cross, axpy, column};
use crate::model::{Arm, CrossProducts, Model};
use crate::simd::unrolled;
use faer::Mat;
use std::ops::Range;

/// The units whose rows of `W X` are formed at a time, which keeps them in cache.
const CHUNK: usize = 1000;

pub(crate) struct Hessian {
    /// The fields' part, with the pins added, in the factor's input order.
    pub sparse: Vec<f64>,
    /// By rows of `z`: the constraints, the roots of the pins, and the coefficients' cross terms.
    pub border: Vec<f64>,
    /// The coefficients' part.
    pub corner: Mat<f64>,
    pub constraints: usize,
    pub pins: usize,
    weighted: Mat<f64>,
    /// `Zᵀ W Z` by rows, in a model that sums it there.
    square: Vec<f64>,
}

impl Hessian {
    pub fn new(model: &Model) -> Self {
        let constraints = model.fields.iter().map(|field| field.null.constraints.len()).sum();
        let pins = model.fields.iter().map(|field| field.null.pins.len()).sum();
        let p = model.coefficients.n_dense();
        let chunk = model.arms.iter().map(|arm| arm.rows.len().min(CHUNK * arm.width)).max();
        Self {
            sparse: vec![0.0; model.structure.symbolic.input_len()],
            border: vec![0.0; model.design.n * (constraints + pins + p)],
            corner: Mat::zeros(p, p),
            weighted: Mat::zeros(chunk.unwrap_or(0), p),
            square: Vec::new(),
            constraints,
            pins,
        }
    }

    /// The number of columns of the border.
    pub fn width(&self) -> usize {
        self.constraints + self.pins + self.corner.nrows()
    }

    pub fn assemble(&mut self, conditional: &Conditional<'_>, curvature: &[f64]) {
        let model = conditional.model;
        self.set_prior(model, &conditional.q);
        match &model.cross_products {
            Some(products) => self.add_cross_products(products, curvature[0]),
            None => self.add_rows(model, conditional.values(), curvature),
        }
        self.constrain(model);
    }

    /// `Aᵀ W A` alone: its sparse part, its border by rows, and its corner.
    pub fn of_rows(model: &Model, curvature: &[f64]) -> (Vec<f64>, Vec<f64>, Mat<f64>) {
        let mut hessian = Self::new(model);
        hessian.add_rows(model, &model.design.values, curvature);
        let border = hessian.cross_terms().flat_map(|row| &*row).copied().collect();
        (hessian.sparse, border, hessian.corner)
    }

    /// The part of each row of the border that belongs to the coefficients.
    fn cross_terms(&mut self) -> impl Iterator<Item = &mut [f64]> {
        let (width, first) = (self.width(), self.constraints + self.pins);
        self.border.chunks_mut(width.max(1)).map(move |row| &mut row[first..])
    }

    fn set_prior(&mut self, model: &Model, q: &[f64]) {
        let (coefficients, n) = (&model.coefficients, model.n_latent());
        self.sparse.fill(0.0);
        self.border.fill(0.0);
        self.corner.copy_from(&coefficients.precision);
        for &(from, to) in &model.structure.prior {
            self.sparse[to as usize] = q[from as usize];
        }
        for (&slot, root) in model.structure.diagonal[n..].iter().zip(&coefficients.diagonal) {
            self.sparse[slot as usize] = root * root;
        }
        for ((j, row), root) in self.cross_terms().skip(n).enumerate().zip(&coefficients.diagonal) {
            row.iter_mut()
                .zip(coefficients.root.row(j).iter())
                .for_each(|(out, r)| *out = root * r);
        }
    }

    /// Adds `tau G`.
    fn add_cross_products(&mut self, products: &CrossProducts, tau: f64) {
        axpy(tau, &products.sparse, &mut self.sparse);
        let given = products.border.chunks(products.corner.nrows().max(1));
        for (row, given) in self.cross_terms().zip(given) {
            row.iter_mut().zip(given).for_each(|(out, g)| *out += tau * g);
        }
        self.corner += &products.corner * faer::Scale(tau);
    }

    /// Adds `Aᵀ W A`.
    fn add_rows(&mut self, model: &Model, values: &[f64], curvature: &[f64]) {
        if model.structure.by_square {
            self.add_by_square(model, values, curvature);
        } else {
            for (arm, links) in model.arms.iter().zip(model.links()) {
                self.add_links(model, values, arm, links, &curvature[arm.cells.clone()]);
            }
        }
        for arm in model.arms.iter().filter(|_| model.coefficients.n_dense() > 0) {
            for first in arm.rows.clone().step_by(CHUNK * arm.width) {
                let rows = first..arm.rows.end.min(first + CHUNK * arm.width);
                let w = &curvature[arm.cells.start + (first - arm.rows.start) * arm.width..];
                self.add_border(model, values, rows, arm.width, w);
            }
        }
    }

    /// Adds `Zᵀ W Z` through a dense square.
    fn add_by_square(&mut self, model: &Model, values: &[f64], w: &[f64]) {
        let (design, n) = (&model.design, model.design.n);
        self.square.clear();
        self.square.resize(n * n, 0.0);
        design.runs().add_gram(design, values, w, &mut self.square);
        for entry in &model.structure.entries {
            self.sparse[entry.slot as usize] +=
                self.square[entry.row as usize * n + entry.column as usize];
        }
    }

    /// Adds `Zᵀ W Z` pair by pair.
    fn add_links(&mut self, model: &Model, values: &[f64], arm: &Arm, links: &[u32], w: &[f64]) {
        let (design, sparse, mut k) = (&model.design, &mut self.sparse[..], 0);
        if arm.width == 1 {
            return design.each_row(
                values,
                arm.rows.clone(),
                #[inline(always)]
                |i, _, values| {
                    for (e, v) in values.iter().enumerate() {
                        let weighted = w[i - arm.rows.start] * v;
                        for other in &values[..e + 1] {
                            sparse[links[k] as usize] += weighted * other;
                            k += 1;
                        }
                    }
                },
            );
        }
        design.each_pair(arm.rows.clone(), arm.width, |cell, e, f| {
            // Two predictors that read one coordinate meet on the diagonal from both sides.
            let times = if e != f && design.columns[e] == design.columns[f] { 2.0 } else { 1.0 };
            sparse[links[k] as usize] += times * w[cell] * values[e] * values[f];
            k += 1;
        });
    }

    /// Adds `Zᵀ W X` and `Xᵀ W X` for some whole units, whose cells begin at `w[0]`.
    fn add_border(
        &mut self,
        model: &Model,
        values: &[f64],
        rows: Range<usize>,
        m: usize,
        w: &[f64],
    ) {
        let (width, p) = (self.width(), self.corner.nrows());
        let x = model.design.dense.subrows(rows.start, rows.len());
        for j in 0..p {
            let (x, out) = (column(x, j), &mut self.weighted.col_as_slice_mut(j)[..rows.len()]);
            if m == 1 {
                out.iter_mut().zip(x.iter().zip(w)).for_each(|(out, (x, w))| *out = w * x);
            } else {
                for (i, out) in out.iter_mut().enumerate() {
                    *out = (0..m).map(|b| w[i * m + b] * x[i - i % m + b]).sum();
                }
            }
        }
        // Row by row, so that each effect's stretch of the border is fetched once.
        let (border, weighted) = (&mut self.border[..], &self.weighted);
        let sources: Vec<&[f64]> = (0..p).map(|j| weighted.col_as_slice(j)).collect();
        unrolled!(p = p => model.design.each_row(
            values,
            rows.clone(),
            #[inline(always)]
            |i, columns, values| {
                for (&c, v) in columns.iter().zip(values) {
                    let out = &mut border[(c as usize + 1) * width - p..][..p];
                    for (out, source) in out.iter_mut().zip(&sources[..p]) {
                        *out += v * source[i - rows.start];
                    }
                }
            },
        ); 1 2 3 4 5 6);
        add_cross(1.0, x, self.weighted.subrows(0, rows.len()), self.corner.as_mut());
    }

    /// Writes the constraints, and doubles the diagonal at each pin so that the matrix factorises.
    fn constrain(&mut self, model: &Model) {
        let (width, mut constraint, mut pin) = (self.width(), 0, self.constraints);
        for field in &model.fields {
            for vector in &field.null.constraints {
                for (i, v) in vector.iter() {
                    self.border[(field.latent.start + i) * width + constraint] = *v;
                }
                constraint += 1;
            }
            for node in field.null.pins.iter().map(|i| field.latent.start + i) {
                let slot = model.structure.diagonal[node] as usize;
                let kappa = if self.sparse[slot] > 0.0 { self.sparse[slot] } else { 1.0 };
                self.sparse[slot] += kappa;
                self.border[node * width + pin] = kappa.sqrt();
                pin += 1;
            }
        }
    }
}
