#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod control;
mod curve;
mod dense;
pub mod diagnostics;
mod elementary;
mod error;
pub mod inner;
pub mod model;
mod monitor;
pub mod outer;
pub mod posterior;
mod quadrature;
mod random;
mod simd;
pub mod sparse;
mod special;

pub use control::Control;
pub use error::{Error, Result};
pub use model::families::{Dispersion, Family, Observations};
pub use model::{
    Axis, Block, FixedEffects, Hyperparameters, Likelihood, Model, ModelSpec, NullSpace, Prior,
    Term, blocks,
};
pub use monitor::{Monitor, Stage};
pub use outer::sample::{Length, Sampled, exact};
pub use outer::{Auto, Chosen, Fit, auto, ep, laplace, log_marginal, nested_laplace};
pub use posterior::Summary;
pub use sparse::Pattern;
pub use sprs;
