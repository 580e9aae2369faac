//! Numerical settings, and the handle through which a caller watches or stops the work.

use crate::error::require;
use crate::{Error, Result};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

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
}

impl Default for Control {
    fn default() -> Self {
        Self {
            max_iter: 50,
            tol: 1e-6,
            diagnose_k: true,
            k_samples: 200,
            diagnose_skew: true,
            skew_idx: None,
            correct: true,
            seed: 0,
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

/// Shared between a fit and another thread, which can read its progress or cancel it.
#[derive(Debug, Default)]
pub struct Monitor {
    cancelled: AtomicBool,
    solves: AtomicU64,
    factorisations: AtomicU64,
    done: AtomicU64,
    planned: AtomicU64,
}

impl Monitor {
    /// Makes the work end soon with [`Error::Cancelled`].
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    /// The steps finished, and the steps planned so far. The plan grows as a fit learns more.
    pub fn progress(&self) -> (u64, u64) {
        (self.done.load(Relaxed), self.planned.load(Relaxed))
    }

    /// The number of inner solves, and of factorisations of `H` that they took.
    pub fn work(&self) -> (u64, u64) {
        (self.solves.load(Relaxed), self.factorisations.load(Relaxed))
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    pub(crate) fn flag(&self) -> &AtomicBool {
        &self.cancelled
    }

    pub(crate) fn plan(&self, steps: usize) {
        self.planned.fetch_add(steps as u64, Relaxed);
    }

    pub(crate) fn tick(&self) {
        self.done.fetch_add(1, Relaxed);
    }

    pub(crate) fn count_solve(&self) {
        self.solves.fetch_add(1, Relaxed);
    }

    pub(crate) fn count_factorisation(&self) {
        self.factorisations.fetch_add(1, Relaxed);
    }
}
