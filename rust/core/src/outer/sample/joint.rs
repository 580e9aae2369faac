//! Moves of `theta` and the whitened latent vector `u`, where `x = mode(theta) + R(theta) u`.
//!
//! The joint density is the plain Laplace marginal times `N(u | 0, I) exp r(u)`, whatever the mode
//! and the root are, so long as they depend on `theta` alone. Hamiltonian moves of `u` alternate
//! with Metropolis moves of `theta` that carry `u` along.

use super::jumps::Jumps;
use super::schedule::Rate;
use crate::Result;
use crate::dense::{axpy, product};
use crate::inner::laplace::{Mover, Outcome, Solver, Status, Target, Turn, Whitened};
use crate::model::Model;
use crate::outer::integrate::frame::Frame;
use crate::random::{Stream, normals};
use rand::RngExt;

/// The decrement at which a solve stops. The remainder takes up what is left.
const LOOSE: f64 = 0.1;
/// The acceptance rates that a warm-up aims at, for Hamiltonian moves and for random walks.
const TURN_ACCEPT: f64 = 0.8;
const WALK_ACCEPT: f64 = 0.35;
/// The share of Hamiltonian moves with far shorter steps, which free a chain from a steep wall.
const CAREFUL: f64 = 0.08;

/// Where a chain or a particle is.
#[derive(Clone)]
pub(super) struct Position {
    /// `theta`, in the coordinates without walls.
    pub at: Vec<f64>,
    pub u: Vec<f64>,
}

/// The sizes of the moves.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tuning {
    /// The mean number of steps in a quarter turn of `u`.
    steps: f64,
    /// The sd of a random walk of `theta`, in posterior sds.
    stride: f64,
    /// The share of the moves of `theta` that are random walks.
    walks: f64,
}

impl Tuning {
    pub fn new(frame: &Frame) -> Self {
        let (gross, d) = (frame.second.gross, frame.whitening.centre.len());
        Self {
            steps: (1.2 * (1.0 + gross).powf(0.25)).min(20.0),
            stride: 2.0 / (d.max(1) as f64).sqrt(),
            walks: 0.4,
        }
    }

    /// The nanoseconds that a move of each kind takes.
    pub fn cost(&self, model: &Model) -> f64 {
        let cost = model.cost();
        (self.steps + 2.0) * cost.step + if model.dim() > 0 { cost.solve() } else { 0.0 }
    }

    /// One step of stochastic approximation towards the acceptance rates.
    pub fn learn(&mut self, model: &Model, tally: &[Tally], gain: f64) {
        if let Some(rate) = Rate::pooled(tally.iter().map(|tally| tally.turns)) {
            let most = (16.0 * (model.len() as f64).powf(0.25)).clamp(32.0, 256.0);
            self.steps = (self.steps * (gain * (TURN_ACCEPT - rate)).exp()).clamp(1.0, most);
        }
        if let Some(rate) = Rate::pooled(tally.iter().map(|tally| tally.walks)) {
            self.stride = (self.stride * (gain * (rate - WALK_ACCEPT)).exp()).clamp(1e-3, 10.0);
        }
    }

    /// Leans on random walks as far as independent proposals fail.
    pub fn balance(&mut self, tally: &[Tally]) {
        if let Some(rate) = Rate::pooled(tally.iter().map(|tally| tally.jumps)) {
            self.walks = (0.7 - 2.0 * rate).max(0.08);
        }
    }

    pub fn pooled(all: &[Self]) -> Self {
        let mean = |part: fn(&Self) -> f64| {
            (all.iter().map(|each| part(each).ln()).sum::<f64>() / all.len() as f64).exp()
        };
        Self { steps: mean(|t| t.steps), stride: mean(|t| t.stride), walks: all[0].walks }
    }
}

/// The probabilities with which moves of each kind were accepted.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub turns: Rate,
    pub jumps: Rate,
    pub walks: Rate,
    pub unconverged: usize,
}

impl Tally {
    /// That of the moves of `theta` or, if there is none, of `u`.
    pub fn mean_accept(all: &[Self]) -> f64 {
        Rate::pooled(all.iter().flat_map(|tally| [tally.jumps, tally.walks]))
            .or(Rate::pooled(all.iter().map(|tally| tally.turns)))
            .unwrap_or(1.0)
    }
}

/// The density `base^(1 - heat) posterior^heat`, where `base` has `u` standard normal.
#[derive(Clone, Copy)]
pub(super) struct Heat<'a> {
    pub heat: f64,
    pub base: Option<&'a Jumps<'a>>,
}

impl Heat<'_> {
    pub const POSTERIOR: Self = Self { heat: 1.0, base: None };

    fn density(&self, at: &[f64], lifted: f64) -> f64 {
        self.heat * lifted + self.base.map_or(0.0, |base| (1.0 - self.heat) * base.log_density(at))
    }
}

/// Solves loosely, and tightly if that stops where the curvature is not positive.
fn solve(target: &Target<'_>, solver: &mut Solver<'_>, at: &[f64]) -> Result<Outcome> {
    solver.tol = LOOSE;
    let outcome = target.solve(solver, at)?;
    if outcome.status != Status::Unconverged {
        return Ok(outcome);
    }
    solver.tol = target.control.tol.min(1e-3);
    target.solve(solver, at)
}

