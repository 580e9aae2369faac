//! Integration over many hyperparameters, through a surrogate of their log density.
//!
//! A solve with its gradient gives `d + 1` numbers, so some tens of them fix a model of the log
//! density that has a curve for each axis and a surface for each pair. Chains sample that model for
//! next to nothing, and each round solves at some of their draws and fits it again. Fresh solves
//! then measure and remove the error that is left, and stop on their Monte Carlo error.

mod chains;
mod design;
mod margin;
mod regression;
mod residuals;

use super::cells::Grid;
use super::frame::Frame;
use super::importance::Sample;
use crate::Result;
use crate::inner::laplace::{Outcome, Target};
use crate::outer::check::pareto_k::{OuterK, Scope};
use crate::outer::policy::integration::*;
use crate::outer::policy::verdict::PARETO_K;
use crate::posterior::Cloud;
use crate::random::{Purpose, stream};
use crate::special::log_sum_exp;
use chains::{Chains, Draw};
use margin::Margin;
use regression::{Layout, Solved, Surrogate};
use residuals::Residuals;

const CHAINS: usize = 512;
/// The draws from which a round takes its margins and its points.
const POOL: usize = 3 * CHAINS;
/// The draws that stand for the posterior, which give its means to 0.01 sd.
const CLOUD: usize = 24 * CHAINS;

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
            tolerance: (target.affordable(PRECISION_BUDGET, EFFECTIVE.0, EFFECTIVE.1) as f64).powf(-0.5),
            fewest: if asked > K_SAMPLES { asked } else { target.affordable(CHECK_BUDGET, FEWEST_CHECKS, K_SAMPLES) },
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
    let (mut draws, mut solved) = (design::first_draws(frames, plan.heat, POOL, &mut rng), design::walked(frames));
    let mut least = f64::INFINITY;
    for round in 0..MAX_ROUNDS {
        let points = design::next_points(&draws, &solved, plan.batch);
        let fresh = design::gradients(target, frames, &points)?;
        let values: Vec<f64> = fresh.iter().map(|point| point.value).collect();
        let misfit = Residuals::new(&points, &values, plan.heat).spread();
        solved.extend(fresh);

        let margins = (0..target.dim()).map(|j| Margin::new(draws.iter().map(|draw| draw.u[j]).collect()));
        let surrogate = margins.collect::<Option<_>>().and_then(|margins| Surrogate::fit(margins, &solved));
        let Some(surrogate) = surrogate else { break };
        let starts = design::survivors(&draws, &surrogate, CHAINS, &mut rng);
        let own_stream = stream(seed, Purpose::Importance, 2 + round);
        let chains = (!starts.is_empty()).then(|| Chains::warmed(&surrogate, frames, plan.heat, &starts, own_stream));
        let Some(mut chains) = chains.flatten() else { break };
        draws = Vec::new();
        chains.extend(&mut draws, POOL, target.monitor)?;

        // Half of those points were the worst that could be found, and they are now in the fit.
        let expected = (0.5 * misfit / plan.tolerance).powi(2);
        let stalled = round + 1 == MAX_ROUNDS || (round >= 2 && misfit > STALLED * least);
        least = least.min(misfit);
        eprintln!("DBG round {round} misfit {misfit:.2} expected {expected:.0} round cost {:.0} contained {} modes {} {}", plan.round, is_contained(&draws), holds_every_mode(&surrogate, frames), chains.debug());
        if !(stalled || expected < plan.round) || !is_contained(&draws) || !holds_every_mode(&surrogate, frames) {
            continue;
        }
        let rounds_left = round + 1 < MAX_ROUNDS;
        let budget = if rounds_left { (plan.round * (2 + round * round) as f64) as usize } else { plan.most };
        let first = plan.fewest.max(expected.min(plan.round) as usize);
        let checked = check(target, frames, &plan, &mut chains, &mut draws, (first, budget.min(plan.most)))?;
        if checked.passed || (checked.usable && !rounds_left) {
            chains.extend(&mut draws, CLOUD, target.monitor)?;
            return checked.finish(target, frames, plan.heat, &mut chains, &draws).map(Some);
        }
        solved.extend(checked.worst(&draws, plan.batch));
        draws.drain(..draws.len() - POOL);
    }
    Ok(None)
}

