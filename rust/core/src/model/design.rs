//! Linear functions of the latent vector: the rows of `offset + A x`.

use super::runs::Runs;
use crate::Result;
use crate::dense::{add_product, column, column_mut, dot};
use crate::error::require;
use crate::simd::vectorised;
use faer::{Mat, MatRef};
use sprs::CsMatView;
use std::array::from_fn;
use std::ops::Range;

/// The columns of a matrix that one pass over the rows multiplies, which fill a cache line.
const PANEL: usize = 8;

/// Rows of `A = [Z X]`, sparse in the fields and dense in the coefficients, for `x = (z, beta)`.
///
/// The indicators of a large factor count as part of `Z`, and their coefficients as part of `z`.
/// The values of `Z` can depend on `theta`, so the products take them as an argument.
#[derive(Clone, Debug)]
pub(crate) struct Design {
    /// Has no columns if the rows read no coefficient.
    pub dense: Mat<f64>,
    pub starts: Vec<u32>,
    pub columns: Vec<u32>,
    pub values: Vec<f64>,
    /// The length of `z`.
    pub n: usize,
    /// The number of entries in every row, if they all have as many.
    regular: Option<usize>,
    runs: Option<Runs>,
}

impl Design {
    /// Puts CSR matrices side by side, each from its given first column on.
    pub fn new(dense: Mat<f64>, n: usize, parts: &[(usize, CsMatView<'_, f64>)]) -> Result<Self> {
        let rows = dense.nrows();
        let total: usize = parts.iter().map(|(_, part)| part.nnz()).sum();
        require!(total < u32::MAX as usize, "a design of {total} entries is too large");
        for (first, part) in parts {
            require!(part.is_csr(), "a design must be stored by rows");
            require!(
                part.rows() == rows && first + part.cols() <= n,
                "a design is {:?}, but there are {rows} rows",
                part.shape()
            );
            require!(
                part.data().iter().all(|v| v.is_finite()),
                "a design holds a value that is not finite"
            );
        }
        let mut starts = Vec::with_capacity(rows + 1);
        let (mut columns, mut values) = (Vec::with_capacity(total), Vec::with_capacity(total));
        starts.push(0);
        for row in 0..rows {
            for (first, part) in parts {
                for entry in part.indptr().outer_inds_sz(row) {
                    columns.push((first + part.indices()[entry]) as u32);
                    values.push(part.data()[entry]);
                }
            }
            starts.push(columns.len() as u32);
        }
        let each = total / rows.max(1);
        let regular =
            starts.iter().enumerate().all(|(i, &s)| s as usize == i * each).then_some(each);
        let runs = regular.and_then(|each| Runs::find(&columns, each));
        Ok(Self { dense, starts, columns, values, n, regular, runs })
    }

    pub fn has_runs(&self) -> bool {
        self.runs.is_some()
    }

    /// The runs of a design that [has them](Self::has_runs).
    pub fn runs(&self) -> &Runs {
        self.runs.as_ref().expect("only a design with runs is summed in a square")
    }

    pub fn rows(&self) -> usize {
        self.dense.nrows()
    }

    #[inline(always)]
    pub fn row(&self, i: usize) -> Range<usize> {
        self.starts[i] as usize..self.starts[i + 1] as usize
    }

    /// Calls `visit(row, columns, values)` on a range of rows, unrolled for the usual shapes.
    #[inline(always)]
    pub fn each_row(
        &self,
        values: &[f64],
        rows: Range<usize>,
        mut visit: impl FnMut(usize, &[u32], &[f64]),
    ) {
        macro_rules! regular {
            ($k:literal) => {{
                let columns = &self.columns.as_chunks::<$k>().0[rows.clone()];
                let values = &values.as_chunks::<$k>().0[rows.clone()];
                for (i, (columns, values)) in rows.zip(columns.iter().zip(values)) {
                    visit(i, columns, values);
                }
            }};
        }
        match self.regular {
            Some(0) => {}
            Some(1) => regular!(1),
            Some(2) => regular!(2),
            Some(3) => regular!(3),
            _ => {
                for i in rows {
                    visit(i, &self.columns[self.row(i)], &values[self.row(i)]);
                }
            }
        }
    }

    /// `out += Z z`.
    pub fn add_sparse(&self, values: &[f64], z: &[f64], out: &mut [f64]) {
        if let Some(runs) = &self.runs {
            return runs.add(self, values, z, out);
        }
        self.each_row(
            values,
            0..self.rows(),
            #[inline(always)]
            |i, columns, values| {
                out[i] += columns.iter().zip(values).map(|(&c, v)| v * z[c as usize]).sum::<f64>();
            },
        );
    }

    /// `Z U`, for the first rows of `U`.
    pub fn sparse_product(&self, values: &[f64], u: MatRef<'_, f64>) -> Mat<f64> {
        let mut out = Mat::zeros(self.rows(), u.ncols());
        for first in (0..u.ncols()).step_by(PANEL) {
            let width = PANEL.min(u.ncols() - first);
            // Laying a panel out by rows pays only if its rows are read several times each.
            if width < 3 || values.len() < 4 * self.n {
                for j in first..first + width {
                    self.add_sparse(values, column(u, j), out.col_as_slice_mut(j));
                }
                continue;
            }
            let by_row = |i| from_fn(|k| if k < width { u[(i, first + k)] } else { 0.0 });
            let panel: Vec<[f64; PANEL]> = (0..self.n).map(by_row).collect();
            let outs = out.subcols_mut(first, width).col_iter_mut();
            let mut outs: Vec<_> = outs.map(|out| column_mut(out.as_mat_mut(), 0)).collect();
            vectorised!(_ => self.each_row(values, 0..self.rows(), #[inline(always)] |i, columns, values| {
                let mut sum = [0.0; PANEL];
                for (&c, v) in columns.iter().zip(values) {
                    let row = &panel[c as usize];
                    sum = from_fn(|k| sum[k] + v * row[k]);
                }
                outs.iter_mut().zip(sum).for_each(|(out, sum)| out[i] = sum);
            }));
        }
        out
    }

    /// `out += A x`.
    pub fn add(&self, values: &[f64], x: &[f64], out: &mut [f64]) {
        self.add_sparse(values, x, out);
        add_product(1.0, self.dense.as_ref(), &x[self.n..], out);
    }

    /// `out = A x`.
    pub fn apply(&self, values: &[f64], x: &[f64], out: &mut [f64]) {
        out.fill(0.0);
        self.add(values, x, out);
    }

    /// `out += Aᵀ r`.
    pub fn add_transposed(&self, values: &[f64], r: &[f64], out: &mut [f64]) {
        match &self.runs {
            Some(runs) => runs.add_transposed(self, values, r, out),
            None => self.each_row(
                values,
                0..self.rows(),
                #[inline(always)]
                |i, columns, values| {
                    for (&c, v) in columns.iter().zip(values) {
                        out[c as usize] += v * r[i];
                    }
                },
            ),
        }
        for j in 0..self.dense.ncols() {
            out[self.n + j] += dot(self.dense.col_as_slice(j), r);
        }
    }

    /// Calls `visit(cell, e, f)` on each pair of entries `f <= e` that share a unit of `width`
    /// rows. `cell` is the pair's place in the units' `width × width` matrices.
    #[inline(always)]
    pub fn each_pair(
        &self,
        rows: Range<usize>,
        width: usize,
        mut visit: impl FnMut(usize, usize, usize),
    ) {
        if width == 1 {
            for (cell, i) in rows.enumerate() {
                let row = self.row(i);
                for e in row.clone() {
                    (row.start..e + 1).for_each(|f| visit(cell, e, f));
                }
            }
            return;
        }
        for (local, i) in rows.enumerate() {
            let a = local % width;
            for e in self.row(i) {
                for b in 0..=a {
                    let other = self.row(i - a + b);
                    (other.start..other.end.min(e + 1))
                        .for_each(|f| visit(local * width + b, e, f));
                }
            }
        }
    }
}
