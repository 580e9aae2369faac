//! Scores that say whether a fit can be trusted.

mod autocovariance;
pub mod chains;
mod pareto;
pub mod psis;
mod score;

pub use chains::{ChainSummary, chain_summary};
pub use psis::{Psis, Undefined, psis};
pub use score::{Reason, Score, UNIFORM};

pub(crate) use chains::quantile;
