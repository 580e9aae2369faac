//! The stored positions of a symmetric matrix.

use crate::Result;
use crate::error::require;

/// A symmetric pattern in compressed columns: both triangles, rows sorted, no duplicates.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    starts: Vec<usize>,
    rows: Vec<u32>,
}

impl Pattern {
    /// The smallest symmetric pattern that holds the diagonal and the given positions.
    pub fn from_entries(
        n: usize,
        entries: impl Iterator<Item = (usize, usize)> + Clone,
    ) -> Result<Self> {
        require!(n < u32::MAX as usize, "a matrix of {n} rows is too large");
        let mut ends = vec![1; n];
        for (i, j) in entries.clone() {
            require!(i < n && j < n, "position ({i}, {j}) is outside a {n} x {n} matrix");
            ends[i] += usize::from(i != j);
            ends[j] += usize::from(i != j);
        }
        let mut total = 0;
        for end in &mut ends {
            total += std::mem::replace(end, total);
        }
        let mut loose = vec![0; total];
        let mirrored = entries.filter(|(i, j)| i != j).flat_map(|(i, j)| [(i, j), (j, i)]);
        for (i, j) in (0..n).map(|i| (i, i)).chain(mirrored) {
            loose[ends[j]] = i as u32;
            ends[j] += 1;
        }
        let (mut starts, mut rows, mut begin) = (vec![0], Vec::new(), 0);
        for end in ends {
            let column = &mut loose[begin..end];
            column.sort_unstable();
            rows.extend(column.chunk_by(|a, b| a == b).map(|run| run[0]));
            starts.push(rows.len());
            begin = end;
        }
        Ok(Self { starts, rows })
    }

    /// The number of rows and of columns.
    pub fn n(&self) -> usize {
        self.starts.len() - 1
    }

    /// The number of stored positions.
    pub fn nnz(&self) -> usize {
        self.rows.len()
    }

    /// Where each column begins, and where the last one ends.
    pub fn starts(&self) -> &[usize] {
        &self.starts
    }

    /// The row of every stored position.
    pub fn rows(&self) -> &[u32] {
        &self.rows
    }

    /// The rows of one column, or none beyond the last column.
    pub fn column(&self, j: usize) -> &[u32] {
        match self.starts.get(j..) {
            Some(&[start, end, ..]) => &self.rows[start..end],
            _ => &[],
        }
    }

    /// Every `(row, column)`, in storage order.
    pub fn entries(&self) -> impl Iterator<Item = (usize, usize)> + Clone + '_ {
        (0..self.n()).flat_map(|j| self.column(j).iter().map(move |&i| (i as usize, j)))
    }

    /// The place of `(i, j)` in storage order.
    pub fn position(&self, i: usize, j: usize) -> Option<usize> {
        self.column(j).binary_search(&u32::try_from(i).ok()?).ok().map(|k| self.starts[j] + k)
    }
}
