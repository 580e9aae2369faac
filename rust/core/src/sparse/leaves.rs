//! The short columns of the factor, held as `L D Lᵀ` with a unit `L`.
//!
//! The factor's values begin with the leaves' pivots, followed by their entries column by column.

use std::ops::Range;

use pulp::Simd;

use super::dense::{axpy, scaled};
use super::{Run, span};
use crate::simd::{unrolled, vectorised};

/// About the most multiply-adds between two looks at the cancel flag.
const BATCH_WORK: usize = 1 << 20;

/// Consecutive leaves of one length.
struct Batch {
    columns: Range<usize>,
    /// The number of rows below the diagonal.
    length: usize,
    /// Whether each leaf's first row is the next column, as in a band. Each then waits for the one
    /// before, so the value that links them is kept in a register.
    chained: bool,
    /// Where the batch begins in `Leaves::rows`.
    entries: usize,
    /// Where the batch begins in `Leaves::pairs`.
    pairs: usize,
}

/// Evaluates the expression with a batch's length and chaining as constants, where it is short.
macro_rules! shaped {
    ($shape:ident = $batch:expr => $body:expr) => {
        match ($batch.length, $batch.chained) {
            (1, true) => { let $shape = (1, true); $body }
            (2, true) => { let $shape = (2, true); $body }
            (length, _) => unrolled!(length = length => { let $shape = (length, false); $body }),
        }
    };
}

/// The structure of the leaves.
pub struct Leaves {
    pub count: usize,
    starts: Vec<u32>,
    rows: Vec<u32>,
    batches: Vec<Batch>,
    /// For each leaf, and each pair `a >= b` of its rows, the slot of `(a, b)` in the factor.
    pub pairs: Vec<u32>,
}

/// The entries in a lower triangle with its diagonal.
#[inline(always)]
pub fn triangle(side: usize) -> usize {
    side * (side + 1) / 2
}

impl Leaves {
    /// The leaves with the given rows. They can be factorised once their pairs are set.
    pub fn new(starts: &[u32], rows: &[u32]) -> Self {
        let count = starts.len() - 1;
        let (mut batches, mut pairs) = (Vec::<Batch>::new(), 0);
        for j in 0..count {
            let (entries, length) = (starts[j] as usize, span(starts, j).len());
            let chained =
                (1..=2).contains(&length) && j + 1 < count && rows[entries] as usize == j + 1;
            match batches.last_mut() {
                Some(last)
                    if (last.length, last.chained) == (length, chained)
                        && pairs - last.pairs < BATCH_WORK =>
                {
                    last.columns.end += 1;
                }
                _ => batches.push(Batch { columns: j..j + 1, length, chained, entries, pairs }),
            }
            pairs += triangle(length);
        }
        let rows = rows[..starts[count] as usize].to_vec();
        Self { count, starts: starts.to_vec(), rows, batches, pairs: Vec::new() }
    }

    /// Finds the slot of every pair; `elsewhere(i, j)` gives those in columns that are not leaves.
    pub fn link(&mut self, elsewhere: impl Fn(usize, usize) -> Option<usize>) {
        let total =
            self.batches.last().map_or(0, |b| b.pairs + b.columns.len() * triangle(b.length));
        let mut pairs = Vec::with_capacity(total);
        for leaf in 0..self.count {
            let rows = &self.rows[span(&self.starts, leaf)];
            for (b, j) in rows.iter().map(|&j| j as usize).enumerate() {
                pairs.extend(rows[b..].iter().map(|&i| i as usize).map(|i| {
                    let slot = if j < self.count { self.slot(i, j) } else { elsewhere(i, j) };
                    slot.expect("the rows of a column are linked in the factor") as u32
                }));
            }
        }
        self.pairs = pairs;
    }

    /// The number of values that the leaves take up.
    pub fn size(&self) -> usize {
        self.count + self.rows.len()
    }

    /// The slot of row `i >= j` of leaf `j`.
    #[inline]
    pub fn slot(&self, i: usize, j: usize) -> Option<usize> {
        if i == j {
            return Some(j);
        }
        let column = span(&self.starts, j);
        let first = self.count + column.start;
        self.rows[column].binary_search(&(i as u32)).ok().map(|k| first + k)
    }

    /// Eliminates the leaves in place and sets their scales, whatever their pivots.
    pub fn factorise(&self, values: &mut [f64], scales: &mut [f64], run: Run<'_>) {
        for batch in self.batches.iter().take_while(|_| !run.cancelled()) {
            shaped!(shape = batch => self.eliminate(batch, shape, values));
        }
        vectorised!(_ => for (scale, pivot) in scales.iter_mut().zip(values) {
            *scale = 1.0 / pivot.sqrt();
        });
    }

