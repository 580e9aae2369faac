//! What a model is made of: latent blocks, likelihoods and priors.

mod block;
pub mod blocks;
mod cholesky;
mod coefficients;
mod definite;
mod design;
mod determinant;
pub mod families;
mod hyper;
mod likelihood;
mod params;
mod prior;
mod structure;
mod whole;

#[doc(hidden)]
pub use block::conditionals;
pub use block::{Block, NullSpace};
pub use coefficients::FixedEffects;
#[doc(hidden)]
pub use definite::{Definiteness, definiteness};
pub use hyper::{Axis, Hyperparameters};
pub use likelihood::Likelihood;
pub(crate) use params::hyperparameters_from;
pub use params::{Domain, Param, Params};
pub use prior::Prior;
pub use whole::{Model, ModelSpec, Scale, Term};

use cholesky::Cholesky;
pub(crate) use design::Design;
pub(crate) use determinant::Determinant;
pub(crate) use whole::{Arm, Field};
