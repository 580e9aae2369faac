//! The shapes in which callers ask about the latent vector, and are given draws of it.

use crate::Result;
use crate::error::require;
use crate::model::{Design, Model};
use faer::MatRef;
use sprs::CsMat;

/// The most numbers that one set of draws may hold.
const MAX_DRAWN: usize = 500_000_000;

/// Linear functions `X beta + Z z` of the latent vector, such as new rows to predict.
#[derive(Clone, Debug)]
pub struct Rows {
    /// `X` by rows, or empty if the rows read no coefficient.
    pub fixed: Vec<f64>,
    /// `Z` in CSR, with a column for every coordinate of every block.
    pub fields: CsMat<f64>,
    /// The values of `Z` at each node, or empty if they do not depend on `theta`.
    pub values: Vec<Vec<f64>>,
}

impl Rows {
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
        let each = model.len() + model.dim() + 8;
        require!(
            count.saturating_mul(each) <= MAX_DRAWN,
            "{count} draws of {} values pass the limit of {MAX_DRAWN} numbers; ask for at most {} at a time",
            model.len(),
            MAX_DRAWN / each
        );
        Ok(())
    }
}
