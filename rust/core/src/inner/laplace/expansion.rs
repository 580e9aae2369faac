//! The third- and fourth-order terms at the mode, and the corrections that follow from them.
//!
//! Below, `C = A Σ Aᵀ`, `v = diag(C)`, and `l3`, `l4` are derivatives of the log-likelihood.

use super::covariance::Covariance;
use super::newton::Solver;
use crate::Result;
use crate::dense::{axpy, dot};
use crate::inner::ep::Correction;
use crate::model::{Arm, Model};
use crate::random::{Purpose, signs, stream};

/// The step, in conditional sds, by which a curvature is differenced.
const STEP: f64 = 0.02;
/// The ratio of the series from which its second-order term is no longer trusted.
const DIVERGENT: f64 = 1.5;

/// The second-order term of the log marginal likelihood.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SecondOrder {
    /// `sum(l4 v²) / 8 + (l3 v)ᵀ C (l3 v) / 8 + sum_ij(l3_i l3_j C_ij³) / 12`.
    pub value: f64,
    /// The same with no term allowed to cancel another.
    pub gross: f64,
    /// The standardised `l4` and `l3²` per effective parameter: the ratio of the series.
    pub size: f64,
}

impl SecondOrder {
    /// Whether the term does more good than harm.
    pub fn converges(&self) -> bool {
        self.size < DIVERGENT
    }

    /// The likely size of what a fit leaves out of the series, less that at a centre. The next term
    /// is taken to be the gross one times the ratio.
    pub fn rest(&self, centre: Self, applied: bool) -> f64 {
        let next = (self.gross - centre.gross) * self.size.min(1.0);
        if applied { next } else { next + (self.value - centre.value).abs().copysign(next) }
    }

    /// The term less that at a centre, fading out where the series diverges.
    pub fn change_from(&self, centre: Self) -> f64 {
        let trust = (2.0 - self.size / DIVERGENT).min(1.0);
        if trust > 0.0 { trust * (self.value - centre.value) } else { 0.0 }
    }
}

pub(crate) struct Expansion {
    pub covariance: Covariance,
    /// Mean minus mode, to first order: `Σ Aᵀ (l3 v) / 2`.
    pub shift: Vec<f64>,
    /// `H` times the shift.
    pub force: Vec<f64>,
    /// The arms whose higher derivatives are not finite, and count as zero.
    pub declined: Vec<usize>,
    /// Per arm, a `width³` tensor per unit.
    third: Vec<Vec<f64>>,
    /// `sum(l4 v²)`, and the sum of its absolute terms.
    quartic: (f64, f64),
    /// `(l3 v)ᵀ C (l3 v)`.
    cubic: f64,
    /// Under expectation propagation, the term that takes the place of the second-order one.
    pairs: Option<SecondOrder>,
}

impl Expansion {
    pub fn new(solver: &mut Solver<'_>) -> Result<Self> {
        let (model, covariance) = (solver.model(), Covariance::new(solver));
        if let Some(Correction { term, force, third }) = Correction::new(solver, &covariance)? {
            // The Gaussian of expectation propagation has the first-order shift in it already.
            let (shift, declined, pairs) = (solver.gaussian.solve(&force), Vec::new(), Some(term));
            let (quartic, cubic) = Default::default();
            return Ok(Self { covariance, shift, force, declined, third, quartic, cubic, pairs });
        }
        let (mut third, mut declined, mut quartic) = (Vec::new(), Vec::new(), (0.0, 0.0));
        let mut pull = vec![0.0; model.rows()];
        for (k, arm) in model.arms.iter().enumerate() {
            let (m, v) = (arm.width, &covariance.cells[arm.cells.clone()]);
            let (mut l3, l4) = higher(solver, arm, v)?;
            let gross: f64 = l4.iter().map(|l4| l4.abs()).sum();
            if (gross + dot(&l3, &l3)).is_finite() {
                quartic = (quartic.0 + l4.iter().sum::<f64>(), quartic.1 + gross);
            } else {
                l3.fill(0.0);
                declined.push(k);
            }
            trace(m, &l3, v, &mut pull[arm.rows.clone()]);
            third.push(l3);
        }
        let mut force = vec![0.0; model.len()];
        model.design.add_transposed(solver.conditional.values(), &pull, &mut force);
        force.iter_mut().for_each(|force| *force *= 0.5);
        let shift = solver.gaussian.solve(&force);
        let cubic = 4.0 * dot(&force, &shift);
        Ok(Self { covariance, shift, force, declined, third, quartic, cubic, pairs: None })
    }

