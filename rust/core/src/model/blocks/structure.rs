//! Blocks whose precision is one fixed matrix over `sd²`.

use super::{Setting, param};
use crate::Result;
use crate::error::require;
use crate::model::{Block, Domain, NullSpace, Params, Prior, hyperparameters_from};
use crate::sparse::Pattern;
use sprs::CsVec;

/// A precision matrix `R` with no parameters.
pub struct Structure {
    pub(super) pattern: Pattern,
    pub(super) values: Vec<f64>,
    /// The log of the product of the non-zero eigenvalues.
    pub(super) log_det: f64,
    pub(super) null_space: NullSpace,
}

impl Structure {
    /// Independent effects.
    pub fn identity(n: usize) -> Result<Self> {
        let pattern = Pattern::from_entries(n, std::iter::empty())?;
        Ok(Self { pattern, values: vec![1.0; n], log_det: 0.0, null_space: NullSpace::default() })
    }

    /// Writes `R / variance`, and returns its log-determinant.
    pub(super) fn write(&self, variance: f64, values: &mut [f64]) -> f64 {
        let precision = variance.recip();
        values.iter_mut().zip(&self.values).for_each(|(q, r)| *q = r * precision);
        let rank = self.pattern.n() - self.null_space.pins.len();
        self.log_det + rank as f64 * precision.ln()
    }
}

/// The field with `Q = R / sd²`: independent effects, a random walk or an intrinsic CAR.
pub struct Scaled {
    structure: Structure,
    params: Params,
    /// The precision of the last node, if that is a trend with a normal prior.
    trend: Option<f64>,
}

impl Scaled {
    /// `n` independent effects, with this prior on their standard deviation.
    pub fn iid(n: usize, sd: Prior) -> Result<Self> {
        Self::new(Structure::identity(n)?, (sd, 1.0))
    }

    /// Gives a structure its standard deviation.
    pub fn new(structure: Structure, sd: Setting) -> Result<Self> {
        Ok(Self {
            structure,
            params: Params(vec![param("sd", Domain::Positive, sd)?]),
            trend: None,
        })
    }

    /// Gives a trend that is held apart in the last node a normal prior, in place of the flat one.
    pub fn with_trend_sd(mut self, sd: f64) -> Result<Self> {
        let Structure { pattern, null_space: NullSpace { constraints, pins }, .. } =
            &mut self.structure;
        let apart = pins.len() > constraints.len() && pins.pop() == Some(pattern.n() - 1);
        let alone = pattern.entries().filter(|&(_, j)| j + 1 == pattern.n()).count() == 1;
        require!(
            apart && alone && sd > 0.0,
            "a trend's prior needs a trend apart and a positive sd"
        );
        Ok(Self { trend: Some(sd.powi(-2)), ..self })
    }
}

hyperparameters_from!(Scaled, params);

impl Block for Scaled {
    fn pattern(&self) -> &Pattern {
        &self.structure.pattern
    }

    fn precision(&self, theta: &[f64], values: &mut [f64]) -> Result<Option<f64>> {
        let variance = self.params.natural(theta)[0].powi(2);
        let mut log_det = self.structure.write(variance, values);
        if let (Some(precision), Some(last)) = (self.trend, values.last_mut()) {
            // The rank of the structure counted this node too.
            *last = precision;
            log_det += precision.ln() + variance.ln();
        }
        Ok(Some(log_det))
    }

    fn null_space(&self) -> NullSpace {
        self.structure.null_space.clone()
    }
}

/// The constraint that these nodes, in rising order, sum to zero.
pub(super) fn sum_to_zero(n: usize, nodes: Vec<usize>) -> CsVec<f64> {
    let ones = vec![1.0; nodes.len()];
    CsVec::new(n, nodes, ones)
}

/// The place in storage order of a position that the pattern was built to hold.
pub(super) fn slot(pattern: &Pattern, i: usize, j: usize) -> usize {
    pattern.position(i, j).expect("the position is in the pattern")
}

/// Sums the `(row, column, value)` terms of a symmetric matrix, given in both triangles.
pub(super) fn assemble(
    n: usize,
    terms: impl Iterator<Item = (usize, usize, f64)> + Clone,
) -> Result<(Pattern, Vec<f64>)> {
    let upper = terms.clone().filter(|&(i, j, _)| i < j).map(|(i, j, _)| (i, j));
    let pattern = Pattern::from_entries(n, upper)?;
    let mut values = vec![0.0; pattern.nnz()];
    terms.for_each(|(i, j, value)| values[slot(&pattern, i, j)] += value);
    Ok((pattern, values))
}
