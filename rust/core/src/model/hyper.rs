//! The share of `theta` that a block or a likelihood owns.

use crate::Result;

/// One coordinate of `theta`, on the unconstrained scale.
#[derive(Clone, Debug, PartialEq)]
pub struct Axis {
    /// The name shown in results and errors.
    pub name: String,
    /// Where the search for the mode starts.
    pub init: f64,
    /// A hard wall below, or minus infinity.
    pub lower: f64,
    /// A hard wall above, or infinity.
    pub upper: f64,
}

impl Axis {
    /// An axis with no walls.
    pub fn new(name: impl Into<String>, init: f64) -> Self {
        Self { name: name.into(), init, lower: f64::NEG_INFINITY, upper: f64::INFINITY }
    }
}

/// Something that owns hyperparameters. Every `theta` passed in holds its own axes only.
pub trait Hyperparameters: Send + Sync {
    /// The free coordinates.
    fn axes(&self) -> Vec<Axis>;

    /// The log prior density on the unconstrained scale. Minus infinity marks an infeasible point.
    fn log_prior(&self, theta: &[f64]) -> Result<f64>;

    /// The nanoseconds that one call spends where no other thread can work, as under Python's
    /// lock. Fits weigh it when they choose how many threads and points to use.
    fn overhead(&self) -> f64 {
        0.0
    }

    /// The names of the quantities that [`report`](Self::report) gives.
    fn reported_names(&self) -> Vec<String> {
        self.axes().into_iter().map(|axis| axis.name).collect()
    }

    /// The free parameters on the scale that people read.
    fn report(&self, theta: &[f64]) -> Vec<f64> {
        theta.to_vec()
    }
}
