//! Product rules for the standard normal over a unit's whitened predictors.

use super::unit::MAX_WIDTH;
use crate::model::{Arm, Model};
use crate::quadrature::hermite;
use std::sync::OnceLock;

/// The nodes along one axis at each level. All are even, so that nodes come in opposite pairs.
const COUNTS: [usize; 12] = [4, 6, 8, 12, 16, 22, 32, 48, 72, 108, 160, 256];
/// Past this count Gauss-Hermite spends its nodes where there is no mass, and even steps do better.
const MAX_HERMITE: usize = 32;
/// The sds to which even steps reach.
const REACH: f64 = 9.0;
/// The most nodes of a product.
const MAX_NODES: usize = 4096;
/// The nanoseconds that one node takes per predictor.
const NODE_TIME: f64 = 4.0;

/// A level of [`COUNTS`] for each axis.
#[derive(Clone, Debug)]
pub struct Rule(Vec<usize>);

impl Rule {
    /// The least rule that resolves four moments, or three for many predictors. `None` if the
    /// likelihood has more predictors than a rule can take.
    pub fn least(width: usize) -> Option<Self> {
        (width <= MAX_WIDTH).then(|| Self(vec![usize::from(width < 4); width]))
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|&level| COUNTS[level]).product()
    }

    /// The rule with one more level on an axis, if there is room.
    pub fn finer(&self, axis: usize) -> Option<Self> {
        let mut finer = self.clone();
        finer.0[axis] += 1;
        (finer.0[axis] < COUNTS.len() && finer.len() <= MAX_NODES).then_some(finer)
    }

    /// One node of each opposite pair, with its weight.
    pub fn pairs<const M: usize>(&self) -> impl Iterator<Item = ([f64; M], f64)> {
        (0..self.len() / 2).map(|mut place| {
            let (mut node, mut weight) = ([0.0; M], 1.0);
            for (z, &level) in node.iter_mut().zip(&self.0) {
                let (at, share) = line(level)[place % COUNTS[level]];
                (*z, weight, place) = (at, weight * share, place / COUNTS[level]);
            }
            (node, weight)
        })
    }
}

/// The nodes along one axis in order, with their weights.
fn line(level: usize) -> &'static [(f64, f64)] {
    static LINES: [OnceLock<Vec<(f64, f64)>>; COUNTS.len()] = [const { OnceLock::new() }; _];
    LINES[level].get_or_init(|| {
        let count = COUNTS[level];
        if count <= MAX_HERMITE {
            return hermite(count);
        }
        let step = 2.0 * REACH / count as f64;
        let node = |k: usize| {
            let z = (k as f64 + 0.5) * step - REACH;
            (z, step * (-0.5 * z * z).exp() / std::f64::consts::TAU.sqrt())
        };
        (0..count).map(node).collect()
    })
}

/// The rough nanoseconds of one solve by expectation propagation from a warm start.
pub(crate) fn cost(model: &Model) -> f64 {
    const SWEEPS: f64 = 3.0;
    let quadrature = |arm: &Arm| match Rule::least(arm.width) {
        _ if arm.likelihood.is_quadratic() => 0.0,
        Some(rule) => 2.0 * NODE_TIME * (rule.len() * arm.rows.len()) as f64,
        None => f64::INFINITY,
    };
    SWEEPS * (model.cost().arithmetic() + model.arms.iter().map(quadrature).sum::<f64>())
}
