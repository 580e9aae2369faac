//! The No-U-Turn sampler on the Laplace marginal of `theta`, whitened by the curvature at each mode.
//!
//! A chain of `nuts-rs` cannot move between threads, so each lives on one of its own. It works only
//! while a task of the pool waits for it, which keeps to the pool's number of threads.

use super::folded::Folded;
use super::marginal::{Marginal, frames};
use super::pilot::pilot;
use super::schedule::{Chains, Length, Rate, Sampler, Trace, run};
use crate::error::require;
use crate::inner::laplace::Target;
use crate::model::Model;
use crate::outer::integrate::frame::Frame;
use crate::random::{Purpose, normals, stream};
use crate::{Control, Error, Monitor, Result};
use nuts_rs::{Chain, CpuLogpFunc, CpuMath, DiagNutsSettings, HasDims, LogpError, Settings};
use std::cell::Cell;
use std::collections::HashMap;
use std::sync::mpsc::{Sender, channel};

/// The warm-up of a run of no stated length. The target is already whitened, so it can be short.
const WARMUP: usize = 120;

/// The settings of [`nuts`].
#[derive(Clone, Copy, Debug)]
pub struct Nuts {
    /// The size of the run.
    pub length: Length,
    /// The first step size, in whitened coordinates.
    pub epsilon: f64,
    /// The most doublings of a trajectory.
    pub max_depth: u64,
    /// The acceptance rate that the warm-up tunes the step size to.
    pub target_accept: f64,
    /// The half-width of the differences of `Q`, `mu` and the priors, or `None` for the default.
    pub fd_gradient_step: Option<f64>,
    /// The points on each axis of the pilot grid.
    pub pilot_axis_points: usize,
}

impl Nuts {
    /// The default settings for this many hyperparameters.
    pub fn suited_to(dim: usize) -> Self {
        Self {
            length: Length::default(),
            epsilon: 0.2 / (dim.max(1) as f64).sqrt(),
            max_depth: 6,
            target_accept: 0.8,
            fd_gradient_step: None,
            pilot_axis_points: 5,
        }
    }
}

/// One iteration of a chain.
#[derive(Clone, Copy, Debug, Default)]
pub struct Transition {
    /// The doublings of its trajectory.
    pub depth: u64,
    /// Its step size.
    pub epsilon: f64,
    /// Whether it diverged.
    pub divergent: bool,
    accept: f64,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("zero density")]
    Infeasible,
    #[error("fatal")]
    Fatal,
}

impl LogpError for Failure {
    fn is_recoverable(&self) -> bool {
        matches!(self, Self::Infeasible)
    }
}

struct Density<'a, 'm> {
    folded: Folded<'a, 'm>,
    /// Where a fatal error waits, whole, while the sampler unwinds.
    fatal: &'a Cell<Option<Error>>,
}

impl HasDims for Density<'_, '_> {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        HashMap::from([("unconstrained_parameter".into(), self.dim() as u64)])
    }
}

impl CpuLogpFunc for Density<'_, '_> {
    type LogpError = Failure;
    type FlowParameters = ();
    type ExpandedVector = Vec<f64>;

    fn dim(&self) -> usize {
        self.folded.target.dim()
    }

    fn logp(&mut self, z: &[f64], gradient: &mut [f64]) -> Result<f64, Failure> {
        match self.folded.log_density(z, gradient) {
            Ok(value) if value.is_finite() => Ok(value),
            Ok(_) | Err(Error::Fit(_)) => Err(Failure::Infeasible),
            Err(error) => {
                self.fatal.set(Some(error));
                Err(Failure::Fatal)
            }
        }
    }

    fn expand_vector<R: rand::Rng + ?Sized>(
        &mut self,
        _: &mut R,
        z: &[f64],
    ) -> Result<Vec<f64>, nuts_rs::CpuMathError> {
        Ok(z.to_vec())
    }
}

