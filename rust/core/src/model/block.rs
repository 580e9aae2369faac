//! The contract of a latent Gaussian block.

use super::Hyperparameters;
use crate::Result;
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
}
