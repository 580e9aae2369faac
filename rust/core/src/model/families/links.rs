//! Log probabilities of successes and failures under each link, accurate in both tails.

use super::jet::{Jet, Number};
use super::special::LN_ROOT_TAU;
use crate::elementary::{exp, ln_1p, ln_1p_unit};
use crate::special::normal_cdf;

/// A map from a predictor to a probability `p`.
pub trait Link: 'static {
    /// `successes ln p + failures ln(1 - p)`.
    #[inline(always)]
    fn outcomes(successes: f64, failures: f64, eta: f64) -> Jet {
        Self::finish(successes, failures, eta, Self::head(eta))
    }

    /// The exponential that `outcomes` starts from.
    fn head(eta: f64) -> f64;

    /// `outcomes`, given its head.
    fn finish(successes: f64, failures: f64, eta: f64, head: f64) -> Jet;

    /// `ln p` and `ln(1 - p)`.
    fn tails<N: Number>(eta: N) -> [N; 2] {
        let at = eta.value();
        [eta.through(Self::outcomes(1.0, 0.0, at)), eta.through(Self::outcomes(0.0, 1.0, at))]
    }

    /// `p`.
    fn probability(eta: f64) -> f64 {
        exp(Self::outcomes(1.0, 0.0, eta).value())
    }
}

/// The logistic function at `eta` and at `-eta`, and `ln(1 + exp(-|eta|))`.
#[inline(always)]
pub fn logistic(eta: f64) -> (f64, f64, f64) {
    logistic_from(eta, Logit::head(eta))
}

#[inline(always)]
fn logistic_from(eta: f64, odds: f64) -> (f64, f64, f64) {
    let larger = 1.0 / (1.0 + odds);
    let smaller = odds * larger;
    let (p, q) = if eta > 0.0 { (larger, smaller) } else { (smaller, larger) };
    (p, q, ln_1p_unit(odds))
}

/// The logistic function and one minus it.
#[inline(always)]
pub fn shares(eta: f64) -> (Jet, Jet) {
    let (p, q, _) = logistic(eta);
    let v = p * q;
    let (d2, d3, d4) = (v * (q - p), v * (1.0 - 6.0 * v), v * (q - p) * (1.0 - 12.0 * v));
    (Jet([p, v, d2, d3, d4]), Jet([q, -v, -d2, -d3, -d4]))
}

#[derive(Clone, Copy)]
pub struct Logit;

impl Link for Logit {
    #[inline(always)]
    fn head(eta: f64) -> f64 {
        exp(-eta.abs())
    }

    #[inline(always)]
    fn finish(successes: f64, failures: f64, eta: f64, odds: f64) -> Jet {
        let (p, q, log) = logistic_from(eta, odds);
        let (n, v) = (successes + failures, p * q);
        let against = if eta > 0.0 { -failures } else { successes };
        let d2 = -n * v;
        let slope = successes * q - failures * p;
        Jet([against * eta - n * log, slope, d2, d2 * (q - p), d2 * (1.0 - 6.0 * v)])
    }
}

#[derive(Clone, Copy)]
pub struct Probit;

impl Link for Probit {
    #[inline(always)]
    fn head(eta: f64) -> f64 {
        exp(-0.5 * eta * eta - LN_ROOT_TAU)
    }

    #[inline(always)]
    fn finish(successes: f64, failures: f64, eta: f64, density: f64) -> Jet {
        let side = |count: f64, sign: f64| {
            if count == 0.0 {
                Jet::ZERO
            } else {
                ln_normal_cdf(sign * eta, density).stretched(sign) * count
            }
        };
        side(successes, 1.0) + side(failures, -1.0)
    }
}

