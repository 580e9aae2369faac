//! Weights that give a surrogate's draws its own margins, with far less noise than they have.
//!
//! The density of one axis given the others is a sum of tabulated functions, and its mean over the
//! draws is the margin (Rao-Blackwell). The weights are raked to those margins, bin by bin.

use super::chains::Draw;
use super::margin::{NODES, interval};
use super::regression::{Surrogate, multiply};
use crate::elementary::exp;
use crate::simd::vectorised;
use rayon::prelude::*;

/// The nodes of the tables in one bin, which is then a fifth of a score wide.
const WIDTH: usize = 4;
const BINS: usize = NODES / WIDTH + 1;
/// The bins, padded to whole vectors.
const PADDED: usize = BINS.next_multiple_of(8);
const PASSES: usize = 3;
/// The most that one pass may multiply or divide a weight by, as a far bin holds few draws.
const MOST: f64 = 2.0;

/// The mass of each bin of one axis under the surrogate, from draws of it at this heat.
fn margin(
    surrogate: &Surrogate,
    j: usize,
    pulls: &[Vec<f64>],
    draws: &[Draw],
    heat: f64,
) -> Vec<f64> {
    let shared = pulls[0].len() / draws[0].u.len();
    let column = |c: usize, padding: f64| -> [f64; PADDED] {
        std::array::from_fn(
            |bin| if bin < BINS { surrogate.row(j, bin * WIDTH)[c] } else { padding },
        )
    };
    let (own, slopes) = (column(0, -1e300), column(1, f64::NEG_INFINITY).map(f64::exp));
    let sigmoids: Vec<f64> = (0..shared).flat_map(|a| column(2 + a, 0.0)).collect();
    let (mut mass, mut logs, mut plain) = (vec![0.0; PADDED], [0.0; PADDED], [0.0; PADDED]);
    for (draw, pull) in draws.iter().zip(pulls) {
        multiply(&sigmoids, &pull[j * shared..][..shared], &mut logs);
        // The surrogate along the axis is the draw's own value plus a change.
        let (node, within) = interval(draw.scores[j]);
        let at = |node: usize| {
            let row = surrogate.row(j, node);
            row[0] + row[2..].iter().zip(&pull[j * shared..]).map(|(g, b)| g * b).sum::<f64>()
        };
        let here = (1.0 - within) * at(node) + within * at(node + 1);
        vectorised!(_ => for bin in 0..PADDED {
            let change = logs[bin] + own[bin] - here;
            (plain[bin], logs[bin]) = (slopes[bin] * exp(change), slopes[bin] * exp(heat * change));
        });
        let weight = ((1.0 - heat) * draw.value).exp() / logs.iter().sum::<f64>();
        if (weight * plain.iter().sum::<f64>()).is_finite() {
            mass.iter_mut().zip(plain).for_each(|(mass, density)| *mass += weight * density);
        }
    }
    mass
}

/// The weights of the draws under the surrogate itself, with a sum of one.
pub(super) fn weights(surrogate: &Surrogate, draws: &[Draw], heat: f64) -> Vec<f64> {
    let pulls: Vec<Vec<f64>> = draws.par_iter().map(|draw| surrogate.pulls(&draw.scores)).collect();
    let axis = |j: usize| {
        let bin = |draw: &Draw| (interval(draw.scores[j]).0 + WIDTH / 2) / WIDTH;
        (draws.iter().map(bin).collect(), margin(surrogate, j, &pulls, draws, heat))
    };
    let axes: Vec<(Vec<usize>, Vec<f64>)> =
        (0..draws[0].u.len()).into_par_iter().map(axis).collect();
    let mut weights: Vec<f64> =
        draws.iter().map(|draw| ((1.0 - heat) * draw.value).exp()).collect();
    for (bins, wanted) in axes.iter().cycle().take(PASSES * axes.len()) {
        let mut held = [0.0; PADDED];
        bins.iter().zip(&weights).for_each(|(&bin, weight)| held[bin] += weight);
        let scale = held.iter().sum::<f64>() / wanted.iter().sum::<f64>();
        let factors: Vec<f64> = held
            .iter()
            .zip(wanted)
            .map(|(held, wanted)| (scale * wanted / held).clamp(1.0 / MOST, MOST))
            .collect();
        bins.iter().zip(&mut weights).for_each(|(&bin, weight)| *weight *= factors[bin]);
    }
    let total: f64 = weights.iter().sum();
    weights.iter().map(|weight| weight / total).collect()
}
