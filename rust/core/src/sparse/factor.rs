//! A numeric Cholesky factor.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::dense::{Line, aligned};
use super::{Symbolic, inverse, solve, supernodal};
use crate::simd::vectorised;

/// How a long computation may run. Its result is the same bits either way.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    /// Whether to use the current rayon pool.
    pub parallel: bool,
    /// Once this is set, the computation stops soon and leaves its output unfinished.
    pub cancel: &'a AtomicBool,
}

impl Run<'_> {
    pub(super) fn cancelled(&self) -> bool {
        self.cancel.load(Ordering::Relaxed)
    }
}

/// `L` in `P H Pᵀ = L Lᵀ`. It means something only after a [`Factor::factorise`] that succeeded.
#[derive(Clone)]
pub struct Factor {
    pub(super) symbolic: Arc<Symbolic>,
    /// From `offset` on, the leaves and the staged values, which are the *front*, and the panels.
    buffer: Vec<f64>,
    offset: usize,
    /// `1 / L[j, j]`.
    pub(super) scales: Vec<f64>,
    log_det: f64,
}

impl Factor {
    /// Room for a factor.
    pub fn new(symbolic: &Arc<Symbolic>) -> Self {
        let mut buffer = Vec::new();
        let start = aligned(&mut buffer, symbolic.inverse_len()).as_ptr().addr();
        Self {
            symbolic: Arc::clone(symbolic),
            offset: (start - buffer.as_ptr().addr()) / size_of::<f64>(),
            buffer,
            scales: vec![0.0; symbolic.n()],
            log_det: 0.0,
        }
    }

    /// Factorises the matrix whose values are laid out by [`Symbolic::input_slot`].
    ///
    /// False if it is not positive definite or not finite, or if the run was cancelled.
    pub fn factorise(&mut self, values: &[f64], run: Run<'_>) -> bool {
        let symbolic = &*self.symbolic;
        assert_eq!(values.len(), symbolic.input_len());
        let leaves = symbolic.leaves.count;
        let (front, rest) = self.buffer[self.offset..].split_at_mut(symbolic.staging.end());
        front[..leaves].copy_from_slice(&values[..leaves]);
        front[leaves..].fill(0.0);
        for (&slot, &value) in symbolic.destinations.iter().zip(&values[leaves..]) {
            front[slot as usize] = value;
        }
        let (lower, upper) = self.scales.split_at_mut(leaves);
        symbolic.leaves.factorise(front, lower, run);
        let all = 0..symbolic.panels.list.len();
        supernodal::factorise(symbolic, front, all, rest.as_chunks_mut().0, upper, run);
        // Anything that is not finite reaches a pivot, and a bad pivot spoils this sum.
        self.log_det = -2.0 * vectorised!(_ => log_product(&self.scales));
        self.log_det.is_finite() && !run.cancelled()
    }

    /// `log |H|`.
    pub fn log_det(&self) -> f64 {
        self.log_det
    }

    /// The least `L[j, j]² / H[j, j]`, given the values that were factorised, and at most 1.
    /// It is near the rounding error for a singular matrix that passed by luck.
    pub fn smallest_relative_pivot(&self, values: &[f64]) -> f64 {
        let ratios = self.scales.iter().zip(values).map(|(scale, value)| scale * value * scale);
        1.0 / ratios.fold(1.0, f64::max)
    }

    /// `out = L⁻¹ P b`, for `k` right-hand sides in a row-major `n x k` array.
    pub fn forward(&self, b: &[f64], out: &mut [f64], k: usize) {
        assert!(b.len() == self.scales.len() * k && out.len() == b.len());
        solve::forward(self, b, out, k);
    }

    /// `out = Pᵀ L⁻ᵀ u`, which may overwrite `u`. After [`Factor::forward`] this gives `H⁻¹ b`.
    pub fn backward(&self, u: &mut [f64], out: &mut [f64], k: usize) {
        assert!(u.len() == self.scales.len() * k && out.len() == u.len());
        solve::backward(self, u, out, k);
    }

    /// The entries of `H⁻¹` on the factor's pattern, laid out by [`Symbolic::inverse_slot`]
    /// (Takahashi, Fagan and Chen, 1973).
    pub fn selected_inverse(&self, out: &mut [f64], run: Run<'_>) {
        let Symbolic { leaves, staging, panels, .. } = &*self.symbolic;
        assert_eq!(out.len(), self.symbolic.inverse_len());
        let lines = out[staging.end()..].as_chunks_mut().0;
        inverse::invert(self, 0..panels.list.len(), lines, None, run);
        staging.store(out);
        leaves.invert(self.front(), out, run);
    }

    #[inline(always)]
    pub(super) fn front(&self) -> &[f64] {
        &self.buffer[self.offset..]
    }

    /// The panels.
    #[inline(always)]
    pub(super) fn lines(&self) -> &[Line] {
        self.front()[self.symbolic.staging.end()..].as_chunks().0
    }
}

/// The logarithm of a product, by multiplying mantissas and adding exponents.
/// NaN unless every number is positive and finite.
#[inline(always)]
fn log_product(numbers: &[f64]) -> f64 {
    const LANES: usize = 16;
    const FRACTION: u64 = (1 << 52) - 1;
    let mut total = 0.0;
    // A thousand mantissas, each below 2, cannot overflow.
    for chunk in numbers.chunks(1000) {
        let mut product = [1.0; LANES];
        let (whole, rest) = chunk.as_chunks::<LANES>();
        let mantissa = |x: f64| f64::from_bits(x.to_bits() & FRACTION | 1f64.to_bits());
        for group in whole {
            (0..LANES).for_each(|lane| product[lane] *= mantissa(group[lane]));
        }
        let product: f64 = product.into_iter().chain(rest.iter().map(|&x| mantissa(x))).product();
        let (mut exponent, mut valid) = (0, true);
        for &x in chunk {
            exponent += (x.to_bits() >> 52) as i64 - 1023;
            valid &= (f64::MIN_POSITIVE..=f64::MAX).contains(&x);
        }
        if !valid {
            return f64::NAN;
        }
        exponent += (product.to_bits() >> 52) as i64 - 1023;
        total += mantissa(product).ln() + exponent as f64 * std::f64::consts::LN_2;
    }
    total
}
