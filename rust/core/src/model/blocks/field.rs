//! A block's prior as a distribution: its variances and draws.

use crate::dense::{axpy, dot};
use crate::error::require;
use crate::model::Cholesky;
use crate::model::{Block, NullSpace};
use crate::sparse::{Factor, Pattern};
use crate::{Error, Result};
use sprs::CsMat;
use std::sync::Arc;

/// The constrained field is the pinned one, projected off the null space.
pub struct PriorField {
    block: Arc<dyn Block>,
    rows: CsMat<f64>,
    cholesky: Cholesky,
    /// An orthonormal basis `N` of the null space.
    null: Vec<Vec<f64>>,
}

impl PriorField {
    /// `rows` has the positions of the linear combinations whose variances will be asked for.
    pub fn new(block: &Arc<dyn Block>, rows: CsMat<f64>) -> Result<Self> {
        let (pattern, NullSpace { constraints, pins }) = (block.pattern(), block.null_space());
        require!(pins.len() == constraints.len(), "a trend with a flat prior has no distribution");
        require!(rows.is_csr() && rows.cols() == pattern.n(), "the rows do not fit the block");
        let mut links: Vec<_> = pattern.entries().filter(|(i, j)| i < j).collect();
        for row in rows.outer_iterator() {
            let nodes = row.indices();
            let pairs = nodes.iter().flat_map(|&i| nodes.iter().map(move |&j| (i, j)));
            links.extend(pairs.filter(|&(i, j)| i < j && pattern.position(i, j).is_none()));
        }
        let wider = Pattern::from_entries(pattern.n(), links.iter().copied())?;
        let cholesky = Cholesky::within(&wider, pattern, &pins)?;
        let mut null: Vec<Vec<f64>> = Vec::new();
        for constraint in constraints {
            let mut vector = vec![0.0; pattern.n()];
            constraint.scatter(&mut vector);
            project(&null, &mut vector);
            let length = dot(&vector, &vector).sqrt();
            null.push(vector.iter().map(|x| x / length).collect());
        }
        Ok(Self { block: Arc::clone(block), rows, cholesky, null })
    }

    fn factor(&self, theta: &[f64]) -> Result<Factor> {
        let mut values = vec![0.0; self.block.pattern().nnz()];
        self.block.precision(theta, &mut values)?;
        let failed = || Error::Fit(format!("Q is not positive definite at theta = {theta:?}"));
        self.cholesky.factorise(&values).ok_or_else(failed)
    }

    /// The variance of each row, with `weights` in place of the rows' stored values.
    pub fn variances(&self, theta: &[f64], weights: &[f64]) -> Result<Vec<f64>> {
        require!(weights.len() == self.rows.nnz(), "the weights do not fit the rows");
        let factor = self.factor(theta)?;
        let covariance = self.cholesky.covariance(&factor);
        // With S the pinned covariance, P S P = S - N Tᵀ - T Nᵀ for T = S N - N Nᵀ S N / 2.
        let halves = self.null.iter().map(|vector| {
            let solved = self.cholesky.solve(&factor, vector);
            let mut half = solved.clone();
            self.null.iter().for_each(|other| axpy(-0.5 * dot(other, &solved), other, &mut half));
            half
        });
        let halves: Vec<_> = halves.collect();
        let variance = |span: std::ops::Range<usize>| {
            let row = self.rows.indices()[span.clone()].iter().zip(&weights[span]);
            let with = |f: &dyn Fn(usize) -> f64| row.clone().map(|(&i, w)| w * f(i)).sum::<f64>();
            let along = |(n, t): (&Vec<f64>, &Vec<f64>)| with(&|i| n[i]) * with(&|i| t[i]);
            with(&|i| with(&|j| covariance(i, j)))
                - 2.0 * self.null.iter().zip(&halves).map(along).sum::<f64>()
        };
        Ok(self.rows.indptr().iter_outer_sz().map(variance).collect())
    }

    /// Turns white noise, one field after another, into centred draws of the field.
    pub fn colour(&self, theta: &[f64], noise: &[f64]) -> Result<Vec<f64>> {
        let (n, factor) = (self.rows.cols(), self.factor(theta)?);
        require!(noise.len().is_multiple_of(n), "the noise does not fit the block");
        let draw = |noise: &[f64]| {
            let mut field = self.cholesky.colour(&factor, noise.to_vec(), 1);
            project(&self.null, &mut field);
            field
        };
        Ok(noise.chunks(n).flat_map(draw).collect())
    }

    /// The mean of the constrained field.
    pub fn mean(&self, theta: &[f64]) -> Result<Vec<f64>> {
        let mut mean = vec![0.0; self.rows.cols()];
        self.block.mean(theta, &mut mean)?;
        project(&self.null, &mut mean);
        Ok(mean)
    }
}

/// Removes the part of a vector that lies along an orthonormal basis.
fn project(basis: &[Vec<f64>], vector: &mut [f64]) {
    basis.iter().for_each(|other| axpy(-dot(other, vector), other, vector));
}
