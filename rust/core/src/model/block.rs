//! The contract of a latent Gaussian block.

use super::Hyperparameters;
use crate::Result;
use crate::error::require;
use crate::sparse::Pattern;
use sprs::CsVec;

/// The directions in which an intrinsic precision vanishes, at every `theta`.
#[derive(Clone, Debug, Default)]
pub struct NullSpace {
    /// Independent null vectors to which the field is constrained orthogonal.
    pub constraints: Vec<CsVec<f64>>,
    /// One node per null direction, such that holding them all at zero makes the field proper.
    /// Directions beyond the constraints (the trend of a second-order walk) have a flat prior.
    pub pins: Vec<usize>,
}

/// A Gaussian Markov random field `z ~ N(mu(theta), Q(theta)⁻¹)`.
///
/// A value that is not finite, or a `Q` that is not positive definite, makes `theta` infeasible.
/// An `Err` ends the fit.
pub trait Block: Hyperparameters {
    /// The symmetric pattern of `Q`, both triangles, which is the same at every `theta`.
    fn pattern(&self) -> &Pattern;

    /// Writes the values of `Q` in the order of the pattern.
    ///
    /// Returns the log of the product of its non-zero eigenvalues if that has a closed form.
    /// Otherwise the engine factorises `Q`, and every null direction must be constrained.
    fn precision(&self, theta: &[f64], values: &mut [f64]) -> Result<Option<f64>>;

    /// Writes `mu` over a slice that holds zeros or an earlier `mu`.
    fn mean(&self, _theta: &[f64], _mean: &mut [f64]) -> Result<()> {
        Ok(())
    }

    /// The null space of `Q`, which is empty for a proper field.
    fn null_space(&self) -> NullSpace {
        NullSpace::default()
    }

    /// How many axes of earlier blocks come before the block's own in the `theta` that it is given.
    fn borrowed(&self) -> usize {
        0
    }
}

/// Each coordinate's normal score and sd under the prior, given all the others. Both are NaN for
/// a coordinate that a constraint holds.
#[doc(hidden)]
pub fn conditionals(block: &dyn Block, theta: &[f64], z: &[f64]) -> Result<(Vec<f64>, Vec<f64>)> {
    let (pattern, n) = (block.pattern(), block.pattern().n());
    require!(z.len() == n && theta.len() == block.axes().len(), "the draw is of another block");
    let [mut mean, mut pulls, mut sds] = [0; 3].map(|_| vec![0.0; n]);
    let mut q = vec![0.0; pattern.nnz()];
    block.precision(theta, &mut q)?;
    block.mean(theta, &mut mean)?;
    for ((i, j), q) in pattern.entries().zip(q) {
        pulls[i] += q * (z[j] - mean[j]);
        if i == j {
            sds[i] = 1.0 / q.sqrt();
        }
    }
    for constraint in &block.null_space().constraints {
        constraint.indices().iter().for_each(|&i| sds[i] = f64::NAN);
    }
    Ok((pulls.iter().zip(&sds).map(|(pull, sd)| pull * sd).collect(), sds))
}
