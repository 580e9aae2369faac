//! Rank-normalised split R-hat and effective sample sizes (Vehtari et al. 2021).

use super::autocovariance::Autocovariance;
use crate::special::normal_quantile;

/// What the chains of one quantity say about it, and about themselves.
#[derive(Clone, Copy, Debug)]
pub struct ChainSummary {
    /// The mean of all draws.
    pub mean: f64,
    /// The standard deviation of all draws.
    pub sd: f64,
    /// The Monte Carlo standard error of `mean`.
    pub mcse_mean: f64,
    /// The effective sample size of the normal scores of the ranks.
    pub ess_bulk: f64,
    /// The smaller of the effective sample sizes of the 5% and 95% quantiles.
    pub ess_tail: f64,
    /// The larger of the split R-hats of the location and of the spread.
    pub rhat: f64,
}

/// Summarises chains of one quantity. Longer chains are cut to the shortest, keeping their ends.
///
/// The last four fields are NaN if the draws are all equal or not all finite, or if a chain has
/// fewer than six.
pub fn chain_summary(chains: &[&[f64]]) -> ChainSummary {
    let length = chains.iter().map(|chain| chain.len()).min().unwrap_or(0);
    let draws: Vec<f64> = chains.iter().flat_map(|c| &c[c.len() - length..]).copied().collect();
    let (mean, sd) = (mean(&draws), variance(&draws).sqrt());
    if length < 6 || !sd.is_finite() || sd == 0.0 {
        let nan = f64::NAN;
        return ChainSummary { mean, sd, mcse_mean: nan, ess_bulk: nan, ess_tail: nan, rhat: nan };
    }

    // Each chain becomes two, and an odd one loses its middle draw.
    let half = length / 2;
    let halves = draws.chunks(length).flat_map(|chain| [&chain[..half], &chain[length - half..]]);
    let split = halves.collect::<Vec<_>>().concat();
    let mapped = |f: &dyn Fn(f64) -> f64| split.iter().map(|&x| f(x)).collect::<Vec<_>>();
    let mut pooled = draws;
    let [low, median, high] = [0.05, 0.5, 0.95].map(|p| quantile(&mut pooled, p));
    let ess_below = |cut: f64| Halves::new(mapped(&|x| f64::from(x <= cut)), half).ess();
    let location = Halves::new(normal_scores(&split), half);
    let spread = Halves::new(normal_scores(&mapped(&|x| (x - median).abs())), half);
    ChainSummary {
        mean,
        sd,
        ess_bulk: location.ess(),
        ess_tail: ess_below(low).min(ess_below(high)),
        rhat: location.rhat().max(spread.rhat()),
        mcse_mean: sd / Halves::new(split, half).ess().sqrt(),
    }
}

/// Half-chains, each centred on its own mean.
struct Halves {
    centred: Vec<f64>,
    length: usize,
    /// The mean variance within them.
    within: f64,
    /// The estimate of the target's variance that counts their disagreement too.
    total: f64,
}

impl Halves {
    fn new(mut values: Vec<f64>, length: usize) -> Self {
        let means: Vec<f64> = values.chunks(length).map(mean).collect();
        for (chain, mean) in values.chunks_mut(length).zip(&means) {
            chain.iter_mut().for_each(|x| *x -= mean);
        }
        let scatter = Autocovariance::new(&values, length).at(0);
        let within = scatter * length as f64 / (length - 1) as f64;
        Self { centred: values, length, within, total: scatter + variance(&means) }
    }

    fn rhat(&self) -> f64 {
        (self.total / self.within).sqrt()
    }

    /// Sums autocorrelations by Geyer's initial monotone sequence of pairs.
    fn ess(&self) -> f64 {
        if self.total == 0.0 {
            return f64::NAN;
        }
        let mut covariance = Autocovariance::new(&self.centred, self.length);
        let mut correlation = |lag| 1.0 - (self.within - covariance.at(lag)) / self.total;
        let (mut lag, mut even, mut odd) = (0, 1.0, correlation(1));
        let (mut sum, mut pair) = (0.0, f64::INFINITY);
        while lag + 5 < self.length && even + odd > 0.0 {
            pair = pair.min(even + odd);
            sum += pair;
            lag += 2;
            (even, odd) = (correlation(lag), correlation(lag + 1));
        }
        let last = if even + odd >= 0.0 { even } else { even.max(0.0) };
        // With no pair to go on, the convention is that half of the draws count.
        let time = if lag == 0 { 2.0 } else { 2.0 * sum - 1.0 + last };
        let n = self.centred.len() as f64;
        n / time.max(1.0 / n.log10())
    }
}

/// Blom's normal scores of the ranks. Ties share their mean rank.
fn normal_scores(values: &[f64]) -> Vec<f64> {
    let mut order: Vec<(f64, usize)> = values.iter().copied().zip(0..).collect();
    order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (mut scores, mut below) = (vec![0.0; values.len()], 0);
    for ties in order.chunk_by(|a, b| a.0 == b.0) {
        let rank = below as f64 + (ties.len() + 1) as f64 / 2.0;
        let score = normal_quantile((rank - 0.375) / (values.len() as f64 + 0.25));
        ties.iter().for_each(|&(_, place)| scores[place] = score);
        below += ties.len();
    }
    scores
}

/// The linearly interpolated quantile, for `p < 1`. It reorders the values.
pub(crate) fn quantile(values: &mut [f64], p: f64) -> f64 {
    let place = p * (values.len() - 1) as f64;
    let (_, &mut low, above) = values.select_nth_unstable_by(place as usize, f64::total_cmp);
    let (high, share) = (above.iter().copied().fold(f64::INFINITY, f64::min), place.fract());
    if high == low { low } else { (1.0 - share) * low + share * high }
}

/// Sums departures from the first value, so that a constant comes back exactly.
fn mean(values: &[f64]) -> f64 {
    let origin = values.first().copied().unwrap_or(f64::NAN);
    origin + values.iter().map(|x| x - origin).sum::<f64>() / values.len() as f64
}

fn variance(values: &[f64]) -> f64 {
    let centre = mean(values);
    let freedom = values.len().saturating_sub(1) as f64;
    values.iter().map(|x| (x - centre).powi(2)).sum::<f64>() / freedom
}
