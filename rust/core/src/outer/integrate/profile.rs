//! The density along one whitened axis, as a distribution that can be sampled.

use crate::curve::Curve;
use crate::posterior::Cloud;

const BINS: usize = 512;

#[derive(Clone, Debug)]
pub(crate) struct Profile {
    curve: Curve,
    low: f64,
    bin: f64,
    /// The mass below each edge of the bins.
    below: Vec<f64>,
    /// The log of the integral of the curve's exponential.
    pub log_mass: f64,
}

impl Profile {
    pub fn new(curve: Curve) -> Self {
        let (first, last) = curve.span();
        let (low, high) = (1.4 * first - 1e-3, 1.4 * last + 1e-3);
        let bin = (high - low) / BINS as f64;
        let top = curve.knots.iter().map(|knot| knot.1).fold(f64::NEG_INFINITY, f64::max);
        let mut below = vec![0.0; BINS + 1];
        for k in 0..BINS {
            below[k + 1] = below[k] + (curve.with_tails(low + (k as f64 + 0.5) * bin) - top).exp();
        }
        let total = below[BINS];
        below.iter_mut().for_each(|mass| *mass /= total);
        Self { curve, low, bin, below, log_mass: top + (total * bin).ln() }
    }

    /// The solved places along the axis, each with its log density.
    pub fn knots(&self) -> &[(f64, f64)] {
        &self.curve.knots
    }

    pub fn quantile(&self, p: f64) -> f64 {
        let k = self.below[1..BINS].partition_point(|&mass| mass < p);
        self.low + self.bin * (k as f64 + (p - self.below[k]) / (self.below[k + 1] - self.below[k]))
    }

    pub fn log_density(&self, z: f64) -> f64 {
        let inside = (self.low..=self.low + self.bin * BINS as f64).contains(&z);
        if inside { self.curve.with_tails(z) - self.log_mass } else { f64::NEG_INFINITY }
    }

    /// How far the mean moves, in sds, if a curve is added to the log density or taken from it.
    pub fn sensitivity(&self, change: &Curve) -> f64 {
        let points: Vec<Vec<f64>> =
            (0..BINS).step_by(8).map(|k| vec![self.low + (k as f64 + 4.0) * self.bin]).collect();
        let [less, same, more] = [-1.0, 0.0, 1.0].map(|sign| {
            let logs: Vec<f64> = points
                .iter()
                .map(|z| self.curve.with_tails(z[0]) + sign * change.at(z[0]))
                .collect();
            Cloud::from_log_weights(points.clone(), &logs)
        });
        [less, more]
            .map(|other| (other.mean()[0] - same.mean()[0]).abs())
            .into_iter()
            .fold(0.0, f64::max)
            / same.sd()[0]
    }

    /// The sds of the Gaussians that match the lower and the upper side.
    pub fn widths(&self) -> [f64; 2] {
        let [low, middle, high] = [0.02275, 0.5, 0.97725].map(|p| self.quantile(p));
        [0.5 * (middle - low), 0.5 * (high - middle)]
    }
}
