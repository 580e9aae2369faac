//! What a family states about one observation.

use super::Observations;
use super::jet::{Jet, Number};
use crate::model::{Domain, Likelihood};
use crate::random::Stream;
use std::sync::Arc;

/// Whatever a kernel wants to know about an observation, worked out once.
pub type Row = [f64; 3];

/// Observations of one class share a [`Kernel::constant`].
pub type Class = [f64; 2];

/// Makes a likelihood in which each unit reads `eta` and then the log of a parameter.
pub type Predicted = fn(Observations<'_>) -> Arc<dyn Likelihood>;

/// The responses that a family can give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    /// Any number.
    Real,
    /// Above zero.
    Positive,
    /// Zero, which has a mass of its own, or above.
    NonNegative,
    /// Strictly between zero and one.
    Proportion,
    /// From zero to one, where each end has a mass of its own.
    ClosedProportion,
    /// 0, 1, 2, …
    Count,
    /// 1, 2, 3, …
    PositiveCount,
    /// A count of at most the row's trials.
    Successes,
}

impl Support {
    /// Whether no single response has a mass, so that responses can be censored.
    pub fn is_continuous(self) -> bool {
        matches!(self, Self::Real | Self::Positive | Self::Proportion)
    }

    pub(super) fn is_discrete(self) -> bool {
        matches!(self, Self::Count | Self::PositiveCount | Self::Successes)
    }

    pub(super) fn ends(self, trials: f64) -> (f64, f64) {
        match self {
            Self::Real => (f64::NEG_INFINITY, f64::INFINITY),
            Self::Positive | Self::NonNegative | Self::Count => (0.0, f64::INFINITY),
            Self::PositiveCount => (1.0, f64::INFINITY),
            Self::Proportion | Self::ClosedProportion => (0.0, 1.0),
            Self::Successes => (0.0, trials),
        }
    }

    pub(super) fn holds(self, y: f64, trials: f64) -> bool {
        let (low, high) = self.ends(trials);
        if self.is_continuous() {
            return y > low && y < high;
        }
        y.is_finite() && y >= low && y <= high && (!self.is_discrete() || y == y.floor())
    }

    pub(super) fn in_words(self) -> &'static str {
        match self {
            Self::Real => "finite",
            Self::Positive => "above 0",
            Self::NonNegative => "0 or above",
            Self::Proportion => "strictly between 0 and 1",
            Self::ClosedProportion => "from 0 to 1",
            Self::Count => "a count",
            Self::PositiveCount => "a count above 0",
            Self::Successes => "a count of at most its trials",
        }
    }
}

/// A column of [`Observations`](super::Observations) whose value a kernel is told as `known`.
/// It is 1 where the column is absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    Trials,
    Precision,
    Event,
}

/// The distribution of one observation, at given values of the family's parameters.
///
/// Its log density is `terms + constant`. Where the two could be large and of opposite sign,
/// `terms` is measured from its maximum, which keeps the digits of a long total.
pub trait Kernel: 'static {
    /// Each parameter's name and domain. A positive one can be given a predictor.
    const PARAMETERS: &[(&str, Domain)] = &[];

    const SUPPORT: Support;

    const COLUMN: Option<Column> = None;

    /// Whether `terms` is quadratic in `eta`.
    const QUADRATIC: bool = false;

    /// Optionally, a vector loop for when the kernel's one parameter has a predictor.
    const PREDICTED: Option<Predicted> = None;

    /// The kernel at these values of [`PARAMETERS`](Self::PARAMETERS).
    fn at(parameters: &[f64]) -> Self;

    /// The row of a response within the support.
    fn row(y: f64, known: f64) -> Row;

    /// The part of a row on which `constant` depends.
    fn class(_row: Row) -> Class {
        [0.0; 2]
    }

    /// The part of the log density that does not depend on `eta`.
    fn constant(&self, _class: Class) -> f64 {
        0.0
    }

    /// Whether `constant` is zero but for classes `[x, 1]`, and is analytic within 0.75 of any real
    /// `x`. Its total is then taken at a few nodes, and not at every class.
    fn has_smooth_constant(&self) -> bool {
        false
    }

    /// The rest, with its derivatives in `eta`. Inline it always, so that it joins the vector loop.
    fn terms(&self, row: Row, eta: f64) -> Jet;

    /// `ln P(Y <= y)` and `ln P(Y > y)`, for `y` in the support and below its top. Only a
    /// continuous family needs to carry the derivatives of `eta` through.
    fn tails<N: Number>(&self, y: f64, known: f64, eta: N) -> [N; 2];

    /// The expected response, per trial if there are trials.
    fn mean(&self, eta: f64) -> f64;

    /// One response.
    fn sample(&self, known: f64, eta: f64, rng: &mut Stream) -> f64;

    /// `tau`, if `terms` is `-tau w (t - eta)² / 2` plus a part that no parameter changes.
    fn common_precision(&self) -> Option<f64> {
        None
    }

    /// Optionally, the first step of `terms`, to be taken in a loop of its own. Processors overlap
    /// two short chains of arithmetic better than one long one.
    #[inline(always)]
    fn head(&self, _eta: f64) -> f64 {
        0.0
    }

    /// `terms`, given its [`head`](Self::head).
    #[inline(always)]
    fn finish(&self, row: Row, eta: f64, _head: f64) -> Jet {
        self.terms(row, eta)
    }
}
