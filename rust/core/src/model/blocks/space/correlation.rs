//! The Matérn correlation, from a table that needs no root, log or exponential.

use crate::{Error, Result};
use faer::Mat;
use faer::linalg::solvers::Solve;
use std::f64::consts::PI;
use std::sync::OnceLock;

/// Independent variance at each site, as a share of the field's. It bounds the precision where
/// sites nearly coincide.
pub(super) const JITTER: f64 = 1e-7;

/// Each doubling of the squared distance has `2^PIECE_BITS` polynomials of this many terms, which
/// are right to about 1e-13.
const TERMS: usize = 8;
const PIECE_BITS: u32 = 3;
const SHIFT: u32 = f64::MANTISSA_DIGITS - 1 - PIECE_BITS;
/// The squared distances below which the correlation is one, and from which it is zero.
const NEAREST: f64 = 1.0 / (1_u128 << 80) as f64;
const FARTHEST: f64 = 2048.0;
/// The step of the trapezoidal rule for the Bessel function.
const STEP: f64 = 0.2;

/// The Matérn smoothness `nu`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Smoothness(usize);

impl Smoothness {
    const KNOWN: [f64; 4] = [0.5, 1.0, 1.5, 2.5];

    /// One of 0.5, 1, 1.5 and 2.5.
    pub fn new(nu: f64) -> Result<Self> {
        let unknown = || Error::Model(format!("nu must be 0.5, 1, 1.5 or 2.5, not {nu}"));
        Self::KNOWN.iter().position(|&known| known == nu).map(Self).ok_or_else(unknown)
    }

    pub(super) fn nu(self) -> f64 {
        Self::KNOWN[self.0]
    }

    pub(super) fn correlation(self) -> &'static Correlation {
        static TABLES: [OnceLock<Correlation>; 4] = [const { OnceLock::new() }; 4];
        TABLES[self.0].get_or_init(|| Correlation::new(self.nu()))
    }
}

/// `2^(1 - nu) x^nu K_nu(x) / Γ(nu)` as a function of `x²`, whose leading bits pick the piece.
pub(super) struct Correlation(Vec<[f64; TERMS]>);

impl Correlation {
    fn new(nu: f64) -> Self {
        // K_nu(x) is the integral of exp(-x cosh t) cosh(nu t) over t > 0.
        let times = (1..200).map(|k| STEP * f64::from(k));
        let rule: Vec<_> = times.map(|t| (t.cosh(), (nu * t).cosh())).collect();
        let scale = STEP * (1.0 - nu).exp2() / libm::tgamma(nu);
        let exact = |x: f64| {
            let terms = rule.iter().take_while(|(cosh, _)| x * cosh < 60.0);
            let sum: f64 = terms.map(|(cosh, weight)| weight * (-x * cosh).exp()).sum();
            scale * x.powf(nu) * (0.5 * (-x).exp() + sum)
        };
        let chebyshev = |k: usize| (PI * (k as f64 + 0.5) / TERMS as f64).cos();
        let start = |j: usize| f64::from_bits(NEAREST.to_bits() + ((j as u64) << SHIFT));
        let mut table = Mat::from_fn(TERMS, piece(FARTHEST), |k, j| {
            exact((start(j) + 0.5 * (1.0 + chebyshev(k)) * (start(j + 1) - start(j))).sqrt())
        });
        let powers = Mat::from_fn(TERMS, TERMS, |k, p| chebyshev(k).powi(p as i32));
        powers.partial_piv_lu().solve_in_place(&mut table);
        let pieces = table.col_iter().map(|column| std::array::from_fn(|p| column[p]));
        Self(pieces.chain([[0.0; TERMS]]).collect())
    }

    /// The correlation of two points whose unit of length is `1 / kappa`.
    #[inline(always)]
    pub fn between(&self, a: &[f64; 3], b: &[f64; 3]) -> f64 {
        let squared = super::neighbours::squared_distance(a, b);
        let squared = if squared < FARTHEST { squared.max(NEAREST) } else { FARTHEST };
        let within = (squared.to_bits() & ((1 << SHIFT) - 1)) << PIECE_BITS;
        let t = 2.0 * f64::from_bits(within | 1_f64.to_bits()) - 3.0;
        let (c, tt) = (&self.0[piece(squared)], t * t);
        let pair = |k: usize| c[k] + t * c[k + 1];
        (pair(0) + tt * pair(2)) + (tt * tt) * (pair(4) + tt * pair(6))
    }
}

#[inline(always)]
fn piece(squared: f64) -> usize {
    ((squared.to_bits() - NEAREST.to_bits()) >> SHIFT) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_gives_the_closed_forms() {
        for (nu, linear, square) in [(0.5, 0.0, 0.0), (1.5, 1.0, 0.0), (2.5, 1.0, 1.0 / 3.0)] {
            let table = Smoothness::new(nu).unwrap().correlation();
            for x in (-3000..500).map(|k| (0.01 * f64::from(k)).exp()).chain([0.0]) {
                let exact = (1.0 + linear * x + square * x * x) * (-x).exp();
                assert!((table.between(&[0.0; 3], &[x, 0.0, 0.0]) - exact).abs() < 2e-12, "{x}");
            }
        }
    }
}
