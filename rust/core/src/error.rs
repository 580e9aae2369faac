//! The ways in which a call can fail.

/// Why a call could not finish.
///
/// A `theta` of zero density is not an error: it is *infeasible*, and fits count it and go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Input that cannot be right, or that is past a stated limit.
    #[error("{0}")]
    Model(String),
    /// A fit that cannot be finished.
    #[error("{0}")]
    Fit(String),
    /// The caller asked for the work to stop.
    #[error("cancelled")]
    Cancelled,
    /// The time limit passed before there was anything to return.
    #[error("the time limit passed before there were any draws; raise it, or use the default mode")]
    TimeLimit,
    /// A failure inside the caller's own block or likelihood, passed on untouched.
    #[error(transparent)]
    Callback(Box<dyn std::error::Error + Send + Sync>),
}

/// The result of any fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Returns [`Error::Model`] with the formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Model(format!($($message)+)));
        }
    };
}
pub(crate) use require;
