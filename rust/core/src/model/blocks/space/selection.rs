//! The few points that say most about the field at a place (Huan et al., 2023).

use super::Site;
use super::correlation::{Correlation, JITTER};
use super::neighbours::squared_distance;
use crate::simd::vectorised;

/// The range is taken to be long enough to bring the nearest point this close, in units of
/// `1 / kappa`. Otherwise a distant place would take too few points for a longer range.
const NEAREST: f64 = 0.4;

/// Takes points out of a `pool`, each time the one that most reduces the variance at `place`. It
/// stops at `most` of them, or when the best would remove less than the share `least_gain`.
pub(super) fn informative(
    table: &Correlation,
    (place, points): (&Site, &[Site]),
    pool: &[usize],
    (most, least_gain): (usize, f64),
) -> Vec<usize> {
    let gaps = pool.iter().map(|&i| squared_distance(place, &points[i]));
    let shrink = (NEAREST / gaps.fold(f64::INFINITY, f64::min).sqrt()).min(1.0);
    let shrunk = |point: &Site| point.map(|x| x * shrink);
    let pooled: Vec<Site> = pool.iter().map(|&i| shrunk(&points[i])).collect();
    let (n, place) = (pool.len(), &shrunk(place));
    // Variances, and covariances with the place, given the points taken so far.
    let (mut left, mut variances) = (1.0 + JITTER, vec![1.0 + JITTER; n]);
    let mut covariances: Vec<f64> = pooled.iter().map(|p| table.between(place, p)).collect();
    let (mut taken, mut factor) = (Vec::new(), Vec::<f64>::with_capacity(n * most));
    let mut column = vec![0.0; n];
    while taken.len() < most.min(n) {
        let gains = covariances.iter().zip(&variances).map(|(c, v)| c * c / v).enumerate();
        let (best, gain) = gains.fold((0, -1.0), |a, b| if b.1 > a.1 { b } else { a });
        if gain < least_gain * left && !taken.is_empty() {
            break;
        }
        column.iter_mut().zip(&pooled).for_each(|(c, p)| *c = table.between(&pooled[best], p));
        let scale = variances[best].sqrt().recip();
        let shared = covariances[best] * scale;
        vectorised!(_ => {
            for earlier in factor.chunks_exact(n) {
                let weight = earlier[best];
                column.iter_mut().zip(earlier).for_each(|(c, e)| *c -= weight * e);
            }
            for ((c, variance), covariance) in column.iter_mut().zip(&mut variances).zip(&mut covariances) {
                *c *= scale;
                (*variance, *covariance) = (*variance - *c * *c, *covariance - *c * shared);
            }
        });
        factor.extend_from_slice(&column);
        (left, variances[best]) = (left - gain, f64::NAN);
        taken.push(pool[best]);
    }
    taken
}
