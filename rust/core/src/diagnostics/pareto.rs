//! The generalised Pareto distribution, fitted as in Zhang and Stephens (2009).

use crate::special::log_sum_exp;

/// A generalised Pareto distribution that starts at zero.
pub struct Pareto {
    pub shape: f64,
    pub scale: f64,
}

impl Pareto {
    /// Fits ascending excesses. The shape is NaN if their first quartile is zero.
    ///
    /// With `b = shape / scale`, the likeliest shape is the mean of `log(1 + b x)`. The estimate
    /// of `b` is its mean over quantiles of a prior, weighted by that profile likelihood.
    pub fn fit(excess: &[f64]) -> Self {
        let n = excess.len() as f64;
        let (quartile, top) = (excess[first_quartile(excess.len())], excess[excess.len() - 1]);
        let size = 30 + excess.len().isqrt();
        let nodes: Vec<f64> = (0..size)
            .map(|j| ((size as f64 / (j as f64 + 0.5)).sqrt() - 1.0) / (3.0 * quartile) - 1.0 / top)
            .collect();
        let profile = |b: f64| {
            // At b = 0 the distribution is exponential, and its scale is the mean.
            let shape = sum_log_1p(b, excess) / n;
            let scale = if b == 0.0 { excess.iter().sum::<f64>() / n } else { shape / b };
            Self { shape, scale }
        };
        let scores: Vec<f64> = nodes
            .iter()
            .map(|&b| profile(b))
            .map(|fit| -n * (fit.scale.ln() + fit.shape))
            .collect();
        let total = log_sum_exp(&scores);
        let fit = profile(nodes.iter().zip(&scores).map(|(b, s)| b * (s - total).exp()).sum());
        // A prior worth ten draws pulls the shape towards a half (Vehtari et al. 2024).
        Self { shape: (n * fit.shape + 5.0) / (n + 10.0), ..fit }
    }

    /// The value that is exceeded with the given probability.
    pub fn upper_quantile(&self, probability: f64) -> f64 {
        let depth = -probability.ln();
        self.scale
            * if self.shape == 0.0 { depth } else { (self.shape * depth).exp_m1() / self.shape }
    }
}

/// The place of the first quartile among `n` ascending values.
pub fn first_quartile(n: usize) -> usize {
    (n + 2) / 4 - 1
}

/// `Σ log(1 + b x)` over ascending `x ≥ 0`, with one logarithm for each run of 128 factors.
fn sum_log_1p(b: f64, x: &[f64]) -> f64 {
    let of_run = |run: &[f64]| {
        let (groups, rest) = run.as_chunks::<8>();
        let mut lanes = [1.0; 8];
        for group in groups {
            lanes.iter_mut().zip(group).for_each(|(lane, x)| *lane *= 1.0 + b * x);
        }
        let product: f64 = rest.iter().map(|x| 1.0 + b * x).chain(lanes).product();
        // The factors lie on one side of 1, so the product shows any overflow or loss of digits.
        if product.is_normal() && (product - 1.0).abs() > 1e-3 {
            product.ln()
        } else {
            run.iter().map(|x| (b * x).ln_1p()).sum()
        }
    };
    x.chunks(128).map(of_run).sum()
}
