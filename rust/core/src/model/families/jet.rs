//! A function's value and first four derivatives at a point.

use crate::elementary::{exp, ln, ln_1p};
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

    /// `ln(1 - exp(x))` at `x` up to zero.
    #[inline(always)]
    pub fn ln_complement(x: f64) -> Self {
        /// Within this distance of zero, five terms of a series beat the difference.
        const NEAR: f64 = 2e-3;
        let (x, p) = (if x > 0.0 { 0.0 } else { x }, exp(x));
        let series = -x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x / 120.0))));
        let (rest, value) = if x > -NEAR { (series, ln(series)) } else { (1.0 - p, ln_1p(-p)) };
        let odds = p / rest;
        let v = odds * (1.0 + odds);
        Self([value, -odds, -v, -v * (1.0 + 2.0 * odds), -v * (1.0 + 6.0 * v)])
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

/// Leibniz's rule.
impl Mul for Jet {
    type Output = Self;

    fn mul(self, Self(b): Self) -> Self {
        let a = self.0;
        Self([
            a[0] * b[0],
            a[1] * b[0] + a[0] * b[1],
            a[2] * b[0] + 2.0 * a[1] * b[1] + a[0] * b[2],
            a[3] * b[0] + 3.0 * (a[2] * b[1] + a[1] * b[2]) + a[0] * b[3],
            a[4] * b[0] + 4.0 * (a[3] * b[1] + a[1] * b[3]) + 6.0 * a[2] * b[2] + a[0] * b[4],
        ])
    }
}

/// A plain number or a [`Jet`], so that one formula gives a value alone or its derivatives too.
pub trait Number:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Add<f64, Output = Self>
    + Mul<f64, Output = Self>
{
    fn constant(value: f64) -> Self;

    fn value(self) -> f64;

    /// The same derivatives with another value.
    fn with_value(self, value: f64) -> Self {
        self.through(Jet::line(value, 1.0))
    }

    /// The largest of the value and the derivatives, in size.
    fn size(self) -> f64;

    /// A function of this number, from the function's jet at its value.
    fn through(self, outer: Jet) -> Self;

    fn exp(self) -> Self {
        self.through(Jet([self.value().exp(); 5]))
    }

    /// Dividing by the value first keeps the powers of a huge or tiny number in range.
    fn ln(self) -> Self {
        (self * self.value().recip()).through(Jet([self.value().ln(), 1.0, -1.0, 2.0, -6.0]))
    }

    fn recip(self) -> Self {
        let inverse = self.value().recip();
        (self * inverse).through(Jet([1.0, -1.0, 2.0, -6.0, 24.0])) * inverse
    }

    /// `ln(1 - p)`, where this is `ln p`.
    fn complement(self) -> Self {
        match self.value() {
            ..-700.0 => Self::constant(-self.value().exp()),
            ln_p => self.through(Jet::ln_complement(ln_p)),
        }
    }
}

impl Number for f64 {
    fn constant(value: f64) -> Self {
        value
    }

    fn value(self) -> f64 {
        self
    }

    fn size(self) -> f64 {
        self.abs()
    }

    #[inline(always)]
    fn through(self, outer: Jet) -> Self {
        outer.value()
    }
}

impl Number for Jet {
    fn constant(value: f64) -> Self {
        Self::line(value, 0.0)
    }

    fn value(self) -> f64 {
        self.0[0]
    }

    fn size(self) -> f64 {
        self.0.iter().fold(0.0, |size, d| d.abs().max(size))
    }

    fn through(self, outer: Jet) -> Self {
        outer.of(self)
    }
}
