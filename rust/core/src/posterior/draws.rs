//! Joint draws, made a few at a time so that a caller can reduce them as a stream.
//!
//! Each draw's field is solved for at the draw's own `theta`. Where the Gaussian's small errors
//! would add up over many effects, or some effect is far from Gaussian, Hamiltonian moves make it a
//! draw from the exact conditional.

use super::{Cloud, Draws, Mixture, Own};
use crate::dense::{axpy, reach};
use crate::error::require;
use crate::inner::laplace::{Anchor, Expansion, Mover, Solver, Target, Turn, Whitened};
use crate::model::Model;
use crate::random::{Purpose, Stream, normals, stream};
use crate::{Control, Monitor, Result};
use rand::seq::SliceRandom;
use std::ops::Range;

/// Below this ratio of the series, skewness moves no quantile of the draws by much over 0.05 sd.
const SYMMETRIC: f64 = 0.05;
/// The skewness of an effect from which a quadratic in a normal misplaces its far quantiles.
const SKEWED: f64 = 0.45;
/// A total over `n` effects is off by about this many sds, times `ratio^1.5 √n`.
const TOTAL_BIAS: f64 = 0.04;
/// The error in sds that such a total may have.
const MAX_BIAS: f64 = 0.08;
/// The fewest distinct values of `theta`, however slow a solve is.
const FEWEST_THETA: usize = 64;
/// The time in nanoseconds that solves may take beyond half of the draws' own.
const SOLVE_BUDGET: f64 = 1.5e7;
/// The most numbers that the draws of one task may hold.
const TASK_SIZE: usize = 4_000_000;
/// The most draws in one task, so that threads have tasks to share.
const TASK_DRAWS: usize = 128;
/// The numbers of steps that a Hamiltonian move may take.
const STEPS: [usize; 8] = [2, 3, 4, 6, 9, 14, 21, 32];
/// The mean squared error in energy at which about six moves in seven are accepted.
const ENERGY_ERROR: f64 = 0.15;
/// The moves from which that is estimated.
const TRIALS: usize = 6;
/// The accepted moves after which a chain has forgotten its start.
const FORGET: usize = 2;

/// Which draws are to be made. They are divided into *tasks*, each of which takes one solve.
#[derive(Clone, Debug, Default)]
pub struct Schedule {
    /// The `theta` of each draw, task after task.
    pub theta: Vec<Vec<f64>>,
    /// The number of draws before each task, and then the number of all.
    pub starts: Vec<usize>,
    /// The steps of a Hamiltonian move, or zero if the Gaussian serves.
    pub steps: usize,
    /// A whitened latent vector from the exact conditional, from which chains start.
    pub state: Vec<f64>,
}

impl Mixture {
    /// Plans `count` draws with `theta` from a cloud. Where solves are slow, draws share their
    /// `theta`, but an even cloud of `count` points gives each once. A mixture of one node gives every draw the field at that node.
    ///
    /// # Errors
    ///
    /// If the cloud does not fit the model, a solve or a callback fails, or the monitor is cancelled.
    pub fn schedule(
        &self,
        model: &Model,
        theta: &Cloud,
        count: usize,
        control: &Control,
        monitor: &Monitor,
    ) -> Result<Schedule> {
        Draws::check_count(model.dim(), count)?;
        require!(
            theta.weights.len() == theta.points.len() && theta.weights.iter().sum::<f64>() > 0.0,
            "a cloud needs a weight per point, and a positive total"
        );
        theta.points.iter().try_for_each(|theta| model.check(theta))?;
        let target = self.target(model, control, monitor)?;
        let mut rng = stream(control.seed, Purpose::Draws, 0);
        let (steps, state) = self.pilot(&target, &mut rng)?.unwrap_or_default();

        let cost = target.model.cost();
        let each = cost.step * (1 + steps) as f64;
        let task = 2.0 * cost.arithmetic() + (FORGET * steps) as f64 * cost.step;
        let distinct =
            (((0.5 * each * count as f64 + SOLVE_BUDGET) / task) as usize).max(FEWEST_THETA);
        let conditional = self.nodes.points.len() == 1;
        let shared = distinct < count && !conditional && theta.points.len() != count;
        let cloud = if shared { &theta.thinned(distinct) } else { theta };
        let picks = cloud.resample(&mut rng, count);
        let most = (TASK_SIZE / model.len().max(1)).clamp(1, TASK_DRAWS);
        let mut starts = vec![0];
        for task in picks.chunk_by(|a, b| conditional || a == b).flat_map(|run| run.chunks(most)) {
            starts.push(starts[starts.len() - 1] + task.len());
        }
        let theta = picks.iter().map(|&pick| cloud.points[pick].clone()).collect();
        Ok(Schedule { theta, starts, steps, state })
    }

