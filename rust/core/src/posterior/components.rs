//! Marginals as mixtures over `theta` of slightly skewed Gaussians.

use super::summary::{LEVELS, Summary};
use crate::inner::laplace::Moments;
use crate::special::{normal_cdf, normal_quantile};
use crate::{Monitor, Result};
use rayon::prelude::*;

/// The skewness beyond which a quadratic in a normal variable turns back within its own bulk.
const MAX_SKEW: f64 = 1.2;
const CHUNK: usize = 2048;

/// The map from a predictor to a mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// The predictor itself.
    Identity,
    /// Its exponential.
    Log,
    /// Its logistic function.
    Logit,
    /// Its normal distribution function.
    Probit,
    /// `1 - exp(-exp(eta))`.
    Cloglog,
}

impl Link {
    /// The mean that a predictor gives.
    pub fn inverse(self, eta: f64) -> f64 {
        match self {
            Self::Identity => eta,
            Self::Log => eta.exp(),
            Self::Logit => 1.0 / (1.0 + (-eta).exp()),
            Self::Probit => normal_cdf(eta),
            Self::Cloglog => -(-eta.exp()).exp_m1(),
        }
    }

    /// The factor by which skewness changes the variance of the inverse link. It is half of the
    /// first-order term, since in a log-gamma the correction of the sd, which is not made, undoes
    /// the other half, and all of the term in the mean.
    fn widening(self, Part { mean, sd, a, .. }: &Part) -> f64 {
        let bend = match self {
            Self::Identity => return 1.0,
            Self::Log => 1.0,
            Self::Logit => 1.0 - 2.0 * self.inverse(*mean),
            Self::Probit => -mean,
            Self::Cloglog => -mean.min(30.0).exp_m1(),
        };
        (1.0 + 3.0 * a * sd * bend).clamp(0.75, 1.25)
    }

    /// The mean and variance of the inverse link of a Gaussian.
    fn moments(self, mean: f64, sd: f64) -> (f64, f64) {
        match self {
            Self::Identity => (mean, sd * sd),
            Self::Log => {
                let first = (mean + 0.5 * sd * sd).exp();
                (first, first * first * (sd * sd).exp_m1())
            }
            _ => {
                let step = (0.7 / sd).clamp(0.02, 1.1);
                let (half, centre) = (((4.4 + sd.min(3.0)) / step) as i32, self.inverse(mean));
                let mut sums = [0.0; 3];
                for z in (-half..=half).map(|k| f64::from(k) * step) {
                    let (weight, value) =
                        ((-0.5 * z * z).exp(), self.inverse(mean + sd * z) - centre);
                    sums = [
                        sums[0] + weight,
                        sums[1] + weight * value,
                        sums[2] + weight * value * value,
                    ];
                }
                (centre + sums[1] / sums[0], sums[2] / sums[0] - (sums[1] / sums[0]).powi(2))
            }
        }
    }
}

/// `mean + sd (b Z + a (Z² - 1))` for a standard normal `Z`, with `a` a sixth of the skewness.
#[derive(Clone, Copy)]
struct Part {
    weight: f64,
    mean: f64,
    sd: f64,
    a: f64,
    b: f64,
}

impl Part {
    fn new(weight: f64, mean: f64, sd: f64, skew: f64) -> Self {
        let a = skew.clamp(-MAX_SKEW, MAX_SKEW) / 6.0;
        Self { weight, mean, sd, a, b: (1.0 - 2.0 * a * a).sqrt() }
    }

    fn at(&self, z: f64) -> f64 {
        self.mean + self.sd * (self.b * z + self.a * (z * z - 1.0))
    }

    /// The probability below `x`, and the density there times the root of two pi.
    fn below(&self, x: f64) -> (f64, f64) {
        let y = (x - self.mean) / self.sd;
        let slope = (self.b * self.b + 4.0 * self.a * (self.a + y)).sqrt();
        if !(slope > 0.0 && slope.is_finite()) {
            return (f64::from(x >= self.mean), 0.0);
        }
        let z = 2.0 * (self.a + y) / (self.b + slope);
        (normal_cdf(z), (-0.5 * z * z).exp() / (slope * self.sd))
    }
}

impl Moments {
    /// Each row's value at the quantile where a standard normal is `score`.
    pub fn at(&self, score: f64) -> impl Iterator<Item = f64> {
        let rows = self.mean.iter().zip(&self.sd).zip(&self.skew);
        rows.map(move |((&mean, &sd), &skew)| Part::new(1.0, mean, sd, skew).at(score))
    }
}

/// The moments of some linear functions of the latent vector, at each of several `theta`.
#[derive(Clone, Debug)]
pub struct Components {
    /// The weight of each `theta`.
    pub weights: Vec<f64>,
    /// The moments at each.
    pub moments: Vec<Moments>,
}

