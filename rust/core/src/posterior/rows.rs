//! The shapes in which callers ask about the latent vector, and are given draws of it.

use crate::Result;
use crate::error::require;
use crate::model::{Design, Model};
use faer::MatRef;
use sprs::CsMat;
use std::borrow::Cow;

/// The most numbers that one set of draws may hold.
const MAX_DRAWN: usize = 500_000_000;

/// Linear functions `X beta + Z z` of the latent vector, such as new rows to predict.
#[derive(Clone, Debug)]
pub struct Rows {
    /// `X` by rows, or empty if the rows read no coefficient.
    pub fixed: Vec<f64>,
    /// `X` in CSR, in place of `fixed`.
    pub sparse_fixed: Option<CsMat<f64>>,
    /// `Z` in CSR, with a column for every coordinate of every block.
    pub fields: CsMat<f64>,
    /// The values of `Z` at each node, or empty if they do not depend on `theta`.
    pub values: Vec<Vec<f64>>,
}

impl Rows {
    /// Rows with a dense `X`, which do not depend on `theta`.
    pub fn new(fixed: Vec<f64>, fields: CsMat<f64>) -> Self {
        Self { fixed, sparse_fixed: None, fields, values: Vec::new() }
    }

    /// The values of the rows' design at one node. In each row, those of `Z` come first.
    pub(crate) fn values_at<'a>(&self, design: &'a Design, node: usize) -> Cow<'a, [f64]> {
        let mut values = Cow::from(&design.values[..]);
        if let Some(own) = self.values.get(node) {
            for (i, entries) in self.fields.indptr().iter_outer_sz().enumerate() {
                values.to_mut()[design.row(i).start..][..entries.len()]
                    .copy_from_slice(&own[entries]);
            }
        }
        values
    }

    pub(crate) fn design(&self, model: &Model, nodes: usize) -> Result<Design> {
        let (rows, p) =
            (self.fields.rows(), if self.fixed.is_empty() { 0 } else { model.n_coefficients() });
        require!(
            self.fixed.len() == rows * p && self.fields.cols() == model.n_latent(),
            "the rows do not fit the model"
        );
        let whole = self.values.iter().all(|values| values.len() == self.fields.nnz());
        require!(
            whole && [0, nodes].contains(&self.values.len()),
            "the rows need all their values at each node"
        );
        if let Some(fixed) = &self.sparse_fixed {
            let fits = fixed.is_csr() && fixed.shape() == (rows, model.n_coefficients());
            require!(fits, "the rows do not fit the model");
            let columns = model.coefficients.convert_sparse(fixed.view());
            return model.design_of(self.fields.view(), columns);
        }
        let fixed = MatRef::from_row_major_slice(&self.fixed, rows, p);
        if p == 0 {
            return Design::new(fixed.to_owned(), model.design.n, &[(0, self.fields.view())]);
        }
        model.design_of(self.fields.view(), model.coefficients.convert(fixed))
    }
}

/// Joint posterior draws.
#[derive(Clone, Debug, Default)]
pub struct Draws {
    /// The hyperparameters of each draw.
    pub theta: Vec<Vec<f64>>,
    /// The blocks' coordinates and then the coefficients of each draw.
    pub latent: Vec<Vec<f64>>,
}

impl Draws {
    pub(crate) fn check_size(model: &Model, count: usize) -> Result<()> {
        Self::check_count(model.len() + model.dim(), count)
    }

    /// Refuses too many draws of `width` values each.
    pub(super) fn check_count(width: usize, count: usize) -> Result<()> {
        let each = width + 8;
        require!(
            count.saturating_mul(each) <= MAX_DRAWN,
            "{count} draws of {width} values pass the limit of {MAX_DRAWN} numbers; ask for at most {} at a time",
            MAX_DRAWN / each
        );
        Ok(())
    }
}
