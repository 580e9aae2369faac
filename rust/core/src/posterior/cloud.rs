//! Weighted points that stand for the posterior of `theta`.

use super::Summary;
use crate::Result;
use crate::dense::{Cholesky, axpy, difference, dot, reach};
use crate::model::Model;
use crate::random::Stream;
use crate::special::log_sum_exp;
use faer::Mat;
use rand::RngExt;

/// Points with weights that sum to one. There is at least one point.
#[derive(Clone, Debug)]
pub struct Cloud {
    /// The points.
    pub points: Vec<Vec<f64>>,
    /// Their weights.
    pub weights: Vec<f64>,
}

impl Cloud {
    /// Normalises the weights.
    pub(crate) fn new(points: Vec<Vec<f64>>, mut weights: Vec<f64>) -> Self {
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        Self { points, weights }
    }

    pub(crate) fn even(points: Vec<Vec<f64>>) -> Self {
        let weights = vec![1.0; points.len()];
        Self::new(points, weights)
    }

    pub(crate) fn from_log_weights(points: Vec<Vec<f64>>, log_weights: &[f64]) -> Self {
        let total = log_sum_exp(log_weights);
        Self::new(points, log_weights.iter().map(|w| (w - total).exp()).collect())
    }

    /// The same weights on transformed points.
    pub fn map(&self, f: impl Fn(&[f64]) -> Vec<f64>) -> Self {
        Self {
            points: self.points.iter().map(|point| f(point)).collect(),
            weights: self.weights.clone(),
        }
    }

    /// The mean of a function.
    pub fn expect(&self, f: impl Fn(&[f64]) -> f64) -> f64 {
        self.points.iter().zip(&self.weights).map(|(point, weight)| weight * f(point)).sum()
    }

    /// The mean of each coordinate.
    pub fn mean(&self) -> Vec<f64> {
        let dim = self.points.iter().map(Vec::len).min().unwrap_or(0);
        (0..dim).map(|j| self.expect(|point| point[j])).collect()
    }

    pub(crate) fn covariance(&self) -> Mat<f64> {
        let mean = self.mean();
        Mat::from_fn(mean.len(), mean.len(), |i, j| {
            self.expect(|point| (point[i] - mean[i]) * (point[j] - mean[j]))
        })
    }

    /// The sd of each coordinate.
    pub fn sd(&self) -> Vec<f64> {
        self.mean()
            .iter()
            .enumerate()
            .map(|(j, mean)| self.expect(|point| (point[j] - mean).powi(2)).sqrt())
            .collect()
    }

    /// The log of the mean of `exp(logs)`, which has a value for each point, and the effective share
    /// of the points when they are reweighted by it. A cloud with no more points than a simplex
    /// knows only their mean and variance, so it takes the logs to be normal.
    pub fn reweighted(&self, logs: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
        let mean = |f: &dyn Fn(f64) -> f64| -> f64 {
            logs.clone().zip(&self.weights).map(|(log, weight)| weight * f(log)).sum()
        };
        if self.points.len() <= self.points.first().map_or(0, Vec::len) + 1 {
            let centre = mean(&|log| log);
            let variance = mean(&|log| (log - centre).powi(2));
            return (centre + 0.5 * variance, (-variance).exp());
        }
        let top = logs.clone().fold(f64::MIN, f64::max);
        let first = mean(&|log| (log - top).exp());
        (top + first.ln(), first * first / mean(&|log| (2.0 * (log - top)).exp()))
    }

    /// The fewest points that have this cloud's mean and covariance, if that is not singular.
    pub(crate) fn simplex(&self) -> Option<Self> {
        let (mean, root) = (self.mean(), Cholesky::new(self.covariance().as_ref())?.lower);
        let d = mean.len();
        // The columns of Helmert's matrix are orthonormal, and orthogonal to a constant.
        let helmert = |k: usize, j: usize| {
            let entry = if k <= j { 1.0 } else { -((j + 1) as f64) * f64::from(k == j + 1) };
            entry * ((d + 1) as f64 / ((j + 1) * (j + 2)) as f64).sqrt()
        };
        let corner = |k: usize| {
            let step = |i: usize| (0..d).map(|j| root[(i, j)] * helmert(k, j)).sum::<f64>();
            (0..d).map(|i| mean[i] + step(i)).collect()
        };
        Some(Self::even((0..=d).map(corner).collect()))
    }