/// A position with the solve there, and a second solver for proposals.
pub(super) struct Walker<'a, 'm> {
    target: &'a Target<'m>,
    solver: &'a mut Solver<'m>,
    spare: &'a mut Solver<'m>,
    mover: Mover,
    white: Whitened,
    trial: Whitened,
    pub at: Vec<f64>,
    /// The plain log density there.
    plain: f64,
}

impl<'m> Walker<'_, 'm> {
    /// Calls `work` on a walker that has yet to be placed.
    pub fn with<T>(
        target: &Target<'m>,
        solver: &mut Solver<'m>,
        work: impl FnOnce(&mut Walker<'_, 'm>) -> T,
    ) -> T {
        target.borrow(solver.parallel, |spare| {
            let (mover, white) =
                (Mover::new(target.model), Whitened::new(vec![0.0; target.model.len()]));
            let (trial, at) = (white.clone(), Vec::new());
            work(&mut Walker { target, solver, spare, mover, white, trial, at, plain: f64::NAN })
        })
    }

    /// Goes to a position, and says whether it has any density.
    pub fn place(&mut self, position: &Position) -> Result<bool> {
        if self.at != position.at || self.plain.is_nan() {
            self.at.clone_from(&position.at);
            self.plain = self.target.density(solve(self.target, self.solver, &self.at)?, &self.at);
        }
        self.white.u.copy_from_slice(&position.u);
        self.white.remainder = f64::NEG_INFINITY;
        if self.plain.is_finite() {
            self.mover.evaluate(self.solver, &mut self.white)?;
            self.mover.pull(self.solver, &mut self.white);
        }
        Ok(self.lifted().is_finite())
    }

    pub fn position(&self) -> Position {
        Position { at: self.at.clone(), u: self.white.u.clone() }
    }

    pub fn remainder(&self) -> f64 {
        self.white.remainder
    }

    /// The joint log density over `N(u | 0, I)`.
    pub fn lifted(&self) -> f64 {
        self.plain + self.white.remainder
    }

    /// Writes `x`.
    pub fn latent(&self, x: &mut [f64]) {
        x.copy_from_slice(&self.solver.point.x);
        axpy(1.0, &self.white.offset, x);
    }

    /// Moves `theta` and then `u`. An error in energy up to `slack` is forgiven.
    pub fn advance(
        &mut self,
        (jumps, tuning): (&Jumps<'_>, &Tuning),
        (heat, slack): (Heat<'_>, f64),
        tally: &mut Tally,
        rng: &mut Stream,
    ) -> Result<()> {
        if !self.at.is_empty() {
            self.shift(jumps, tuning, heat, tally, rng)?;
        }
        let steps = (tuning.steps + rng.random::<f64>()) as usize;
        let careful = rng.random_bool(CAREFUL) && tuning.steps > 1.5;
        let share = if careful { 0.5 * 0.05_f64.powf(rng.random()) } else { 1.0 };
        let turn = Turn { steps, heat: heat.heat, slack };
        let error = self.mover.arc(self.solver, &mut self.white, turn, share, rng)?;
        if !careful {
            tally.turns.add((-error).exp().min(1.0));
        }
        Ok(())
    }

    fn shift(
        &mut self,
        jumps: &Jumps<'_>,
        tuning: &Tuning,
        heat: Heat<'_>,
        tally: &mut Tally,
        rng: &mut Stream,
    ) -> Result<()> {
        let (to, asymmetry, rate) = if rng.random_bool(tuning.walks) {
            let (mut z, mut to) = (vec![0.0; self.at.len()], self.at.clone());
            normals(rng, &mut z);
            axpy(tuning.stride, &product(jumps.whitening.root.as_ref(), &z), &mut to);
            (to, 0.0, &mut tally.walks)
        } else {
            let to = jumps.draw(rng);
            let asymmetry = jumps.log_density(&self.at) - jumps.log_density(&to);
            (to, asymmetry, &mut tally.jumps)
        };
        let outcome = solve(self.target, self.spare, &to)?;
        let (plain, mut chance) = (self.target.density(outcome, &to), 0.0);
        if plain.is_finite() {
            self.trial.u.copy_from_slice(&self.white.u);
            self.mover.evaluate(self.spare, &mut self.trial)?;
            let gain = heat.density(&to, plain + self.trial.remainder)
                - heat.density(&self.at, self.plain + self.white.remainder);
            chance = if gain.is_nan() { 0.0 } else { (gain + asymmetry).exp().min(1.0) };
        } else if outcome.log_marginal > self.plain - 3.0 {
            tally.unconverged += 1;
        }
        rate.add(chance);
        if rng.random::<f64>() < chance {
            std::mem::swap(self.solver, self.spare);
            std::mem::swap(&mut self.white, &mut self.trial);
            self.mover.pull(self.solver, &mut self.white);
            (self.at, self.plain) = (to, plain);
        }
        Ok(())
    }
}
