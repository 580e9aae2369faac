//! Sequential Monte Carlo from the Laplace fit to the exact posterior, by adaptive tempering.

use super::exact::Sampled;
use super::joint::{Heat, Position, Tally, Tuning, Walker};
use super::jumps::Jumps;
use super::pilot::surveyed;
use super::record::{Keep, Record};
use super::schedule::{Shortfall, Stopped};
use crate::error::require;
use crate::inner::laplace::Target;
use crate::model::Model;
use crate::outer::policy::sampling::{BUDGET, CHEAP};
use crate::posterior::Cloud;
use crate::random::{Purpose, normals, stream};
use crate::special::log_sum_exp;
use crate::{Control, Error, Monitor, Result};

/// The share of the particles that stay effective in each step of the heat.
const RETAINED: f64 = 0.7;
/// The moves of every particle after each step.
const MOVES: usize = 2;
/// The most rounds of such moves at full heat.
const MAX_ROUNDS: usize = 100;
/// The fewest, from a costly model to a cheap one. What the tempering leaves wrong is common to
/// all particles, so the checks cannot see it.
const FEWEST_ROUNDS: (usize, usize) = (3, 12);
/// The particles that one task moves, with one random stream.
const TASK: usize = 16;
/// The final particles, in order of ancestry, are read as this many chains. Relatives are then
/// neighbours, so that the autocorrelation measures how far they have yet to part.
const GROUPS: usize = 4;
/// The most numbers that the particles may hold.
const MAX_NUMBERS: usize = 100_000_000;

#[derive(Clone)]
struct Particle {
    position: Position,
    /// The log of the posterior density over that of the Laplace fit.
    ratio: f64,
}

struct Population<'a, 'm> {
    target: &'a Target<'m>,
    base: &'a Jumps<'a>,
    jumps: Jumps<'a>,
    tuning: Tuning,
    heat: f64,
    particles: Vec<Particle>,
    /// Each particle's `x`, at full heat.
    latent: Vec<Vec<f64>>,
    tallies: Vec<Tally>,
    sweeps: usize,
    /// The work so far, in the nanoseconds of [`Model::cost`].
    spent: f64,
}

impl Population<'_, '_> {
    /// Moves every particle, and tunes the next moves to the outcome.
    fn sweep(&mut self, moves: usize) -> Result<()> {
        let (target, model, count) = (self.target, self.target.model, self.particles.len());
        let (heat, tasks) = (Heat { heat: self.heat, base: Some(self.base) }, count.div_ceil(TASK));
        self.sweeps += 1;
        let moved = target.map(tasks, (TASK * (1 + 2 * moves)) as f64, |task, solver| {
            let mut rng = stream(target.control.seed, Purpose::Chain, self.sweeps * tasks + task);
            Walker::with(target, solver, |walker| {
                let (mut tally, mut done) = (Tally::default(), Vec::new());
                for particle in self.particles.iter().skip(task * TASK).take(TASK) {
                    target.monitor.check()?;
                    walker.place(&particle.position)?;
                    for _ in 0..moves {
                        let moves = (&self.jumps, &self.tuning);
                        walker.advance(moves, (heat, 0.0), &mut tally, &mut rng)?;
                    }
                    let mut x = vec![0.0; if self.heat < 1.0 { 0 } else { model.len() }];
                    if self.heat == 1.0 {
                        walker.latent(&mut x);
                    }
                    let ratio = walker.lifted() - self.base.log_density(&walker.at);
                    let ratio = if ratio.is_finite() { ratio } else { f64::NEG_INFINITY };
                    done.push((Particle { position: walker.position(), ratio }, x));
                }
                Ok((done, tally))
            })
        })?;
        let (done, tallies): (Vec<_>, Vec<_>) = moved.into_iter().unzip();
        (self.particles, self.latent) = done.into_iter().flatten().unzip();
        self.spent += count as f64 * (moves as f64 + 0.5) * self.tuning.cost(model);
        self.tuning.learn(model, &tallies, 1.5);
        self.tuning.balance(&tallies);
        self.tallies = tallies;
        Ok(())
    }

    /// The largest rise in the heat that leaves enough particles effective.
    fn rise(&self) -> f64 {
        let ratios: Vec<f64> =
            self.particles.iter().map(|p| p.ratio).filter(|ratio| ratio.is_finite()).collect();
        let mass = |rise: f64| log_sum_exp(&ratios.iter().map(|r| rise * r).collect::<Vec<_>>());
        let holds = |rise: f64| {
            (2.0 * mass(rise) - mass(2.0 * rise)).exp() >= RETAINED * ratios.len() as f64
        };
        if holds(1.0 - self.heat) {
            return 1.0 - self.heat;
        }
        let (mut low, mut high) = (1e-300, 1.0 - self.heat);
        for _ in 0..20 {
            let middle = f64::sqrt(low) * high.sqrt();
            *(if holds(middle) { &mut low } else { &mut high }) = middle;
        }
        low
    }

