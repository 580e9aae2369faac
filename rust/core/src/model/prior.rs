//! Priors of scalar parameters, stated on the natural scale.

/// The prior of one parameter. It is truncated to the parameter's domain and renormalised.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Prior {
    /// A known value, which takes the parameter out of `theta`.
    Fixed(f64),
    /// Density `rate exp(-rate x)`.
    Exponential {
        /// One over the mean.
        rate: f64,
    },
}