impl Components {
    /// Applies `f` to every row's parts. `own` holds each node's weight in each row, or is empty.
    fn each<T: Send>(
        &self,
        own: &[Vec<f64>],
        monitor: &Monitor,
        f: impl Fn(&[Part]) -> T + Sync,
    ) -> Result<Vec<T>> {
        let rows = self.moments.first().map_or(0, |moments| moments.mean.len());
        let whole = self
            .moments
            .iter()
            .all(|m| [&m.mean, &m.sd, &m.skew].iter().all(|values| values.len() == rows));
        crate::error::require!(
            whole
                && self.weights.len() == self.moments.len()
                && [0, self.moments.len()].contains(&own.len())
                && own.iter().all(|weights| weights.len() == rows),
            "components must agree in size"
        );
        let size = (CHUNK * 4 / self.weights.len().max(1)).max(16);
        let chunk = |first: usize| {
            monitor.check()?;
            let mut parts = Vec::new();
            let row = |i: usize| {
                parts.clear();
                parts.extend(self.moments.iter().enumerate().map(|(k, m)| {
                    Part::new(
                        own.get(k).map_or(self.weights[k], |own| own[i]),
                        m.mean[i],
                        m.sd[i],
                        m.skew[i],
                    )
                }));
                f(&parts)
            };
            Ok((first..rows.min(first + size)).map(row).collect::<Vec<T>>())
        };
        let chunks: Vec<Vec<T>> =
            (0..rows).into_par_iter().step_by(size).map(chunk).collect::<Result<_>>()?;
        Ok(chunks.into_iter().flatten().collect())
    }

    /// Each row's marginal, after inverting a link.
    ///
    /// # Errors
    ///
    /// If the sizes disagree or the monitor is cancelled.
    pub fn summarise(&self, link: Link, monitor: &Monitor) -> Result<Vec<Summary>> {
        self.summarise_at(link, LEVELS, &[], monitor)
    }

    /// The same with the quantiles at other probabilities. Unless it is empty, `own_weights` holds
    /// for each node its weight in each row.
    ///
    /// # Errors
    ///
    /// If the sizes disagree or the monitor is cancelled.
    pub fn summarise_at(
        &self,
        link: Link,
        levels: [f64; 3],
        own_weights: &[Vec<f64>],
        monitor: &Monitor,
    ) -> Result<Vec<Summary>> {
        let scores = levels.map(normal_quantile);
        self.each(own_weights, monitor, |parts| {
            let (origin, mut first, mut second) =
                (link.inverse(parts[0].mean).min(f64::MAX), 0.0, 0.0);
            for part in parts.iter().filter(|part| part.weight > 0.0) {
                let (mean, variance) = link.moments(part.mean, part.sd);
                first += part.weight * (mean - origin);
                second += part.weight * (variance * link.widening(part) + (mean - origin).powi(2));
            }
            let quantiles = quantiles(parts, levels, scores).map(|eta| link.inverse(eta));
            let sd = if second.is_finite() {
                (second - first * first).max(0.0).sqrt()
            } else {
                f64::INFINITY
            };
            Summary { mean: origin + first, sd, quantiles }
        })
    }

    /// Each row's probability of being above a threshold.
    ///
    /// # Errors
    ///
    /// If the sizes disagree or the monitor is cancelled.
    pub fn exceedance(&self, threshold: f64, monitor: &Monitor) -> Result<Vec<f64>> {
        self.each(&[], monitor, |parts| {
            parts
                .iter()
                .map(|part| part.weight * (1.0 - part.below(threshold).0))
                .sum::<f64>()
                .min(1.0)
        })
    }
}

/// The mixture's quantiles at the levels whose normal scores are given.
fn quantiles(parts: &[Part], levels: [f64; 3], scores: [f64; 3]) -> [f64; 3] {
    let mean: f64 = parts.iter().map(|part| part.weight * part.mean).sum();
    let (mut between, mut second, mut third, mut fourth) = (0.0, 0.0, 0.0, 0.0);
    for Part { weight, mean: own, sd, a, .. } in parts {
        let (gap, v) = (own - mean, sd * sd);
        between += weight * gap * gap;
        second += weight * (gap * gap + v);
        third += weight * (gap * (gap * gap + 3.0 * v) + 6.0 * a * v * sd);
        fourth +=
            weight * (gap * gap * (gap * gap + 6.0 * v) + 3.0 * v * v + 24.0 * gap * a * v * sd);
    }
    if second == 0.0 {
        return [mean; 3];
    }
    let (sd, kurtosis) = (second.sqrt(), fourth / (second * second) - 3.0);
    let whole = Part::new(1.0, mean, sd, third / (second * sd));
    let guess = |z: f64| whole.at(z) + sd * kurtosis.clamp(-1.0, 1.0) * z * (z * z - 3.0) / 24.0;
    // Parts that are nearly alike need no more than their first four cumulants.
    if kurtosis.abs() < 0.1 && between < 0.2 * second {
        return scores.map(guess);
    }
    std::array::from_fn(|k| {
        let (mut x, mut low, mut high) = (guess(scores[k]), mean - 7.0 * sd, mean + 7.0 * sd);
        for _ in 0..60 {
            let sum = |(p, d): (f64, f64), part: &Part| {
                let (below, density) = part.below(x);
                (p + part.weight * below, d + part.weight * density)
            };
            let (below, density) = parts.iter().fold((0.0, 0.0), sum);
            *(if below < levels[k] { &mut low } else { &mut high }) = x;
            // Newton's method on the normal score of the probability, which is nearly linear.
            let z = normal_quantile(below);
            let step = (scores[k] - z) * (-0.5 * z * z).exp() / density;
            let inside = (low..=high).contains(&(x + step));
            x = if inside { x + step } else { 0.5 * (low + high) };
            if (inside && (scores[k] - z).abs() < 0.02) || high - low < 1e-9 * sd {
                break;
            }
        }
        x
    })
}
