//! Distributions over `u` that can be drawn from and evaluated.

use super::integrate::frame::Frame;
use super::whitening::Whitening;
use crate::dense::dot;
use crate::posterior::Cloud;
use crate::random::{Stream, hypercube, scores};
use crate::special::{log_sum_exp, normal_cdf};
use rand::RngExt;
use std::f64::consts::{FRAC_2_PI, PI, TAU};

pub(crate) trait Proposal: Sync {
    /// Stratified draws, which are exchangeable but not independent. One at a time, they are.
    fn draw(&self, rng: &mut Stream, count: usize) -> Vec<Vec<f64>>;

    /// The normalised log density.
    fn log_density(&self, u: &[f64]) -> f64;
}

impl Proposal for Frame {
    fn draw(&self, rng: &mut Stream, count: usize) -> Vec<Vec<f64>> {
        hypercube(rng, count, self.profiles.len()).iter().map(|p| self.point(p)).collect()
    }

    fn log_density(&self, u: &[f64]) -> f64 {
        Frame::log_density(self, u)
    }
}

/// Independent skew-normals along whitened axes, each with mean zero and variance one.
pub(crate) struct SkewNormal {
    whitening: Whitening,
    deltas: Vec<f64>,
}

impl SkewNormal {
    pub fn new(whitening: Whitening, skews: &[f64]) -> Self {
        let delta = |skew: &f64| {
            let r = (2.0 * skew.abs().min(0.95) / (4.0 - PI)).powf(2.0 / 3.0);
            (r / (1.0 + r) / FRAC_2_PI).sqrt().copysign(*skew)
        };
        Self { deltas: skews.iter().map(delta).collect(), whitening }
    }

    pub fn gaussian(whitening: Whitening) -> Self {
        Self { deltas: vec![0.0; whitening.centre.len()], whitening }
    }

    /// The mean and sd of the variable with location zero and scale one.
    fn moments(delta: f64) -> (f64, f64) {
        (delta * FRAC_2_PI.sqrt(), (1.0 - FRAC_2_PI * delta * delta).sqrt())
    }
}

impl Proposal for SkewNormal {
    fn draw(&self, rng: &mut Stream, count: usize) -> Vec<Vec<f64>> {
        let point = |p: &Vec<f64>| {
            let scores = scores(p);
            let z = self.deltas.iter().zip(scores.chunks(2)).map(|(delta, pair)| {
                let (mean, sd) = Self::moments(*delta);
                (delta * pair[0].abs() + (1.0 - delta * delta).sqrt() * pair[1] - mean) / sd
            });
            self.whitening.outward(&z.collect::<Vec<_>>())
        };
        hypercube(rng, count, 2 * self.deltas.len()).iter().map(point).collect()
    }

    fn log_density(&self, u: &[f64]) -> f64 {
        let term = |(delta, z): (&f64, f64)| {
            let (mean, sd) = Self::moments(*delta);
            let x = mean + sd * z;
            (2.0 * sd * normal_cdf(x * delta / (1.0 - delta * delta).sqrt())).ln()
                - 0.5 * (x * x + TAU.ln())
        };
        self.deltas.iter().zip(self.whitening.inward(u)).map(term).sum::<f64>()
            - self.whitening.log_det
    }
}

/// A multivariate t, whose scale matrix is the whitening's covariance.
pub(crate) struct StudentT {
    pub whitening: Whitening,
    pub df: usize,
}

impl Proposal for StudentT {
    fn draw(&self, rng: &mut Stream, count: usize) -> Vec<Vec<f64>> {
        let d = self.whitening.centre.len();
        let point = |p: &Vec<f64>| {
            let mut z = scores(p);
            let spread = (self.df as f64 / dot(&z[d..], &z[d..])).sqrt();
            z.iter_mut().for_each(|z| *z *= spread);
            self.whitening.outward(&z[..d])
        };
        hypercube(rng, count, d + self.df).iter().map(point).collect()
    }

    fn log_density(&self, u: &[f64]) -> f64 {
        let (z, d, df) = (self.whitening.inward(u), u.len() as f64, self.df as f64);
        let constant =
            libm::lgamma(0.5 * (df + d)) - libm::lgamma(0.5 * df) - 0.5 * d * (df * PI).ln();
        constant - 0.5 * (df + d) * (dot(&z, &z) / df).ln_1p() - self.whitening.log_det
    }
}

/// A mixture, as pairs of a relative weight and a part.
pub(crate) struct Blend<'a>(pub Vec<(f64, &'a dyn Proposal)>);

impl<'a> Blend<'a> {
    /// The frames' profiles, each by its mass, though none is left without draws.
    pub fn of_frames(frames: &'a [Frame]) -> Self {
        let total = log_sum_exp(&frames.iter().map(Frame::log_mass).collect::<Vec<_>>());
        Self(
            frames
                .iter()
                .map(|frame| ((frame.log_mass() - total).exp().max(0.05), frame as &dyn Proposal))
                .collect(),
        )
    }

    /// The place of a part, drawn by its weight.
    pub fn pick(&self, rng: &mut Stream) -> usize {
        let mut left = rng.random::<f64>() * self.total();
        let reached = |part: &(f64, _)| {
            left -= part.0;
            left < 0.0
        };
        self.0.iter().position(reached).unwrap_or(0)
    }

    fn total(&self) -> f64 {
        self.0.iter().map(|part| part.0).sum()
    }
}

impl Proposal for Blend<'_> {
    fn draw(&self, rng: &mut Stream, count: usize) -> Vec<Vec<f64>> {
        let (mut points, mut reached) = (Vec::new(), rng.random::<f64>());
        for (k, (weight, part)) in self.0.iter().enumerate() {
            reached += count as f64 * weight / self.total();
            let end = if k + 1 == self.0.len() { count } else { (reached as usize).min(count) };
            points.extend(part.draw(rng, end - points.len()));
        }
        points
    }

    fn log_density(&self, u: &[f64]) -> f64 {
        let terms: Vec<f64> =
            self.0.iter().map(|(weight, part)| weight.ln() + part.log_density(u)).collect();
        log_sum_exp(&terms) - self.total().ln()
    }
}

impl Cloud {
    /// The whitening with the cloud's mean and covariance.
    pub(crate) fn whitening(&self) -> Option<Whitening> {
        Whitening::new(self.mean(), &self.covariance())
    }
}
