//! Bayesian inference for latent Gaussian models.

mod control;
mod curve;
mod dense;
pub mod diagnostics;
mod error;
pub mod explore;
pub mod laplace;
pub mod model;
pub mod posterior;
mod random;
pub mod sparse;
mod special;

pub use control::{Control, Monitor};
pub use error::{Error, Result};
pub use sprs;