    /// Raises the heat and resamples. Returns the log of the ratio of the normalising constants.
    fn warm(&mut self, rise: f64) -> f64 {
        let (count, seed) = (self.particles.len(), self.target.control.seed);
        let log_weights: Vec<f64> = self.particles.iter().map(|p| rise * p.ratio).collect();
        let points = self.particles.iter().map(|p| p.position.at.clone()).collect();
        let cloud = Cloud::from_log_weights(points, &log_weights);
        let picks = cloud.resample(&mut stream(seed, Purpose::Importance, self.sweeps), count);
        self.particles = picks.iter().map(|&k| self.particles[k].clone()).collect();
        self.heat = if rise < 1.0 - self.heat { self.heat + rise } else { 1.0 };
        if self.target.dim() > 0 {
            self.jumps =
                self.jumps.refitted(picks.iter().map(|&k| cloud.points[k].clone()).collect());
        }
        log_sum_exp(&log_weights) - (count as f64).ln()
    }

    fn records(&mut self) -> Result<Vec<Record>> {
        let (target, each) = (self.target, self.particles.len() / GROUPS);
        let mut records = vec![Record::default(); GROUPS];
        for (k, (particle, x)) in self.particles.iter().zip(self.latent.drain(..)).enumerate() {
            target.monitor.check()?;
            let theta = target.space.theta(&particle.position.at);
            records[k / each].push(target.model, theta, &x, Keep::Every(1))?;
        }
        Ok(records)
    }
}

/// Tempers particles from the Laplace fit to the exact posterior, and estimates the evidence. Their
/// number is rounded up to a multiple of four. Without one, the moves at full heat go on until the
/// checks pass.
///
/// # Errors
///
/// If the particles pass the limit on memory or the tempering its budget, the posterior is
/// improper, a solve that matters or a callback fails, or the monitor is cancelled.
pub fn smc(
    model: &Model,
    n_particles: Option<usize>,
    control: &Control,
    monitor: &Monitor,
) -> Result<Sampled> {
    monitor.limited(control.time_limit, || temper(model, n_particles, control, monitor))
}

fn temper(
    model: &Model,
    n_particles: Option<usize>,
    control: &Control,
    monitor: &Monitor,
) -> Result<Sampled> {
    let mut target = Target::new(model, control, monitor)?;
    let count = n_particles.unwrap_or_else(|| target.affordable(2e8, 2000, 8000));
    let most = MAX_NUMBERS / (model.len() + 2 * model.dim() + 32) / GROUPS * GROUPS;
    require!(count >= 6 * GROUPS, "n_particles must be at least {}", 6 * GROUPS);
    require!(
        count <= most,
        "{count} particles of {} values pass the limit of {MAX_NUMBERS} numbers; n_particles can be {most} at most, or use the exact sampler",
        model.len()
    );
    let frames = surveyed(&mut target)?;
    let (base, mut rng) = (Jumps::new(&frames), stream(control.seed, Purpose::Chain, 0));
    let particle = |_| {
        let mut position = Position { at: base.draw(&mut rng), u: vec![0.0; model.len()] };
        normals(&mut rng, &mut position.u);
        monitor.check().map(|()| Particle { position, ratio: f64::NAN })
    };
    let mut all = Population {
        target: &target,
        base: &base,
        jumps: Jumps::new(&frames),
        tuning: Tuning::new(&frames[0]),
        heat: 0.0,
        particles: (0..count.next_multiple_of(GROUPS)).map(particle).collect::<Result<_>>()?,
        latent: Vec::new(),
        tallies: Vec::new(),
        sweeps: 0,
        spent: 0.0,
    };
    all.sweep(0)?;
    if !all.particles.iter().any(|particle| particle.ratio.is_finite()) {
        return Err(Error::Fit(
            "no draw from the Laplace fit has any density; use the exact sampler".into(),
        ));
    }
    let mut log_evidence = 0.0;
    while all.heat < 1.0 {
        if all.spent > 1.5 * BUDGET && n_particles.is_none() {
            return Err(Error::Fit(format!(
                "the tempering used up its budget at a heat of {:.2}; state n_particles to run without one, or use the exact sampler",
                all.heat
            )));
        }
        log_evidence += all.warm(all.rise());
        all.sweep(MOVES)?;
    }

    monitor.relax();
    let (warmup, mut passes) = (MOVES * (all.sweeps - 1), 0);
    let each = (count * MOVES) as f64 * all.tuning.cost(model);
    let fewest = ((CHEAP / each) as usize).clamp(FEWEST_ROUNDS.0, FEWEST_ROUNDS.1);
    for _ in (1..fewest).take_while(|_| !monitor.is_late()) {
        all.sweep(MOVES)?;
    }
    let mut round = fewest;
    loop {
        let records = all.records()?;
        let traces: Vec<_> = records.iter().map(|record| &record.trace).collect();
        passes = if Shortfall::of(&traces, monitor)?.checks <= 1.0 { passes + 1 } else { 0 };
        let stopped = match n_particles {
            Some(_) => Some(Stopped::Requested),
            None if passes >= 2 => Some(Stopped::Converged),
            None if monitor.is_late() => Some(Stopped::TimeLimit),
            None => (round >= MAX_ROUNDS || all.spent > 2.0 * BUDGET).then_some(Stopped::Budget),
        };
        if let Some(stopped) = stopped {
            let sampled = Sampled::new(&target, records, &all.tallies, (warmup, stopped))?;
            return Ok(Sampled { log_evidence, ..sampled });
        }
        drop(records);
        all.sweep(MOVES)?;
        round += 1;
    }
}
