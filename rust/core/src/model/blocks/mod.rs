//! The built-in latent blocks.

mod ar;
mod ar1;
mod bym2;
mod car;
mod extension;
mod field;
mod icar;
mod kronecker;
mod pc_mix;
mod pedigree;
mod reduced;
mod slopes;
mod space;
mod spline;
mod structure;
mod tied;
mod walk;
mod weighted;

pub use ar::Ar;
pub use ar1::Ar1;
pub use bym2::Bym2;
pub use car::Car;
pub use extension::Extension;
#[doc(hidden)]
pub use field::PriorField;
pub use kronecker::Kronecker;
pub use pedigree::{Parents, Pedigree};
#[doc(hidden)]
pub use reduced::Reduced;
pub use slopes::Slopes;
pub use space::*;
pub use spline::Spline;
pub use structure::{Scaled, Structure};
pub use tied::Tied;
pub use walk::Walk;
pub use weighted::{Sum, WeightedSum};

use super::{Domain, Param, Prior};
use crate::Result;

/// A parameter's prior, and its starting value on the natural scale.
pub type Setting = (Prior, f64);

fn param(name: &str, domain: Domain, (prior, start): Setting) -> Result<Param> {
    Param::new(name, domain, prior, start)
}
