//! The analysis of a pattern, shared by every factorisation of it.

use std::sync::Arc;

use super::dense::ROWS;
use super::leaves::{Leaves, triangle};
use super::panels::Panels;
use super::partition::Partition;
use super::staging::Staging;
use super::{Layout, Pattern, group_by_key, invert, ordering, span};
use crate::Result;
use crate::error::require;

/// The most entries in a factor: 3.2 GB of values.
const LARGEST: usize = 400_000_000;

/// An elimination order `P` and the structure of `L` in `P H Pᵀ = L Lᵀ`.
pub struct Symbolic {
    /// The original index of each column.
    pub(super) order: Vec<u32>,
    /// The column of each original index.
    pub(super) place: Vec<u32>,
    pub(super) leaves: Leaves,
    pub(super) staging: Staging,
    pub(super) panels: Panels,
    /// The input is the permuted diagonal, followed by these rows of the lower triangle.
    input_starts: Vec<u32>,
    input_columns: Vec<u32>,
    /// The factor's slot for each input value after the leaves' diagonal.
    pub(super) destinations: Vec<u32>,
    nnz: usize,
    flops: f64,
}

impl Symbolic {
    /// Orders and analyses a pattern. A factor of more than 400 million entries is refused.
    pub fn new(pattern: &Pattern, layout: Layout) -> Result<Arc<Self>> {
        let n = pattern.n();
        check_size(n, (pattern.nnz() + n) / 2)?;
        let tree = ordering::choose(pattern)?;
        let (nnz, flops) = (tree.nnz(), tree.flops());
        check_size(n, nnz)?;
        let partition = Partition::new(&tree, layout);
        drop(tree);
        let lengths = &partition.below[..partition.leaves];
        check_size(n, lengths.iter().map(|&length| triangle(length as usize)).sum())?;

        let place = invert(&partition.order);
        let (input_starts, input_columns) = lower_rows(pattern, &partition.order, &place);
        let (starts, rows) = partition.rows(|i| &input_columns[span(&input_starts, i)]);
        let count = partition.leaves;
        let mut leaves = Leaves::new(&starts[..=count], &rows);
        let panels = Panels::new(&partition.starts[count..], &starts[count..], &rows);
        // Padding can make thin panels several times the size of their entries.
        check_size(n, panels.size() * ROWS / 2)?;

        let first = leaves.size();
        leaves.link(|i, j| Some(first + panels.slot(i, j)?));
        let mut destinations = Vec::with_capacity(n + input_columns.len() - count);
        let mut add = |i, j| {
            let slot = factor_slot(&leaves, &panels, first, (i, j));
            destinations.push(slot.expect("the factor holds the pattern") as u32);
        };
        (count..n).for_each(|j| add(j, j));
        for i in 0..n {
            input_columns[span(&input_starts, i)].iter().for_each(|&j| add(i, j as usize));
        }
        let staging = Staging::new(first, &panels, [&mut leaves.pairs, &mut destinations]);
        Ok(Arc::new(Self {
            order: partition.order,
            place,
            leaves,
            staging,
            panels,
            input_starts,
            input_columns,
            destinations,
            nnz,
            flops,
        }))
    }

    /// The number of rows and of columns.
    pub fn n(&self) -> usize {
        self.order.len()
    }

    /// The length of the values that [`Factor::factorise`](super::Factor::factorise) reads.
    pub fn input_len(&self) -> usize {
        self.n() + self.input_columns.len()
    }

    /// The one place of `(i, j)` and `(j, i)` among those values, if it is in the pattern.
    #[inline]
    pub fn input_slot(&self, i: usize, j: usize) -> Option<usize> {
        let (i, j) = self.lower(i, j)?;
        if i == j {
            return Some(i);
        }
        let row = span(&self.input_starts, i);
        let first = self.n() + row.start;
        self.input_columns[row].binary_search(&(j as u32)).ok().map(|k| first + k)
    }

    /// The length of what [`Factor::selected_inverse`](super::Factor::selected_inverse) writes.
    pub fn inverse_len(&self) -> usize {
        self.staging.end() + self.panels.size() * ROWS
    }

    /// The one place of `(i, j)` and `(j, i)` in the selected inverse, if the factor stores it.
    #[inline]
    pub fn inverse_slot(&self, i: usize, j: usize) -> Option<usize> {
        factor_slot(&self.leaves, &self.panels, self.staging.end(), self.lower(i, j)?)
    }

    /// The entries of `L`, with its diagonal and without the zeros that pad its panels.
    pub fn nnz(&self) -> usize {
        self.nnz
    }

    /// The multiply-adds of one factorisation.
    pub fn flops(&self) -> f64 {
        self.flops
    }

    /// A position in the permuted lower triangle.
    #[inline]
    fn lower(&self, i: usize, j: usize) -> Option<(usize, usize)> {
        let (i, j) = (*self.place.get(i)? as usize, *self.place.get(j)? as usize);
        Some((i.max(j), i.min(j)))
    }
}

/// The slot of a position in the permuted lower triangle, if the panels begin at slot `first`.
#[inline]
fn factor_slot(
    leaves: &Leaves,
    panels: &Panels,
    first: usize,
    (i, j): (usize, usize),
) -> Option<usize> {
    if j < leaves.count { leaves.slot(i, j) } else { Some(first + panels.slot(i, j)?) }
}

fn check_size(n: usize, entries: usize) -> Result<()> {
    require!(
        entries <= LARGEST,
        "the Cholesky factor of {n} latent effects needs at least {entries} entries ({:.1} GB), \
         past the limit of {LARGEST}; use fewer levels, a coarser mesh or fewer crossed terms",
        entries as f64 * 8e-9
    );
    Ok(())
}

/// The strict lower triangle of the permuted pattern by rows, each sorted.
fn lower_rows(pattern: &Pattern, order: &[u32], place: &[u32]) -> (Vec<u32>, Vec<u32>) {
    let entries = (0..).zip(order).flat_map(|(j, &old)| {
        let rows = pattern.column(old as usize).iter().map(|&i| place[i as usize]);
        rows.filter(move |&i| i > j).map(move |i| (i, j))
    });
    group_by_key(order.len(), entries)
}