    /// `out_a = sum_bc l3_abc e_b f_c` within each unit.
    pub fn contract(&self, model: &Model, e: &[f64], f: &[f64], out: &mut [f64]) {
        for (arm, l3) in model.arms.iter().zip(&self.third) {
            let (m, rows) = (arm.width, arm.rows.clone());
            let (e, f, out) = (&e[rows.clone()], &f[rows.clone()], &mut out[rows]);
            if m == 1 {
                out.iter_mut()
                    .zip(l3)
                    .zip(e.iter().zip(f))
                    .for_each(|((out, l3), (e, f))| *out = l3 * e * f);
                continue;
            }
            for (i, (out, l3)) in out.iter_mut().zip(l3.chunks(m * m)).enumerate() {
                let unit = i - i % m;
                *out = l3.chunks(m).zip(&e[unit..]).map(|(row, e)| e * dot(row, &f[unit..])).sum();
            }
        }
    }

    /// The third derivative of the log-likelihood along `e`, a direction in `eta`.
    pub fn along(&self, model: &Model, e: &[f64]) -> f64 {
        let mut out = vec![0.0; e.len()];
        self.contract(model, e, e, &mut out);
        dot(&out, e)
    }

    /// What gives a Gaussian draw, `offset` from the mode, the posterior's third cumulants and
    /// leaves its mean: `Σ Aᵀ (l3 (e² - v)) / 6`, where `e = A offset`.
    pub fn skewing(&self, solver: &Solver<'_>, offset: &[f64]) -> Vec<f64> {
        let (model, values) = (solver.model(), solver.conditional.values());
        let (mut e, mut pull) = (vec![0.0; model.rows()], vec![0.0; model.rows()]);
        model.design.add(values, offset, &mut e);
        self.contract(model, &e, &e, &mut pull);
        for (arm, l3) in model.arms.iter().zip(&self.third) {
            trace(
                arm.width,
                l3,
                &self.covariance.cells[arm.cells.clone()],
                &mut e[arm.rows.clone()],
            );
        }
        axpy(-1.0, &e, &mut pull);
        let mut force = vec![0.0; model.len()];
        model.design.add_transposed(values, &pull, &mut force);
        force.iter_mut().for_each(|force| *force /= 6.0);
        solver.gaussian.solve(&force)
    }

    /// Each predictor's own third derivative.
    pub fn diagonal(&self, model: &Model) -> Vec<f64> {
        let mut out = Vec::with_capacity(model.rows());
        for (Arm { width: m, rows, .. }, l3) in model.arms.iter().zip(&self.third) {
            out.extend(
                (0..rows.len())
                    .map(|i| if *m == 1 { l3[i] } else { l3[i * m * m + i % m * (m + 1)] }),
            );
        }
        out
    }

    /// For independent `e` and `f` with covariance `C`, and `w = l3 e f`, the mean of `wᵀ C w` is
    /// the double sum. It adds a positive term per effect, so a few pairs do at any size. The
    /// random signs are the same at every `theta`, which keeps the estimate smooth.
    pub fn second_order(&self, solver: &Solver<'_>) -> SecondOrder {
        if let Some(pairs) = self.pairs {
            return pairs;
        }
        let (model, values) = (solver.model(), solver.conditional.values());
        let pairs = if model.len() < 2000 { 8 } else { 3 };
        let mut rng = stream(0, Purpose::Correction, 0);
        let (mut u, mut x) = (vec![0.0; model.len()], vec![0.0; model.len()]);
        let draw = |_| {
            let mut e = vec![0.0; model.rows()];
            signs(&mut rng, &mut u);
            solver.gaussian.colour(&mut u, &mut x);
            model.design.add(values, &x, &mut e);
            e
        };
        let draws: Vec<Vec<f64>> = (0..pairs).map(draw).collect();
        let (mut w, mut double) = (vec![0.0; model.rows()], 0.0);
        for k in 0..pairs {
            self.contract(model, &draws[k], &draws[(k + 1) % pairs], &mut w);
            x.fill(0.0);
            model.design.add_transposed(values, &w, &mut x);
            solver.gaussian.whiten(&x, &mut u);
            double += dot(&u, &u) / pairs as f64;
        }
        let skew = self.cubic / 8.0 + double / 12.0;
        let gross = self.quartic.1 / 8.0 + skew;
        let effects: f64 = solver
            .point
            .curvature
            .iter()
            .zip(&self.covariance.cells)
            .map(|(w, v)| (w * v).abs())
            .sum();
        let size = if gross > 0.0 { 8.0 * gross / effects } else { 0.0 };
        SecondOrder { value: self.quartic.0 / 8.0 + skew, gross, size }
    }
}

