//! A diagnostic is a value or a reason, never a bare NaN.

/// Importance weights with a higher efficiency than this need no correction, whatever their shape.
pub const UNIFORM: f64 = 0.995;

/// A diagnostic's value, or why there is none.
#[derive(Clone, Debug)]
pub enum Score<T> {
    /// The value.
    Computed(T),
    /// Why it was not computed.
    Declined(Reason),
}

/// Why a diagnostic was not computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The settings turned it off.
    NotRequested,
    /// This way of fitting has nothing for it to score.
    NotApplicable,
    /// Too few draws were allowed to fit a tail.
    DrawsTooFew,
    /// The grid has too few cells to give a covariance.
    GridTooSmall,
    /// No hyperparameter varies.
    NoVaryingAxis,
    /// The weights give no positive definite covariance.
    DegenerateProposal,
    /// A fault in this crate.
    InternalInconsistency,
    /// There was nothing to probe.
    NoProbeIndices,
    /// The solve at the centre was infeasible.
    SolveFailed,
    /// The solve at the centre stopped short of a mode.
    NotConverged,
}
