//! What leaving each set out gives at one `theta`.

use super::super::factorised::places;
use super::super::sites::{Place, Sites, rows_of};
use super::cavity::{Cavity, site_force};
use crate::Result;
use crate::model::Model;
use crate::random::{Purpose, signs, stream};

/// A squared move, in posterior sds, whose cube does not matter.
const SLIGHT: f64 = 0.02;
/// The number of sets whose corrections for skewness show whether any others need one.
const LARGEST: usize = 16;
/// The mean size of those corrections below which the others are left out.
const UNSKEWED: f64 = 2e-3;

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

    /// What the skewness of the units that quadrature did not visit adds to the sets' scores.
    /// `units` gives a set's own, and those visited.
    ///
    /// The sets that move the Gaussian most take a solve each. If their corrections matter, the
    /// rest share `rounds` solves, each among sets that lie far apart in their order.
    pub fn skew_corrections<'a>(
        &mut self,
        sites: &Sites<'_>,
        rounds: usize,
        units: impl Fn(usize) -> [&'a [usize]; 2],
    ) -> Result<Vec<(usize, f64)>> {
        self.moves.sort_by(|a, b| b.size.0.total_cmp(&a.size.0));
        let (mut moves, mut found): (Vec<&Move>, _) = (self.moves.iter().collect(), Vec::new());
        let mut rest = moves.split_off(moves.len().min(LARGEST));
        for own in moves.chunks(1) {
            found.extend(self.corrections(sites, own, &units)?);
        }
        if found.iter().map(|(_, value)| value.abs()).sum::<f64>() > UNSKEWED * LARGEST as f64 {
            rest.sort_by_key(|own| own.set);
            for round in 0..rounds.min(rest.len()) {
                let own: Vec<&Move> = rest[round..].iter().step_by(rounds).copied().collect();
                found.extend(self.corrections(sites, &own, &units)?);
            }
        }
        Ok(found)
    }

    /// Along a move of `μ` sds with variance `σ²`, a third cumulant `κ` multiplies the cavity's mass
    /// by `exp(κ (μ³ + 3 μ (σ² - 1)) / 6)`.
    ///
    /// `κ μ³` is `Σ l3 e_i³`, where `e_i = C f_i` is the move of the predictors under the set's force.
    /// With two sums `e` and `e'` of those under random signs, it is the mean of
    /// `sign_i sign'_i f_iᵀ C (l3 e e')`, and is equal to that where the moves do not overlap.
    fn corrections<'a>(
        &self,
        sites: &Sites<'_>,
        moves: &[&Move],
        units: impl Fn(usize) -> [&'a [usize]; 2],
    ) -> Result<Vec<(usize, f64)>> {
        let (local, model) = (sites.local, sites.local.model);
        local.check()?;
        let covariance_times = |mut e: Vec<f64>| {
            let mut force = vec![0.0; model.len()];
            model.design.add_transposed(local.values, &e, &mut force);
            model.design.apply(local.values, &local.gaussian.solve(&force), &mut e);
            e
        };
        let own_rows: Vec<_> = moves.iter().map(|own| rows_of(model, units(own.set)[0])).collect();
        let moved = |signs: &[f64]| {
            let mut force = vec![0.0; model.rows()];
            for (rows, sign) in own_rows.iter().zip(signs) {
                rows.iter().for_each(|&row| force[row] = sign * self.force[row]);
            }
            let mut e = covariance_times(force);
            for &unit in moves.iter().flat_map(|own| units(own.set)[1]) {
                e[Place::of(model, unit).rows()].fill(0.0);
            }
            e
        };
        let cubics: Vec<f64> = if moves.len() == 1 {
            vec![local.expansion.along(model, &moved(&[1.0]))]
        } else {
            let mut both = vec![0.0; 2 * moves.len()];
            signs(&mut stream(0, Purpose::Correction, moves[0].set), &mut both);
            let ((first, second), mut pull) = (both.split_at(moves.len()), vec![0.0; model.rows()]);
            local.expansion.contract(model, &moved(first), &moved(second), &mut pull);
            let response = covariance_times(pull);
            let read = |k: usize| own_rows[k].iter().map(|&row| self.force[row] * response[row]);
            (0..moves.len()).map(|k| first[k] * second[k] * read(k).sum::<f64>()).collect()
        };
        let correction = |(&&Move { set, size: (squared, variance) }, cubic): (&&Move, f64)| {
            (set, -cubic * (1.0 + 3.0 * (variance - 1.0) / squared) / 6.0)
        };
        Ok(moves.iter().zip(cubics).map(correction).collect())
    }
}
