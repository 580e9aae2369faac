//! What a model is made of: latent blocks, likelihoods and priors.

mod block;
pub mod blocks;
mod definite;
pub mod families;
mod hyper;
mod likelihood;
mod params;
mod prior;

pub use block::{Block, NullSpace};
pub use definite::{Definiteness, definiteness};
pub use hyper::{Axis, Hyperparameters};
pub use likelihood::Likelihood;
pub(crate) use params::hyperparameters_from;
pub use params::{Domain, Param, Params};
pub use prior::Prior;
