//! Markov chains on `theta` and the latent vector together, with no Laplace error.

use super::joint::{Heat, Position, Tally, Tuning, Walker};
use super::jumps::Jumps;
use super::pilot::surveyed;
use super::record::{Keep, Record, stride, summarise, watched};
use super::schedule::{Chains, Length, Sampler, Stopped, Trace, run, settled};
use crate::dense::reach;
use crate::error::require;
use crate::inner::laplace::Target;
use crate::model::{Design, Model};
use crate::outer::integrate::frame::Frame;
use crate::outer::modes::climb::visit;
use crate::posterior::{Draws, Rows, Summary};
use crate::random::{Purpose, Stream, normals, stream};
use crate::{Control, Error, Monitor, Result};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

/// The first iterations of a warm-up, which may gain energy on their way to the typical set.
const RELAXED: usize = 5;

/// A sample from the exact posterior.
#[derive(Clone, Debug)]
pub struct Sampled {
    /// Every draw of the coefficients, the hyperparameters and a few effects.
    pub chains: Chains,
    /// The positions of those effects among the terms' readouts.
    pub watched: Vec<usize>,
    /// The hyperparameters, as [`Model::report`] gives them.
    pub hyperparameters: Vec<Summary>,
    /// The coefficients, and then the terms' readouts.
    pub summaries: Vec<Summary>,
    /// Evenly thinned joint draws, chain after chain.
    pub kept: Draws,
    /// The log marginal likelihood of the data, or NaN if the method gives none.
    pub log_evidence: f64,
}

impl Sampled {
    pub(super) fn new(
        target: &Target<'_>,
        mut records: Vec<Record>,
        tallies: &[Tally],
        (warmup, stopped): (usize, Stopped),
    ) -> Result<Self> {
        let summaries = summarise(target.model, &records, target.monitor)?;
        let kept = take_kept(&mut records);
        let chains = Chains {
            traces: records.into_iter().map(|record| record.trace).collect(),
            warmup,
            stopped,
            mean_accept: Tally::mean_accept(tallies),
            unconverged: tallies.iter().map(|tally| tally.unconverged).sum(),
        };
        Ok(Self {
            hyperparameters: chains.cloud().reported(target.model)?,
            watched: watched(target.model),
            log_evidence: f64::NAN,
            chains,
            summaries,
            kept,
        })
    }
}

fn take_kept(records: &mut [Record]) -> Draws {
    let mut draws = Draws::default();
    for record in records {
        for (position, x) in std::mem::take(&mut record.kept) {
            draws.theta.push(record.trace.theta[position].clone());
            draws.latent.push(x);
        }
    }
    draws
}

struct Chain {
    position: Position,
    rng: Stream,
    record: Record,
    tally: Tally,
}

/// The latent draws that a run is to keep.
enum Wanted<'a> {
    Thinned,
    All,
    /// The positions in each chain, and any rows to take the values of.
    Chosen(Vec<Vec<usize>>, Option<&'a Design>),
}

struct Exact<'a, 'm> {
    target: &'a mut Target<'m>,
    frames: &'a [Frame],
    jumps: Jumps<'a>,
    tuning: Tuning,
    chains: Vec<Chain>,
    wanted: Wanted<'a>,
    warmed: usize,
    /// Set when a chain fails, so that the others stop too.
    failed: AtomicBool,
}

impl<'a, 'm> Exact<'a, 'm> {
    fn new(
        target: &'a mut Target<'m>,
        frames: &'a [Frame],
        chains: usize,
        wanted: Wanted<'a>,
    ) -> Self {
        let jumps = Jumps::new(frames);
        let chain = |k| {
            let mut rng = stream(target.control.seed, Purpose::Chain, k);
            let mut position =
                Position { at: jumps.draw(&mut rng), u: vec![0.0; target.model.len()] };
            normals(&mut rng, &mut position.u);
            Chain { position, rng, record: Record::default(), tally: Tally::default() }
        };
        let (chains, tuning) = ((0..chains).map(chain).collect(), Tuning::new(&frames[0]));
        Self {
            target,
            frames,
            jumps,
            tuning,
            chains,
            wanted,
            warmed: 0,
            failed: AtomicBool::new(false),
        }
    }

