//! Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024).

use super::pareto::{Pareto, first_quartile};
use crate::elementary::exp;
use crate::error::require;
use crate::simd::vectorised;
use crate::{Error, Result};
use std::f64::consts::LN_10;

/// The shortest tail that is fitted.
const MIN_TAIL: usize = 5;

/// Log weights are raised to this in sums, since subnormal numbers are slow.
const NEGLIGIBLE: f64 = -300.0;

/// Why the tail has no shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undefined {
    /// The tail would hold fewer than five draws.
    TooFew,
    /// The largest ratios are all equal.
    Tied,
    /// A quarter of the tail equals the ratio below it, and none is ten times that ratio.
    FewDistinct,
}

/// Smoothed importance weights, and the shape of their tail.
#[derive(Clone, Debug)]
pub struct Psis {
    /// The tail's shape. It is infinite when a few draws dwarf the rest, and NaN when undefined.
    pub pareto_k: f64,
    /// Why `pareto_k` is NaN, if it is.
    pub undefined: Option<Undefined>,
    /// `1 / Σ w²` of the normalised weights.
    pub is_ess: f64,
    /// The normalised log weights, in the order of the ratios.
    pub log_weights: Vec<f64>,
    /// The number of draws to which a fit was tried.
    pub tail_len: usize,
    /// Whether the fitted quantiles replaced the tail's raw ratios.
    pub tail_smoothed: bool,
}

impl Psis {
    /// The largest usable `pareto_k` at this number of draws: `min(1 - 1 / log₁₀ S, 0.7)`.
    pub fn k_threshold(&self) -> f64 {
        (1.0 - 1.0 / (self.log_weights.len() as f64).log10()).min(0.7)
    }
}

/// Smooths `S` log importance ratios by a generalised Pareto fit to their upper tail.
///
/// The tail holds `⌈min(S / 5, 3 √S)⌉` draws, or `tail_points` capped at `⌊S / 5⌋`. Minus infinity
/// is a draw of no weight. Ratios of plus infinity share all the weight. It is an error if any
/// ratio is NaN or none has weight.
pub fn psis(log_ratios: &[f64], tail_points: Option<usize>) -> Result<Psis> {
    let n = log_ratios.len();
    require!(n > 0, "psis: there are no log ratios");
    let automatic = n.div_ceil(5).min((3.0 * (n as f64).sqrt()).ceil() as usize).min(n - 1);
    let tail_len = tail_points.map_or(automatic, |points| points.min(n / 5));
    let upper = largest(log_ratios, tail_len + 1)?;
    let (cutoff, top) = (upper[0].0, upper[tail_len].0);
    require!(
        top > f64::NEG_INFINITY,
        "psis: every log ratio is -inf, so no draw has weight; the proposal misses the target"
    );
    if top == f64::INFINITY {
        let shares = log_ratios.iter().map(|&x| if x == top { 0.0 } else { f64::NEG_INFINITY });
        return Ok(Psis { pareto_k: top, ..normalised(shares.collect(), 0.0) });
    }
    let mut log_weights: Vec<f64> = log_ratios.iter().map(|x| x - top).collect();
    let tail = &upper[1..];
    if let Some(reason) = undefined(cutoff, tail) {
        return Ok(Psis { undefined: Some(reason), ..normalised(log_weights, 0.0) });
    }

    let floor = (cutoff - top).exp();
    let excess: Vec<f64> = tail.iter().map(|(x, _)| (x - top).exp() - floor).collect();
    let fit = Pareto::fit(&excess);
    let tail_smoothed = fit.shape.is_finite() && fit.scale > 0.0;
    if tail_smoothed {
        let weighted = tail.iter().rev().take_while(|(x, _)| x.is_finite());
        for (rank, &(_, draw)) in weighted.enumerate() {
            let quantile = fit.upper_quantile((rank as f64 + 0.5) / tail_len as f64);
            log_weights[draw] = (floor + quantile).ln().min(0.0);
        }
    }
    let pareto_k = if fit.shape.is_nan() { f64::INFINITY } else { fit.shape };
    let heaviest = log_weights[tail[tail_len - 1].1];
    Ok(Psis { pareto_k, tail_len, tail_smoothed, ..normalised(log_weights, heaviest) })
}

/// Why an ascending tail cannot be fitted, if it cannot.
fn undefined(cutoff: f64, tail: &[(f64, usize)]) -> Option<Undefined> {
    if tail.len() < MIN_TAIL {
        return Some(Undefined::TooFew);
    }
    let top = tail[tail.len() - 1].0;
    let rounding = 4.0 * f64::EPSILON * top.abs().max(1.0);
    if top - tail[0].0 <= rounding {
        return Some(Undefined::Tied);
    }
    let level = tail[first_quartile(tail.len())].0 - cutoff <= rounding;
    (level && top - cutoff < LN_10).then_some(Undefined::FewDistinct)
}

/// The `count` largest values and their places, ascending, in one pass. Later ties rank higher.
fn largest(values: &[f64], count: usize) -> Result<Vec<(f64, usize)>> {
    let descending = |a: &(f64, usize), b: &(f64, usize)| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1));
    let mut kept = Vec::with_capacity(3 * count);
    let mut bar = f64::NEG_INFINITY;
    let thin = |kept: &mut Vec<_>| {
        let (_, &mut (least, _), _) = kept.select_nth_unstable_by(count - 1, descending);
        kept.truncate(count);
        least
    };
    for (place, &value) in values.iter().enumerate() {
        if value < bar {
            continue;
        }
        if value.is_nan() {
            return Err(Error::Model(format!(
                "psis: log ratio {place} is NaN; give a draw of no weight the ratio -inf"
            )));
        }
        kept.push((value, place));
        if kept.len() == 3 * count {
            bar = thin(&mut kept);
        }
    }
    thin(&mut kept);
    kept.sort_unstable_by(|a, b| descending(b, a));
    Ok(kept)
}

/// Normalises log weights whose largest is `top`, with nothing yet said about their tail.
fn normalised(mut log_weights: Vec<f64>, top: f64) -> Psis {
    let (sum, squares) = vectorised!(_ => {
        let (mut sums, mut squares) = ([0.0; 64], [0.0; 64]);
        for run in log_weights.chunks(64) {
            for ((sum, square), x) in sums.iter_mut().zip(&mut squares).zip(run) {
                let weight = exp((x - top).max(NEGLIGIBLE));
                *sum += weight;
                *square += weight * weight;
            }
        }
        (sums.iter().sum::<f64>(), squares.iter().sum::<f64>())
    });
    let log_total = top + sum.ln();
    log_weights.iter_mut().for_each(|x| *x -= log_total);
    Psis {
        pareto_k: f64::NAN,
        undefined: None,
        is_ess: sum * sum / squares,
        log_weights,
        tail_len: 0,
        tail_smoothed: false,
    }
}
