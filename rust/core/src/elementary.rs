//! `exp`, `ln` and `ln(1 + x)` with no branch, table or call, so that loops over them vectorise.
//!
//! They use no fused multiply-add, which gives the same bits on every processor.

use std::f64::consts::{LN_2, LOG2_E};

/// Adding this rounds to an integer, which lands in the low bits.
const ROUND: f64 = (3u64 << 51) as f64;

/// `ln 2` in two parts, the first short enough that its multiples are exact.
const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() >> 32 << 32);
const LN_2_LOW: f64 = (LN_2 - LN_2_HIGH) + 2.319_046_813_846_299_6e-17;

/// The polynomial with these coefficients, lowest first, by Estrin's scheme for its short chains.
#[inline(always)]
fn polynomial(x: f64, c: &[f64; 12]) -> f64 {
    let x2 = x * x;
    let x4 = x2 * x2;
    let low = (c[0] + c[1] * x) + (c[2] + c[3] * x) * x2;
    let middle = (c[4] + c[5] * x) + (c[6] + c[7] * x) * x2;
    let high = (c[8] + c[9] * x) + (c[10] + c[11] * x) * x2;
    low + (middle + high * x4) * x4
}

/// `exp(x)` to one unit in the last place, with overflow, underflow and NaN as in the standard one.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    /// `1 / k!` from `k = 2`.
    const TAYLOR: [f64; 12] = {
        let (mut c, mut k) = ([0.5; 12], 1);
        while k < 12 {
            c[k] = c[k - 1] / (k + 2) as f64;
            k += 1;
        }
        c
    };
    let x = x.clamp(-746.0, 710.0);
    let rounded = x * LOG2_E + ROUND;
    let k = rounded - ROUND;
    let r = (x - k * LN_2_HIGH) - k * LN_2_LOW;
    let reduced = 1.0 + (r + r * r * polynomial(r, &TAYLOR));
    // 2^k as two factors, each of which is a normal number.
    let biased = rounded.to_bits().wrapping_add(2 * 1023);
    let half = biased >> 1;
    reduced * f64::from_bits(half << 52) * f64::from_bits((biased - half) << 52)
}

/// `ln(1 + f)` for `f` between -1/4 and 1/2.
#[inline(always)]
fn ln_1p_reduced(f: f64) -> f64 {
    /// `2 / (2 k + 3)`, the series of `2 atanh` past its first term.
    const SERIES: [f64; 12] = {
        let (mut c, mut k) = ([0.0; 12], 0);
        while k < 12 {
            c[k] = 2.0 / (2 * k + 3) as f64;
            k += 1;
        }
        c
    };
    // ln(1 + f) = 2 atanh(s), and 2 s = f - s f.
    let s = f / (2.0 + f);
    let square = s * s;
    f - s * (f - square * polynomial(square, &SERIES))
}

/// `ln(1 + x)` for `x` between zero and one, to one unit in the last place.
#[inline(always)]
pub fn ln_1p_unit(x: f64) -> f64 {
    let (f, shift) = if x > 0.5 { (0.5 * x - 0.5, LN_2) } else { (x, 0.0) };
    shift + ln_1p_reduced(f)
}

/// `ln(one + x)`, where `one` is zero or one. A sum below the normal numbers counts as zero.
#[inline(always)]
fn ln_sum(one: f64, x: f64) -> f64 {
    // The sum is 2^k times a number between 3/4 and 3/2, which is formed with no rounding.
    let sum = one + x;
    let biased = (sum.to_bits().wrapping_add(1 << 51) >> 52) & 0x7ff;
    let k = f64::from_bits(ROUND.to_bits() | biased) - (ROUND + 1023.0);
    let scale = 0.25 * f64::from_bits((2048 - biased) << 52);
    let scale = if biased == 1 { 1.0 / f64::MIN_POSITIVE } else { scale };
    let log = k * LN_2_HIGH + (ln_1p_reduced(x * scale + (one * scale - 1.0)) + k * LN_2_LOW);
    let log = if sum < f64::MIN_POSITIVE { f64::NEG_INFINITY } else { log };
    if sum == f64::INFINITY { sum } else { log }
}

/// `ln x` to one unit in the last place, for `x` from zero up.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    ln_sum(0.0, x)
}

/// `ln(1 + x)` to one unit in the last place, for `x` from minus one up.
#[inline(always)]
pub fn ln_1p(x: f64) -> f64 {
    ln_sum(1.0, x)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ulps(a: f64, b: f64) -> u64 {
        a.to_bits().abs_diff(b.to_bits())
    }

    #[test]
    fn exp_matches_the_standard_one_from_underflow_to_overflow() {
        for i in -800_000..800_000 {
            for x in [f64::from(i) * 1.000_003e-3, f64::from(i) * 1.1e-6] {
                assert!(ulps(exp(x), x.exp()) <= 1, "{x}");
            }
        }
        for x in [f64::NEG_INFINITY, f64::MIN, 0.0, 709.79, f64::MAX, f64::INFINITY] {
            assert_eq!(exp(x), x.exp());
        }
        assert!(exp(f64::NAN).is_nan());
    }

    #[test]
    fn ln_1p_matches_the_standard_one() {
        for i in 0..=1_000_000 {
            for x in [f64::from(i) / 1e6, (f64::from(i) * -7.5e-4).exp()] {
                assert!(ulps(ln_1p_unit(x), x.ln_1p()) <= 1, "{x}");
            }
        }
        assert!(ln_1p_unit(f64::NAN).is_nan());
    }

    #[test]
    fn logs_match_the_standard_ones_over_all_normal_numbers() {
        let spread = (-708_000..709_780).map(|i| (f64::from(i) * 1e-3).exp());
        let ends = [0.0, f64::MIN_POSITIVE, 1.0, f64::MAX, f64::INFINITY];
        for x in spread.chain(ends) {
            assert!(ulps(ln(x), x.ln()) <= 1 && ulps(ln_1p(x), x.ln_1p()) <= 1, "{x}");
            assert!(x == 0.0 || x > 1.0 || ulps(ln_1p(-x), (-x).ln_1p()) <= 1, "{x}");
        }
        assert!(ln(f64::NAN).is_nan() && ln_1p(f64::NAN).is_nan());
    }
}
