//! Assembly of `H = Q + Aᵀ W A`: sparse in the fields, with a dense border for the coefficients.

use super::conditional::Conditional;
use crate::dense::{add_cross, column};
use crate::model::{Arm, Model};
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
}

impl Hessian {
    pub fn new(model: &Model) -> Self {
        let constraints = model.fields.iter().map(|field| field.null.constraints.len()).sum();
        let pins = model.fields.iter().map(|field| field.null.pins.len()).sum();
        let p = model.n_coefficients();
        let chunk = model.arms.iter().map(|arm| arm.rows.len().min(CHUNK * arm.width)).max();
        Self {
            sparse: vec![0.0; model.structure.symbolic.input_len()],
            border: vec![0.0; model.n_latent() * (constraints + pins + p)],
            corner: Mat::zeros(p, p),
            weighted: Mat::zeros(chunk.unwrap_or(0), p),
            constraints,
            pins,
        }
    }

    /// The number of columns of the border.
    pub fn width(&self) -> usize {
        self.constraints + self.pins + self.corner.nrows()
    }

    pub fn assemble(&mut self, conditional: &Conditional<'_>, curvature: &[f64]) {
        let (model, values) = (conditional.model, conditional.values());
        self.sparse.fill(0.0);
        self.border.fill(0.0);
        self.corner.copy_from(&model.coefficients.precision);
        for &(from, to) in &model.structure.prior {
            self.sparse[to as usize] = conditional.q[from as usize];
        }
        for (arm, links) in model.arms.iter().zip(&model.structure.links) {
            let w = &curvature[arm.cells.clone()];
            self.add_links(model, values, arm, links, w);
            if self.corner.nrows() > 0 {
                for first in arm.rows.clone().step_by(CHUNK * arm.width) {
                    let rows = first..arm.rows.end.min(first + CHUNK * arm.width);
                    self.add_border(
                        model,
                        values,
                        rows,
                        arm.width,
                        &w[(first - arm.rows.start) * arm.width..],
                    );
                }
            }
        }
        self.constrain(model);
    }

    /// Adds `Zᵀ W Z`.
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
                let slot = model
                    .structure
                    .symbolic
                    .input_slot(node, node)
                    .expect("the diagonal is stored");
                let kappa = if self.sparse[slot] > 0.0 { self.sparse[slot] } else { 1.0 };
                self.sparse[slot] += kappa;
                self.border[node * width + pin] = kappa.sqrt();
                pin += 1;
            }
        }
    }
}
