//! Matérn fields: held at their sites, or on a mesh.

mod conditionals;
mod correlation;
mod covariance;
mod kriging;
mod mesh;
mod meshing;
mod neighbours;
mod selection;
mod sites;
mod spde;

pub use correlation::Smoothness;
pub use covariance::{Anisotropy, Shape};
pub use kriging::Kriging;
pub use mesh::Mesh;
pub use meshing::MeshOptions;
pub use sites::{MaternAtSites, Site, Sites};
pub use spde::{Edge, Matern};
