//! Ways over the hyperparameters.

mod audit;
mod cells;
mod fit;
mod fixed;
mod frame;
mod importance;
mod inner;
mod lattice;
mod mode;
mod nested;
mod outer_k;
mod point;
mod profile;
mod proposal;
pub mod sample;
mod survey;
mod whitening;

pub use audit::Bias;
pub use cells::Grid;
pub use fit::{Fit, Method};
pub use fixed::{MAX_CELLS, even_grid, on_grid};
pub use inner::{Inner, Probe};
pub use nested::nested_laplace;
pub use outer_k::{OuterK, Scope};
pub use point::{laplace, log_marginal, log_marginal_gradient};
