//! A function of a unit's predictors, to second order.

use super::jet::Jet;
use std::array::from_fn;
use std::ops::{Add, Mul};

/// A value, its gradient and its Hessian.
#[derive(Clone, Copy, Debug)]
pub struct Taylor<const M: usize> {
    pub value: f64,
    pub slope: [f64; M],
    pub bend: [[f64; M]; M],
}

impl<const M: usize> Taylor<M> {
    pub const ZERO: Self = Self { value: 0.0, slope: [0.0; M], bend: [[0.0; M]; M] };

    /// A function of the one combination `direction · eta`. Entries past `M` are left out.
    #[inline(always)]
    pub fn along(Jet([value, d1, d2, ..]): Jet, direction: &[f64]) -> Self {
        // A zero in the direction takes nothing, even from a derivative that has overflowed.
        let scaled = |d: f64, by: f64| if by == 0.0 { 0.0 } else { d * by };
        Self {
            value,
            slope: from_fn(|a| scaled(d1, direction[a])),
            bend: from_fn(|a| from_fn(|b| scaled(d2, direction[a] * direction[b]))),
        }
    }

    /// A function of this one, from that function's jet at its value.
    #[inline(always)]
    pub fn through(self, Jet([value, d1, d2, ..]): Jet) -> Self {
        let Self { slope, bend, .. } = self;
        Self {
            value,
            slope: from_fn(|a| d1 * slope[a]),
            bend: from_fn(|a| from_fn(|b| d1 * bend[a][b] + d2 * slope[a] * slope[b])),
        }
    }

    /// `weight` times this, which for a weight of zero is zero even where this has overflowed.
    #[inline(always)]
    pub fn times(self, weight: f64) -> Self {
        if weight == 0.0 { Self::ZERO } else { self * weight }
    }

    /// Writes the leading part of the gradient, and of minus the Hessian.
    #[inline(always)]
    pub fn write(&self, slope: &mut [f64], curvature: &mut [f64]) {
        let width = slope.len();
        for a in 0..width {
            slope[a] = self.slope[a];
            for b in 0..width {
                curvature[a * width + b] = -self.bend[a][b];
            }
        }
    }
}

impl<const M: usize> Add for Taylor<M> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self {
            value: self.value + other.value,
            slope: from_fn(|a| self.slope[a] + other.slope[a]),
            bend: from_fn(|a| from_fn(|b| self.bend[a][b] + other.bend[a][b])),
        }
    }
}

impl<const M: usize> Mul<f64> for Taylor<M> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, c: f64) -> Self {
        Self {
            value: self.value * c,
            slope: from_fn(|a| self.slope[a] * c),
            bend: from_fn(|a| from_fn(|b| self.bend[a][b] * c)),
        }
    }
}