/// A request for some iterations, and where to send each one's `theta` and transition.
type Request = (usize, Sender<Result<Vec<(Vec<f64>, Transition)>>>);

/// Runs chain `k` on this thread, as requests come.
fn serve(
    folded: Folded<'_, '_>,
    settings: DiagNutsSettings,
    k: usize,
    requests: impl Iterator<Item = Request>,
) {
    let (target, fatal) = (folded.target, Cell::new(None));
    let failed = |cause: &dyn std::fmt::Display| {
        fatal.take().unwrap_or_else(|| Error::Fit(format!("NUTS could not go on: {cause}")))
    };
    let start = || {
        let mut rng = stream(target.control.seed, Purpose::Chain, k);
        let math = CpuMath::new(Density { folded, fatal: &fatal });
        let mut chain = settings.new_chain(k as u64, math, &mut rng).map_err(|e| failed(&e))?;
        let mut z = vec![0.0; target.dim()];
        for attempt in 0..20 {
            normals(&mut rng, &mut z);
            z.iter_mut().for_each(|z| *z *= 0.8_f64.powi(attempt));
            match (chain.set_position(&z), fatal.take()) {
                (_, Some(error)) => return Err(error),
                (Ok(()), None) => return Ok(chain),
                (Err(_), None) => {}
            }
        }
        Err(failed(&"no start near the mode has a finite gradient"))
    };
    let (mut chain, mut rng) = (None, stream(target.control.seed, Purpose::Importance, k));
    for (count, reply) in requests {
        let next = |_| {
            target.monitor.tick();
            let chain = match &mut chain {
                Some(chain) => chain,
                none => none.insert(start()?),
            };
            let (z, _, stats, progress) = chain.expanded_draw().map_err(|e| failed(&e))?;
            let theta = folded.unfold(&z, &mut rng)?;
            let transition = Transition {
                depth: stats.depth,
                epsilon: stats.adapt.step_size.step_size_bar,
                divergent: progress.diverging,
                accept: stats.adapt.step_size.mean_tree_accept,
            };
            fatal.take().map_or(Ok((theta, transition)), Err)
        };
        drop(reply.send((0..count).map(next).collect()));
    }
}

struct Trees<'a, 'm> {
    target: &'a Target<'m>,
    /// Empty if there is no hyperparameter to move.
    chains: Vec<Sender<Request>>,
    traces: Vec<Trace>,
    transitions: Vec<Vec<Transition>>,
    /// The gradients that an iteration has lately taken.
    gradients: f64,
}

impl Trees<'_, '_> {
    /// Advances all chains in short rounds, so that a failure in one soon stops the rest.
    fn advance(&mut self, iterations: usize, keep: bool) -> Result<()> {
        const ROUND: usize = 50;
        let (target, count, mut steps) = (self.target, self.traces.len(), Rate::default());
        target.monitor.plan(count * iterations);
        for first in (0..iterations).step_by(ROUND) {
            let rounds = target.map(count, 10.0 * ROUND as f64, |k, _| {
                let (size, (reply, answer)) = (ROUND.min(iterations - first), channel());
                let Some(chain) = self.chains.get(k) else {
                    let rest = Transition { accept: 1.0, ..Transition::default() };
                    return Ok(vec![(Vec::new(), rest); size]);
                };
                drop(chain.send((size, reply)));
                answer.recv().unwrap_or(Err(Error::Cancelled))
            })?;
            for (k, round) in rounds.into_iter().enumerate() {
                for (theta, transition) in round {
                    steps.add((transition.depth as f64).exp2());
                    if keep {
                        self.traces[k].push(target.model, theta, &[], &[])?;
                        self.transitions[k].push(transition);
                    }
                }
            }
        }
        self.gradients = Rate::pooled([steps].into_iter()).unwrap_or(self.gradients);
        Ok(())
    }
}

impl Sampler for Trees<'_, '_> {
    fn cost(&self) -> f64 {
        let cost = self.target.model.cost();
        self.gradients * (2.0 * cost.solve() + 2.0 * self.target.dim() as f64 * cost.serial)
    }

