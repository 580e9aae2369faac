//! What leaving each set out gives at one `theta`.

use super::super::factorised::places;
use super::super::sites::{Place, Sites};
use super::cavity::{Cavity, site_force};
use crate::Result;
use crate::model::Model;

/// A squared move, in posterior sds, whose cube does not matter.
const SLIGHT: f64 = 0.02;

/// The distribution of every predictor when its set is left out, at one `theta`.
#[derive(Clone, Debug, Default)]
pub struct HeldOut {
    /// By predictor, with its offset. It is NaN for a unit that was not scored.
    pub mean: Vec<f64>,
    /// A matrix for each unit, end to end.
    pub covariance: Vec<f64>,
    /// By predictor.
    pub skew: Vec<f64>,
}

impl HeldOut {
    fn new(model: &Model) -> Self {
        let mean = vec![f64::NAN; model.rows()];
        Self { mean, covariance: vec![0.0; model.cells()], skew: vec![0.0; model.rows()] }
    }
}

/// One set's scores.
#[derive(Clone, Copy)]
pub(super) struct Term {
    /// `log p(set | rest, theta)`.
    pub density: f64,
    /// The log of the posterior mean of the set's likelihood.
    pub fitted: f64,
    /// The posterior mean and variance of its log-likelihood.
    pub moments: [f64; 2],
    pub leverage: f64,
    /// The size of what the quadrature may have missed of `density`.
    pub doubt: f64,
}

impl Term {
    const NONE: Self = Self {
        density: f64::NAN,
        fitted: f64::NAN,
        moments: [f64::NAN; 2],
        leverage: f64::NAN,
        doubt: 0.0,
    };
}

/// How far leaving a set out moves the Gaussian.
struct Move {
    set: usize,
    /// The squared distance, and the variance along it, in posterior sds.
    size: (f64, f64),
}

pub(super) struct Node {
    pub terms: Vec<Term>,
    pub held_out: Option<HeldOut>,
    /// By predictor: `W e - g` at the cavity's mean, which is the force behind its set's move.
    force: Vec<f64>,
    moves: Vec<Move>,
    scratch: Vec<f64>,
}

impl Node {
    /// With `skewed`, it keeps what [`skew_corrections`](Self::skew_corrections) needs.
    pub fn new(model: &Model, sets: usize, held_out: bool, skewed: bool) -> Self {
        Self {
            terms: vec![Term::NONE; sets],
            held_out: held_out.then(|| HeldOut::new(model)),
            force: vec![0.0; if skewed { model.rows() } else { 0 }],
            moves: Vec::new(),
            scratch: Vec::new(),
        }
    }

    /// Takes what is wanted of the Gaussian cavity of a set.
    pub fn record(&mut self, sites: &Sites<'_>, set: usize, units: &[usize], cavity: &mut Cavity) {
        self.terms[set].leverage = cavity.leverage();
        if !self.force.is_empty()
            && let size = cavity.movement()
            && size.0 > SLIGHT
        {
            self.moves.push(Move { set, size });
            site_force(sites, units, &cavity.mean, 1.0, &mut self.scratch);
            for (place, own) in places(sites, units) {
                self.force[place.rows()].copy_from_slice(&self.scratch[own]);
            }
        }
        let Some(held) = &mut self.held_out else { return };
        for (place, own) in places(sites, units) {
            for (row, mean) in place.rows().zip(&cavity.mean[own.clone()]) {
                held.mean[row] = sites.centre[row] + mean;
            }
            for (cell, out) in held.covariance[place.cells()].iter_mut().enumerate() {
                let (a, b) = (own.start + cell / place.width, own.start + cell % place.width);
                *out = cavity.loadings.chunks(cavity.mean.len()).map(|c| c[a] * c[b]).sum();
            }
        }
    }

    /// What the skewness of the units that quadrature did not visit adds to the scores of the
    /// `count` sets that move the Gaussian most. `units` gives a set's own, and those visited.
    ///
    /// Along a move of `μ` sds with variance `σ²`, a third cumulant `κ` multiplies the cavity's mass
    /// by `exp(κ (μ³ + 3 μ (σ² - 1)) / 6)`.
    pub fn skew_corrections<'a>(
        &mut self,
        sites: &Sites<'_>,
        count: usize,
        units: impl Fn(usize) -> [&'a [usize]; 2],
    ) -> Result<Vec<(usize, f64)>> {
        let (local, model) = (sites.local, sites.local.model);
        self.moves.sort_by(|a, b| b.size.0.total_cmp(&a.size.0));
        let correction = |&Move { set, size: (squared, variance) }: &Move| {
            local.check()?;
            let [own, visited] = units(set);
            let (mut e, mut force) = (vec![0.0; model.rows()], vec![0.0; model.len()]);
            for rows in own.iter().map(|&unit| Place::of(model, unit).rows()) {
                e[rows.clone()].copy_from_slice(&self.force[rows]);
            }
            model.design.add_transposed(local.values, &e, &mut force);
            model.design.apply(local.values, &local.gaussian.solve(&force), &mut e);
            visited.iter().for_each(|&unit| e[Place::of(model, unit).rows()].fill(0.0));
            let cubic = local.expansion.along(model, &e);
            Ok((set, -cubic * (1.0 + 3.0 * (variance - 1.0) / squared) / 6.0))
        };
        self.moves.iter().take(count).map(correction).collect()
    }
}
