//! What ordinal and Cox models share. Their thresholds are coefficients, and a unit's second
//! predictor is the `gap` between two of them.

use super::jet::Jet;
use super::taylor::Taylor;

/// Below this share of its typical size, the log of a gap goes on as a parabola. Thresholds out of
/// order then have next to no mass, and yet a search can start from them.
const FLOOR: f64 = 1e-3;

/// `ln(1 - exp(-gap))`, as a function of the second predictor.
#[inline(always)]
pub fn ln_share<const M: usize>(gap: f64) -> Taylor<M> {
    Taylor::along(Jet::ln_complement(-gap).stretched(-1.0), &[0.0, 1.0, 0.0])
}

/// `at(eta)`, for a unit whose gap is about `typical` or more, or that reads none if that is zero.
/// Below the floor it gains `t - t² / 2`, the start of
/// `ln(gap / floor)` in `t = gap / floor - 1`.
#[inline(always)]
pub fn floored<const M: usize>(
    typical: f64,
    mut eta: [f64; M],
    at: impl FnOnce([f64; M]) -> Taylor<M>,
) -> Taylor<M> {
    let floor = FLOOR * typical;
    let (low, t) = (floor > 0.0 && eta[1] < floor, eta[1] / floor - 1.0);
    eta[1] = if low { floor } else { eta[1] };
    let mut terms = at(eta);
    terms.value += if low { t - 0.5 * t * t } else { 0.0 };
    terms.slope[1] = if low { (1.0 - t) / floor } else { terms.slope[1] };
    terms.bend[1][1] = if low { -1.0 / (floor * floor) } else { terms.bend[1][1] };
    terms.bend[0][1] = if low { 0.0 } else { terms.bend[0][1] };
    terms.bend[1][0] = terms.bend[0][1];
    terms
}
