//! `exp` and `ln(1 + x)` with no branch, table or call, so that loops over them vectorise.
//!
//! They use no fused multiply-add, which gives the same bits on every processor.

use std::f64::consts::{LN_2, LOG2_E};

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
    /// Adding this rounds to an integer, which lands in the low bits.
    const ROUND: f64 = (3u64 << 51) as f64;
    /// `ln 2` in two parts, the first short enough that its multiples are exact.
    const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() >> 32 << 32);
    const LN_2_LOW: f64 = (LN_2 - LN_2_HIGH) + 2.319_046_813_846_299_6e-17;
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

/// `ln(1 + x)` for `x` between zero and one, to one unit in the last place.
#[inline(always)]
pub fn ln_1p_unit(x: f64) -> f64 {
    /// `2 / (2 k + 3)`, the series of `2 atanh` past its first term.
    const SERIES: [f64; 12] = {
        let (mut c, mut k) = ([0.0; 12], 0);
        while k < 12 {
            c[k] = 2.0 / (2 * k + 3) as f64;
            k += 1;
        }
        c
    };
    let (f, shift) = if x > 0.5 { (0.5 * x - 0.5, LN_2) } else { (x, 0.0) };
    // ln(1 + f) = 2 atanh(s), and 2 s = f - s f.
    let s = f / (2.0 + f);
    let square = s * s;
    shift + (f - s * (f - square * polynomial(square, &SERIES)))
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
}
