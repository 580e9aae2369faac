//! Special functions that several parts of the crate share.

use std::f64::consts::FRAC_1_SQRT_2;

/// The standard normal distribution function, accurate in relative terms in the lower tail.
pub fn normal_cdf(z: f64) -> f64 {
    0.5 * libm::erfc(-z * FRAC_1_SQRT_2)
}

/// The inverse of [`normal_cdf`], to about 1e-16 (Wichura 1988, algorithm AS 241).
pub fn normal_quantile(p: f64) -> f64 {
    let offset = p - 0.5;
    if offset.abs() <= 0.425 {
        return offset * rational(&CENTRE, 0.180625 - offset * offset);
    }
    let depth = (-p.min(1.0 - p).ln()).sqrt();
    let size = match depth {
        ..=5.0 => rational(&TAIL, depth - 1.6),
        f64::INFINITY => depth,
        _ => rational(&FAR_TAIL, depth - 5.0),
    };
    size.copysign(offset)
}

/// `log Σ exp(x)` without overflow. It is minus infinity for no values, and NaN if any is.
pub fn log_sum_exp(values: &[f64]) -> f64 {
    let top = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let shift = if top.is_finite() { top } else { 0.0 };
    shift + values.iter().map(|x| (x - shift).exp()).sum::<f64>().ln()
}

/// Coefficients of a numerator and a denominator, in pairs from the constant term up.
type Rational = [(f64, f64); 8];

fn rational(terms: &Rational, x: f64) -> f64 {
    let (above, below) = terms.iter().rfold((0.0, 0.0), |(p, q), (a, b)| (p * x + a, q * x + b));
    above / below
}

const CENTRE: Rational = [
    (3.3871328727963665, 1.0),
    (133.14166789178438, 42.31333070160091),
    (1971.5909503065513, 687.1870074920579),
    (13731.69376550946, 5394.196021424751),
    (45921.95393154987, 21213.794301586597),
    (67265.7709270087, 39307.89580009271),
    (33430.57558358813, 28729.085735721943),
    (2509.0809287301227, 5226.495278852546),
];

const TAIL: Rational = [
    (1.4234371107496835, 1.0),
    (4.630337846156546, 2.053191626637759),
    (5.769497221460691, 1.6763848301838038),
    (3.6478483247632045, 0.6897673349851),
    (1.2704582524523684, 0.14810397642748008),
    (0.2417807251774506, 0.015198666563616457),
    (0.022723844989269184, 0.0005475938084995345),
    (0.0007745450142783414, 1.0507500716444169e-09),
];

const FAR_TAIL: Rational = [
    (6.657904643501103, 1.0),
    (5.463784911164114, 0.599832206555888),
    (1.7848265399172913, 0.1369298809227358),
    (0.29656057182850487, 0.014875361290850615),
    (0.026532189526576124, 0.0007868691311456133),
    (0.0012426609473880784, 1.8463183175100548e-05),
    (2.7115555687434876e-05, 1.421511758316446e-07),
    (2.0103343992922881e-07, 2.0442631033899397e-15),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quantile_inverts_the_distribution_function() {
        for step in -3700..=200 {
            let z = f64::from(step) / 100.0;
            assert!((normal_quantile(normal_cdf(z)) - z).abs() < 1e-14 * z.abs().max(1.0), "{z}");
        }
        assert!((normal_quantile(0.975) - 1.959963984540054).abs() < 1e-15);
        assert_eq!([0.0, 1.0].map(normal_quantile), [f64::NEG_INFINITY, f64::INFINITY]);
        assert!(normal_quantile(1.5).is_nan() && normal_quantile(f64::NAN).is_nan());
    }

    #[test]
    fn log_sum_exp_survives_extremes() {
        assert_eq!(log_sum_exp(&[1e3, 1e3, f64::NEG_INFINITY]), 1e3 + 2f64.ln());
        assert_eq!(log_sum_exp(&[]), f64::NEG_INFINITY);
        assert_eq!(log_sum_exp(&[0.0, f64::INFINITY]), f64::INFINITY);
        assert!(log_sum_exp(&[0.0, f64::NAN]).is_nan());
    }
}
