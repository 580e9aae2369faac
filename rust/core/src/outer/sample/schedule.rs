//! How long chains run: a warm-up in stages, and then batches until the checks pass.
//!
//! Every choice rests on the draws and on the model's sizes, never on the clock unless a time limit is set, so a seed gives
//! the same run on any number of threads.

use crate::diagnostics::chain_summary;
use crate::error::require;
use crate::model::Model;
use crate::outer::policy::sampling::{
    BUDGET, CHEAP, MAX_ITERATIONS, QUANTILE_ERROR, TRIFLE, WARM_SHARE,
};
use crate::outer::policy::verdict::{ESS, RHAT, TARGET_ESS};
use crate::posterior::{Cloud, LEVELS};
use crate::{Monitor, Result};
use rayon::prelude::*;
use std::time::{Duration, Instant};

/// The most numbers that the traces may hold.
const MAX_TRACED: usize = 200_000_000;
/// A slice of draws that takes less than this is followed by a longer one.
const SLICE: Duration = Duration::from_millis(100);
const MAX_CHAINS: usize = 10_000;
/// The fewest draws of a chain from which R-hat can be computed.
const FEWEST: usize = 6;

/// The size of a run.
#[derive(Clone, Copy, Debug)]
pub struct Length {
    /// The iterations of each chain, warm-up included, or `None` to run until the checks pass.
    pub n_iter: Option<usize>,
    /// Those of the warm-up. The default is half of `n_iter`, or as many as the chains need.
    pub warmup: Option<usize>,
    /// The number of chains.
    pub chains: usize,
    /// The iterations per draw that is kept.
    pub thin: usize,
}

impl Default for Length {
    /// Four chains, until the checks pass.
    fn default() -> Self {
        Self { n_iter: None, warmup: None, chains: 4, thin: 1 }
    }
}

impl Length {
    /// The length of the warm-up, if the caller has decided it.
    pub(super) fn stated_warmup(&self) -> Option<usize> {
        self.warmup.or(self.n_iter.map(|n_iter| n_iter / 2))
    }

    pub(super) fn check(&self, model: &Model) -> Result<()> {
        require!(self.chains > 0 && self.thin > 0, "chains and thin must be at least 1");
        require!(
            self.chains <= MAX_CHAINS,
            "the limit is {MAX_CHAINS} chains, not {}",
            self.chains
        );
        let each = self.chains * (2 * model.dim() + model.n_coefficients() + 16);
        let longest = self.n_iter.max(self.warmup).unwrap_or(0);
        require!(
            longest.saturating_mul(each) <= MAX_TRACED,
            "{} chains of {longest} iterations pass the limit of {MAX_TRACED} numbers; n_iter and warmup can be {} at most",
            self.chains,
            MAX_TRACED / each
        );
        let Some(n_iter) = self.n_iter else { return Ok(()) };
        let warmup = self.stated_warmup().unwrap_or(0);
        let kept = n_iter.saturating_sub(warmup) / self.thin;
        require!(
            kept >= FEWEST,
            "n_iter = {n_iter} includes a warm-up of {warmup}, and leaves {kept} draws a chain; raise it to keep at least {FEWEST}"
        );
        Ok(())
    }
}

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stopped {
    /// The checks passed twice in a row.
    Converged,
    /// The budget ran out first.
    Budget,
    /// It had the length that was asked for.
    Requested,
    /// The time limit passed, or the caller hurried it.
    TimeLimit,
}

/// The draws of one chain.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// The hyperparameters of each draw.
    pub theta: Vec<Vec<f64>>,
    /// The draws of each checked quantity: any coefficients, the reported hyperparameters, and
    /// then any effects.
    pub columns: Vec<Vec<f64>>,
}

impl Trace {
    pub(super) fn push(
        &mut self,
        model: &Model,
        theta: Vec<f64>,
        coefficients: &[f64],
        effects: &[f64],
    ) -> Result<()> {
        let reported = model.report(&theta)?;
        self.columns.resize(coefficients.len() + reported.len() + effects.len(), Vec::new());
        let values = coefficients.iter().chain(&reported).chain(effects);
        self.columns.iter_mut().zip(values).for_each(|(column, value)| column.push(*value));
        self.theta.push(theta);
        Ok(())
    }
}

