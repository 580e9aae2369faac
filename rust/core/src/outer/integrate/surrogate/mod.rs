//! Integration over many hyperparameters, through a surrogate of their log density.
//!
//! A solve with its gradient gives `d + 1` numbers, so some tens of them fix a model of the log
//! density that has a curve for each axis and a surface for each pair. Chains sample that model for
//! next to nothing, and each round solves at some of their draws and fits it again. Fresh solves
//! then measure and remove the error that is left, and stop on their Monte Carlo error.

mod chains;
mod design;
mod margin;
mod raking;
mod regression;
mod residuals;

use super::cells::Grid;
use super::frame::Frame;
use super::importance::{Sample, wanted_size};
use crate::Result;
use crate::inner::laplace::{Status, Target};
use crate::outer::check::pareto_k::{OuterK, Scope};
use crate::outer::policy::integration::*;
use crate::outer::policy::verdict::PARETO_K;
use crate::posterior::Cloud;
use crate::random::{Purpose, stream};
use chains::{Chains, Draw};
use design::Fresh;
use margin::Margin;
use regression::{Layout, Solved, Surrogate};
use residuals::Residuals;

const CHAINS: usize = 512;
/// The draws from which a round takes its margins and its points.
const POOL: usize = 3 * CHAINS;
/// The draws that stand for the posterior, whose margins are then raked to about 0.01 sd.
const CLOUD: usize = 16 * CHAINS;

/// The sizes of one integration.
struct Plan {
    /// The power of the surrogate that is sampled. It widens the draws, so that tails are both
    /// explored and well resolved, and costs about a quarter of their efficiency in any dimension.
    heat: f64,
    /// The solves of a round.
    batch: usize,
    /// What a round costs, in solves without gradients.
    round: f64,
    /// The Monte Carlo error at which the fresh solves stop.
    tolerance: f64,
    /// The fewest and the most of those.
    fewest: usize,
    most: usize,
}

impl Plan {
    fn new(target: &Target<'_>) -> Self {
        let (d, size) = (target.dim() as f64, Layout::new(target.dim()).len() as f64);
        let batch = 12 + 4 * target.dim();
        let fitting = 1e6 * d + 0.03 * size.powi(3);
        let asked = target.control.k_samples;
        Self {
            heat: 1.0 / (1.0 + 1.0 / d.sqrt()),
            batch,
            round: batch as f64 * (2.0 + 0.25 * d) + target.affordable(fitting, 0, CLOUD) as f64,
            tolerance: wanted_size(target).powf(-0.5),
            fewest: if asked > K_SAMPLES {
                asked
            } else {
                target.affordable(CHECK_BUDGET, FEWEST_CHECKS, K_SAMPLES)
            },
            most: target.affordable(SOLVE_BUDGET, EFFECTIVE.0, CLOUD),
        }
    }
}

/// `None` if no surrogate follows the posterior well enough.
pub(super) fn sample(target: &Target<'_>, frames: &[Frame]) -> Result<Option<Sample>> {
    if target.dim() > MAX_SURROGATE_DIM {
        return Ok(None);
    }
    let (plan, seed) = (Plan::new(target), target.control.seed);
    let mut rng = stream(seed, Purpose::Importance, 1);
    let (mut draws, mut solved) =
        (design::first_draws(frames, plan.heat, POOL, &mut rng), design::walked(frames));
    let mut last_spread = f64::INFINITY;
    for round in 0..MAX_ROUNDS {
        let points = design::next_points(&draws, &solved, plan.batch);
        let fresh = design::solve(target, frames, &points, true)?;
        if meets_a_wall(target, &fresh)? {
            break;
        }
        let misfit = Residuals::new(&points, &values(&fresh), plan.heat).spread();
        solved.extend(fresh.into_iter().map(|point| point.solved));

        let margins =
            (0..target.dim()).map(|j| Margin::new(draws.iter().map(|draw| draw.u[j]).collect()));
        let surrogate =
            margins.collect::<Option<_>>().and_then(|margins| Surrogate::fit(margins, &solved));
        let Some(surrogate) = surrogate else { break };
        let starts = design::survivors(&draws, &surrogate, CHAINS, &mut rng);
        let own_stream = stream(seed, Purpose::Importance, 2 + round);
        let chains = (!starts.is_empty())
            .then(|| Chains::warmed(&surrogate, frames, plan.heat, &starts, own_stream));
        let Some(mut chains) = chains.flatten() else { break };
        draws = Vec::new();
        chains.extend(&mut draws, POOL, target.monitor)?;

        // Half of those points were the worst that could be found, and they are now in the fit.
        let expected = (0.5 * misfit / plan.tolerance).powi(2);
        let promising = round >= 2 || expected < plan.round * if round == 0 { 0.5 } else { 1.0 };
        if !promising || !is_contained(&draws) || !holds_every_mode(&surrogate, frames) {
            continue;
        }
        // Solves go on to the end if that is cheaper than more rounds, or those have ceased to help.
        let last = round + 1 == MAX_ROUNDS;
        let go_on = |needed: f64, spread: f64| {
            let stalled =
                spread > STALLED * last_spread && needed < (round * round) as f64 * plan.round;
            last || stalled || needed < 2.0 * plan.round
        };
        let first = plan.fewest.max(expected.min(0.5 * plan.round) as usize);
        let checked = check(target, frames, &plan, &mut chains, &mut draws, first, go_on)?;
        // Some unsolved draws would have no density either, and keep their weight.
        if checked.fresh.iter().any(|point| point.outcome.status == Status::Infeasible) {
            break;
        }
        if checked.passed || (checked.usable && last) {
            chains.extend(&mut draws, CLOUD, target.monitor)?;
            let weights = raking::weights(&surrogate, &draws, plan.heat);
            let own_mass = chains.log_mass(&draws);
            return checked
                .finish(target, plan.heat, draws, weights, design::top(frames) + own_mass)
                .map(Some);
        }
        last_spread = checked.spread;
        solved.extend(checked.worst(&draws, 2 * plan.batch));
        draws.drain(..draws.len() - POOL);
    }
    Ok(None)
}

