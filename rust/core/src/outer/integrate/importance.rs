//! Integration over many hyperparameters, by importance sampling: from a surrogate if one fits, and
//! otherwise from an adaptive mixture.

use super::cells::{Grid, check_solves};
use super::frame::Frame;
use crate::Result;
use crate::dense::{difference, dot};
use crate::diagnostics::psis;
use crate::inner::laplace::Outcome;
use crate::inner::laplace::Target;
use crate::outer::check::pareto_k::{OuterK, Scope};
use crate::outer::policy::integration::{
    COSTLY_BUDGET, EFFECTIVE, K_SAMPLES, LEAST_EFFECTIVE, PRECISION_BUDGET, SOLVE_BUDGET,
};
use crate::outer::policy::verdict::PARETO_K;
use crate::outer::proposal::{Blend, Proposal, StudentT};
use crate::outer::whitening::Whitening;
use crate::posterior::Cloud;
use crate::random::{Purpose, stream};
use crate::special::log_sum_exp;

/// The variance of the kernel that picks out a patch, per whitened axis.
const BANDWIDTH: f64 = 0.25;

pub(crate) struct Sample {
    pub grid: Grid,
    /// In `u`.
    pub cloud: Cloud,
    pub log_evidence: f64,
    pub k: OuterK,
}

/// The effective sample size whose Monte Carlo error the model can afford.
pub(super) fn wanted_size(target: &Target<'_>) -> f64 {
    let least = target.affordable(COSTLY_BUDGET, LEAST_EFFECTIVE, EFFECTIVE.0);
    target.affordable(PRECISION_BUDGET, least, EFFECTIVE.1) as f64
}

pub(crate) fn sample(target: &Target<'_>, frames: &[Frame]) -> Result<Sample> {
    super::surrogate::sample(target, frames)?.map_or_else(|| adaptive(target, frames), Ok)
}

/// Solves at every draw, and so needs no smooth density: it serves beside a cliff, and for modes
/// that are far apart.
fn adaptive(target: &Target<'_>, frames: &[Frame]) -> Result<Sample> {
    let mut rng = stream(target.control.seed, Purpose::Importance, 0);
    let (first, base) = (target.control.k_samples.max(K_SAMPLES), Blend::of_frames(frames));
    let mut points = base.draw(&mut rng, first);
    let solve = |points: &[Vec<f64>]| {
        target.each_draw(points, |solver, u| frames[0].solve(target, solver, u))
    };
    let mut outcomes = solve(&points)?;
    let ratios =
        |points: &[Vec<f64>], outcomes: &[(Outcome, f64)], proposal: &dyn Proposal| -> Vec<f64> {
            let ratio = |(u, (outcome, correction)): (&Vec<f64>, &(Outcome, f64))| {
                target.density(*outcome, u) + correction - proposal.log_density(u)
            };
            points.iter().zip(outcomes).map(ratio).collect()
        };

    let mut log_ratios = ratios(&points, &outcomes, &base);

    // Each round adds t distributions fitted to all draws so far, and weights every draw by the whole mixture.
    let wanted = wanted_size(target);
    let limit = target.affordable(SOLVE_BUDGET, 2 * EFFECTIVE.0, 5 * EFFECTIVE.1);
    let mut learned: Vec<(f64, StudentT)> = Vec::new();
    loop {
        let theta: Vec<_> = points.iter().map(|u| target.space.theta(u)).collect();
        check_solves(target, &theta, &outcomes.iter().map(|cell| cell.0).collect::<Vec<_>>())?;
        let smoothed = psis(&log_ratios, None)?;
        let cloud = Cloud::from_log_weights(points.clone(), &smoothed.log_weights);
        let k = OuterK::new(&log_ratios, Scope::Adaptive)?;
        let enough = if k.is_good() {
            wanted
        } else if k.k < PARETO_K.1 {
            3.0 * wanted
        } else {
            f64::INFINITY
        };
        if smoothed.is_ess >= enough || points.len() >= limit {
            let total = log_sum_exp(&log_ratios);
            let log_weights: Vec<f64> = smoothed.log_weights.iter().map(|w| w + total).collect();
            let outcomes = outcomes.into_iter().map(|cell| cell.0).collect();
            let grid = Grid::new(target, theta, outcomes, &log_weights)?.0;
            return Ok(Sample { grid, cloud, log_evidence: total - (points.len() as f64).ln(), k });
        }
        let fitted = patches(&cloud, smoothed.is_ess)
            .unwrap_or_else(|| vec![(1.0, frames[0].whitening.clone())]);
        let shortfall = (wanted / smoothed.is_ess - 0.9).clamp(0.3, 1.5);
        let count = ((points.len() as f64 * shortfall) as usize).min(limit - points.len()).max(2);
        let old = learned.len();
        learned.extend(fitted.into_iter().map(|(share, whitening)| {
            (0.75 * count as f64 * share, StudentT { whitening, df: 4 })
        }));
        let blend = |from_base: f64, first: usize| {
            let parts = learned[first..].iter().map(|(draws, t)| (*draws, t as &dyn Proposal));
            Blend(parts.chain([(from_base, &base as &dyn Proposal)]).collect())
        };
        let fresh = blend(0.25 * count as f64, old).draw(&mut rng, count);
        outcomes.extend(solve(&fresh)?);
        points.extend(fresh);
        log_ratios = ratios(
            &points,
            &outcomes,
            &blend(first as f64 + 0.25 * (points.len() - first) as f64, 0),
        );
    }
}

/// Overlapping Gaussians that cover the cloud, tails and bends included, each with its share of
/// the next draws. There are as many as the effective sample size can estimate.
fn patches(cloud: &Cloud, ess: f64) -> Option<Vec<(f64, Whitening)>> {
    let d = cloud.points[0].len();
    let whole = cloud.whitening().filter(|_| ess > 3.0 * d as f64)?;
    let white = cloud.map(|u| whole.inward(u));
    let centres = white.thinned(((ess / (6 * d) as f64) as usize).clamp(1, 12));
    let patch = |centre: &Vec<f64>| {
        let near = |(z, weight): (&Vec<f64>, &f64)| {
            let gap = difference(z, centre);
            weight.ln() - dot(&gap, &gap) / (2.0 * BANDWIDTH * d as f64)
        };
        let local = Cloud::from_log_weights(
            cloud.points.clone(),
            &white.points.iter().zip(&white.weights).map(near).collect::<Vec<_>>(),
        );
        let blur = faer::Scale(0.1 + d as f64 * dot(&local.weights, &local.weights));
        Whitening::new(
            local.mean(),
            &(local.covariance() + blur * (&whole.root * whole.root.transpose())),
        )
    };
    let mut found: Vec<Whitening> =
        centres.points.iter().filter(|_| centres.points.len() > 2).filter_map(patch).collect();
    found.push(whole);
    let share = 0.6 / (found.len() - 1).max(1) as f64;
    let last = found.len() - 1;
    Some(
        found
            .into_iter()
            .enumerate()
            .map(|(k, patch)| {
                (
                    if k < last {
                        share
                    } else if last > 0 {
                        0.4
                    } else {
                        1.0
                    },
                    patch,
                )
            })
            .collect(),
    )
}
