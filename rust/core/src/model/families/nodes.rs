//! A few weighted nodes that stand for many weighted points in the sum of any smooth function.

use std::collections::BTreeMap;
use std::f64::consts::PI;

/// The width of the bins within which a function is interpolated.
const WIDTH: f64 = 0.5;

/// The Chebyshev nodes in a bin. They give eleven digits of a function that has no singularity
/// within 0.75 of the real line.
const ORDER: usize = 14;

/// Nodes and weights with `Σ weight f(node) = Σ w f(x)` for every `f` that is a polynomial of
/// degree below [`ORDER`] in each bin. A bin of fewer points keeps them.
pub fn condensed(points: impl Iterator<Item = (f64, f64)>) -> Vec<(f64, f64)> {
    let mut bins = BTreeMap::<i64, Vec<(f64, f64)>>::new();
    points.for_each(|point| bins.entry((point.0 / WIDTH).round() as i64).or_default().push(point));
    let nodes = |(bin, points): (i64, Vec<_>)| match points.len() {
        ..=ORDER => points,
        _ => chebyshev(bin as f64 * WIDTH, &points),
    };
    bins.into_iter().flat_map(nodes).collect()
}

/// With the moments `m_k = Σ w T_k(x)`, the node `cos a` has the weight
/// `(m_0 + 2 Σ m_k cos(k a)) / ORDER`.
fn chebyshev(centre: f64, points: &[(f64, f64)]) -> Vec<(f64, f64)> {
    let mut moments = [0.0; ORDER];
    for &(x, weight) in points {
        let x = (x - centre) / (0.5 * WIDTH);
        let (mut now, mut next) = (1.0, x);
        for moment in &mut moments {
            *moment += weight * now;
            (now, next) = (next, 2.0 * x * next - now);
        }
    }
    let node = |j: usize| {
        let angle = PI * (j as f64 + 0.5) / ORDER as f64;
        let rest: f64 = (1..ORDER).map(|k| moments[k] * (k as f64 * angle).cos()).sum();
        (centre + 0.5 * WIDTH * angle.cos(), (moments[0] + 2.0 * rest) / ORDER as f64)
    };
    (0..ORDER).map(node).collect()
}
