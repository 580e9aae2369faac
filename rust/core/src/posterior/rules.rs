//! Points and weights for expectations under a standard normal.

use crate::quadrature::hermite;
use std::sync::LazyLock;

/// The Gauss-Hermite orders, each with the bend up to which it is right to about 1e-4. The *bend*
/// of an integrand is the size of its logarithm three sds from the centre.
const ORDERS: [(usize, f64); 5] = [(1, 1e-5), (2, 0.01), (3, 0.03), (5, 0.2), (9, 0.5)];

/// How fine a rule is: a place among the Gauss-Hermite orders, or one past them for a wide grid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Level(usize);

impl Level {
    /// The centre alone.
    pub const POINT: Self = Self(0);
    /// Three points, the fewest that can measure a variance.
    pub const THREE: Self = Self(2);
    /// Five points.
    pub const FIVE: Self = Self(3);
    /// Nine points.
    pub const NINE: Self = Self(4);

    /// The coarsest level that serves an integrand of this bend.
    pub fn of(bend: f64) -> Self {
        Self(ORDERS.iter().position(|order| bend < order.1).unwrap_or(ORDERS.len()))
    }

    pub fn rule(self) -> &'static Rule {
        static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
            let hermite = ORDERS.iter().map(|order| Rule::hermite(order.0));
            hermite.chain([Rule::stretched(25, 2.2, 12.0)]).collect()
        });
        &RULES[self.0]
    }
}

/// A weighted set of points, whose weights sum to one.
#[derive(Clone, Debug)]
pub(super) struct Rule {
    pub points: Vec<Vec<f64>>,
    pub weights: Vec<f64>,
}

impl Rule {
    fn new(points: Vec<Vec<f64>>, mut weights: Vec<f64>) -> Self {
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        Self { points, weights }
    }

    /// The rule in no dimensions.
    pub fn unit() -> Self {
        Self::new(vec![Vec::new()], vec![1.0])
    }

    fn hermite(order: usize) -> Self {
        let (points, weights) = hermite(order).into_iter().map(|(z, w)| (vec![z], w)).unzip();
        Self::new(points, weights)
    }

    /// The trapezoid rule in `u`, for `z = scale sinh(u)` out to `reach`. It resolves a wall near
    /// the centre, and covers a tail that is several times as wide as the normal's.
    pub fn stretched(count: usize, scale: f64, reach: f64) -> Self {
        let end = (reach / scale).asinh();
        let (points, weights) = (0..count)
            .map(|k| end * (2.0 * k as f64 / (count - 1) as f64 - 1.0))
            .map(|u| (scale * u.sinh(), u.cosh()))
            .map(|(z, width)| (vec![z], width * (-0.5 * z * z).exp()))
            .unzip();
        Self::new(points, weights)
    }

    /// A point on each side of each axis, which is exact up to cubics.
    pub fn cross(dim: usize) -> Self {
        let side = |k: usize| {
            let mut point = vec![0.0; dim];
            point[k / 2] = (dim as f64).sqrt() * if k.is_multiple_of(2) { 1.0 } else { -1.0 };
            point
        };
        Self::new((0..2 * dim).map(side).collect(), vec![1.0; 2 * dim])
    }

    /// The product rule, in which `other` varies fastest.
    pub fn times(&self, other: &Self) -> Self {
        let pairs = self.iter().flat_map(|a| other.iter().map(move |b| (a, b)));
        let (points, weights) = pairs.map(|(a, b)| ([a.0, b.0].concat(), a.1 * b.1)).unzip();
        Self { points, weights }
    }

    pub fn len(&self) -> usize {
        self.weights.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[f64], f64)> {
        self.points.iter().map(Vec::as_slice).zip(self.weights.iter().copied())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_level_gives_the_normal_moments_up_to_its_degree() {
        for (level, degree) in [1, 3, 5, 9, 17, 6].into_iter().enumerate() {
            let mut expected = 1.0;
            for power in (0..=degree).step_by(2) {
                let found: f64 =
                    Level(level).rule().iter().map(|(z, w)| w * z[0].powi(power)).sum();
                assert!((found / expected - 1.0).abs() < 1e-6, "{level} {power} {found}");
                expected *= f64::from(power + 1);
            }
        }
    }
}
