//! Independence Metropolis on the Laplace marginal of `theta`.

use super::jumps::Jumps;
use super::marginal::{Marginal, frames};
use super::pilot::pilot;
use super::schedule::{Chains, Length, Rate, Sampler, Trace, run, settled};
use crate::error::require;
use crate::inner::laplace::Target;
use crate::model::Model;
use crate::outer::integrate::frame::Frame;
use crate::random::{Purpose, Stream, stream};
use crate::{Control, Monitor, Result};
use rand::RngExt;

/// The proposals of one chain that are scored at a time.
const BATCH: usize = 2048;

/// The settings of [`imh`].
#[derive(Clone, Copy, Debug)]
pub struct Imh {
    /// The size of the run.
    pub length: Length,
    /// A multiple of the proposal's spread.
    pub scale: f64,
    /// The step of the differences behind the curvature, or `None` for a share of an sd.
    pub fd_step: Option<f64>,
    /// The points on each axis of the pilot grid.
    pub pilot_axis_points: usize,
}

impl Default for Imh {
    fn default() -> Self {
        Self { length: Length::default(), scale: 1.0, fd_step: None, pilot_axis_points: 5 }
    }
}

struct Chain {
    at: Vec<f64>,
    value: f64,
    rng: Stream,
    trace: Trace,
}

struct Independent<'a, 'm> {
    target: &'a Target<'m>,
    jumps: Jumps<'a>,
    chains: Vec<Chain>,
    thin: usize,
    accept: Rate,
    unconverged: usize,
}

impl Independent<'_, '_> {
    /// Each chain's position after every `thin`-th iteration. No proposal depends on where a chain
    /// is, so all are solved side by side before any is accepted.
    fn advance(&mut self, draws: usize, thin: usize) -> Result<Vec<Vec<Vec<f64>>>> {
        let (target, jumps) = (self.target, &self.jumps);
        let mut paths = vec![Vec::new(); self.chains.len()];
        for first in (0..draws * thin).step_by(BATCH) {
            let count = BATCH.min(draws * thin - first);
            let mut points = Vec::new();
            for chain in &mut self.chains {
                target.monitor.check()?;
                points.extend(
                    (0..count).map(|_| (jumps.draw(&mut chain.rng), chain.rng.random::<f64>())),
                );
            }
            let (points, uniforms): (Vec<_>, Vec<f64>) = points.into_iter().unzip();
            let outcomes = target.solve_draws(&points)?;
            for (c, (chain, path)) in self.chains.iter_mut().zip(&mut paths).enumerate() {
                let mut ratio = chain.value - jumps.log_density(&chain.at);
                for (k, i) in (first + 1..).zip(c * count..(c + 1) * count) {
                    let value = target.density(outcomes[i], &points[i]);
                    let proposed = value - jumps.log_density(&points[i]);
                    let chance =
                        if value.is_finite() { (proposed - ratio).exp().min(1.0) } else { 0.0 };
                    self.accept.add(chance);
                    self.unconverged += usize::from(
                        !value.is_finite() && outcomes[i].log_marginal > chain.value - 3.0,
                    );
                    if uniforms[i] < chance {
                        (chain.at, chain.value, ratio) = (points[i].clone(), value, proposed);
                    }
                    if k % thin == 0 {
                        path.push(chain.at.clone());
                    }
                }
            }
        }
        Ok(paths)
    }
}

impl Sampler for Independent<'_, '_> {
    fn cost(&self) -> f64 {
        self.target.model.cost().solve()
    }

    fn warm(&mut self, iterations: usize) -> Result<bool> {
        let paths = self.advance(iterations, 1)?;
        if self.target.dim() > 0 {
            self.jumps = self.jumps.refitted(paths.concat());
        }
        (self.accept, self.unconverged) = (Rate::default(), 0);
        Ok(settled(&paths))
    }

    fn sample(&mut self, draws: usize) -> Result<()> {
        let (paths, target) = (self.advance(draws, self.thin)?, self.target);
        for (chain, path) in self.chains.iter_mut().zip(paths) {
            for at in path {
                chain.trace.push(target.model, target.space.theta(&at), &[], &[])?;
            }
        }
        Ok(())
    }

    fn traces(&self) -> Vec<&Trace> {
        self.chains.iter().map(|chain| &chain.trace).collect()
    }
}

/// Samples the plain Laplace marginal of `theta` with independent proposals. They start as the
/// posterior's profiles along the axes of its curvature, with a heavy-tailed share, and are
/// refitted in the warm-up.
///
/// # Errors
///
/// If the settings cannot be right, the posterior is improper, a solve that matters or a callback
/// fails, or the monitor is cancelled.
pub fn imh(model: &Model, settings: Imh, control: &Control, monitor: &Monitor) -> Result<Marginal> {
    let Imh { length, scale, fd_step, pilot_axis_points } = settings;
    length.check(model)?;
    require!(scale > 0.0 && fd_step.is_none_or(|h| h > 0.0), "scale and fd_step must be positive");
    let plain = Control { correct: false, ..control.clone() };
    let mut target = Target::new(model, control, monitor)?;
    monitor.limited(control.time_limit, || {
        pilot(&mut target, pilot_axis_points)?;
        let frames = frames(&mut target, &plain, fd_step)?;
        imh_around(&target, &frames, settings)
    })
}

/// The same around frames of the plain marginal.
pub(crate) fn imh_around(target: &Target<'_>, frames: &[Frame], settings: Imh) -> Result<Marginal> {
    let (Imh { length, scale, .. }, Target { control, monitor, .. }) = (settings, target);
    let chain = |k: usize| {
        let (frame, rng) = (&frames[k % frames.len()], stream(control.seed, Purpose::Chain, k));
        Chain {
            at: frame.whitening.centre.clone(),
            value: frame.value,
            rng,
            trace: Trace::default(),
        }
    };
    let mut sampler = Independent {
        target,
        jumps: Jumps::new(frames),
        chains: (0..length.chains).map(chain).collect(),
        thin: length.thin,
        accept: Rate::default(),
        unconverged: 0,
    };
    sampler.jumps.scale = scale;
    let (warmup, stopped) = run(&mut sampler, length, monitor)?;
    let chains = Chains {
        traces: sampler.chains.into_iter().map(|chain| chain.trace).collect(),
        warmup,
        stopped,
        mean_accept: Rate::pooled([sampler.accept].into_iter()).unwrap_or(1.0),
        unconverged: sampler.unconverged,
    };
    Marginal::new(target, frames, chains)
}
