//! The posterior of `theta` as every explorer sees it: a value and a gradient, on a pool of solvers.

use super::space::Space;
use super::{Anchor, Gradient, Outcome, Solver, gradient};
use crate::inner::ep;
use crate::model::Model;
use crate::{Control, Monitor, Result};
use rayon::prelude::*;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

/// Work of fewer nanoseconds than this is done before a second thread would wake.
const TINY: f64 = 2e5;
/// A factorisation of more than this gains from threads of its own.
const THREADED: f64 = 1e6;
/// The bytes that the solvers of one fit may take before it uses fewer threads.
const SOLVER_MEMORY: f64 = 8e9;
/// The decrement that serves for a draw, whose log density need only be right to about 0.01.
const LOOSE: f64 = 2e-3;

pub(crate) struct Target<'m> {
    pub model: &'m Model,
    pub control: &'m Control,
    pub monitor: &'m Monitor,
    pub space: Space,
    /// Whether the density is that of `u`. If not, it is that of `theta`, as a function of `u`.
    pub jacobian: bool,
    pub anchor: Option<Anchor>,
    /// The half-width of the differences in a gradient.
    pub gradient_step: f64,
    /// Where a search starts, as `u`, before it tries the axes' starting values.
    pub origin: Option<Vec<f64>>,
    idle: Mutex<Vec<Solver<'m>>>,
}

impl<'m> Target<'m> {
    /// A Gaussian model is condensed, so its solvers hold no predictor.
    pub fn new(model: &'m Model, control: &'m Control, monitor: &'m Monitor) -> Result<Self> {
        Self::on_rows(model.condensed(monitor)?, control, monitor)
    }

    /// A target whose solvers hold every fitted row.
    pub fn on_rows(model: &'m Model, control: &'m Control, monitor: &'m Monitor) -> Result<Self> {
        control.check()?;
        let space = Space::new(model.axes());
        Ok(Self {
            model,
            control,
            monitor,
            space,
            jacobian: true,
            anchor: None,
            gradient_step: gradient::STEP,
            origin: None,
            idle: Mutex::default(),
        })
    }

    pub fn dim(&self) -> usize {
        self.model.dim()
    }

    /// The axes' starting values, as `u`.
    pub fn start(&self) -> Vec<f64> {
        let init: Vec<f64> = self.model.axes().iter().map(|axis| axis.init).collect();
        self.space.free(&init, 0.02)
    }

    /// How many solves fit in a budget of nanoseconds, within a range.
    pub fn affordable(&self, budget: f64, least: usize, most: usize) -> usize {
        let solve = match self.is_propagated() {
            true => ep::cost(self.model),
            false => self.model.cost().arithmetic(),
        };
        ((budget / solve) as usize).clamp(least, most.max(least))
    }

    /// Runs one task on a spare solver.
    pub fn borrow<T>(&self, parallel: bool, work: impl FnOnce(&mut Solver<'m>) -> T) -> T {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let spare = idle().pop();
        let mut solver =
            spare.unwrap_or_else(|| Solver::new(self.model, self.control, self.monitor));
        (solver.parallel, solver.tol) = (parallel, self.control.tol);
        let result = work(&mut solver);
        idle().push(solver);
        result
    }

    /// Runs one task, whose factorisations may use every thread.
    pub fn alone<T>(&self, work: impl FnOnce(&mut Solver<'m>) -> T) -> T {
        self.borrow(self.model.cost().factor > THREADED, work)
    }

    /// Runs `count` tasks of about `solves` inner solves each, side by side, and returns their
    /// results in order. The first error stops the rest.
    pub fn map<T: Send>(
        &self,
        count: usize,
        solves: f64,
        work: impl Fn(usize, &mut Solver<'m>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let cost = self.model.cost();
        let bytes = 24.0 * self.model.structure.symbolic.nnz() as f64
            + 200.0 * (self.model.len() + self.model.rows()) as f64;
        let alone = count as f64 * solves * cost.solve() < TINY || cost.solve() < 1.5 * cost.serial;
        let workers = if alone {
            1
        } else {
            rayon::current_num_threads().min(count).min((SOLVER_MEMORY / bytes) as usize + 1)
        };
        self.monitor.plan(count);
        let next = AtomicUsize::new(0);
        let drain = |solver: &mut Solver<'m>| {
            let mut done = Vec::new();
            while let task = next.fetch_add(1, Relaxed)
                && task < count
            {
                solver.tol = self.control.tol;
                let result = work(task, solver);
                if result.is_err() {
                    next.store(count, Relaxed);
                }
                done.push((task, result));
                self.monitor.tick();
            }
            done
        };
        // With few tasks to a thread, those that end early help to factorise for the rest.
        let nested = cost.factor > THREADED
            && (workers < rayon::current_num_threads() || count < 4 * workers);
        let mut done = if workers <= 1 {
            self.alone(drain)
        } else {
            (0..workers)
                .into_par_iter()
                .with_max_len(1)
                .flat_map_iter(|_| self.borrow(nested, drain))
                .collect()
        };
        done.sort_unstable_by_key(|(task, _)| *task);
        done.into_iter().map(|(_, result)| result).collect()
    }

    pub fn solve(&self, solver: &mut Solver<'_>, u: &[f64]) -> Result<Outcome> {
        solver.solve(&self.space.theta(u), self.anchor.as_ref())
    }

    /// The plain log density given by a solve at `u`. It is minus infinity unless that converged.
    pub fn density(&self, outcome: Outcome, u: &[f64]) -> f64 {
        let jacobian = if self.jacobian { self.space.log_jacobian(u) } else { 0.0 };
        outcome.value().map_or(f64::NEG_INFINITY, |value| value + jacobian)
    }

    pub fn value(&self, solver: &mut Solver<'_>, u: &[f64]) -> Result<f64> {
        Ok(self.density(self.solve(solver, u)?, u))
    }

    /// Solves at many random points, to the lower accuracy that an importance ratio needs.
    pub fn solve_draws(&self, points: &[Vec<f64>]) -> Result<Vec<Outcome>> {
        self.each_draw(points, |solver, u| self.solve(solver, u))
    }

    /// Runs `work` at each point, on solvers set to that accuracy.
    pub fn each_draw<T: Send>(
        &self,
        points: &[Vec<f64>],
        work: impl Fn(&mut Solver<'m>, &[f64]) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.map(points.len(), 1.0, |i, solver| {
            solver.tol = solver.tol.max(LOOSE);
            work(solver, &points[i])
        })
    }

    /// The gradient in `u`, from the one in `theta`, of a solver that has converged at `u`.
    pub fn gradient(&self, solver: &mut Solver<'_>, u: &[f64]) -> Result<Gradient> {
        let mut gradient = Gradient::new(solver, self.gradient_step)?;
        let (log_slopes, extra) = (self.space.log_slopes(u), self.space.jacobian_slope(u));
        for j in 0..u.len() {
            gradient.slope[j] = gradient.slope[j] * log_slopes[j].exp()
                + if self.jacobian { extra[j] } else { 0.0 };
            gradient.stiffness[j] =
                gradient.stiffness[j] * (2.0 * log_slopes[j]).exp() + extra[j].abs();
        }
        Ok(gradient)
    }
}
