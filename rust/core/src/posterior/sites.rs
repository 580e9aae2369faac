//! The units of the likelihood as one Gaussian approximation sees them.
//!
//! The Gaussian stands a *site* `exp(gᵀe - eᵀWe / 2)` in the place of each unit's likelihood, where
//! `e` is the predictor less its centre. The exact posterior is the Gaussian times every unit's
//! *ratio* of likelihood to site. That holds for Laplace's sites and for expectation propagation's.

use crate::Result;
use crate::dense::{axpy, dot};
use crate::inner::laplace::{Expansion, Local, Solver};
use crate::model::Model;
use std::ops::Range;

/// The number of sds from the centre at which a unit's ratio is probed.
const PROBE: f64 = 3.0;
/// A bend that calls for the finest rule, which stands for any larger one.
const STEEPEST: f64 = 10.0;
/// A pivot below this share of a variance is rounding error.
const ROUNDING: f64 = 1e-12;

/// Where a unit's numbers are. Units are numbered arm after arm.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub arm: usize,
    /// Its number within the arm.
    pub index: usize,
    pub width: usize,
    row: usize,
    cell: usize,
}

impl Place {
    #[inline]
    pub fn of(model: &Model, mut index: usize) -> Self {
        for (number, arm) in model.arms.iter().enumerate() {
            let m = arm.width;
            if index * m < arm.rows.len() {
                let (row, cell) = (arm.rows.start + index * m, arm.cells.start + index * m * m);
                return Self { arm: number, index, width: m, row, cell };
            }
            index -= arm.rows.len() / m;
        }
        unreachable!("the unit is one of the model's")
    }

    pub fn rows(&self) -> Range<usize> {
        self.row..self.row + self.width
    }

    pub fn cells(&self) -> Range<usize> {
        self.cell..self.cell + self.width * self.width
    }
}

pub(super) fn count_units(model: &Model) -> usize {
    model.arms.iter().map(|arm| arm.rows.len() / arm.width).sum()
}

/// The predictors of some units, one unit's after another's.
pub(super) fn rows_of(model: &Model, units: &[usize]) -> Vec<usize> {
    units.iter().flat_map(|&unit| Place::of(model, unit).rows()).collect()
}

/// The sparse coordinates that a unit reads, with repeats if several of its predictors do.
pub(super) fn columns_of(model: &Model, unit: usize) -> &[u32] {
    let (rows, design) = (Place::of(model, unit).rows(), &model.design);
    &design.columns[design.starts[rows.start] as usize..design.starts[rows.end] as usize]
}

/// The logarithm of a site at `e`.
#[inline(always)]
pub(super) fn log_site(slope: &[f64], curvature: &[f64], e: &[f64]) -> f64 {
    let m = e.len();
    let bent = |a: usize| (0..m).map(|b| curvature[a * m + b] * e[b]).sum::<f64>();
    (0..m).map(|a| e[a] * (slope[a] - 0.5 * bent(a))).sum()
}

/// Appends the columns of a root of `rest`, which it uses up. The column that `weights` make the
/// largest comes first. `scale` is the matrix against whose diagonal a pivot is judged.
pub(super) fn push_root(rest: &mut [f64], scale: &[f64], weights: &[f64], out: &mut Vec<f64>) {
    let m = weights.len();
    for _ in 0..m {
        let size = |a: &usize| weights[*a] * rest[a * (m + 1)];
        let pivot = (0..m).max_by(|a, b| size(a).total_cmp(&size(b))).unwrap_or(0);
        let (variance, first) = (rest[pivot * (m + 1)], out.len());
        let usable = variance > ROUNDING * scale[pivot * (m + 1)] && variance > 0.0;
        let factor = if usable { variance.sqrt().recip() } else { 0.0 };
        out.extend(rest[pivot * m..][..m].iter().map(|value| value * factor));
        (0..m * m).for_each(|cell| rest[cell] -= out[first + cell / m] * out[first + cell % m]);
        rest[pivot * (m + 1)] = 0.0;
    }
}

pub(super) struct Sites<'a> {
    pub local: Local<'a>,
    pub theta: &'a [f64],
    /// The corrected mean of `x`.
    pub mean: Vec<f64>,
    /// By predictor: the Gaussian's centre, and the site's slope `g` there.
    pub centre: &'a [f64],
    pub slope: &'a [f64],
    /// `W`, a matrix for each unit.
    pub curvature: &'a [f64],
    /// By predictor: the correction of its mean.
    pub shift: Vec<f64>,
    /// By predictor: its ratio's share of the force behind that correction.
    pub pull: Vec<f64>,
    /// By predictor: weights under which a unit's variances sum to one.
    pub importance: Vec<f64>,
    /// By unit: the log-likelihood at the centre.
    pub height: Vec<f64>,
    /// By unit: the bend of its ratio, which is zero for a Gaussian likelihood.
    pub bend: Vec<f64>,
}