/// `ln Φ(x)`, given the density there.
fn ln_normal_cdf(x: f64, density: f64) -> Jet {
    if x < -4.0 {
        // Φ / φ = ∫ exp(x u - u² / 2) du over u > 0, so its log has the cumulants of u for
        // derivatives. Successive moments of u have ratios c(k) = k / (c(k + 1) - x).
        let c5 = (5..=48).rev().fold(0.0, |c, k| f64::from(k) / (c - x));
        let c4 = 4.0 / (c5 - x);
        let c3 = 3.0 / (c4 - x);
        let c2 = 2.0 / (c3 - x);
        let c1 = 1.0 / (c2 - x);
        let moments = Jet([1.0, c1, c1 * c2, c1 * c2 * c3, c1 * c2 * c3 * c4]);
        let cumulants = Jet([-(c1 - x).ln(), 1.0, -1.0, 2.0, -6.0]).of(moments);
        return cumulants + Jet([-0.5 * x * x - LN_ROOT_TAU, -x, -1.0, 0.0, 0.0]);
    }
    let tail = normal_cdf(-x.abs());
    let (cdf, value) = if x > 0.0 { (1.0 - tail, (-tail).ln_1p()) } else { (tail, tail.ln()) };
    let d1 = density / cdf;
    let gap = x + d1;
    let d2 = -d1 * gap;
    let d3 = -d2 * gap - d1 * (1.0 + d2);
    Jet([value, d1, d2, d3, -d3 * (gap + d1) - 2.0 * d2 * (1.0 + d2)])
}

#[derive(Clone, Copy)]
pub struct Cloglog;

impl Link for Cloglog {
    #[inline(always)]
    fn head(eta: f64) -> f64 {
        exp(eta)
    }

    #[inline(always)]
    fn finish(successes: f64, failures: f64, eta: f64, hazard: f64) -> Jet {
        ln_any_event(eta, hazard).times(successes) - Jet([hazard; 5]).times(failures)
    }
}

/// `p = exp(eta)` up to 0.99. From there `1 - p` falls exponentially, with no break in its slope,
/// so that every predictor gives a probability.
pub struct Log;

impl Link for Log {
    #[inline(always)]
    fn head(_: f64) -> f64 {
        0.0
    }

    fn finish(successes: f64, failures: f64, eta: f64, _: f64) -> Jet {
        const KNEE: f64 = 0.99;
        let (past, odds) = (eta - KNEE.ln(), KNEE / (1.0 - KNEE));
        let (ln_p, ln_q) = if past <= 0.0 {
            (Jet::line(eta, 1.0), Jet::ln_complement(eta))
        } else {
            let ln_q = Jet::line((1.0 - KNEE).ln() - odds * past, -odds);
            (ln_q.complement(), ln_q)
        };
        ln_p.times(successes) + ln_q.times(failures)
    }
}

/// `ln(1 - exp(-m))` as a function of `ln m`.
#[inline(always)]
pub fn ln_any_event(ln_m: f64, m: f64) -> Jet {
    const SERIES: [f64; 5] =
        [1.0 / 24.0, -1.0 / 2880.0, 1.0 / 181_440.0, -1.0 / 9_676_800.0, 1.0 / 479_001_600.0];
    // Past this the result is zero to rounding, and short of it nothing is subnormal, which is slow.
    let m = m.clamp(0.0, 600.0);
    // For small m, ln m - m / 2 + ln(sinh(m / 2) / (m / 2)), the last as a series in m².
    let (mut series, mut power) = (Jet::line(ln_m, 1.0) - Jet([0.5 * m; 5]), 1.0);
    for (k, c) in SERIES.iter().enumerate() {
        power *= m * m;
        series = series + Jet([power * c; 5]).stretched(2.0 * (k + 1) as f64);
    }
    let none = exp(-m);
    let r = none / (1.0 - none);
    let v = r * (1.0 + r);
    let direct = Jet([ln_1p(-none), r, -v, v * (1.0 + 2.0 * r), -v * (1.0 + 6.0 * v)]);
    if m < 0.2 { series } else { direct.of(Jet([m; 5])) }
}
