//! Independent proposals of `theta`, refitted to the draws of a warm-up.

use crate::dense::{axpy, difference};
use crate::outer::integrate::frame::Frame;
use crate::outer::proposal::{Blend, Proposal, SkewNormal, StudentT};
use crate::outer::whitening::Whitening;
use crate::posterior::Cloud;
use crate::random::Stream;
use crate::special::log_sum_exp;
use faer::Scale;

/// The share of a wide t, whose tails bound the ratio of the posterior to the proposal.
const DEFENCE: f64 = 0.06;
/// The least share of the lower tails together, and of the upper.
const TAILS: f64 = 0.06;
/// The most draws that the shares are fitted to.
const FITTED: usize = 1000;

/// A mixture of the frames around the Laplace marginal's modes, a skew-normal and two t's with the
/// moments of the draws, and a t for each of their tails, which lets it follow a curved ridge.
pub(super) struct Jumps<'f> {
    frames: &'f [Frame],
    /// The mean and covariance of the draws, or at first the Gaussian at the main mode.
    pub whitening: Whitening,
    skewed: SkewNormal,
    /// The wide one first.
    tailed: Vec<StudentT>,
    shares: Vec<f64>,
    /// A multiple of the distance of every proposal from the centre.
    pub scale: f64,
}

impl Whitening {
    /// The same with every sd multiplied.
    pub(super) fn widened(&self, factor: f64) -> Self {
        Self {
            centre: self.centre.clone(),
            root: &self.root * Scale(factor),
            inverse: &self.inverse * Scale(1.0 / factor),
            log_det: self.log_det + self.centre.len() as f64 * factor.ln(),
        }
    }
}

impl<'f> Jumps<'f> {
    pub fn new(frames: &'f [Frame]) -> Self {
        let masses = Blend::of_frames(frames).0.into_iter().map(|part| 0.8 * part.0);
        let whitening = frames[0].whitening.clone();
        let skews = vec![0.0; whitening.centre.len()];
        Self::around(frames, whitening, &skews, masses.chain([0.0, 0.1, 0.1]).collect())
    }

    fn around(frames: &'f [Frame], whitening: Whitening, skews: &[f64], shares: Vec<f64>) -> Self {
        let t = |df, width| StudentT { whitening: whitening.widened(width), df };
        let (skewed, tailed) =
            (SkewNormal::new(whitening.clone(), skews), vec![t(3, 1.4), t(8, 0.95)]);
        Self { frames, whitening, skewed, tailed, shares, scale: 1.0 }
    }

    fn parts(&self) -> impl Iterator<Item = &dyn Proposal> {
        let frames = self.frames.iter().map(|frame| frame as &dyn Proposal);
        frames.chain([&self.skewed as _]).chain(self.tailed.iter().map(|t| t as _))
    }

    fn blend(&self) -> Blend<'_> {
        Blend(self.shares.iter().copied().zip(self.parts()).filter(|part| part.0 > 0.0).collect())
    }

    /// The mixture that suits the draws. Few draws leave its covariance near the present one.
    pub fn refitted(&self, points: Vec<Vec<f64>>) -> Self {
        let (n, d) = (points.len() as f64, self.whitening.centre.len());
        let (cloud, trust) = (Cloud::even(points), n / (n + 10.0 + 4.0 * d as f64));
        let known = &self.whitening.root * self.whitening.root.transpose();
        let covariance = cloud.covariance() * Scale(trust) + known * Scale(1.0 - trust);
        let whitening =
            Whitening::new(cloud.mean(), &covariance).unwrap_or_else(|| self.whitening.clone());
        let white = cloud.map(|point| whitening.inward(point));
        let skews: Vec<f64> = (0..d).map(|j| trust * white.expect(|z| z[j].powi(3))).collect();
        let mut next = Self::around(self.frames, whitening, &skews, Vec::new());
        for (j, sign) in (0..d).flat_map(|j| [(j, -1.0), (j, 1.0)]) {
            let beyond = cloud.points.iter().zip(&white.points).filter(|(_, z)| sign * z[j] > 1.0);
            let mut tail: Vec<_> = beyond.map(|(point, _)| point.clone()).collect();
            tail.dedup();
            if tail.len() > 10 + 4 * d * d {
                let fitted = Cloud::even(tail).whitening();
                next.tailed.extend(fitted.map(|whitening| StudentT { whitening, df: 3 }));
            }
        }
        let count = next.parts().count();
        next.shares = vec![1.0; count];

        // The shares of greatest likelihood, by EM.
        let relative = |point: &Vec<f64>| {
            let logs: Vec<f64> = next.parts().map(|part| part.log_density(point)).collect();
            let total = log_sum_exp(&logs);
            logs.iter().map(|log| (log - total).exp()).collect::<Vec<_>>()
        };
        let stride = cloud.points.len().div_ceil(FITTED);
        let densities: Vec<_> = cloud.points.iter().step_by(stride).map(relative).collect();
        for _ in 0..20 {
            let mut pull = vec![0.0; count];
            for row in &densities {
                let mixed = crate::dense::dot(row, &next.shares);
                axpy(1.0 / (mixed * densities.len() as f64), row, &mut pull);
            }
            next.shares.iter_mut().zip(pull).for_each(|(share, pull)| *share *= pull);
        }
        // A mode that the warm-up has missed must still be proposed.
        let floor = if self.frames.len() > 1 { 0.05 } else { 0.01 };
        next.shares[..self.frames.len()].iter_mut().for_each(|share| *share = share.max(floor));
        let (wide, tails) = next.shares[self.frames.len() + 1..].split_at_mut(2);
        wide[0] = wide[0].max(DEFENCE);
        // It is far out that a chain sticks, and there the draws are too few to ask for more.
        tails.iter_mut().for_each(|share| *share = share.max(TAILS / d as f64));
        Self { scale: self.scale, ..next }
    }

    fn stretched(&self, point: &[f64], scale: f64) -> Vec<f64> {
        let mut moved = self.whitening.centre.clone();
        axpy(scale, &difference(point, &self.whitening.centre), &mut moved);
        moved
    }

    pub fn draw(&self, rng: &mut Stream) -> Vec<f64> {
        self.stretched(&self.blend().draw(rng, 1)[0], self.scale)
    }

    pub fn log_density(&self, point: &[f64]) -> f64 {
        self.blend().log_density(&self.stretched(point, 1.0 / self.scale))
            - point.len() as f64 * self.scale.ln()
    }
}
