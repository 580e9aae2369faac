//! What a family states about one observation.

use super::jet::Jet;

/// Whatever a kernel wants to know about an observation, worked out once.
pub type Row = [f64; 3];

/// Observations of one class share a [`Kernel::constant`].
pub type Class = [f64; 2];

/// The log density of one observation, at given values of the family's parameters.
///
/// It is `terms + constant`. Where the two could be large and of opposite sign, `terms` is measured
/// from its maximum, which keeps the digits of a long total.
pub trait Kernel: 'static {
    /// The names of the parameters, all of which are positive.
    const PARAMETERS: &[&str] = &[];

    /// The responses that have a density, in words.
    const SUPPORT: &str;

    /// Whether `terms` is quadratic in `eta`.
    const QUADRATIC: bool = false;

    /// The kernel at these values of [`PARAMETERS`](Self::PARAMETERS).
    fn at(parameters: &[f64]) -> Self;

    /// The row of a finite response with its trials or event flag, or `None` outside the support.
    fn row(y: f64, extra: f64) -> Option<Row>;

    /// The part of a row on which `constant` depends.
    fn class(_row: Row) -> Class {
        [0.0; 2]
    }

    /// The part of the log density that does not depend on `eta`.
    fn constant(&self, class: Class) -> f64;

    /// The rest, with its derivatives in `eta`. Inline it always, so that it joins the vector loop.
    fn terms(&self, row: Row, eta: f64) -> Jet;

    /// Optionally, the first step of `terms`, to be taken in a loop of its own. Processors overlap
    /// two short chains of arithmetic better than one long one.
    #[inline(always)]
    fn head(&self, _eta: f64) -> f64 {
        0.0
    }

    /// `terms`, given its [`head`](Self::head).
    #[inline(always)]
    fn tail(&self, row: Row, eta: f64, _head: f64) -> Jet {
        self.terms(row, eta)
    }
}

/// A kernel of counts whose `constant` is zero at a count of zero.
pub trait Count: Kernel {
    /// `ln(-ln P(y = 0))`.
    fn ln_hazard(&self, eta: f64) -> Jet;
}

/// Whether `y` is one of 0, 1, 2, …
pub fn is_count(y: f64) -> bool {
    y as u64 as f64 == y
}
