//! Ways over the hyperparameters: find their modes, integrate or sample, and check the result.

mod auto;
mod check;
mod ep;
mod fit;
mod integrate;
mod modes;
mod point;
pub mod policy;
mod proposal;
pub mod sample;
mod shortfall;
mod whitening;

pub use auto::{Attempt, Auto, Chosen, auto};
pub use check::bias::Bias;
pub use check::inner::{Inner, Probe};
pub use check::pareto_k::{OuterK, Scope};
pub use ep::ep;
pub use fit::{Fit, Method};
pub use integrate::cells::Grid;
pub use integrate::fixed::{MAX_CELLS, even_grid, on_grid};
pub use integrate::nested::nested_laplace;
pub use point::{laplace, log_marginal, log_marginal_gradient};
pub use shortfall::{Check, Shortfall};