/// Whether the draws keep clear of the ends of the margins, which an earlier round's draws set.
fn is_contained(draws: &[Draw]) -> bool {
    let crowded = |j: usize| draws.iter().filter(|draw| draw.scores[j].abs() > EDGE.0).count() as f64 > EDGE.1 * draws.len() as f64;
    !(0..draws[0].u.len()).any(crowded)
}

/// Whether the surrogate has the height of each mode that matters. No draw would show that it had
/// lost one.
fn holds_every_mode(surrogate: &Surrogate, frames: &[Frame]) -> bool {
    let mut heavy = frames.iter().filter(|frame| frame.log_mass() > frames[0].log_mass() + MINOR_MODE.ln());
    heavy.all(|frame| {
        let centre = &frame.whitening.centre;
        surrogate.value(centre) > frame.value + frame.correction(centre) - design::top(frames) - LOST_HEIGHT
    })
}

/// The solves at the first draws of a surrogate.
struct Checked {
    outcomes: Vec<Outcome>,
    values: Vec<f64>,
    k: OuterK,
    passed: bool,
    usable: bool,
}

/// Solves at `first` draws, and at more until the error is small or is seen to need over `most`.
fn check(target: &Target<'_>, frames: &[Frame], plan: &Plan, chains: &mut Chains<'_>, draws: &mut Vec<Draw>, (first, most): (usize, usize)) -> Result<Checked> {
    let (mut outcomes, mut values, mut count) = (Vec::new(), Vec::new(), first);
    loop {
        chains.extend(draws, count, target.monitor)?;
        for (outcome, value) in design::values(target, frames, &draws[values.len()..count])? {
            outcomes.push(outcome);
            values.push(value);
        }
        let ratios = |heat: f64| -> Vec<f64> { values.iter().zip(&*draws).map(|(value, draw)| value - heat * draw.value).collect() };
        let k = OuterK::new(&ratios(plan.heat), Scope::Surrogate)?.or(|| OuterK::new(&ratios(1.0), Scope::Reported))?;
        let excess = (Residuals::new(draws, &values, plan.heat).error() / plan.tolerance).powi(2);
        let needed = count as f64 * if k.is_good() { 1.1 * excess } else { excess.max(2.0) };
        let passed = excess <= 1.0 && k.is_good();
        eprintln!("DBG   check {count} excess {excess:.2} k {:.2} spread {:.2}", k.k, Residuals::new(draws, &values, plan.heat).spread());
        if passed || count >= most || (needed > most as f64 && most < plan.most) {
            return Ok(Checked { outcomes, values, k, passed, usable: excess < USABLE_EXCESS && k.k < PARETO_K.1 });
        }
        count = (needed as usize).clamp(count + count / 4, 3 * count).min(most);
    }
}

impl Checked {
    /// The solves that the surrogate missed by most.
    fn worst(&self, draws: &[Draw], count: usize) -> Vec<Solved> {
        let mut all: Vec<_> = draws.iter().zip(&self.values).collect();
        let miss = |(draw, value): &(&Draw, &f64)| (*value - draw.value).abs();
        all.sort_by(|a, b| miss(b).total_cmp(&miss(a)));
        all.into_iter().take(count).map(|(draw, value)| design::observation(&draw.u, *value, None)).collect()
    }

    fn finish(self, target: &Target<'_>, frames: &[Frame], heat: f64, chains: &mut Chains<'_>, draws: &[Draw]) -> Result<Sample> {
        let residuals = Residuals::new(draws, &self.values, heat);
        let log_weights = residuals.log_weights(draws);
        let theta = draws[..self.values.len()].iter().map(|draw| target.space.theta(&draw.u)).collect();
        let grid = Grid::new(target, theta, self.outcomes, &log_weights[..self.values.len()])?.0;
        let untempering: Vec<f64> = draws.iter().map(|draw| (1.0 - heat) * draw.value).collect();
        let own_mass = chains.log_normaliser(draws) + log_sum_exp(&untempering) - (draws.len() as f64).ln();
        Ok(Sample {
            grid,
            cloud: Cloud::from_log_weights(draws.iter().map(|draw| draw.u.clone()).collect(), &log_weights),
            log_evidence: design::top(frames) + own_mass + residuals.log_mean,
            k: self.k,
        })
    }
}
