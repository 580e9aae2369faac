//! What a fit knows, and the marginals, predictions and draws that follow from it.

mod cloud;
mod components;
mod mixture;
mod rows;
mod summary;

pub use cloud::Cloud;
pub use components::{Components, Link};
pub use mixture::Mixture;
pub use rows::{Draws, Rows};
pub use summary::{LEVELS, Summary};

pub(crate) use mixture::Own;