/// A finished run.
#[derive(Clone, Debug)]
pub struct Chains {
    /// The draws after the warm-up.
    pub traces: Vec<Trace>,
    /// The iterations of each chain's warm-up.
    pub warmup: usize,
    /// Why it ended.
    pub stopped: Stopped,
    /// The mean probability of accepting a move after the warm-up.
    pub mean_accept: f64,
    /// The moves that were refused only because an inner solve did not converge.
    pub unconverged: usize,
}

impl Chains {
    /// Whether no checked quantity has an R-hat or an effective sample size that is unreliable.
    pub fn are_usable(&self) -> bool {
        (0..self.traces[0].columns.len()).all(|j| {
            let found = chain_summary(
                &self.traces.iter().map(|trace| &trace.columns[j][..]).collect::<Vec<_>>(),
            );
            found.sd == 0.0 || (found.rhat < RHAT.1 && found.ess_bulk.min(found.ess_tail) >= ESS.1)
        })
    }

    /// Every draw of `theta`, chain after chain.
    pub fn cloud(&self) -> Cloud {
        Cloud::even(self.traces.iter().flat_map(|trace| trace.theta.iter().cloned()).collect())
    }
}

/// A running mean.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Rate {
    sum: f64,
    count: f64,
}

impl Rate {
    pub fn add(&mut self, value: f64) {
        (self.sum, self.count) = (self.sum + value, self.count + 1.0);
    }

    pub fn pooled(rates: impl Iterator<Item = Self>) -> Option<f64> {
        let (sum, count) = rates.fold((0.0, 0.0), |(s, c), rate| (s + rate.sum, c + rate.count));
        (count > 0.0).then(|| sum / count)
    }
}

/// Chains that advance together.
pub(super) trait Sampler {
    /// The nanoseconds that one iteration of one chain takes.
    fn cost(&self) -> f64;

    /// Runs a stage of the warm-up and tunes the moves. Says whether the chains have settled.
    fn warm(&mut self, iterations: usize) -> Result<bool>;

    /// Adds draws to every trace.
    fn sample(&mut self, draws: usize) -> Result<()>;

    fn traces(&self) -> Vec<&Trace>;
}

/// The share of the budget that one iteration of every chain takes.
fn share(sampler: &impl Sampler, length: Length) -> f64 {
    length.chains as f64 * (sampler.cost() / BUDGET).max(1.0 / MAX_ITERATIONS)
}

/// Warms up in stages that double, and returns the number of iterations.
pub(super) fn warm_up(sampler: &mut impl Sampler, length: Length) -> Result<usize> {
    let mut done = 0;
    if let Some(total) = length.stated_warmup() {
        for end in [total / 7, 3 * total / 7, total] {
            if end > done {
                sampler.warm(end - done)?;
                done = end;
            }
        }
        return Ok(done);
    }
    let first = ((0.02 / share(sampler, length)) as usize).clamp(8, 25);
    loop {
        let settled = sampler.warm(first + done)?;
        done = 2 * done + first;
        let trifling = done < 500 && (done * length.chains) as f64 * sampler.cost() < TRIFLE;
        if done > first
            && ((settled && !trifling) || (2 * done) as f64 * share(sampler, length) > WARM_SHARE)
        {
            return Ok(done);
        }
    }
}

/// Adds draws in slices, between which it looks at the time limit. Says whether it added them all.
/// The clock sets the size of a slice, which changes no draw.
fn sample_in_time(sampler: &mut impl Sampler, mut draws: usize, monitor: &Monitor) -> Result<bool> {
    let mut slice = 2 * FEWEST;
    while draws > 0 {
        if monitor.is_late() && !sampler.traces()[0].theta.is_empty() {
            return Ok(false);
        }
        let (began, count) = (Instant::now(), slice.min(draws));
        sampler.sample(count)?;
        draws -= count;
        slice *= if began.elapsed() < SLICE { 3 } else { 1 };
    }
    Ok(true)
}

