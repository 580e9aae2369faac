//! Kernels for designs whose rows read neighbouring coordinates, as the rows of a spline do.
//!
//! A row of six cubic splines links 300 pairs of coordinates. Taken four neighbours at a time, and
//! summed in a dense square, those need no index of their own and few instructions.

use super::design::Design;
use crate::simd::vectorised;
use faer::Mat;
use std::array::from_fn;

/// The neighbours that a cubic B-spline reads, and that one vector holds.
const QUAD: usize = 4;
type Quad = [f64; QUAD];

/// How the entries of every row fall into runs of [`QUAD`] neighbours and single coordinates.
#[derive(Clone, Debug)]
pub(crate) struct Runs {
    /// The entries in a row.
    each: usize,
    /// Where in a row each run begins.
    quads: Vec<usize>,
    singles: Vec<usize>,
}

#[inline(always)]
fn quad(values: &[f64], at: usize) -> Quad {
    values[at..at + QUAD].try_into().expect("the slice has that length")
}

#[inline(always)]
fn plus(sum: Quad, scale: f64, term: Quad) -> Quad {
    from_fn(|k| sum[k] + scale * term[k])
}

#[inline(always)]
fn add_at(out: &mut [f64], at: usize, scale: f64, term: Quad) {
    let sum = plus(quad(out, at), scale, term);
    out[at..at + QUAD].copy_from_slice(&sum);
}

#[inline(always)]
fn total(sum: Quad) -> f64 {
    (sum[0] + sum[2]) + (sum[1] + sum[3])
}

impl Runs {
    /// The runs of rows that have `each` rising columns apiece, if there are any.
    pub fn find(columns: &[u32], each: usize) -> Option<Self> {
        let (mut runs, mut at) = (Self { each, quads: Vec::new(), singles: Vec::new() }, 0);
        while at < each {
            let adjacent =
                |row: &[u32]| row[at + QUAD - 1].wrapping_sub(row[at]) == QUAD as u32 - 1;
            if at + QUAD <= each && columns.chunks_exact(each).all(adjacent) {
                runs.quads.push(at);
                at += QUAD;
            } else {
                runs.singles.push(at);
                at += 1;
            }
        }
        (!runs.quads.is_empty()).then_some(runs)
    }

    /// The number of runs and singles in a row.
    pub fn pieces(&self) -> usize {
        self.quads.len() + self.singles.len()
    }

    #[inline(always)]
    fn rows<'a>(
        &self,
        design: &'a Design,
        values: &'a [f64],
    ) -> impl Iterator<Item = (&'a [u32], &'a [f64])> {
        design.columns.chunks_exact(self.each).zip(values.chunks_exact(self.each))
    }

    /// One row times `z`.
    #[inline(always)]
    fn dot(&self, columns: &[u32], values: &[f64], z: &[f64]) -> f64 {
        let mut sum = [0.0; QUAD];
        for &at in &self.quads {
            let (v, z) = (quad(values, at), quad(z, columns[at] as usize));
            sum = from_fn(|k| sum[k] + v[k] * z[k]);
        }
        self.singles.iter().fold(total(sum), |sum, &at| sum + values[at] * z[columns[at] as usize])
    }

    /// `out += Z z`.
    pub fn add(&self, design: &Design, values: &[f64], z: &[f64], out: &mut [f64]) {
        vectorised!(_ => for ((columns, values), out) in self.rows(design, values).zip(out) {
            *out += self.dot(columns, values, z);
        });
    }

    /// Writes `Z S` at the positions of `Z`, for an `S` of which only the first rows are read.
    pub fn products(&self, design: &Design, values: &[f64], s: &Mat<f64>, out: &mut [f64]) {
        let rows = self.rows(design, values).zip(out.chunks_exact_mut(self.each));
        vectorised!(_ => for ((columns, values), out) in rows {
            for (out, &column) in out.iter_mut().zip(columns) {
                *out = self.dot(columns, values, s.col_as_slice(column as usize));
            }
        });
    }

    /// `out += Zᵀ r`.
    pub fn add_transposed(&self, design: &Design, values: &[f64], r: &[f64], out: &mut [f64]) {
        vectorised!(_ => for ((columns, values), &r) in self.rows(design, values).zip(r) {
            for &at in &self.quads {
                add_at(out, columns[at] as usize, r, quad(values, at));
            }
            for &at in &self.singles {
                out[columns[at] as usize] += r * values[at];
            }
        });
    }

    /// Adds `Zᵀ diag(w) Z` to the lower triangle of a square by rows. Some of the upper one is
    /// written too.
    pub fn add_gram(&self, design: &Design, values: &[f64], w: &[f64], square: &mut [f64]) {
        let n = design.n;
        vectorised!(_ => for ((columns, values), &w) in self.rows(design, values).zip(w) {
            for &at in &self.quads {
                let (first, run) = (columns[at] as usize, plus([0.0; QUAD], w, quad(values, at)));
                for (&i, &v) in columns[at..].iter().zip(&values[at..]) {
                    add_at(square, i as usize * n + first, v, run);
                }
            }
            for &at in &self.singles {
                let (j, weighted) = (columns[at] as usize, w * values[at]);
                for (&i, &v) in columns[at..].iter().zip(&values[at..]) {
                    square[i as usize * n + j] += weighted * v;
                }
            }
        });
    }

    /// `out = diag(Z S Zᵀ)`, where the square holds the diagonal of `S`, twice its lower triangle,
    /// and zeros above.
    pub fn quadratic_forms(
        &self,
        design: &Design,
        values: &[f64],
        square: &[f64],
        out: &mut [f64],
    ) {
        let n = design.n;
        vectorised!(_ => for ((columns, values), out) in self.rows(design, values).zip(out) {
            let mut sum = [0.0; QUAD];
            for &at in &self.quads {
                let (first, run, mut below) = (columns[at] as usize, quad(values, at), [0.0; QUAD]);
                for (&i, &v) in columns[at..].iter().zip(&values[at..]) {
                    below = plus(below, v, quad(square, i as usize * n + first));
                }
                sum = from_fn(|k| sum[k] + run[k] * below[k]);
            }
            *out = total(sum);
            for &at in &self.singles {
                let j = columns[at] as usize;
                for (&i, &v) in columns[at..].iter().zip(&values[at..]) {
                    *out += values[at] * v * square[i as usize * n + j];
                }
            }
        });
    }
}