    /// The draws of some tasks. They depend on the seed, and not on how the tasks are divided.
    ///
    /// # Errors
    ///
    /// If the schedule does not fit the model, the draws pass the limit on memory, a solve or a
    /// callback fails, or the monitor is cancelled.
    pub fn draw(
        &self,
        model: &Model,
        schedule: &Schedule,
        tasks: Range<usize>,
        control: &Control,
        monitor: &Monitor,
    ) -> Result<Draws> {
        let Schedule { theta, starts, steps, state } = schedule;
        require!(
            tasks.start <= tasks.end
                && tasks.end < starts.len()
                && starts.is_sorted_by(|a, b| a < b)
                && starts.last() == Some(&theta.len())
                && theta.iter().all(|theta| theta.len() == model.dim())
                && (*steps == 0 || state.len() == model.len()),
            "the schedule does not fit the model or the tasks"
        );
        let theta = &theta[starts[tasks.start]..starts[tasks.end]];
        Draws::check_size(model, theta.len())?;
        let target = self.target(model, control, monitor)?;
        let solves = 1.0 + (theta.len() * (1 + steps) / tasks.len().max(1)) as f64 / 4.0;
        let latent = target.map(tasks.len(), solves, |k, solver| {
            let task = tasks.start + k;
            let (own, count) = (&schedule.theta[starts[task]], starts[task + 1] - starts[task]);
            // The far edge of an interpolated cloud may be infeasible.
            if self.nodes.points.len() == 1
                || solver.solve(own, target.anchor.as_ref())?.value().is_none()
            {
                solver.revisit(self.nodes.nearest(own), target.anchor.as_ref())?;
            }
            let rng = &mut stream(control.seed, Purpose::Draws, 1 + task);
            match steps {
                0 => self.gaussian_draws(solver, count, rng),
                _ => exact_draws(solver, count, (*steps, state), rng),
            }
        })?;
        let latent = latent.into_iter().flatten().map(|x| model.natural(x)).collect();
        Ok(Draws { theta: theta.to_vec(), latent })
    }

    /// Hands `count` joint draws to `visit`, in batches of bounded size and in no random order.
    ///
    /// # Errors
    ///
    /// As for [`schedule`](Self::schedule) and [`draw`](Self::draw).
    pub fn reduce(
        &self,
        model: &Model,
        theta: &Cloud,
        count: usize,
        (control, monitor): (&Control, &Monitor),
        mut visit: impl FnMut(Draws),
    ) -> Result<()> {
        let schedule = self.schedule(model, theta, count, control, monitor)?;
        for tasks in schedule.batches(model) {
            visit(self.draw(model, &schedule, tasks, control, monitor)?);
        }
        Ok(())
    }

    /// Joint draws in random order.
    ///
    /// # Errors
    ///
    /// As for [`schedule`](Self::schedule) and [`draw`](Self::draw).
    pub fn draws(
        &self,
        model: &Model,
        theta: &Cloud,
        count: usize,
        control: &Control,
        monitor: &Monitor,
    ) -> Result<Draws> {
        Draws::check_size(model, count)?;
        let mut pairs = Vec::new();
        self.reduce(model, theta, count, (control, monitor), |batch| {
            pairs.extend(batch.theta.into_iter().zip(batch.latent));
        })?;
        pairs.shuffle(&mut stream(control.seed, Purpose::Chain, 0));
        let (theta, latent) = pairs.into_iter().unzip();
        Ok(Draws { theta, latent })
    }

    /// If the Gaussian will not serve: the steps that a move needs, and a state that it has reached.
    fn pilot(&self, target: &Target<'_>, rng: &mut Stream) -> Result<Option<(usize, Vec<f64>)>> {
        if !self.corrected || target.model.is_quadratic() {
            return Ok(None);
        }
        target.alone(|solver| {
            // The Laplace series measures how far the field is from any Gaussian. That of
            // expectation propagation measures only what its matched moments leave.
            let theta = &self.nodes.points[self.nodes.heaviest()];
            let bare = target.anchor.as_ref().map(|at| Anchor::at(at.theta.clone(), at.x.clone()));
            solver.require(theta, bare.as_ref())?;
            let mut expansion = Expansion::new(solver)?;
            let series = expansion.second_order(solver);
            if target.is_propagated() {
                solver.revisit(theta, target.anchor.as_ref())?;
                expansion = Expansion::new(solver)?;
            }
            // `8 gross / ratio` is the effective number of effects.
            let bias = TOTAL_BIAS * series.size * (8.0 * series.gross).sqrt();
            let skew = Own::new(target.model)?.plans().moments(solver, &expansion, &[], true).skew;
            if bias < MAX_BIAS && reach(&skew) < SKEWED {
                return Ok(None);
            }
            let mut chain = Chain::new(solver, vec![0.0; target.model.len()])?;
            chain.forget(solver, STEPS[3], 2 * FORGET, target.model.len() as f64, rng)?;
            for steps in STEPS {
                let mut squares = 0.0;
                for _ in 0..TRIALS {
                    if squares <= TRIALS as f64 * ENERGY_ERROR {
                        squares += chain.step(solver, steps, 0.0, rng)?.0.powi(2);
                    }
                }
                if squares <= TRIALS as f64 * ENERGY_ERROR {
                    return Ok(Some((steps, chain.state.u)));
                }
            }
            Ok(Some((STEPS[STEPS.len() - 1], chain.state.u)))
        })
    }