    /// Calls `work` on each chain, side by side, with a walker at its position.
    fn each<T: Send>(
        &mut self,
        iterations: usize,
        work: impl Fn(&Self, usize, &mut Chain, &mut Walker<'_, 'm>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let chains: Vec<_> = self.chains.drain(..).map(Mutex::new).collect();
        self.target.monitor.plan(chains.len() * iterations);
        let done = self.target.map(chains.len(), 2.0 * iterations as f64, |k, solver| {
            let chain = &mut *chains[k].lock().unwrap_or_else(PoisonError::into_inner);
            Walker::with(self.target, solver, |walker| {
                self.start(walker, &mut chain.position)?;
                let result = work(self, k, chain, walker);
                self.failed.fetch_or(result.is_err(), Relaxed);
                chain.position = walker.position();
                result
            })
        });
        let freed =
            |chain: Mutex<Chain>| chain.into_inner().unwrap_or_else(PoisonError::into_inner);
        self.chains.extend(chains.into_iter().map(freed));
        done
    }

    /// Places a walker. A first position that is far up a wall or has no density is drawn in.
    fn start(&self, walker: &mut Walker<'_, 'm>, position: &mut Position) -> Result<()> {
        let fresh = self.warmed == 0;
        let floor = -3.0 - 0.5 * position.u.len() as f64;
        for attempt in 0..12 {
            if walker.place(position)? && (!fresh || walker.remainder() > floor) {
                return Ok(());
            }
            position.u.iter_mut().for_each(|u| *u *= if attempt < 10 { 0.5 } else { 0.0 });
            if attempt > 3 {
                position.at.clone_from(&self.frames[0].whitening.centre);
            }
        }
        let at = self.target.model.describe(&self.target.space.theta(&position.at));
        Err(Error::Fit(format!("the joint density is not finite at the mode, {at}")))
    }
}

impl Sampler for Exact<'_, '_> {
    fn cost(&self) -> f64 {
        self.tuning.cost(self.target.model)
    }

    fn warm(&mut self, iterations: usize) -> Result<bool> {
        let stages = self.each(iterations, |this, _, chain, walker| {
            let (model, mut tuning) = (this.target.model, this.tuning);
            let (mut path, mut tunings, mut tallies) = (Vec::new(), Vec::new(), Vec::new());
            for k in this.warmed..this.warmed + iterations {
                if this.failed.load(Relaxed) {
                    return Ok((path, (tuning, tallies)));
                }
                let slack = if k < RELAXED { 1.0 + 0.002 * model.len() as f64 } else { 0.0 };
                let (moves, mut tally) = ((&this.jumps, &tuning), Tally::default());
                walker.advance(moves, (Heat::POSTERIOR, slack), &mut tally, &mut chain.rng)?;
                tuning.learn(model, &[tally], 1.2 / (1.0 + k as f64).sqrt());
                path.push(walker.at.clone());
                tunings.push(tuning);
                tallies.push(tally);
                this.target.monitor.tick();
            }
            // The start of a stage may still be on its way to the posterior.
            let from = iterations / if this.warmed == 0 { 2 } else { 5 };
            Ok((path.split_off(from), (Tuning::pooled(&tunings[from..]), tallies)))
        })?;
        let (paths, (tunings, tallies)): (Vec<_>, (Vec<_>, Vec<_>)) = stages.into_iter().unzip();
        self.warmed += iterations;
        self.tuning = Tuning::pooled(&tunings);
        if self.target.dim() == 0 {
            return Ok(self.warmed > 100);
        }
        self.tuning.balance(&tallies.concat());
        self.jumps = self.jumps.refitted(paths.concat());
        let (whitening, anchor) = (&self.jumps.whitening, self.target.anchor.as_ref());
        let anchored = anchor.map(|anchor| self.target.space.free(&anchor.theta, 1e-6));
        if self.frames.len() == 1 && anchored.is_some_and(|at| reach(&whitening.inward(&at)) > 0.7)
        {
            visit(self.target, &whitening.centre, |_| true)?;
        }
        Ok(settled(&paths))
    }

