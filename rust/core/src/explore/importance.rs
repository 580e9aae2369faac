//! Integration over many hyperparameters, by importance sampling from the frames' profiles.

use super::cells::Grid;
use super::frame::Frame;
use super::outer::{OuterK, Scope};
use super::proposal::{Blend, Proposal, StudentT};
use crate::Result;
use crate::dense::{Cholesky, axpy, dot};
use crate::diagnostics::psis;
use crate::laplace::Outcome;
use crate::laplace::Target;
use crate::posterior::Cloud;
use crate::random::{Purpose, hypercube, scores, stream};
use faer::Mat;

/// If a quadratic leaves a smaller sd than this in the log ratios, it stands in for more solves.
/// A model that can afford thousands of solves asks for less.
const EXPLAINED: f64 = 0.2;
/// The size of the cloud that such a quadratic reweights.
const CLOUD: usize = 16_000;

pub(crate) struct Sample {
    pub grid: Grid,
    /// In `u`.
    pub cloud: Cloud,
    pub log_evidence: f64,
    pub k: OuterK,
}

/// The terms of a quadratic in normal scores.
fn features(quantiles: &[f64]) -> Vec<f64> {
    let t = scores(quantiles);
    let products =
        (0..t.len()).flat_map(|j| (0..=j).map(move |k| (j, k))).map(|(j, k)| t[j] * t[k]);
    [1.0].into_iter().chain(t.iter().copied()).chain(products).collect()
}

/// Least-squares coefficients, and the residuals.
fn regress(rows: &[Vec<f64>], y: &[f64]) -> Option<(Vec<f64>, Vec<f64>)> {
    let design = Mat::from_fn(rows.len(), rows[0].len(), |i, j| rows[i][j]);
    let mut moment = vec![0.0; design.ncols()];
    rows.iter().zip(y).for_each(|(row, y)| axpy(*y, row, &mut moment));
    let coefficients = Cholesky::new((design.transpose() * &design).as_ref())?.solve(&moment);
    let residuals = rows.iter().zip(y).map(|(row, y)| y - dot(row, &coefficients)).collect();
    Some((coefficients, residuals))
}

pub(crate) fn sample(target: &Target<'_>, frames: &[Frame]) -> Result<Sample> {
    let (d, mut rng) = (target.dim(), stream(target.control.seed, Purpose::Importance, 0));
    let terms = (d + 1) * (d + 2) / 2;
    let first = target.control.k_samples.max(200).max(4 * terms.min(500));
    let base = Blend::of_frames(frames);
    let quantiles = hypercube(&mut rng, first, d);
    let mut points = match frames {
        [frame] => quantiles.iter().map(|p| frame.point(p)).collect(),
        _ => base.draw(&mut rng, first),
    };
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
    let finish = |points: &[Vec<f64>],
                  solved: Vec<(Outcome, f64)>,
                  log_ratios: &[f64],
                  cloud,
                  k| {
        let theta = points.iter().map(|u| target.space.theta(u)).collect();
        let (grid, total) =
            Grid::new(target, theta, solved.into_iter().map(|cell| cell.0).collect(), log_ratios)?;
        Ok(Sample { grid, cloud, log_evidence: total - (points.len() as f64).ln(), k })
    };

    let mut log_ratios = ratios(&points, &outcomes, &base);
    if frames.len() == 1 && 4 * terms <= first && log_ratios.iter().all(|ratio| ratio.is_finite()) {
        let explained =
            if target.affordable(1e9, 0, 5000) < 5000 { EXPLAINED } else { 0.3 * EXPLAINED };
        let rows: Vec<_> = quantiles.iter().map(|p| features(p)).collect();
        if let Some((coefficients, residuals)) = regress(&rows, &log_ratios) {
            let k = OuterK::new(&log_ratios, Scope::Profiles)?
                .or(|| OuterK::new(&residuals, Scope::Reported))?;
            if k.is_good()
                && dot(&residuals, &residuals) < explained.powi(2) * (first - terms) as f64
            {
                let dense = hypercube(&mut rng, CLOUD, d);
                let log_weights: Vec<f64> =
                    dense.iter().map(|p| dot(&features(p), &coefficients)).collect();
                let cloud = Cloud::from_log_weights(
                    dense.iter().map(|p| frames[0].point(p)).collect(),
                    &log_weights,
                );
                return finish(&points, outcomes, &log_ratios, cloud, k);
            }
        }
    }

    // Each round adds a t fitted to all draws so far, and weights every draw by the whole mixture.
    let (wanted, limit) =
        (target.affordable(2e8, 3000, 6000) as f64, target.affordable(3e10, 4000, 60_000));
    let mut rounds: Vec<(usize, StudentT)> = Vec::new();
    loop {
        let smoothed = psis(&log_ratios, None)?;
        let cloud = Cloud::from_log_weights(points.clone(), &smoothed.log_weights);
        let k = OuterK::new(&log_ratios, Scope::Adaptive)?;
        if (smoothed.is_ess >= wanted && k.is_good()) || points.len() >= limit {
            return finish(
                &points,
                outcomes,
                &smoothed
                    .log_weights
                    .iter()
                    .map(|w| w + crate::special::log_sum_exp(&log_ratios))
                    .collect::<Vec<_>>(),
                cloud,
                k,
            );
        }
        let fitted = cloud.whitening().filter(|_| smoothed.is_ess > 3.0 * d as f64);
        let t =
            StudentT { whitening: fitted.unwrap_or_else(|| frames[0].whitening.clone()), df: 6 };
        let shortfall = (wanted / smoothed.is_ess - 0.9).clamp(0.3, 2.0);
        let count = ((points.len() as f64 * shortfall) as usize).min(limit - points.len()).max(2);
        let fresh = Blend(vec![(1.0, &base), (2.0, &t)]).draw(&mut rng, count);
        outcomes.extend(solve(&fresh)?);
        points.extend(fresh);
        rounds.push((count, t));
        let mut parts: Vec<(f64, &dyn Proposal)> =
            vec![(first as f64 + (points.len() - first) as f64 / 3.0, &base)];
        parts.extend(
            rounds.iter().map(|(count, t)| (*count as f64 * 2.0 / 3.0, t as &dyn Proposal)),
        );
        log_ratios = ratios(&points, &outcomes, &Blend(parts));
    }
}
