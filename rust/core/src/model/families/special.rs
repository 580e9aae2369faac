//! The log-gamma function and its differences, arranged so that large arguments do not cancel.

use super::jet::Jet;
use crate::elementary::{ln, ln_1p};

/// `ln √(2π)`.
pub const LN_ROOT_TAU: f64 = 0.918_938_533_204_672_8;

/// Stirling's series is exact to rounding from here.
const ASYMPTOTIC: f64 = 10.0;

/// `x ln x - x`, the leading part of `ln Γ(x)`.
#[inline(always)]
fn leading(x: f64) -> Jet {
    let Jet([log, d1, d2, d3, _]) = Jet::ln(x);
    Jet([x * log - x, log, d1, d2, d3])
}

/// `ln Γ(x) - (x ln x - x)` for large `x`.
#[inline(always)]
fn stirling(x: f64) -> Jet {
    /// `B(2k) / (2k (2k - 1))`, the coefficient of `x^(1 - 2k)`.
    const SERIES: [f64; 7] = [
        1.0 / 12.0,
        -1.0 / 360.0,
        1.0 / 1260.0,
        -1.0 / 1680.0,
        1.0 / 1188.0,
        -691.0 / 360_360.0,
        1.0 / 156.0,
    ];
    let inverse = 1.0 / x;
    let mut series = Jet::ZERO;
    for (k, c) in SERIES.iter().enumerate().rev() {
        let p = (2 * k + 1) as f64;
        let third = p * (p + 1.0) * (p + 2.0);
        series = series * (inverse * inverse)
            + Jet([1.0, p, p * (p + 1.0), third, third * (p + 3.0)]) * *c;
    }
    series.stretched(-inverse) * inverse - Jet::ln(x) * 0.5 + LN_ROOT_TAU
}

/// The whole steps `j` that take `x` to Stirling's range, and `ln Γ(x + j) - ln Γ(x)`.
#[inline(always)]
fn climb(x: f64) -> (f64, Jet) {
    let (mut steps, mut product, mut sum) = (0.0, 1.0, Jet::ZERO);
    for j in 0..ASYMPTOTIC as u32 {
        let factor = x + f64::from(j);
        let (step, factor) = if factor < ASYMPTOTIC { (1.0, factor) } else { (0.0, 1.0) };
        steps += step;
        product *= factor;
        sum = sum + Jet([0.0, 1.0, -1.0, 2.0, -6.0]).stretched(step / factor);
    }
    (steps, sum + ln(product))
}

/// `ln Γ(x)` and the polygamma functions, for `x` above zero.
#[inline(always)]
pub fn ln_gamma(x: f64) -> Jet {
    let (steps, climbed) = climb(x);
    leading(x + steps) + stirling(x + steps) - climbed
}

/// `ln Γ(x) - (x ln x - x)`.
pub fn ln_gamma_excess(x: f64) -> f64 {
    if x < ASYMPTOTIC { libm::lgamma(x) - leading(x).value() } else { stirling(x).value() }
}

/// `ln n! - (n ln n - n)`.
pub fn ln_factorial_excess(n: f64) -> f64 {
    if n == 0.0 { 0.0 } else { ln_gamma_excess(n) + n.ln() }
}

/// `ln Γ(x + m) - ln Γ(x)` as a function of `x`.
#[inline(always)]
pub fn ln_rising(x: f64, m: f64) -> Jet {
    let ((steps, climbed), (top_steps, top_climbed)) = (climb(x), climb(x + m));
    let (x, m) = (x + steps, m + (top_steps - steps));
    let (u, v, ratio) = (1.0 / x, 1.0 / (x + m), ln_1p(m / x));
    let d2 = -m * u * v;
    let (d3, d4) = (-d2 * (u + v), 2.0 * d2 * (u * u + u * v + v * v));
    let leading = Jet([x * ratio + m * (ln(x + m) - 1.0), ratio, d2, d3, d4]);
    leading + (stirling(x + m) - stirling(x)) - (top_climbed - climbed)
}

/// The log of the binomial coefficient `(a + b)! / (a! b!)`, for `a` and `b` above minus one.
pub fn ln_choose(a: f64, b: f64) -> f64 {
    let (small, large) = (a.min(b), a.max(b));
    ln_rising(large + 1.0, small).value() - libm::lgamma(small + 1.0)
}
