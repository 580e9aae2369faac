//! Prediction at new nodes: extend the prior over them, and condition on the fitted ones.
//!
//! With `n` the new nodes and `f` the fitted, `z_n | z_f ~ N(-Q_nn⁻¹ Q_nf z_f, Q_nn⁻¹)`.

use super::icar::components;
use crate::error::require;
use crate::model::{Block, Cholesky, hyperparameters_from};
use crate::sparse::Pattern;
use crate::{Error, Result};
use sprs::CsMat;
use std::sync::Arc;

/// The new nodes of a centred block, given the others. As a block it has the precision `Q_nn`.
pub struct Extension {
    whole: Arc<dyn Block>,
    pattern: Pattern,
    cholesky: Cholesky,
    /// The place in `Q` of each value of `Q_nn`.
    inner: Vec<usize>,
    /// For each value of `Q_nf`: its place in `Q`, its new node, and its place in that node's mean.
    outer: Vec<(usize, usize, usize)>,
    /// The positions of [`mean_weights`](Self::mean_weights).
    weights: CsMat<f64>,
}

impl Extension {
    /// `new` marks the new nodes of `whole`.
    pub fn new(whole: &Arc<dyn Block>, new: &[bool]) -> Result<Self> {
        let (all, n) = (whole.pattern(), new.iter().filter(|&&new| new).count());
        require!(new.len() == all.n() && n > 0, "an extension needs a mark for each node");
        let mut rank = vec![0; new.len()];
        (0..new.len()).filter(|&i| new[i]).enumerate().for_each(|(k, i)| rank[i] = k);
        let (inner, outer): (Vec<_>, Vec<_>) = (all.entries().enumerate())
            .filter(|&(_, (_, j))| new[j])
            .partition(|&(_, (i, _))| new[i]);
        let pattern =
            Pattern::from_entries(n, inner.iter().map(|&(_, (i, j))| (rank[i], rank[j])))?;

        // New nodes that are linked depend on the same fitted ones, which border their component.
        let mut first: Vec<usize> = (0..n).collect();
        for nodes in components(&pattern) {
            nodes.iter().for_each(|&i| first[i] = nodes[0]);
        }
        let mut borders = vec![Vec::new(); n];
        outer.iter().for_each(|&(_, (i, j))| borders[first[rank[j]]].push(i));
        for border in &mut borders {
            border.sort_unstable();
            border.dedup();
        }
        let place = |i, j: usize| borders[first[rank[j]]].partition_point(|&other| other < i);
        let outer = outer.iter().map(|&(k, (i, j))| (k, rank[j], place(i, j))).collect();
        let (mut starts, mut columns) = (vec![0], Vec::new());
        for &root in &first {
            columns.extend(&borders[root]);
            starts.push(columns.len());
        }
        let zeros = vec![0.0; columns.len()];
        Ok(Self {
            whole: Arc::clone(whole),
            cholesky: Cholesky::new(&pattern, &[])?,
            pattern,
            inner: inner.into_iter().map(|(k, _)| k).collect(),
            outer,
            weights: CsMat::new((n, new.len()), starts, columns, zeros),
        })
    }

    fn whole_precision(&self, theta: &[f64]) -> Result<Vec<f64>> {
        let mut q = vec![0.0; self.whole.pattern().nnz()];
        self.whole.precision(theta, &mut q)?;
        Ok(q)
    }

    /// `-Q_nn⁻¹ Q_nf`, as new nodes by all nodes. Its positions are the same at every `theta`.
    pub fn mean_weights(&self, theta: &[f64]) -> Result<CsMat<f64>> {
        let q = self.whole_precision(theta)?;
        let inner: Vec<f64> = self.inner.iter().map(|&k| q[k]).collect();
        let failed = || Error::Fit(format!("new nodes have no distribution at theta = {theta:?}"));
        let factor = self.cholesky.factorise(&inner).ok_or_else(failed)?;
        // Components do not interact, so one solve serves the k-th border node of them all.
        let mut pulls = vec![vec![0.0; self.pattern.n()]; self.weights.max_outer_nnz()];
        self.outer.iter().for_each(|&(k, node, place)| pulls[place][node] = -q[k]);
        let solved: Vec<_> = pulls.iter().map(|pull| self.cholesky.solve(&factor, pull)).collect();
        let mut weights = self.weights.clone();
        for (node, mut row) in weights.outer_iterator_mut().enumerate() {
            row.iter_mut().zip(&solved).for_each(|((_, weight), own)| *weight = own[node]);
        }
        Ok(weights)
    }
}

hyperparameters_from!(Extension, whole);

impl Block for Extension {
    fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    fn precision(&self, theta: &[f64], values: &mut [f64]) -> Result<Option<f64>> {
        let q = self.whole_precision(theta)?;
        values.iter_mut().zip(&self.inner).for_each(|(value, &k)| *value = q[k]);
        Ok(None)
    }
}