    fn warm(&mut self, iterations: usize) -> Result<bool> {
        self.advance(iterations, false).map(|()| true)
    }

    fn sample(&mut self, draws: usize) -> Result<()> {
        self.advance(draws, true)
    }

    fn traces(&self) -> Vec<&Trace> {
        self.traces.iter().collect()
    }
}

/// Samples the plain Laplace marginal of `theta` with its analytic gradient. Also returns each
/// chain's transitions after the warm-up.
///
/// # Errors
///
/// If the settings cannot be right, the posterior is improper, a solve that matters or a callback
/// fails, or the monitor is cancelled.
pub fn nuts(
    model: &Model,
    settings: Nuts,
    control: &Control,
    monitor: &Monitor,
) -> Result<(Marginal, Vec<Vec<Transition>>)> {
    let Nuts { length, epsilon, max_depth, target_accept, fd_gradient_step, .. } = settings;
    length.check(model)?;
    require!(
        epsilon > 0.0 && max_depth > 0 && fd_gradient_step.is_none_or(|h| h > 0.0),
        "epsilon, max_depth and fd_gradient_step must be positive"
    );
    require!(target_accept > 0.0 && target_accept < 1.0, "target_accept must be between 0 and 1");
    let plain = Control { correct: false, ..control.clone() };
    let mut target = Target::new(model, control, monitor)?;
    monitor.limited(control.time_limit, || {
        pilot(&mut target, settings.pilot_axis_points)?;
        let frames = frames(&mut target, &plain, None)?;
        target.gradient_step = fd_gradient_step.unwrap_or(target.gradient_step);
        nuts_around(&target, &frames, settings)
    })
}

/// The same around frames of the plain marginal.
pub(crate) fn nuts_around(
    target: &Target<'_>,
    frames: &[Frame],
    settings: Nuts,
) -> Result<(Marginal, Vec<Vec<Transition>>)> {
    let Nuts { length, epsilon, max_depth, target_accept, .. } = settings;
    let (model, monitor) = (target.model, target.monitor);
    let warmup = length.stated_warmup().unwrap_or(WARMUP);
    let mut own =
        DiagNutsSettings { num_tune: warmup as u64, maxdepth: max_depth, ..Default::default() };
    let step = &mut own.adapt_options.step_size_settings;
    (step.initial_step, step.target_accept) = (epsilon, target_accept);
    if warmup == 0 {
        step.adapt_options.method = nuts_rs::StepSizeAdaptMethod::Fixed(epsilon);
    }

    let (chains, transitions) = std::thread::scope(|scope| {
        let spawn = |k| {
            let (sender, requests) = channel();
            let thread = std::thread::Builder::new().stack_size(8 << 20);
            let work = move || serve(Folded { target, frames }, own, k, requests.into_iter());
            let spawned = thread.spawn_scoped(scope, work).map(|_| sender);
            spawned.map_err(|cause| Error::Fit(format!("a chain could not be started: {cause}")))
        };
        let mut trees = Trees {
            target,
            chains: (0..length.chains)
                .filter(|_| model.dim() > 0)
                .map(spawn)
                .collect::<Result<_>>()?,
            traces: vec![Trace::default(); length.chains],
            transitions: vec![Vec::new(); length.chains],
            gradients: 4.0,
        };
        let length = Length { warmup: Some(warmup), thin: 1, ..length };
        let (warmup, stopped) = run(&mut trees, length, monitor)?;
        let accepts: Vec<f64> = trees.transitions.iter().flatten().map(|t| t.accept).collect();
        let mean_accept = accepts.iter().sum::<f64>() / accepts.len() as f64;
        let chains = Chains { traces: trees.traces, warmup, stopped, mean_accept, unconverged: 0 };
        Ok::<_, Error>((chains, trees.transitions))
    })?;
    Ok((Marginal::new(target, frames, chains)?, transitions))
}