    /// The position of the point with the most weight.
    pub(crate) fn heaviest(&self) -> usize {
        let places = 0..self.weights.len();
        places.max_by(|&a, &b| self.weights[a].total_cmp(&self.weights[b])).unwrap_or(0)
    }

    /// The point that is nearest to `other`, in units of each coordinate's sd.
    pub(crate) fn nearest(&self, other: &[f64]) -> &[f64] {
        let sd = self.sd();
        let distance = |point: &[f64]| -> f64 {
            let gaps = point.iter().zip(other).zip(&sd).filter(|(_, sd)| **sd > 0.0);
            gaps.map(|((a, b), sd)| ((a - b) / sd).powi(2)).sum()
        };
        let nearest = self.points.iter().min_by(|a, b| distance(a).total_cmp(&distance(b)));
        nearest.expect("a cloud has a point")
    }

    /// The summaries of the hyperparameters, each transformed point by point.
    pub(crate) fn reported(&self, model: &Model) -> Result<Vec<Summary>> {
        let values =
            self.points.iter().map(|theta| model.report(theta)).collect::<Result<Vec<_>>>()?;
        let summary = |j| {
            Summary::weighted(
                values.iter().zip(&self.weights).map(|(values, w): (&Vec<f64>, _)| (values[j], *w)),
            )
        };
        Ok((0..values[0].len()).map(summary).collect())
    }

    fn select(&self, kept: impl Iterator<Item = (usize, f64)>) -> Self {
        let (points, weights) = kept.map(|(k, weight)| (self.points[k].clone(), weight)).unzip();
        Self::new(points, weights)
    }

    /// Without the lightest points, which together hold at most `share`.
    pub(crate) fn pruned(&self, share: f64) -> Self {
        let mut order: Vec<usize> = (0..self.weights.len()).collect();
        order.sort_by(|&a, &b| self.weights[a].total_cmp(&self.weights[b]));
        let mut dropped = 0.0;
        order.retain(|&k| {
            dropped += self.weights[k];
            dropped > share
        });
        self.select(order.into_iter().map(|k| (k, self.weights[k])))
    }

    /// The positions of a systematic sample.
    pub(crate) fn resample(&self, rng: &mut Stream, count: usize) -> Vec<usize> {
        systematic(self.weights.iter().copied().enumerate(), count, rng.random())
    }

    /// The points reweighted as little as will give each coordinate the mean and variance that it
    /// has in `other`. They stay as they are if no weights will.
    pub(crate) fn matched_to(self, other: &Self) -> Self {
        let (mean, sd) = (other.mean(), other.sd());
        let moments = |point: &[f64]| {
            let z = (0..mean.len()).filter(|&j| sd[j] > 0.0).map(|j| (point[j] - mean[j]) / sd[j]);
            z.flat_map(|z| [z, z * z - 1.0]).collect()
        };
        let mut features = self.map(moments);
        // The tilt is bounded, so that it cannot hang the weight on one far point.
        let levers: Vec<Vec<f64>> = features
            .points
            .iter()
            .map(|f| f.iter().map(|f| f.clamp(-9.0, 9.0)).collect())
            .collect();
        for _ in 0..20 {
            let miss = features.mean();
            if reach(&miss) < 1e-12 {
                return Self { points: self.points, weights: features.weights };
            }
            let mut slope = Mat::<f64>::zeros(miss.len(), miss.len());
            for ((f, lever), weight) in features.points.iter().zip(&levers).zip(&features.weights) {
                for (j, lever) in lever.iter().enumerate() {
                    slope
                        .col_as_slice_mut(j)
                        .iter_mut()
                        .zip(f.iter().zip(&miss))
                        .for_each(|(s, (f, m))| *s += weight * lever * (f - m));
                }
            }
            let Some(normal) = Cholesky::new((slope.transpose() * &slope).as_ref()) else { break };
            let step = normal.solve(&crate::dense::transposed_product(slope.as_ref(), &miss));
            let damping = 1.0 / reach(&step).max(1.0);
            let weights = levers
                .iter()
                .zip(&features.weights)
                .map(|(lever, w)| w * (-damping * dot(lever, &step)).exp())
                .collect();
            features = Self::new(features.points, weights);
        }
        self
    }

