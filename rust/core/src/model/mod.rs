//! What a model is made of: latent blocks, likelihoods and priors.

mod block;
pub mod blocks;
mod cholesky;
mod coefficients;
mod condensed;
mod cost;
mod definite;
mod design;
mod determinant;
pub mod families;
mod heavy_tails;
mod hyper;
mod latent_gaussian;
mod likelihood;
mod params;
mod prior;
mod runs;
mod spec;
mod structure;

#[doc(hidden)]
pub use block::conditionals;
pub use block::{Block, NullSpace};
pub use coefficients::{FixedEffects, SparseFixedEffects};
#[doc(hidden)]
pub use definite::{Definiteness, definiteness};
pub use heavy_tails::{HeavyTail, HeavyTails};
pub use hyper::{Axis, Hyperparameters};
pub use latent_gaussian::Model;
pub use likelihood::Likelihood;
pub(crate) use params::hyperparameters_from;
pub use params::{Domain, Param, Params};
pub use prior::Prior;
pub use spec::{ModelSpec, Scale, Term};

use cholesky::Cholesky;
pub(crate) use condensed::CrossProducts;
pub(crate) use design::Design;
pub(crate) use determinant::Determinant;
pub(crate) use latent_gaussian::{Arm, Field};
pub(crate) use structure::Entry;
