//! One axis of `u` as a function of its normal score, and the functions of it that a surrogate adds.
//!
//! Normal scores pull in the long tail of a log sd, and straighten a ridge along which two
//! variances trade off, so that the posterior of the scores is near a Gaussian.

use crate::special::normal_cdf;

/// The scores of the quantiles that a margin follows. Beyond them it goes on in a straight line.
const QUANTILES: [f64; 9] = [-2.55, -1.8, -1.1, -0.5, 0.0, 0.5, 1.1, 1.8, 2.55];
/// The largest score. A surrogate has no mass beyond it.
pub(super) const REACH: f64 = 4.2;
/// The scores at which functions are tabulated are this far apart.
pub(super) const SPACING: f64 = 0.05;
/// Their number.
pub(super) const NODES: usize = 169;
/// The scores at which the slope of an axis's own term can change.
const HINGES: [f64; 7] = [-2.7, -1.8, -0.9, 0.0, 0.9, 1.8, 2.7];

/// The interval of the tables that holds a score, and the place within it.
pub(super) fn interval(score: f64) -> (usize, f64) {
    let place = (score.clamp(-REACH, REACH) + REACH) / SPACING;
    let node = (place as usize).min(NODES - 2);
    (node, place - node as f64)
}

fn node_score(node: usize) -> f64 {
    node as f64 * SPACING - REACH
}

pub(super) struct Margin {
    /// `u` at each node.
    pub values: Vec<f64>,
    /// `du / dscore` at each node.
    pub slopes: Vec<f64>,
}

impl Margin {
    /// `None` if the draws have no spread.
    pub fn new(mut draws: Vec<f64>) -> Option<Self> {
        draws.sort_unstable_by(f64::total_cmp);
        let quantiles =
            QUANTILES.map(|score| draws[(normal_cdf(score) * draws.len() as f64) as usize]);
        let least = 0.02 * (quantiles[6] - quantiles[2]);
        let secant = |k: usize| {
            let (low, high) = (QUANTILES[k], QUANTILES[k + 1]);
            (0.5 * (low + high), ((quantiles[k + 1] - quantiles[k]) / (high - low)).max(least))
        };
        let secants: Vec<(f64, f64)> = (0..QUANTILES.len() - 1).map(secant).collect();
        let slope = |node: usize| {
            let k =
                secants[1..secants.len() - 1].partition_point(|secant| secant.0 < node_score(node));
            let ((low, below), (high, above)) = (secants[k], secants[k + 1]);
            below + (above - below) * ((node_score(node) - low) / (high - low)).clamp(0.0, 1.0)
        };
        let (slopes, mut values): (Vec<f64>, _) =
            ((0..NODES).map(slope).collect(), vec![0.0; NODES]);
        for node in 1..NODES {
            values[node] = values[node - 1] + 0.5 * SPACING * (slopes[node - 1] + slopes[node]);
        }
        // The outermost quantiles are missed by equal amounts.
        let mut margin = Self { values, slopes };
        let miss = |k: usize| 0.5 * (quantiles[k] - margin.value(QUANTILES[k]));
        let offset = miss(0) + miss(QUANTILES.len() - 1);
        margin.values.iter_mut().for_each(|value| *value += offset);
        (least > 0.0 && offset.is_finite()).then_some(margin)
    }

    pub fn value(&self, score: f64) -> f64 {
        let (node, within) = interval(score);
        self.values[node] + within * (self.values[node + 1] - self.values[node])
    }

    /// The inverse of [`value`](Self::value), which goes on beyond the reach.
    pub fn score(&self, value: f64) -> f64 {
        let node = self.values[1..NODES - 1].partition_point(|known| *known < value);
        let within = (value - self.values[node]) / (self.values[node + 1] - self.values[node]);
        node_score(node) + SPACING * within
    }

    /// The distance in `u` that a unit of score covers around a score.
    pub fn width(&self, score: f64) -> f64 {
        (self.value(score + 0.7) - self.value(score - 0.7)) / 1.4
    }
}

/// A function's value and its derivative in `u`.
pub(super) type Term = [f64; 2];

/// The functions of one axis from which a surrogate is built.
///
/// The likelihood reads a variance `v` through shrinkage factors `v / (v + c)`, which are sigmoids
/// of a log sd. So axes interact through sigmoids, which also keeps every interaction bounded.
pub(super) struct Basis {
    /// The centre and the width of the linear term, of each hinge, and of each sigmoid.
    line: (f64, f64),
    hinges: [(f64, f64); HINGES.len()],
    sigmoids: Vec<(f64, f64)>,
}

impl Basis {
    pub fn new(margin: &Margin, sigmoids: usize) -> Self {
        let at = |score: f64, widths: f64| (margin.value(score), widths * margin.width(score));
        let place = |k: usize| 2.0 * (2.0 * k as f64 + 1.0 - sigmoids as f64) / sigmoids as f64;
        Self {
            line: at(0.0, 1.0),
            hinges: HINGES.map(|score| at(score, 0.5)),
            sigmoids: (0..sigmoids).map(|k| at(place(k), 2.0)).collect(),
        }
    }

    /// The number of an axis's own terms.
    pub fn own_count(sigmoids: usize) -> usize {
        1 + HINGES.len() + sigmoids * (sigmoids + 1) / 2
    }

    /// The sigmoids, each zero at the median.
    pub fn shared(&self, u: f64) -> Vec<Term> {
        let sigmoid = |&(centre, width): &(f64, f64)| {
            let (t, middle) =
                (((u - centre) / width).tanh(), ((self.line.0 - centre) / width).tanh());
            [2.0 * (t - middle), 2.0 * (1.0 - t * t) / width]
        };
        self.sigmoids.iter().map(sigmoid).collect()
    }

    /// A line, smooth hinges, and the products of the sigmoids, which complete the square of a
    /// ridge. The factors set how freely each is used, since all share one penalty.
    pub fn own(&self, u: f64, shared: &[Term]) -> Vec<Term> {
        let hinge = |&(centre, width): &(f64, f64)| {
            let t = (u - centre) / width;
            [3.0 * (t.max(0.0) + (-t.abs()).exp().ln_1p()), 3.0 / (width * (1.0 + (-t).exp()))]
        };
        let products = (0..shared.len()).flat_map(|a| {
            shared[..=a]
                .iter()
                .map(move |g| [shared[a][0] * g[0], shared[a][1] * g[0] + shared[a][0] * g[1]])
        });
        let line = [10.0 * (u - self.line.0) / self.line.1, 10.0 / self.line.1];
        [line].into_iter().chain(self.hinges.iter().map(hinge)).chain(products).collect()
    }
}