    #[inline(always)]
    fn eliminate(&self, batch: &Batch, (length, chained): (usize, bool), values: &mut [f64]) {
        if length == 0 {
            return;
        }
        let pairs = self.pairs[batch.pairs..].chunks_exact(triangle(length));
        let (mut first, mut next) = (self.count + batch.entries, values[batch.columns.start]);
        for (j, pairs) in batch.columns.clone().zip(pairs) {
            let pivot = if chained { next } else { values[j] };
            let (inverse, mut pair) = (1.0 / pivot, 0);
            for b in 0..length {
                let entry = values[first + b];
                let multiplier = if length == 1 { entry / pivot } else { entry * inverse };
                for a in b..length {
                    let slot = pairs[pair] as usize;
                    let value = values[slot] - values[first + a] * multiplier;
                    values[slot] = value;
                    if pair == 0 {
                        next = value;
                    }
                    pair += 1;
                }
                values[first + b] = multiplier;
            }
            first += length;
        }
    }

    /// The leaves' part of `x ← L⁻¹ x`.
    #[inline(always)]
    pub fn forward<S: Simd, const K: usize>(
        &self,
        simd: S,
        values: &[f64],
        scales: &[f64],
        x: &mut [[f64; K]],
    ) {
        for batch in &self.batches {
            let (first, scales) = (batch.columns.start, &scales[batch.columns.clone()]);
            shaped!(shape = batch => {
                let ((length, chained), mut next) = (shape, x[first]);
                let (rows, entries) = self.entries(batch, length, values);
                for (k, &scale) in scales.iter().enumerate() {
                    let own = if chained { next } else { x[first + k] };
                    let rows = &rows[k * length..][..length];
                    let entries = &entries[k * length..][..length];
                    x[first + k] = scaled(simd, own, scale);
                    for e in 0..length {
                        let row = &mut x[rows[e] as usize];
                        *row = axpy(simd, own, -entries[e], *row);
                        if e == 0 {
                            next = *row;
                        }
                    }
                }
            });
        }
    }

    /// The leaves' part of `x ← L⁻ᵀ x`.
    #[inline(always)]
    pub fn backward<S: Simd, const K: usize>(
        &self,
        simd: S,
        values: &[f64],
        scales: &[f64],
        x: &mut [[f64; K]],
    ) {
        for batch in self.batches.iter().rev() {
            let (first, scales) = (batch.columns.start, &scales[batch.columns.clone()]);
            shaped!(shape = batch => {
                let (length, chained) = shape;
                let (rows, entries) = self.entries(batch, length, values);
                let mut next = if chained { x[batch.columns.end] } else { [0.0; K] };
                for (k, &scale) in scales.iter().enumerate().rev() {
                    let rows = &rows[k * length..][..length];
                    let entries = &entries[k * length..][..length];
                    let mut own = scaled(simd, x[first + k], scale);
                    for e in (0..length).rev() {
                        let row = if chained && e == 0 { next } else { x[rows[e] as usize] };
                        own = axpy(simd, row, -entries[e], own);
                    }
                    (x[first + k], next) = (own, own);
                }
            });
        }
    }

    /// The rows and the values of a batch's entries.
    #[inline(always)]
    fn entries<'a>(
        &'a self,
        batch: &Batch,
        length: usize,
        values: &'a [f64],
    ) -> (&'a [u32], &'a [f64]) {
        let size = batch.columns.len() * length;
        (&self.rows[batch.entries..][..size], &values[self.count + batch.entries..][..size])
    }

    /// Takahashi's recursion, given the inverse above the leaves: for a leaf `j` with entries `l`
    /// in rows `R`, `Z[R, j] = -Z[R, R] l` and `Z[j, j] = 1 / d - lᵀ Z[R, j]`.
    pub fn invert(&self, values: &[f64], inverse: &mut [f64], run: Run<'_>) {
        for batch in self.batches.iter().rev().take_while(|_| !run.cancelled()) {
            unrolled!(length = batch.length => self.recur(batch, length, values, inverse));
        }
    }

    #[inline(always)]
    fn recur(&self, batch: &Batch, length: usize, values: &[f64], inverse: &mut [f64]) {
        for (k, j) in batch.columns.clone().enumerate().rev() {
            let first = self.count + batch.entries + k * length;
            let entries = &values[first..][..length];
            let pairs = &self.pairs[batch.pairs + k * triangle(length)..][..triangle(length)];
            let (mut diagonal, mut pair) = (1.0 / values[j], 0);
            inverse[first..][..length].fill(0.0);
            for b in 0..length {
                let mut sum = inverse[first + b] - inverse[pairs[pair] as usize] * entries[b];
                pair += 1;
                for a in b + 1..length {
                    let z = inverse[pairs[pair] as usize];
                    sum -= z * entries[a];
                    inverse[first + a] -= z * entries[b];
                    pair += 1;
                }
                inverse[first + b] = sum;
                diagonal -= sum * entries[b];
            }
            inverse[j] = diagonal;
        }
    }
}
