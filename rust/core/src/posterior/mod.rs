//! What a fit knows, and the marginals, predictions and draws that follow from it.

mod cloud;
mod components;
mod draws;
mod factorised;
mod leave_out;
mod linear;
mod margins;
mod mixture;
mod rows;
mod rules;
mod sites;
mod summary;

pub use cloud::Cloud;
pub use components::{Components, Link};
pub use draws::Schedule;
pub use leave_out::{HeldOut, LeaveOut};
pub use linear::Linear;
pub use mixture::{Mixture, Solved};
pub use rows::{Draws, Rows};
pub use summary::{LEVELS, Summary};

pub(crate) use mixture::Own;
