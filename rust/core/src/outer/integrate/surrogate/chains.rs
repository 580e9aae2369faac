//! Many short Hamiltonian chains on a tempered surrogate, `exp(heat s)`. They solve nothing.
//!
//! They move in normal scores, whitened. The Gaussian part of the density rotates exactly, and the
//! rest acts by kicks, so a few steps give a nearly independent draw.

use super::margin::REACH;
use super::regression::{Scratch, Surrogate, multiply};
use crate::dense::dot;
use crate::outer::integrate::frame::Frame;
use crate::outer::whitening::Whitening;
use crate::posterior::Cloud;
use crate::random::{Stream, normals};
use crate::special::log_sum_exp;
use crate::{Monitor, Result};
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use std::f64::consts::{FRAC_PI_2, TAU};

/// The chains that share a random stream and a thread.
const GROUP: usize = 64;
/// The stages of a warm-up, each of two moves and followed by a tuning.
const STAGES: usize = 6;
/// A move that loses more log density than this has diverged, as it does in the narrow arm of a
/// ridge. Chains that diverge there would leave the arm out, and no weight would show it.
const DIVERGENT: f64 = 3.0;
/// The shares of divergent moves below which steps get longer, and above which they get shorter.
const DIVERGED: (f64, f64) = (0.001, 0.005);
/// The share of the moves whose steps are a third as long, for an arm that is narrower still.
const FINE: f64 = 0.15;
const MAX_STEPS: usize = 12;
/// The draws from each side of the bridge that gives the normalising constant.
const BRIDGE: usize = 4096;

/// A draw, with the log density `value` that is expected there, up to a constant.
#[derive(Clone)]
pub(super) struct Draw {
    pub u: Vec<f64>,
    pub scores: Vec<f64>,
    pub value: f64,
}

/// What the chains share.
struct Kernel<'a> {
    surrogate: &'a Surrogate,
    frames: &'a [Frame],
    heat: f64,
    whitening: Whitening,
    /// Its root, that root's transpose and its inverse, each column after column.
    matrices: [Vec<f64>; 3],
    /// The steps of a quarter turn.
    steps: usize,
}

/// A position in whitened coordinates `z`, with the gradient of the log density over a Gaussian's.
#[derive(Clone, Default)]
struct State {
    z: Vec<f64>,
    scores: Vec<f64>,
    force: Vec<f64>,
    value: f64,
    log_density: f64,
}

#[derive(Default)]
struct Buffers {
    trial: State,
    momentum: Vec<f64>,
    gradient: Vec<f64>,
    scratch: Scratch,
}

