//! The problem at one `theta`: a Gaussian approximation of the latent vector, and its evidence.

pub mod laplace;
