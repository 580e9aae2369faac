//! The stationary first-order autoregression.

use super::structure::slot;
use super::{Setting, param};
use crate::Result;
use crate::error::require;
use crate::model::{Block, Domain, Params, hyperparameters_from};
use crate::sparse::Pattern;

/// A series of marginal standard deviation `sd`, whose correlation over `k` steps is `rho^k`.
///
/// Steps between nodes are integrated out, so a gap costs nothing. On a cycle of `N` steps the
/// correlation is `(rho^k + rho^(N-k)) / (1 + rho^N)`.
pub struct Ar1 {
    /// Runs of equal gaps, each with its number of links.
    runs: Vec<(f64, usize)>,
    period: Option<f64>,
    pattern: Pattern,
    /// For a link from `i` to `j`, the places of `(i, i)`, `(j, j)`, `(i, j)` and `(j, i)`.
    slots: Vec<[u32; 4]>,
    params: Params,
}

impl Ar1 {
    /// `gaps` are the steps between successive nodes, and the last gap of a cycle leads back to
    /// the first node. If any is fractional, `rho` is positive.
    pub fn new(gaps: &[f64], cyclic: bool, sd: Setting, rho: Setting) -> Result<Self> {
        Self::with_sign(gaps, cyclic, gaps.iter().all(|gap| gap.fract() == 0.0), sd, rho)
    }

    /// As [`Ar1::new`], where `signed` says whether `rho` may be negative. A series that alternates
    /// has no correlation over a fractional gap.
    pub fn with_sign(
        gaps: &[f64],
        cyclic: bool,
        signed: bool,
        sd: Setting,
        rho: Setting,
    ) -> Result<Self> {
        require!(gaps.iter().all(|gap| *gap > 0.0 && gap.is_finite()), "gaps must be positive");
        let n = gaps.len() + usize::from(!cyclic);
        require!(n > 0, "a cycle needs a node");
        let links = (0..gaps.len()).map(|i| (i, (i + 1) % n));
        let pattern = Pattern::from_entries(n, links.clone())?;
        let places = |(i, j)| [(i, i), (j, j), (i, j), (j, i)];
        let slots = links.map(|link| places(link).map(|(i, j)| slot(&pattern, i, j) as u32));
        let rho = param("rho", if signed { Domain::Correlation } else { Domain::Unit }, rho)?;
        Ok(Self {
            runs: gaps.chunk_by(|a, b| a == b).map(|run| (run[0], run.len())).collect(),
            period: cyclic.then(|| gaps.iter().sum()),
            slots: slots.collect(),
            pattern,
            params: Params(vec![param("sd", Domain::Positive, sd)?, rho]),
        })
    }
}

hyperparameters_from!(Ar1, params);

impl Block for Ar1 {
    fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    fn precision(&self, theta: &[f64], values: &mut [f64]) -> Result<Option<f64>> {
        let natural = self.params.natural(theta);
        let (mut precision, rho) = (natural[0].powi(-2), natural[1]);
        values.fill(0.0);
        let mut log_det = if let Some(period) = self.period {
            let around = rho.powf(period);
            precision *= (1.0 + around) / (1.0 - around);
            2.0 * (-around).ln_1p()
        } else {
            values[0] = precision;
            precision.ln()
        };
        // Each link adds the square of its innovation, z_j - r z_i.
        let mut slots = self.slots.iter();
        for &(gap, count) in &self.runs {
            let r = if gap.fract() == 0.0 { rho } else { rho.max(0.0) }.powf(gap);
            let weight = precision / ((1.0 - r) * (1.0 + r));
            log_det += count as f64 * weight.ln();
            let terms = [weight * r * r, weight, -weight * r, -weight * r];
            for link in slots.by_ref().take(count) {
                link.iter().zip(terms).for_each(|(&k, term)| values[k as usize] += term);
            }
        }
        Ok(Some(log_det))
    }
}
