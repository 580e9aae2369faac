//! Integration over `theta`: on a lattice, by importance sampling, or on the caller's grid.

pub(super) mod cells;
pub(super) mod fixed;
pub(super) mod frame;
mod importance;
pub(super) mod lattice;
pub(super) mod nested;
mod profile;
mod surrogate;