    /// At most `count` of the points, spread evenly with a lean to the tails, and weighted to keep
    /// the means and variances.
    pub(crate) fn thinned(&self, count: usize) -> Self {
        if self.points.len() <= count {
            return self.clone();
        }
        let (mean, sd) = (self.mean(), self.sd());
        let standard = self.map(|point| {
            difference(point, &mean).iter().zip(&sd).map(|(x, sd)| x / sd.max(1e-300)).collect()
        });
        let lean: Vec<f64> = standard
            .points
            .iter()
            .map(|z| 1.0 + dot(z, z).min(25.0 * z.len() as f64) / z.len().max(1) as f64)
            .collect();
        let mass: Vec<f64> =
            self.weights.iter().zip(&lean).map(|(weight, lean)| weight * lean).collect();
        let mut order: Vec<usize> = (0..mass.len()).filter(|&k| mass[k] > 0.0).collect();
        let mut picks = Vec::new();
        stratify(&standard.points, &mass, &mut order, count, &mut picks);
        self.select(picks.into_iter().map(|(k, mass)| (k, mass / lean[k]))).matched_to(self)
    }
}

/// The items at `count` even steps through their cumulative weight, the first at `phase` of a step.
fn systematic(
    items: impl Iterator<Item = (usize, f64)> + Clone,
    count: usize,
    phase: f64,
) -> Vec<usize> {
    let total: f64 = items.clone().map(|item| item.1).sum();
    let (mut picks, mut reached, mut last) = (Vec::with_capacity(count), 0.0, 0);
    for (k, weight) in items.filter(|item| item.1 > 0.0) {
        (reached, last) = (reached + weight * count as f64 / total, k);
        while picks.len() < count && picks.len() as f64 + phase < reached {
            picks.push(k);
        }
    }
    picks.resize(count, last);
    picks
}

/// Splits the points into `count` boxes of equal mass, always across the widest axis, and picks
/// from each a point with its box's mass. In few dimensions that is the point nearest the box's
/// centre; in many, where a box is as wide as the cloud along most axes, it is a typical point.
fn stratify(
    points: &[Vec<f64>],
    mass: &[f64],
    order: &mut [usize],
    count: usize,
    picks: &mut Vec<(usize, f64)>,
) {
    let (d, total) = (points[0].len(), order.iter().map(|&k| mass[k]).sum::<f64>());
    let mut centre = vec![0.0; d];
    order.iter().for_each(|&k| axpy(mass[k] / total, &points[k], &mut centre));
    let spread =
        |j: usize| order.iter().map(|&k| mass[k] * (points[k][j] - centre[j]).powi(2)).sum::<f64>();
    let widest = (0..d).map(|j| (j, spread(j))).max_by(|a, b| a.1.total_cmp(&b.1));
    let Some((j, _)) = widest.filter(|_| count > 1 && order.len() > 1) else {
        let distance =
            |k: usize| points[k].iter().zip(&centre).map(|(x, c)| (x - c).powi(2)).sum::<f64>();
        let nearest = order
            .iter()
            .copied()
            .min_by(|&a, &b| distance(a).total_cmp(&distance(b)))
            .filter(|_| d <= 3);
        order.sort_unstable();
        let phase = (0.618_033_988_75 * (picks.len() + 1) as f64).fract();
        return picks.push((
            nearest.unwrap_or_else(|| systematic(order.iter().map(|&k| (k, mass[k])), 1, phase)[0]),
            total,
        ));
    };
    order.sort_unstable_by(|&a, &b| points[a][j].total_cmp(&points[b][j]).then(a.cmp(&b)));
    let mut below = total * (count / 2) as f64 / count as f64;
    let split = order.iter().position(|&k| {
        below -= mass[k];
        below < 0.0
    });
    let (left, right) = order.split_at_mut(split.unwrap_or(0).clamp(1, order.len() - 1));
    stratify(points, mass, left, count / 2, picks);
    stratify(points, mass, right, count - count / 2, picks);
}