impl Kernel<'_> {
    fn whiten_by(&mut self, whitening: Whitening) {
        let (d, Whitening { root, inverse, .. }) = (whitening.centre.len(), &whitening);
        self.matrices = [root.as_ref(), root.transpose(), inverse.as_ref()]
            .map(|matrix| (0..d * d).map(|k| matrix[(k % d, k / d)]).collect());
        self.whitening = whitening;
    }

    /// Fills the rest of the trial from its `z`.
    fn evaluate(&self, Buffers { trial, gradient, scratch, .. }: &mut Buffers) {
        multiply(&self.matrices[0], &trial.z, &mut trial.scores);
        trial
            .scores
            .iter_mut()
            .zip(&self.whitening.centre)
            .for_each(|(score, centre)| *score += centre);
        (trial.value, trial.log_density) =
            self.surrogate.evaluate(&trial.scores, self.heat, gradient, scratch);
        multiply(&self.matrices[1], gradient, &mut trial.force);
        trial.force.iter_mut().zip(&trial.z).for_each(|(force, z)| *force += z);
    }

    /// Makes the trial the state at these scores.
    fn place(&self, scores: &[f64], buffers: &mut Buffers) {
        let Buffers { trial, momentum, gradient, .. } = buffers;
        for vector in [&mut trial.z, &mut trial.scores, &mut trial.force, momentum, gradient] {
            vector.resize(scores.len(), 0.0);
        }
        trial
            .force
            .iter_mut()
            .zip(scores.iter().zip(&self.whitening.centre))
            .for_each(|(gap, (a, b))| *gap = a - b);
        multiply(&self.matrices[2], &trial.force, &mut trial.z);
        self.evaluate(buffers);
    }

    /// About a quarter turn, in steps of a random size so that none sticks in a funnel. Says
    /// whether it diverged.
    fn turn(&self, state: &mut State, buffers: &mut Buffers, rng: &mut Stream) -> bool {
        let steps = self.steps * if rng.random_bool(FINE) { 3 } else { 1 };
        let angle = rng.random_range(0.6..1.3) * FRAC_PI_2 / steps as f64;
        let (sin, cos) = angle.sin_cos();
        normals(rng, &mut buffers.momentum);
        let before = state.log_density - 0.5 * dot(&buffers.momentum, &buffers.momentum);
        buffers.trial.z.copy_from_slice(&state.z);
        buffers.trial.force.copy_from_slice(&state.force);
        for _ in 0..steps {
            let Buffers { trial, momentum, .. } = buffers;
            for ((z, p), force) in trial.z.iter_mut().zip(momentum).zip(&trial.force) {
                let kicked = *p + 0.5 * angle * force;
                (*z, *p) = (cos * *z + sin * kicked, cos * kicked - sin * *z);
            }
            self.evaluate(buffers);
            buffers
                .momentum
                .iter_mut()
                .zip(&buffers.trial.force)
                .for_each(|(p, force)| *p += 0.5 * angle * force);
        }
        let after = buffers.trial.log_density - 0.5 * dot(&buffers.momentum, &buffers.momentum);
        if rng.random::<f64>().ln() < after - before {
            std::mem::swap(state, &mut buffers.trial);
        }
        after < before - DIVERGENT
    }

    /// Proposes the place around one mode that matches the state's around another.
    fn jump(&self, state: &mut State, buffers: &mut Buffers, rng: &mut Stream) {
        let count = self.frames.len();
        let first = rng.random_range(0..count);
        let [from, to] = [first, (first + rng.random_range(1..count)) % count]
            .map(|k| &self.frames[k].whitening);
        let u = to.outward(&from.inward(&self.surrogate.point(&state.scores)));
        self.place(&self.surrogate.scores(&u), buffers);
        let gain = self.heat * (buffers.trial.value - state.value) + to.log_det - from.log_det;
        if rng.random::<f64>().ln() < gain {
            std::mem::swap(state, &mut buffers.trial);
        }
    }
}

pub(super) struct Chains<'a> {
    kernel: Kernel<'a>,
    /// Each chain's scores.
    positions: Vec<Vec<f64>>,
    rng: Stream,
    /// The moves between draws.
    thin: usize,
}

impl<'a> Chains<'a> {
    /// A chain from each of the points, warmed up. `None` if they collapse.
    pub fn warmed(
        surrogate: &'a Surrogate,
        frames: &'a [Frame],
        heat: f64,
        points: &[&[f64]],
        rng: Stream,
    ) -> Option<Self> {
        let inside = |u: &&[f64]| {
            surrogate.scores(u).iter().map(|score| score.clamp(0.5 - REACH, REACH - 0.5)).collect()
        };
        let positions: Vec<Vec<f64>> = points.iter().map(inside).collect();
        let whitening = Cloud::even(positions.clone()).whitening()?;
        let mut kernel =
            Kernel { surrogate, frames, heat, whitening, matrices: Default::default(), steps: 3 };
        kernel.whiten_by(kernel.whitening.clone());
        let mut chains = Self { kernel, positions, rng, thin: 2 };
        let mut before = Vec::new();
        for _ in 0..STAGES {
            before.clone_from(&chains.positions);
            let (diverged, steps) = (chains.advance(1).1, chains.kernel.steps);
            chains.kernel.steps = match diverged {
                rate if rate > DIVERGED.1 => (2 * steps).min(MAX_STEPS),
                rate if rate < DIVERGED.0 => (steps - 1).max(2),
                _ => steps,
            };
            chains.kernel.whiten_by(Cloud::even(chains.positions.clone()).whitening()?);
        }
        // The moves that bring the autocorrelation of the slowest axis down to about 0.4.
        let memory = chains.correlation_with(&before).clamp(0.01, 0.8);
        chains.thin = (2.0 * 0.4_f64.ln() / memory.ln()).round().max(1.0) as usize;
        Some(chains)
    }

