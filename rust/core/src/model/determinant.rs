//! The log-determinant of a precision that has no closed form.

use super::{Cholesky, NullSpace};
use crate::Result;
use crate::dense::log_abs_det;
use crate::error::require;
use crate::sparse::{Factor, Pattern, Run};
use faer::Mat;
use sprs::CsVec;

/// `log |C Cᵀ|` for the matrix whose rows are the given vectors.
pub(crate) fn log_gram(vectors: &[CsVec<f64>]) -> f64 {
    let k = vectors.len();
    log_abs_det(Mat::from_fn(k, k, |i, j| vectors[i].dot(&vectors[j])).as_ref())
}

/// Finds the log of the product of the non-zero eigenvalues of `Q` by factorising it.
///
/// With null vectors `N` and pins `P`, that product is `|Q without P| |NᵀN| / |N_P|²`.
pub(crate) struct Determinant {
    cholesky: Cholesky,
    constant: f64,
}

impl Determinant {
    pub fn new(pattern: &Pattern, null: &NullSpace) -> Result<Self> {
        let k = null.pins.len();
        require!(
            null.constraints.len() == k,
            "a block with a flat direction must give its own log-determinant"
        );
        let pinned = Mat::from_fn(k, k, |i, j| {
            null.constraints[j].get(null.pins[i]).copied().unwrap_or(0.0)
        });
        Ok(Self {
            cholesky: Cholesky::new(pattern, &null.pins)?,
            constant: log_gram(&null.constraints) - 2.0 * log_abs_det(pinned.as_ref()),
        })
    }

    /// As [`evaluate`](Self::evaluate), on one thread and in buffers of its own.
    pub fn of(&self, q: &[f64]) -> f64 {
        self.constant + self.cholesky.log_det(q)
    }

    /// The buffers that [`evaluate`](Self::evaluate) works in.
    pub fn workspace(&self) -> (Factor, Vec<f64>) {
        self.cholesky.workspace()
    }

    /// NaN if `Q` is not positive definite away from its null space.
    pub fn evaluate(&self, q: &[f64], work: &mut (Factor, Vec<f64>), run: Run<'_>) -> f64 {
        let definite = self.cholesky.factorise_in(q, work, run);
        if definite { self.constant + work.0.log_det() } else { f64::NAN }
    }
}
