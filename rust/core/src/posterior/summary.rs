//! Means, sds and quantiles of weighted values.

/// The probabilities of a summary's quantiles.
pub const LEVELS: [f64; 3] = [0.025, 0.5, 0.975];

/// From this many equal weights on, quantiles are found by selection and ties are not merged.
const MANY: usize = 200;

/// A marginal posterior in five numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    /// The mean.
    pub mean: f64,
    /// The standard deviation.
    pub sd: f64,
    /// The quantiles at [`LEVELS`], unless others were asked for.
    pub quantiles: [f64; 3],
}

impl Summary {
    /// Summarises pairs of a value and a weight. A quantile is interpolated between the middles of
    /// the values' steps. All is NaN if no weight is positive or a value with weight is NaN.
    pub fn weighted(pairs: impl Iterator<Item = (f64, f64)>) -> Self {
        Self::weighted_at(pairs, LEVELS)
    }

    /// The same with the quantiles at other probabilities.
    pub fn weighted_at(pairs: impl Iterator<Item = (f64, f64)>, levels: [f64; 3]) -> Self {
        let mut pairs: Vec<(f64, f64)> = pairs.filter(|pair| pair.1 > 0.0).collect();
        if pairs.is_empty() || pairs.iter().any(|pair| pair.0.is_nan()) {
            return Self { mean: f64::NAN, sd: f64::NAN, quantiles: [f64::NAN; 3] };
        }
        let total: f64 = pairs.iter().map(|pair| pair.1).sum();
        let mean = pairs.iter().map(|(x, w)| x * w).sum::<f64>() / total;
        let sd = (pairs.iter().map(|(x, w)| (x - mean).powi(2) * w).sum::<f64>() / total).sqrt();
        let order = |a: &(f64, f64), b: &(f64, f64)| a.0.total_cmp(&b.0);
        if pairs.len() >= MANY && pairs.iter().all(|pair| pair.1 == pairs[0].1) {
            let quantile = |p: f64| {
                let place =
                    (p * pairs.len() as f64 - 0.5).clamp(0.0, pairs.len() as f64 - 1.000_001);
                let (_, below, above) = pairs.select_nth_unstable_by(place as usize, order);
                let next = above.iter().map(|pair| pair.0).fold(f64::INFINITY, f64::min);
                below.0 + place.fract() * (next - below.0)
            };
            return Self { mean, sd, quantiles: levels.map(quantile) };
        }
        pairs.sort_unstable_by(order);
        let mut reached = 0.0;
        let middle = |run: &[(f64, f64)]| {
            let weight = run.iter().map(|pair| pair.1).sum::<f64>() / total;
            reached += weight;
            (run[0].0, reached - 0.5 * weight)
        };
        let steps: Vec<(f64, f64)> = pairs.chunk_by(|a, b| a.0 == b.0).map(middle).collect();
        if let [(0.0, middle), (1.0, _)] = steps[..] {
            // An indicator has no values between its two.
            return Self { mean, sd, quantiles: levels.map(|p| f64::from(p > 2.0 * middle)) };
        }
        let quantile = |p: f64| match steps.partition_point(|step| step.1 < p) {
            0 => steps[0].0,
            k if k == steps.len() => steps[k - 1].0,
            k => {
                steps[k - 1].0
                    + (steps[k].0 - steps[k - 1].0) * (p - steps[k - 1].1)
                        / (steps[k].1 - steps[k - 1].1)
            }
        };
        Self { mean, sd, quantiles: levels.map(quantile) }
    }
}
