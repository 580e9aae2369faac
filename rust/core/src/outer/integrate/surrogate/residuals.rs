//! What solves at some of a surrogate's draws say about its error, and the weights that remove it.
//!
//! A draw from `exp(heat s)` stands for the surrogate with a weight `exp((1 - heat) s)`, and for
//! the posterior with that times `w = p / exp(s)`. The surrogate is a control variate: all draws
//! give its own moments, and the solved ones need only give their change, whose Monte Carlo error
//! is in proportion to the spread of `w`.

use super::chains::Draw;
use crate::dense::Cholesky;
use crate::special::log_sum_exp;
use faer::Mat;

/// The scores at which the fitted `w` can change its slope along each axis.
const KNOTS: [f64; 5] = [-2.4, -1.2, 0.0, 1.2, 2.4];
/// A draw beyond this score moves a reported quantile no more than one at it.
const FARTHEST: f64 = 2.6;

pub(super) struct Residuals<'a> {
    solved: &'a [Draw],
    heat: f64,
    /// The weights under the surrogate, with a sum of one.
    shares: Vec<f64>,
    /// `w`, over its mean.
    ratios: Vec<f64>,
    /// The log of that mean.
    pub log_mean: f64,
}

impl<'a> Residuals<'a> {
    /// From the true log densities at the first draws.
    pub fn new(draws: &'a [Draw], values: &[f64], heat: f64) -> Self {
        let solved = &draws[..values.len()];
        let untempered: Vec<f64> = solved.iter().map(|draw| (1.0 - heat) * draw.value).collect();
        let true_logs: Vec<f64> =
            solved.iter().zip(values).map(|(draw, value)| value - heat * draw.value).collect();
        let total = log_sum_exp(&untempered);
        let log_mean = log_sum_exp(&true_logs) - total;
        Self {
            shares: untempered.iter().map(|log| (log - total).exp()).collect(),
            ratios: solved
                .iter()
                .zip(values)
                .map(|(draw, value)| (value - draw.value - log_mean).exp())
                .collect(),
            solved,
            heat,
            log_mean,
        }
    }

    /// A draw's normal score under the surrogate itself.
    fn score(&self, draw: &Draw, j: usize) -> f64 {
        (draw.scores[j] / self.heat.sqrt()).clamp(-FARTHEST, FARTHEST)
    }

    /// The Monte Carlo error of the change in the mean of a function.
    fn error_of(&self, f: impl Fn(&Draw) -> f64) -> f64 {
        let terms = self.solved.iter().zip(self.shares.iter().zip(&self.ratios));
        let error = terms
            .map(|(draw, (share, w))| (share * (w - 1.0) * f(draw)).powi(2))
            .sum::<f64>()
            .sqrt();
        if error.is_nan() { f64::INFINITY } else { error }
    }

    /// The sd of `w`.
    pub fn spread(&self) -> f64 {
        self.error_of(|_| 1.0) * (self.solved.len() as f64).sqrt()
    }

    /// The largest Monte Carlo error, in sds, of the mean of a score or of its square.
    pub fn error(&self) -> f64 {
        let axis = |j: usize| {
            let square = self.error_of(|draw| (self.score(draw, j).powi(2) - 1.0) / 2_f64.sqrt());
            self.error_of(|draw| self.score(draw, j)).max(square)
        };
        (0..self.solved[0].u.len()).map(axis).fold(0.0, f64::max)
    }

    /// The hat functions on the knots that are not zero at a draw, by their places.
    fn hats(&self, draw: &Draw) -> impl Iterator<Item = (usize, f64)> {
        (0..draw.u.len()).flat_map(move |j| {
            let last = KNOTS.len() - 1;
            let place =
                ((self.score(draw, j) - KNOTS[0]) / (KNOTS[1] - KNOTS[0])).clamp(0.0, last as f64);
            let knot = (place as usize).min(last - 1);
            let (first, within) = (j * KNOTS.len() + knot, place - knot as f64);
            [(first, 1.0 - within), (first + 1, within)]
        })
    }

    /// The coefficients of the hats in `w - 1`. Each is taken to be as small as the spread of `w`
    /// shared among the axes, which gives a penalty of the dimension.
    fn regression(&self) -> Vec<f64> {
        let (d, count) = (self.solved[0].u.len(), self.solved.len() as f64);
        let size = d * KNOTS.len();
        let mut cross = Mat::from_fn(size, size, |i, j| if i == j { d as f64 } else { 0.0 });
        let mut moment = vec![0.0; size];
        for (draw, (share, w)) in self.solved.iter().zip(self.shares.iter().zip(&self.ratios)) {
            let hats: Vec<_> = self.hats(draw).collect();
            for (k, &(i, first)) in hats.iter().enumerate() {
                let (weighted, column) = (count * share * first, cross.col_as_slice_mut(i));
                moment[i] += weighted * (w - 1.0);
                hats[k..].iter().for_each(|&(j, second)| column[j] += weighted * second);
            }
        }
        Cholesky::new(cross.as_ref()).map_or(vec![0.0; size], |factor| factor.solve(&moment))
    }

    /// `w` at every draw: as solved, or else as fitted.
    pub fn ratios_at(&self, draws: &[Draw]) -> Vec<f64> {
        let coefficients = self.regression();
        let fitted = |draw: &Draw| {
            (1.0 + self.hats(draw).map(|(place, hat)| hat * coefficients[place]).sum::<f64>())
                .max(0.0)
        };
        self.ratios.iter().copied().chain(draws[self.ratios.len()..].iter().map(fitted)).collect()
    }
}
