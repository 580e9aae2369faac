//! Numerical settings.

use crate::Result;
use crate::error::require;
use crate::outer::policy::integration::K_SAMPLES;
use std::time::Duration;

/// The most draws that the outer k-hat may be given.
const MAX_K_SAMPLES: usize = 1_000_000;

/// The settings that every way of fitting shares.
#[derive(Clone, Debug)]
pub struct Control {
    /// The most Newton steps in one inner solve.
    pub max_iter: usize,
    /// The Newton decrement, a distance in conditional sds, at which an inner solve stops.
    pub tol: f64,
    /// Whether to compute the outer k-hat.
    pub diagnose_k: bool,
    /// The number of draws behind it.
    pub k_samples: usize,
    /// Whether to score the inner approximation.
    pub diagnose_skew: bool,
    /// What to score, by position among the coefficients and then the terms' readouts. The
    /// default is the coefficients or, where there are none, the most skewed effects.
    pub skew_idx: Option<Vec<usize>>,
    /// Whether to correct means, quantiles and the marginal likelihood.
    pub correct: bool,
    /// The seed of every random stream.
    pub seed: u64,
    /// The time after which a fit returns the best that it has. The result then depends on the clock.
    pub time_limit: Option<Duration>,
}

impl Default for Control {
    fn default() -> Self {
        Self {
            max_iter: 50,
            tol: 1e-6,
            diagnose_k: true,
            k_samples: K_SAMPLES,
            diagnose_skew: true,
            skew_idx: None,
            correct: true,
            seed: 0,
            time_limit: None,
        }
    }
}

impl Control {
    pub(crate) fn check(&self) -> Result<()> {
        require!(self.max_iter > 0, "max_iter must be at least 1");
        require!(self.tol > 0.0 && self.tol < 1.0, "tol must be between 0 and 1, not {}", self.tol);
        require!(
            self.k_samples <= MAX_K_SAMPLES,
            "k_samples is {}, and the limit is {MAX_K_SAMPLES}",
            self.k_samples
        );
        Ok(())
    }
}
