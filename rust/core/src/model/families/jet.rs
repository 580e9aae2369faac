//! A function's value and first four derivatives at a point.

use crate::elementary::ln;
use std::ops::{Add, Mul, Sub};

/// Derivatives of orders zero to four. Once inlined, the orders that a caller ignores cost nothing.
#[derive(Clone, Copy, Debug)]
pub struct Jet(pub [f64; 5]);

impl Jet {
    pub const ZERO: Self = Self([0.0; 5]);

    /// A straight line.
    #[inline(always)]
    pub fn line(value: f64, slope: f64) -> Self {
        Self([value, slope, 0.0, 0.0, 0.0])
    }

    /// The logarithm at `x`.
    #[inline(always)]
    pub fn ln(x: f64) -> Self {
        Self([ln(x), 1.0, -1.0, 2.0, -6.0]).stretched(1.0 / x)
    }

    #[inline(always)]
    pub fn value(self) -> f64 {
        self.0[0]
    }

    /// The chain rule (Faà di Bruno), where `self` was taken at `inner`'s value.
    #[inline(always)]
    pub fn of(self, inner: Self) -> Self {
        let (Self([f, f1, f2, f3, f4]), Self([_, g1, g2, g3, g4])) = (self, inner);
        let square = g1 * g1;
        Self([
            f,
            f1 * g1,
            f2 * square + f1 * g2,
            (f3 * square + 3.0 * f2 * g2) * g1 + f1 * g3,
            (f4 * square + 6.0 * f3 * g2) * square + f2 * (3.0 * g2 * g2 + 4.0 * g1 * g3) + f1 * g4,
        ])
    }

    /// The chain rule for an inner function that is a line of this slope.
    #[inline(always)]
    pub fn stretched(self, slope: f64) -> Self {
        let (Self([f, f1, f2, f3, f4]), square) = (self, slope * slope);
        Self([f, f1 * slope, f2 * square, f3 * square * slope, f4 * square * square])
    }

    /// `count` times this, which for a count of zero is zero even where this has overflowed.
    #[inline(always)]
    pub fn times(self, count: f64) -> Self {
        if count == 0.0 { Self::ZERO } else { self * count }
    }
}

impl Add for Jet {
    type Output = Self;

    #[inline(always)]
    fn add(self, Self(b): Self) -> Self {
        let a = self.0;
        Self([a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3], a[4] + b[4]])
    }
}

impl Add<f64> for Jet {
    type Output = Self;

    #[inline(always)]
    fn add(mut self, constant: f64) -> Self {
        self.0[0] += constant;
        self
    }
}

impl Sub for Jet {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self + other * -1.0
    }
}

impl Mul<f64> for Jet {
    type Output = Self;

    #[inline(always)]
    fn mul(self, c: f64) -> Self {
        let a = self.0;
        Self([a[0] * c, a[1] * c, a[2] * c, a[3] * c, a[4] * c])
    }
}