/// Whether the prior ends before one of these points, which no smooth surrogate can follow.
fn meets_a_wall(target: &Target<'_>, fresh: &[Fresh]) -> Result<bool> {
    for point in fresh.iter().filter(|point| point.outcome.status == Status::Infeasible) {
        if !target.model.log_prior(&target.space.theta(&point.solved.u))?.is_finite() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the draws keep clear of the ends of the margins, which an earlier round's draws set.
fn is_contained(draws: &[Draw]) -> bool {
    let crowded = |j: usize| {
        draws.iter().filter(|draw| draw.scores[j].abs() > EDGE.0).count() as f64
            > EDGE.1 * draws.len() as f64
    };
    !(0..draws[0].u.len()).any(crowded)
}

/// Whether the surrogate has the height of each mode that matters. No draw would show that it had
/// lost one.
fn holds_every_mode(surrogate: &Surrogate, frames: &[Frame]) -> bool {
    let mut heavy =
        frames.iter().filter(|frame| frame.log_mass() > frames[0].log_mass() + MINOR_MODE.ln());
    heavy.all(|frame| {
        let centre = &frame.whitening.centre;
        surrogate.value(centre)
            > frame.value + frame.correction(centre) - design::top(frames) - LOST_HEIGHT
    })
}

fn values(fresh: &[Fresh]) -> Vec<f64> {
    fresh.iter().map(|point| point.value).collect()
}

/// The solves at the first draws of a surrogate.
struct Checked {
    fresh: Vec<Fresh>,
    k: OuterK,
    /// The sd of the ratios of the posterior to the surrogate.
    spread: f64,
    passed: bool,
    usable: bool,
}

/// Solves at `count` draws, and at more until the error is small. `go_on` is told how many more
/// are needed and the spread, and can give up.
fn check(
    target: &Target<'_>,
    frames: &[Frame],
    plan: &Plan,
    chains: &mut Chains<'_>,
    draws: &mut Vec<Draw>,
    mut count: usize,
    go_on: impl Fn(f64, f64) -> bool,
) -> Result<Checked> {
    let mut fresh = Vec::new();
    loop {
        chains.extend(draws, count, target.monitor)?;
        fresh.extend(design::solve(target, frames, &draws[fresh.len()..count], false)?);
        let ratios = |heat: f64| -> Vec<f64> {
            fresh.iter().zip(&*draws).map(|(point, draw)| point.value - heat * draw.value).collect()
        };
        let k = OuterK::new(&ratios(plan.heat), Scope::Surrogate)?
            .or(|| OuterK::new(&ratios(1.0), Scope::Reported))?;
        let residuals = Residuals::new(draws, &values(&fresh), plan.heat);
        let (excess, spread) = ((residuals.error() / plan.tolerance).powi(2), residuals.spread());
        let needed = count as f64 * if k.is_good() { 1.1 * excess } else { excess.max(2.0) };
        let passed = excess <= 1.0 && k.is_good();
        if passed
            || count >= plan.most
            || !(needed < 1.5 * count as f64 || go_on(needed - count as f64, spread))
        {
            return Ok(Checked {
                fresh,
                k,
                spread,
                passed,
                usable: excess < USABLE_EXCESS && k.k < PARETO_K.1,
            });
        }
        count = (needed as usize).clamp(count + count / 4, 3 * count).min(plan.most);
    }
}

impl Checked {
    /// The solves that the surrogate missed by most.
    fn worst(self, draws: &[Draw], count: usize) -> impl Iterator<Item = Solved> + use<> {
        let misses = self
            .fresh
            .into_iter()
            .zip(draws)
            .map(|(point, draw)| ((point.value - draw.value).abs(), point.solved));
        let mut misses: Vec<_> = misses.collect();
        misses.sort_by(|a, b| b.0.total_cmp(&a.0));
        misses.into_iter().take(count).map(|miss| miss.1)
    }

    /// From the draws with their weights under the surrogate, and the log of its mass.
    fn finish(
        self,
        target: &Target<'_>,
        heat: f64,
        draws: Vec<Draw>,
        mut weights: Vec<f64>,
        log_mass: f64,
    ) -> Result<Sample> {
        let residuals = Residuals::new(&draws, &values(&self.fresh), heat);
        weights
            .iter_mut()
            .zip(residuals.ratios_at(&draws))
            .for_each(|(weight, ratio)| *weight *= ratio);
        let cell = |point: &Fresh| (target.space.theta(&point.solved.u), point.outcome);
        let (theta, outcomes) = self.fresh.iter().map(cell).unzip();
        let log_weights: Vec<f64> =
            weights[..self.fresh.len()].iter().map(|weight| weight.ln()).collect();
        Ok(Sample {
            grid: Grid::new(target, theta, outcomes, &log_weights)?.0,
            log_evidence: log_mass + residuals.log_mean,
            cloud: Cloud::new(draws.into_iter().map(|draw| draw.u).collect(), weights),
            k: self.k,
        })
    }
}
