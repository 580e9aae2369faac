//! Bayesian inference for latent Gaussian models.

pub mod diagnostics;
mod error;
pub mod model;
pub mod sparse;
mod special;

pub use error::{Error, Result};
pub use sprs;