    fn sample(&mut self, draws: usize) -> Result<()> {
        let (model, count) = (self.target.model, self.chains.len());
        let length = self.chains[0].record.trace.theta.len() + draws;
        if matches!(self.wanted, Wanted::All) {
            Draws::check_size(model, count * length)?;
        }
        self.each(draws, |this, k, Chain { rng, record, tally, .. }, walker| {
            let keep = match &this.wanted {
                Wanted::Thinned => Keep::Every(stride(model, count, length)),
                Wanted::All => Keep::Every(1),
                Wanted::Chosen(chosen, rows) => Keep::Chosen(&chosen[k], *rows),
            };
            if let Keep::Every(stride) = keep {
                record.kept.retain(|(position, _)| position % stride == 0);
            }
            let mut x = vec![0.0; model.len()];
            for _ in (0..draws).take_while(|_| !this.failed.load(Relaxed)) {
                walker.advance((&this.jumps, &this.tuning), (Heat::POSTERIOR, 0.0), tally, rng)?;
                walker.latent(&mut x);
                record.push(model, this.target.space.theta(&walker.at), &x, keep)?;
                this.target.monitor.tick();
            }
            Ok(())
        })?;
        self.warmed += draws;
        Ok(())
    }

    fn traces(&self) -> Vec<&Trace> {
        self.chains.iter().map(|chain| &chain.record.trace).collect()
    }
}

/// Samples the exact posterior. Latent draws are thinned to a fixed budget, unless `keep_all`.
///
/// # Errors
///
/// If the length cannot be right, the posterior is improper, a solve at its mode or a callback
/// fails, or the monitor is cancelled.
pub fn exact(
    model: &Model,
    length: Length,
    keep_all: bool,
    control: &Control,
    monitor: &Monitor,
) -> Result<Sampled> {
    length.check(model)?;
    let mut target = Target::new(model, control, monitor)?;
    monitor.limited(control.time_limit, || {
        let frames = surveyed(&mut target)?;
        exact_around(&mut target, &frames, length, keep_all)
    })
}

/// The same around frames that are prepared.
pub(crate) fn exact_around(
    target: &mut Target<'_>,
    frames: &[Frame],
    length: Length,
    keep_all: bool,
) -> Result<Sampled> {
    let monitor = target.monitor;
    let wanted = if keep_all { Wanted::All } else { Wanted::Thinned };
    let mut sampler = Exact::new(target, frames, length.chains, wanted);
    let ending = run(&mut sampler, Length { thin: 1, ..length }, monitor)?;
    let (records, tallies): (_, Vec<_>) =
        sampler.chains.into_iter().map(|chain| (chain.record, chain.tally)).unzip();
    Sampled::new(sampler.target, records, &tallies, ending)
}

/// Runs the chains of [`exact`] again, for the draws at the sorted positions `chosen` in each.
/// With `rows`, their values stand in for the latent vectors.
///
/// # Errors
///
/// As for [`exact`], and if the rows do not fit the model or the draws pass the limit on memory.
pub fn replay(
    model: &Model,
    length: Length,
    chosen: Vec<Vec<usize>>,
    rows: Option<&Rows>,
    control: &Control,
    monitor: &Monitor,
) -> Result<Draws> {
    length.check(model)?;
    require!(chosen.len() == length.chains, "each chain needs its own positions");
    let rows = rows.map(|rows| rows.design(model, 0)).transpose()?;
    if rows.is_none() {
        Draws::check_size(model, chosen.iter().map(Vec::len).sum())?;
    }
    let draws = chosen.iter().flatten().max().map_or(0, |last| last + 1);
    let mut target = Target::new(model, control, monitor)?;
    let frames = surveyed(&mut target)?;
    let mut sampler =
        Exact::new(&mut target, &frames, length.chains, Wanted::Chosen(chosen, rows.as_ref()));
    super::schedule::warm_up(&mut sampler, length)?;
    sampler.sample(draws)?;
    Ok(take_kept(&mut sampler.chains.into_iter().map(|chain| chain.record).collect::<Vec<_>>()))
}