    /// Draws from the Gaussian, with the corrections of the mean and the skewness.
    fn gaussian_draws(
        &self,
        solver: &mut Solver<'_>,
        count: usize,
        rng: &mut Stream,
    ) -> Result<Vec<Vec<f64>>> {
        let (model, mut centre) = (solver.model(), solver.point.x.clone());
        let mut skewing = None;
        if self.corrected && !model.is_quadratic() {
            let expansion = Expansion::new(solver)?;
            let series = expansion.second_order(solver);
            centre = expansion.centre(solver, &self.shift, true);
            skewing = (series.converges() && series.size > SYMMETRIC).then_some(expansion);
        }
        let mut u = vec![0.0; model.len()];
        let draw = |_| {
            solver.check()?;
            let mut x = vec![0.0; model.len()];
            normals(rng, &mut u);
            solver.gaussian.colour(&mut u, &mut x);
            if let Some(expansion) = &skewing {
                axpy(1.0, &expansion.skewing(solver, &x), &mut x);
            }
            axpy(1.0, &centre, &mut x);
            Ok(x)
        };
        (0..count).map(draw).collect()
    }
}

impl Schedule {
    /// Runs of tasks whose draws together take a bounded amount of memory.
    pub fn batches(&self, model: &Model) -> Vec<Range<usize>> {
        let (most, mut batches) = (4 * TASK_SIZE / model.len().max(1), Vec::<Range<usize>>::new());
        for task in 0..self.starts.len().saturating_sub(1) {
            match batches.last_mut() {
                Some(last) if self.starts[task + 1] <= self.starts[last.start] + most => {
                    last.end += 1
                }
                _ => batches.push(task..task + 1),
            }
        }
        batches
    }
}

/// Draws from the exact conditional at the solver's `theta`. A quarter turn apart, they are nearly
/// independent.
fn exact_draws(
    solver: &mut Solver<'_>,
    count: usize,
    (steps, start): (usize, &[f64]),
    rng: &mut Stream,
) -> Result<Vec<Vec<f64>>> {
    let mut chain = Chain::new(solver, start.to_vec())?;
    let steps = chain.forget(solver, steps, FORGET, 1.0, rng)?;
    let draw = |_| {
        chain.step(solver, steps, 0.0, rng)?;
        let mut x = solver.point.x.clone();
        axpy(1.0, &chain.state.offset, &mut x);
        Ok(x)
    };
    (0..count).map(draw).collect()
}

struct Chain {
    mover: Mover,
    state: Whitened,
}

impl Chain {
    /// Starts at `u`, or at the centre if `u` has no density.
    fn new(solver: &mut Solver<'_>, u: Vec<f64>) -> Result<Self> {
        let (mut mover, mut state) = (Mover::new(solver.model()), Whitened::new(u));
        mover.evaluate(solver, &mut state)?;
        if !state.remainder.is_finite() {
            state.u.fill(0.0);
            mover.evaluate(solver, &mut state)?;
        }
        mover.pull(solver, &mut state);
        Ok(Self { mover, state })
    }

    /// One move: its error in energy, and whether it was accepted.
    fn step(
        &mut self,
        solver: &mut Solver<'_>,
        steps: usize,
        slack: f64,
        rng: &mut Stream,
    ) -> Result<(f64, bool)> {
        let before = self.state.u.first().copied();
        let error =
            self.mover.step(solver, &mut self.state, Turn { steps, heat: 1.0, slack }, rng)?;
        Ok((error, self.state.u.first().copied() != before))
    }

    /// Moves until `moves` are accepted, with more steps after each refusal. Returns those steps.
    fn forget(
        &mut self,
        solver: &mut Solver<'_>,
        mut steps: usize,
        mut moves: usize,
        slack: f64,
        rng: &mut Stream,
    ) -> Result<usize> {
        let most = 4 * STEPS[STEPS.len() - 1];
        while moves > 0 && steps <= most {
            match self.step(solver, steps, slack, rng)?.1 {
                true => moves -= 1,
                false => steps += steps.div_ceil(2),
            }
        }
        Ok(steps)
    }
}
