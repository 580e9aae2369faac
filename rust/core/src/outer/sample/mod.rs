//! Ways over the hyperparameters that draw from the posterior.
//!
//! [`imh`], [`nuts`] and [`vi`] target the plain Laplace marginal of `theta`, and keep its bias.
//! [`exact`] and [`smc`] sample the latent vector too, and have none.

mod exact;
mod folded;
mod imh;
mod joint;
mod jumps;
mod marginal;
mod nuts;
mod pathfinder;
mod pilot;
mod record;
mod schedule;
mod smc;

pub(super) use exact::exact_around;
pub(super) use imh::imh_around;
pub(super) use nuts::nuts_around;
pub(super) use pilot::prepared;

pub use exact::{Sampled, exact, replay};
pub use imh::{Imh, imh};
pub use marginal::Marginal;
pub use nuts::{Nuts, Transition, nuts};
pub use pathfinder::{Variational, Vi, vi};
pub use schedule::{Chains, Length, Stopped, Trace};
pub use smc::smc;