/// `out_a = sum_bc l3_abc v_bc` within each unit of width `m`.
fn trace(m: usize, l3: &[f64], v: &[f64], out: &mut [f64]) {
    for (i, out) in out.iter_mut().enumerate() {
        *out =
            if m == 1 { l3[i] * v[i] } else { dot(&l3[i * m * m..][..m * m], &v[i / m * m * m..]) };
    }
}

/// An arm's third derivatives, and each unit's `l4` contracted twice with its covariance `v`.
fn higher(solver: &mut Solver<'_>, arm: &Arm, v: &[f64]) -> Result<(Vec<f64>, Vec<f64>)> {
    let (m, units) = (arm.width, arm.rows.len() / arm.width);
    let (mut l3, mut l4) = (vec![0.0; units * m * m * m], vec![0.0; units]);
    let (theta, eta) =
        (&solver.conditional.theta[arm.theta.clone()], &solver.point.eta[arm.rows.clone()]);
    if units == 0 || arm.likelihood.is_quadratic() {
        return Ok((l3, l4));
    }
    if m == 1 && arm.likelihood.higher(theta, eta, &mut l3, &mut l4)? {
        l4.iter_mut().zip(v).for_each(|(l4, v)| *l4 *= v * v);
        return Ok((l3, l4));
    }
    let slope = &mut solver.trial.slope[arm.rows.clone()];
    let mut either_side = |direction: &[f64]| -> Result<[Vec<f64>; 2]> {
        let mut sides = [vec![0.0; v.len()], vec![0.0; v.len()]];
        for (w, step) in sides.iter_mut().zip([-STEP, STEP]) {
            let moved: Vec<f64> =
                eta.iter().zip(direction).map(|(eta, d)| eta + step * d).collect();
            arm.likelihood.evaluate(theta, &moved, slope, w)?;
        }
        Ok(sides)
    };
    // `rest` loses one column of each unit's Cholesky factor per round.
    let (centre, mut rest) = (&solver.point.curvature[arm.cells.clone()], v.to_vec());
    for c in 0..m {
        let sd = |cells: &[f64]| cells[c * m + c].max(0.0).sqrt();
        let (mut axis, mut root) = (vec![0.0; units * m], vec![0.0; units * m]);
        for unit in 0..units {
            let (own, rest) = (sd(&v[unit * m * m..]), &rest[unit * m * m..]);
            axis[unit * m + c] = own;
            if let Some(pivot) = Some(sd(rest)).filter(|&pivot| pivot > 1e-6 * own) {
                (0..m).for_each(|a| root[unit * m + a] = rest[a * m + c] / pivot);
            }
        }
        let [below, above] = either_side(&axis)?;
        for unit in (0..units).filter(|unit| axis[unit * m + c] > 0.0) {
            let span = 2.0 * STEP * axis[unit * m + c];
            for cell in unit * m * m..(unit + 1) * m * m {
                l3[cell * m + c] = (below[cell] - above[cell]) / span;
            }
        }
        let [below, above] = if m == 1 { [below, above] } else { either_side(&root)? };
        for (unit, (l4, root)) in l4.iter_mut().zip(root.chunks(m)).enumerate() {
            for (a, first) in root.iter().enumerate() {
                for (cell, second) in ((unit * m + a) * m..).zip(root) {
                    *l4 -=
                        v[cell] * (below[cell] - 2.0 * centre[cell] + above[cell]) / (STEP * STEP);
                    rest[cell] -= first * second;
                }
            }
        }
    }
    Ok((l3, l4))
}