    /// The largest correlation of a score with its value at earlier positions.
    fn correlation_with(&self, before: &[Vec<f64>]) -> f64 {
        let axis = |(j, sd): (usize, f64)| {
            let jumps =
                self.positions.iter().zip(before).map(|(now, then)| (now[j] - then[j]).powi(2));
            1.0 - jumps.sum::<f64>() / (2.0 * sd * sd * before.len() as f64)
        };
        self.kernel.whitening.sds().into_iter().enumerate().map(axis).fold(0.0, f64::max)
    }

    /// `sweeps` draws of every chain, sweep after sweep, and the share of moves that diverged.
    fn advance(&mut self, sweeps: usize) -> (Vec<Draw>, f64) {
        let (kernel, thin, count) = (&self.kernel, self.thin, self.positions.len());
        let groups: Vec<_> = self
            .positions
            .chunks_mut(GROUP)
            .map(|group| (group, Stream::from_rng(&mut self.rng)))
            .collect();
        let run = |(group, mut rng): (&mut [Vec<f64>], Stream)| {
            let (mut buffers, mut paths, mut diverged) = (Buffers::default(), Vec::new(), 0);
            for position in group {
                kernel.place(position, &mut buffers);
                let (mut state, mut path) = (buffers.trial.clone(), Vec::with_capacity(sweeps));
                for _ in 0..sweeps {
                    for _ in 0..thin {
                        diverged += usize::from(kernel.turn(&mut state, &mut buffers, &mut rng));
                    }
                    if kernel.frames.len() > 1 {
                        kernel.jump(&mut state, &mut buffers, &mut rng);
                    }
                    let (u, scores) = (kernel.surrogate.point(&state.scores), state.scores.clone());
                    path.push(Draw { u, scores, value: state.value });
                }
                *position = state.scores;
                paths.push(path.into_iter());
            }
            (paths, diverged)
        };
        let (paths, diverged): (Vec<_>, Vec<_>) = groups.into_par_iter().map(run).unzip();
        let mut paths: Vec<_> = paths.into_iter().flatten().collect();
        let draws = (0..sweeps * count).filter_map(|k| paths[k % count].next()).collect();
        (draws, diverged.iter().sum::<usize>() as f64 / (sweeps * thin * count) as f64)
    }

    /// Adds draws until there are at least `count`.
    pub fn extend(&mut self, draws: &mut Vec<Draw>, count: usize, monitor: &Monitor) -> Result<()> {
        while draws.len() < count {
            monitor.check()?;
            draws.extend(
                self.advance((count - draws.len()).div_ceil(self.positions.len()).min(8)).0,
            );
        }
        Ok(())
    }

    /// The log of the integral of `exp(s)`.
    pub fn log_mass(&mut self, draws: &[Draw]) -> f64 {
        let untempering: Vec<f64> =
            draws.iter().map(|draw| (1.0 - self.kernel.heat) * draw.value).collect();
        self.log_tempered_mass(draws) + log_sum_exp(&untempering) - (draws.len() as f64).ln()
    }

    /// The log of the integral of `exp(heat s)`, by the optimal bridge (Meng and Wong 1996) between
    /// the draws and their Gaussian.
    fn log_tempered_mass(&mut self, draws: &[Draw]) -> f64 {
        let (kernel, mut buffers) = (&self.kernel, Buffers::default());
        let constant = kernel.whitening.log_det + 0.5 * draws[0].u.len() as f64 * TAU.ln();
        let ratio = |State { z, log_density, .. }: &State| log_density + 0.5 * dot(z, z) + constant;
        let (mut own, mut gaussian) = (Vec::new(), Vec::new());
        for draw in draws.iter().rev().take(BRIDGE) {
            kernel.place(&draw.scores, &mut buffers);
            own.push(ratio(&buffers.trial));
            normals(&mut self.rng, &mut buffers.trial.z);
            kernel.evaluate(&mut buffers);
            gaussian.push(ratio(&buffers.trial));
        }
        let mut estimate = log_sum_exp(&gaussian) - (gaussian.len() as f64).ln();
        for _ in 0..8 {
            let sum = |ratios: &[f64], sign: f64| {
                ratios
                    .iter()
                    .map(|ratio| 1.0 / (1.0 + (sign * (ratio - estimate)).exp()))
                    .sum::<f64>()
            };
            estimate += (sum(&gaussian, -1.0) / sum(&own, 1.0)).ln();
        }
        estimate
    }
}
