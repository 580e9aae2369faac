//! The problem at one `theta`: a Gaussian approximation of the latent vector, and its evidence.

pub(crate) mod ep;
pub mod laplace;
