//! The short columns of the factor, held as `L D Lᵀ` with a unit `L`.
//!
//! The factor's values begin with the leaves' pivots, followed by their entries column by column.

use std::ops::Range;

use super::{Run, span};

/// About the most multiply-adds between two looks at the cancel flag.
const BATCH_WORK: usize = 1 << 20;

/// Consecutive leaves of one length.
pub struct Batch {
    pub columns: Range<usize>,
    /// The number of rows below the diagonal.
    pub length: usize,
    /// Where the batch begins in `Leaves::rows`.
    pub entries: usize,
    /// Where the batch begins in `Leaves::pairs`.
    pairs: usize,
}

/// The structure of the leaves.
#[derive(Default)]
pub struct Leaves {
    pub count: usize,
    starts: Vec<u32>,
    pub rows: Vec<u32>,
    pub batches: Vec<Batch>,
    /// For each leaf, and each pair `a >= b` of its rows, the slot of `(a, b)` in the factor.
    pairs: Vec<u32>,
}

/// Evaluates the expression with `$name` as a constant where it is small, so that loops unroll.
macro_rules! unrolled {
    ($name:ident = $value:expr => $body:expr) => {
        unrolled!($name = $value => $body; 0 1 2 3 4 5 6 7 8)
    };
    ($name:ident = $value:expr => $body:expr; $($small:literal)+) => {
        match $value {
            $($small => {
                let $name: usize = $small;
                $body
            })+
            $name => $body,
        }
    };
}
pub(super) use unrolled;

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
            match batches.last_mut() {
                Some(last) if last.length == length && pairs - last.pairs < BATCH_WORK => {
                    last.columns.end += 1;
                }
                _ => batches.push(Batch { columns: j..j + 1, length, entries, pairs }),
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

    /// Eliminates the leaves in place, whatever their pivots. False if cancelled.
    pub fn factorise(&self, values: &mut [f64], run: Run<'_>) -> bool {
        self.batches.iter().all(|batch| {
            unrolled!(length = batch.length => self.eliminate(batch, length, values));
            !run.cancelled()
        })
    }

    #[inline(always)]
    fn eliminate(&self, batch: &Batch, length: usize, values: &mut [f64]) {
        if length == 0 {
            return;
        }
        let pairs = self.pairs[batch.pairs..].chunks_exact(triangle(length));
        let mut first = self.count + batch.entries;
        for (j, pairs) in batch.columns.clone().zip(pairs) {
            let (inverse, mut pair) = (1.0 / values[j], 0);
            for b in 0..length {
                let multiplier = values[first + b] * inverse;
                for a in b..length {
                    values[pairs[pair] as usize] -= values[first + a] * multiplier;
                    pair += 1;
                }
                values[first + b] = multiplier;
            }
            first += length;
        }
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
