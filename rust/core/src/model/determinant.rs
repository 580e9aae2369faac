//! The log-determinant of a precision that has no closed form.

use super::NullSpace;
use crate::Result;
use crate::dense::log_abs_det;
use crate::error::require;
use crate::sparse::{Factor, Layout, Pattern, Run, Symbolic};
use faer::Mat;
use sprs::CsVec;
use std::sync::Arc;

/// `log |C Cᵀ|` for the matrix whose rows are the given vectors.
pub(crate) fn log_gram(vectors: &[CsVec<f64>]) -> f64 {
    let k = vectors.len();
    log_abs_det(Mat::from_fn(k, k, |i, j| vectors[i].dot(&vectors[j])).as_ref())
}

/// Finds the log of the product of the non-zero eigenvalues of `Q` by factorising it.
///
/// With null vectors `N` and `kappa` added at the pins `P`, that product is
/// `|Q + pins| |NᵀN| / (prod(kappa) |N_P|²)`.
pub(crate) struct Determinant {
    symbolic: Arc<Symbolic>,
    slots: Vec<u32>,
    pins: Vec<usize>,
    constant: f64,
}

impl Determinant {
    pub fn new(pattern: &Pattern, null: &NullSpace) -> Result<Self> {
        let k = null.pins.len();
        require!(
            null.constraints.len() == k,
            "a block with a flat direction must give its own log-determinant"
        );
        let symbolic = Symbolic::new(pattern, Layout::Auto)?;
        let slot = |i, j| symbolic.input_slot(i, j).expect("the position is in the pattern");
        let pinned = Mat::from_fn(k, k, |i, j| {
            null.constraints[j].get(null.pins[i]).copied().unwrap_or(0.0)
        });
        Ok(Self {
            slots: pattern.entries().map(|(i, j)| slot(i, j) as u32).collect(),
            pins: null.pins.iter().map(|&pin| slot(pin, pin)).collect(),
            constant: log_gram(&null.constraints) - 2.0 * log_abs_det(pinned.as_ref()),
            symbolic,
        })
    }

    /// The buffers that [`evaluate`](Self::evaluate) works in.
    pub fn workspace(&self) -> (Factor, Vec<f64>) {
        (Factor::new(&self.symbolic), vec![0.0; self.symbolic.input_len()])
    }

    /// NaN if `Q` is not positive definite away from its null space.
    pub fn evaluate(
        &self,
        q: &[f64],
        (factor, values): &mut (Factor, Vec<f64>),
        run: Run<'_>,
    ) -> f64 {
        self.slots.iter().zip(q).for_each(|(&slot, &q)| values[slot as usize] = q);
        let mut total = self.constant;
        for &pin in &self.pins {
            let kappa = if values[pin] > 0.0 { values[pin] } else { 1.0 };
            values[pin] += kappa;
            total -= kappa.ln();
        }
        if factor.factorise(values, run) { total + factor.log_det() } else { f64::NAN }
    }
}
