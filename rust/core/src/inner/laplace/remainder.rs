//! What the Laplace approximation leaves out, and Hamiltonian moves that sample it exactly.
//!
//! With `x = mode + R u`, the exact joint log density of `(theta, u)` is the plain log marginal
//! plus `log N(u | 0, I)` plus the remainder `r(u)`, which is zero for a Gaussian likelihood.

use super::newton::Solver;
use crate::Result;
use crate::dense::{axpy, dot};
use crate::model::Model;
use crate::random::{Stream, normals};
use rand::RngExt;
use std::f64::consts::FRAC_PI_2;

/// A whitened latent vector, with the remainder there under one solver's approximation.
#[derive(Clone)]
pub(crate) struct Whitened {
    pub u: Vec<f64>,
    /// `x - mode`.
    pub offset: Vec<f64>,
    pub remainder: f64,
    /// The gradient of the remainder in `u`, once [`Mover::pull`] has run.
    pub force: Vec<f64>,
}

impl Whitened {
    pub fn new(u: Vec<f64>) -> Self {
        Self { offset: vec![0.0; u.len()], force: vec![0.0; u.len()], remainder: f64::NAN, u }
    }
}

impl Solver<'_> {
    /// The log-likelihood less its quadratic expansion at `eta = mode + e`. Leaves its gradient
    /// in `trial.slope`.
    pub fn excess(&mut self, e: &[f64]) -> Result<f64> {
        let Solver { conditional, point, trial, .. } = self;
        trial
            .eta
            .iter_mut()
            .zip(point.eta.iter().zip(e))
            .for_each(|(out, (eta, e))| *out = eta + e);
        let value = conditional.likelihood(&trial.eta, &mut trial.slope, &mut trial.curvature)?;
        let bent = &mut trial.eta;
        for arm in &conditional.model.arms {
            let (m, w) = (arm.width, &point.curvature[arm.cells.clone()]);
            let (e, bent) = (&e[arm.rows.clone()], &mut bent[arm.rows.clone()]);
            if m == 1 {
                bent.iter_mut().zip(w.iter().zip(e)).for_each(|(bent, (w, e))| *bent = w * e);
            } else {
                bent.iter_mut()
                    .enumerate()
                    .for_each(|(i, bent)| *bent = dot(&w[i * m..][..m], &e[i - i % m..]));
            }
        }
        trial
            .slope
            .iter_mut()
            .zip(point.slope.iter().zip(&*bent))
            .for_each(|(out, (slope, bent))| *out += bent - slope);
        let excess = value - point.likelihood - dot(&point.slope, e) + 0.5 * dot(bent, e);
        Ok(if excess.is_finite() { excess } else { f64::NEG_INFINITY })
    }
}

/// The buffers of a chain over `u`.
pub(crate) struct Mover {
    proposal: Whitened,
    momentum: Vec<f64>,
    scratch: Vec<f64>,
    e: Vec<f64>,
}

impl Mover {
    pub fn new(model: &Model) -> Self {
        let zeros = vec![0.0; model.len()];
        Self {
            proposal: Whitened::new(zeros.clone()),
            momentum: zeros.clone(),
            scratch: zeros,
            e: vec![0.0; model.rows()],
        }
    }

    /// Fills the offset and the remainder of `state` from its `u`.
    pub fn evaluate(&mut self, solver: &mut Solver<'_>, state: &mut Whitened) -> Result<()> {
        self.scratch.copy_from_slice(&state.u);
        solver.gaussian.colour(&mut self.scratch, &mut state.offset);
        solver.model().design.apply(solver.conditional.values(), &state.offset, &mut self.e);
        // The gradient left at the mode belongs to the remainder, so a loose solve stays exact.
        state.remainder = solver.excess(&self.e)? + dot(&solver.point.gradient, &state.offset);
        Ok(())
    }

    /// Fills the force of the state that the solver has just evaluated.
    pub fn pull(&mut self, solver: &Solver<'_>, state: &mut Whitened) {
        self.scratch.copy_from_slice(&solver.point.gradient);
        solver.model().design.add_transposed(
            solver.conditional.values(),
            &solver.trial.slope,
            &mut self.scratch,
        );
        solver.gaussian.whiten(&self.scratch, &mut state.force);
    }

    /// One move of about a quarter turn in `steps` steps, which targets `N(u) exp(heat r(u))`: the
    /// Gaussian part rotates exactly and the remainder kicks. `state` must hold its force.
    ///
    /// Returns the error in energy. An error up to `slack` is forgiven, which only a warm-up may do.
    pub fn step(
        &mut self,
        solver: &mut Solver<'_>,
        state: &mut Whitened,
        turn: Turn,
        rng: &mut Stream,
    ) -> Result<f64> {
        self.arc(solver, state, turn, 1.0, rng)
    }

    /// The same for a `share` of a quarter turn.
    pub fn arc(
        &mut self,
        solver: &mut Solver<'_>,
        state: &mut Whitened,
        turn: Turn,
        share: f64,
        rng: &mut Stream,
    ) -> Result<f64> {
        let Turn { steps, heat, slack } = turn;
        let angle = share * FRAC_PI_2 * rng.random_range(0.85..1.15) / steps as f64;
        let (sin, cos) = angle.sin_cos();
        normals(rng, &mut self.momentum);
        let energy = |state: &Whitened, p: &[f64]| {
            0.5 * (dot(&state.u, &state.u) + dot(p, p)) - heat * state.remainder
        };
        let before = energy(state, &self.momentum);
        let mut next = std::mem::replace(&mut self.proposal, Whitened::new(Vec::new()));
        next.u.copy_from_slice(&state.u);
        // The tangent in place of the half angle makes a constant force exact.
        let kick = heat * (0.5 * angle).tan();
        axpy(kick, &state.force, &mut self.momentum);
        for k in 1..=steps {
            solver.check()?;
            for (u, p) in next.u.iter_mut().zip(&mut self.momentum) {
                (*u, *p) = (cos * *u + sin * *p, cos * *p - sin * *u);
            }
            self.evaluate(solver, &mut next)?;
            if !next.remainder.is_finite() {
                break;
            }
            self.pull(solver, &mut next);
            axpy(if k < steps { 2.0 * kick } else { kick }, &next.force, &mut self.momentum);
        }
        let error = energy(&next, &self.momentum) - before;
        let error = if error.is_nan() { f64::INFINITY } else { error };
        if error < slack - rng.random::<f64>().ln() {
            std::mem::swap(state, &mut next);
        }
        self.proposal = next;
        Ok(error)
    }
}

/// The settings of one Hamiltonian move.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Turn {
    pub steps: usize,
    pub heat: f64,
    pub slack: f64,
}