/// Runs the chains, and returns the length of their warm-up and why they stopped.
pub(super) fn run(
    sampler: &mut impl Sampler,
    length: Length,
    monitor: &Monitor,
) -> Result<(usize, Stopped)> {
    let warmup = warm_up(sampler, length)?;
    monitor.relax();
    if let Some(n_iter) = length.n_iter {
        let whole = sample_in_time(sampler, (n_iter - warmup) / length.thin, monitor)?;
        return Ok((warmup, if whole { Stopped::Requested } else { Stopped::TimeLimit }));
    }

    let (chains, thin) = (length.chains as f64, length.thin as f64);
    let most = (((1.0 - WARM_SHARE) / (thin * share(sampler, length))) as usize).max(4 * FEWEST);
    let cheap = (CHEAP / (chains * thin * sampler.cost())).min(0.25 * most as f64);
    let (mut drawn, mut passes) = (0, 0);
    let mut goal = (1.2 * TARGET_ESS / chains).max(50.0);
    while drawn < most {
        let batch = (goal.ceil() as usize).min(most) - drawn;
        if !sample_in_time(sampler, batch, monitor)? {
            return Ok((warmup, Stopped::TimeLimit));
        }
        drawn += batch;
        let Shortfall { checks, quantiles } = Shortfall::of(&sampler.traces(), monitor)?;
        passes = if checks <= 1.0 { passes + 1 } else { 0 };
        let wanted = checks.max(quantiles.min(cheap / drawn as f64));
        if passes >= 2 && wanted <= 1.1 {
            break;
        }
        goal = drawn as f64 * (1.05 * wanted).clamp(1.12, 3.0);
    }
    Ok((warmup, if passes >= 2 { Stopped::Converged } else { Stopped::Budget }))
}

/// The multiples of the draws so far that should be enough.
pub(super) struct Shortfall {
    /// For R-hat and the effective sample sizes.
    pub checks: f64,
    /// For the Monte Carlo error of the quantiles.
    quantiles: f64,
}

impl Shortfall {
    pub fn of(traces: &[&Trace], monitor: &Monitor) -> Result<Self> {
        let column = |j: usize| {
            monitor.check()?;
            let chains: Vec<&[f64]> = traces.iter().map(|trace| &trace.columns[j][..]).collect();
            let found = chain_summary(&chains);
            let ess = found.ess_bulk.min(found.ess_tail);
            if !(ess > 0.0 && found.rhat > 0.0) {
                // An effect can be pinned to zero, whereas a chain that is stuck shows in the rest.
                return Ok((found.sd != 0.0).then_some((f64::INFINITY, 0.0)));
            }
            let mut draws = chains.concat();
            let last = (draws.len() - 1) as f64;
            let mut at = |p: f64| {
                *draws.select_nth_unstable_by((p * last) as usize, f64::total_cmp).1 / found.sd
            };
            // The error of a quantile is that of its probability over the density there.
            let slope = [LEVELS[0], LEVELS[2]].map(|p| (at(p + 0.012) - at(p - 0.012)) / 0.024);
            let error = slope[0].max(slope[1]) * (LEVELS[0] * LEVELS[2] / ess).sqrt();
            let checks = (TARGET_ESS / ess).max((found.rhat - 1.0) / (RHAT.0 - 1.0));
            Ok(Some((checks, (error / QUANTILE_ERROR).powi(2))))
        };
        let width = traces[0].columns.len();
        let found: Vec<_> = (0..width).into_par_iter().map(column).collect::<Result<_>>()?;
        let worst = found.into_iter().flatten().reduce(|a, b| (a.0.max(b.0), a.1.max(b.1)));
        let stuck = width > 0;
        let (checks, quantiles) = worst.unwrap_or((if stuck { f64::INFINITY } else { 0.0 }, 0.0));
        Ok(Self { checks, quantiles })
    }
}

/// Whether the paths of a warm-up stage, a point an iteration, say enough to fit a proposal to.
pub(super) fn settled(paths: &[Vec<Vec<f64>>]) -> bool {
    let d = paths[0].first().map_or(0, Vec::len);
    (0..d).all(|j| {
        let columns: Vec<Vec<f64>> =
            paths.iter().map(|path| path.iter().map(|point| point[j]).collect()).collect();
        let found = chain_summary(&columns.iter().map(Vec::as_slice).collect::<Vec<_>>());
        found.rhat < 1.1 && found.ess_bulk > 60.0 + 15.0 * d as f64
    })
}
