//! Sparse symmetric matrices: patterns, Cholesky factors and selected inverses.

mod pattern;

pub use pattern::Pattern;
