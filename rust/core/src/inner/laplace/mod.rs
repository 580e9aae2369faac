//! The inner problem at one `theta`: the mode of the latent vector and the Gaussian around it.

mod anchor;
mod condense;
mod conditional;
mod covariance;
mod expansion;
mod floor;
mod gaussian;
pub(crate) mod gradient;
mod hessian;
mod marginals;
mod newton;
mod remainder;
mod residuals;
mod space;
mod target;
mod unshrunk;

pub use marginals::Moments;
pub use newton::{Outcome, Status};
pub use unshrunk::{Unshrunk, unshrunk};

pub(crate) use anchor::Anchor;
pub(crate) use conditional::Point;
pub(crate) use covariance::Covariance;
pub(crate) use expansion::{Expansion, SecondOrder};
pub(crate) use gradient::Gradient;
pub(crate) use marginals::{Kept, Local, Plan, response};
pub(crate) use newton::{Solver, failure};
pub(crate) use remainder::{Mover, Turn, Whitened};
pub(crate) use space::Space;
pub(crate) use target::Target;
