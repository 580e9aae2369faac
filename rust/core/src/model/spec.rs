//! The parts of a model, as a caller states them.

use super::{Block, FixedEffects, Likelihood, Param, SparseFixedEffects};
use crate::Result;
use crate::error::require;
use crate::sparse::Layout;
use sprs::CsMat;
use std::ops::Range;
use std::sync::Arc;

/// A latent block and the way in which the predictors read it.
#[derive(Clone)]
pub struct Term {
    /// The field.
    pub block: Arc<dyn Block>,
    /// Predictors by latent coordinates, in CSR.
    pub design: CsMat<f64>,
    /// The linear functions of the field that a fit summarises, in CSR.
    pub readout: CsMat<f64>,
}

impl Term {
    /// Predictor `i` reads coordinate `index[i]`, and every coordinate is summarised.
    pub fn indexed(block: Arc<dyn Block>, index: &[usize]) -> Result<Self> {
        let (rows, n) = (index.len(), block.pattern().n());
        require!(index.iter().all(|&i| i < n), "an index is outside a block of {n} coordinates");
        let design = CsMat::new((rows, n), (0..=rows).collect(), index.to_vec(), vec![1.0; rows]);
        Ok(Self { block, design, readout: CsMat::eye(n) })
    }
}

/// An estimated multiplier of one term in some rows, by which arms share a field.
#[derive(Clone, Debug)]
pub struct Scale {
    /// The multiplier and its prior.
    pub param: Param,
    /// The position of the term.
    pub term: usize,
    /// The predictors that it applies to.
    pub rows: Range<usize>,
}

/// The parts of a [`Model`](super::Model). Rows are predictors, likelihood after likelihood.
#[derive(Clone, Default)]
pub struct ModelSpec {
    /// The observation models.
    pub likelihoods: Vec<Arc<dyn Likelihood>>,
    /// A known part of each predictor, or empty for none.
    pub offset: Vec<f64>,
    /// The coefficients.
    pub fixed: FixedEffects,
    /// The coefficients as sparse matrices, in place of `fixed`.
    pub sparse_fixed: Option<SparseFixedEffects>,
    /// The latent fields.
    pub terms: Vec<Term>,
    /// Multipliers of shared fields.
    pub scales: Vec<Scale>,
    /// Names for the axes of `theta` in place of their owners' own, or empty.
    pub names: Vec<String>,
    /// How the Cholesky factor is stored. The default picks the faster way.
    pub layout: Option<Layout>,
}
