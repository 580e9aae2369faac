//! Ways over the hyperparameters that draw from the posterior.

mod exact;
mod joint;
mod jumps;
mod record;
mod schedule;

pub use exact::{Sampled, exact, replay};
pub use schedule::{Chains, Length, Stopped, Trace};