impl<'a> Sites<'a> {
    /// `propagated` says whether the sites are those of expectation propagation.
    pub fn new(
        solver: &'a Solver<'_>,
        expansion: &'a Expansion,
        corrected: bool,
        propagated: bool,
    ) -> Result<Self> {
        let (local, point) = (Local::new(solver, expansion), &solver.point);
        let (model, mut moved) = (local.model, vec![0.0; local.model.len()]);
        if corrected && propagated {
            // No unit's share of this correction is known, so it counts only as far as it moves
            // the coefficients, to which any one cluster adds little.
            let mut white = vec![0.0; model.len()];
            local.gaussian.whiten(&expansion.force, &mut white);
            white[..model.design.n].fill(0.0);
            local.gaussian.colour(&mut white, &mut moved);
        } else if corrected {
            moved.copy_from_slice(&expansion.shift);
        }
        let mut sites = Self {
            local,
            theta: &solver.conditional.theta,
            mean: point.x.clone(),
            centre: &point.eta,
            slope: &point.slope,
            curvature: &point.curvature,
            shift: vec![0.0; model.rows()],
            pull: vec![0.0; model.rows()],
            importance: vec![0.0; model.rows()],
            height: Vec::new(),
            bend: vec![0.0; count_units(model)],
        };
        model.design.add(local.values, &moved, &mut sites.shift);
        axpy(1.0, &moved, &mut sites.mean);
        // Expectation propagation leaves a ratio no pull.
        if corrected && !propagated {
            sites.find_pull();
        }
        for unit in 0..sites.bend.len() {
            sites.weigh(Place::of(model, unit));
        }
        for arm in 0..model.arms.len() {
            sites.probe(arm)?;
        }
        Ok(sites)
    }

    /// The covariance of a unit's predictors.
    pub fn covariance(&self, place: Place) -> &'a [f64] {
        &self.local.expansion.covariance.cells[place.cells()]
    }

    /// The share of a unit's variance that lies along a column of loadings.
    pub fn share(&self, place: Place, column: &[f64]) -> f64 {
        self.importance[place.rows()].iter().zip(column).map(|(w, b)| w * b * b).sum()
    }

    /// The bend of a unit's likelihood itself: half of its squared slope and its leverage, in sds.
    pub fn steepness(&self, place: Place) -> f64 {
        let (v, g, m) = (self.covariance(place), &self.slope[place.rows()], place.width);
        let squared: f64 = (0..m * m).map(|cell| g[cell / m] * v[cell] * g[cell % m]).sum();
        0.5 * (squared + dot(v, &self.curvature[place.cells()]).abs())
    }

    /// `pull_a = sum_bc l3_abc v_bc / 2`, one `b` at a time.
    fn find_pull(&mut self) {
        let (model, expansion) = (self.local.model, self.local.expansion);
        for b in 0..model.arms.iter().map(|arm| arm.width).max().unwrap_or(0) {
            let [mut unit, mut column, mut out] = [0; 3].map(|_| vec![0.0; model.rows()]);
            for place in (0..self.bend.len()).map(|unit| Place::of(model, unit)) {
                if let Some(own) = self.covariance(place).chunks(place.width).nth(b) {
                    unit[place.rows().start + b] = 1.0;
                    column[place.rows()].copy_from_slice(own);
                }
            }
            expansion.contract(model, &unit, &column, &mut out);
            axpy(0.5, &out, &mut self.pull);
        }
    }

    /// A predictor matters in proportion to its leverage, and a little even if it has none.
    fn weigh(&mut self, place: Place) {
        let (v, w, m) = (self.covariance(place), &self.curvature[place.cells()], place.width);
        let leverage = |a: usize| (w[a * (m + 1)] * v[a * (m + 1)]).abs() + ROUNDING;
        let total: f64 = (0..m).map(leverage).sum();
        for (a, out) in self.importance[place.rows()].iter_mut().enumerate() {
            *out = if v[a * (m + 1)] > 0.0 { leverage(a) / (total * v[a * (m + 1)]) } else { 0.0 };
        }
    }

    /// Fills an arm's heights, and its bends from both sides of each predictor.
    fn probe(&mut self, number: usize) -> Result<()> {
        let (model, first) = (self.local.model, self.height.len());
        let arm = &model.arms[number];
        let (m, theta, centre) =
            (arm.width, &self.theta[arm.theta.clone()], &self.centre[arm.rows.clone()]);
        let mut values = vec![0.0; arm.rows.len() / m];
        if values.is_empty() {
            return Ok(());
        }
        arm.likelihood.pointwise(theta, centre, &mut values)?;
        self.height.extend(&values);
        let sides = if arm.likelihood.is_quadratic() { 0 } else { 2 * m };
        let v = &self.local.expansion.covariance.cells[arm.cells.clone()];
        for (part, side) in (0..sides).map(|k| (k / 2, [-PROBE, PROBE][k % 2])) {
            // The other predictors follow by their regression on this one.
            let step = |i: usize| match v[(i / m * m + part) * m + part] {
                variance if variance > 0.0 => side * v[i * m + part] / variance.sqrt(),
                _ => 0.0,
            };
            let e: Vec<f64> = (0..centre.len()).map(step).collect();
            let eta: Vec<f64> = centre.iter().zip(&e).map(|(centre, e)| centre + e).collect();
            arm.likelihood.pointwise(theta, &eta, &mut values)?;
            for (unit, (value, e)) in (first..).zip(values.iter().zip(e.chunks(m))) {
                let place = Place::of(model, unit);
                let site = log_site(&self.slope[place.rows()], &self.curvature[place.cells()], e);
                let bend = (value - self.height[unit] - site).abs().min(STEEPEST);
                self.bend[unit] = self.bend[unit].max(bend);
            }
        }
        Ok(())
    }
}
