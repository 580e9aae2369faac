//! The inner solve: the mode of `x` at one `theta`, and the Laplace approximation there.

use super::anchor::Anchor;
use super::conditional::{Conditional, Point};
use super::floor;
use super::gaussian::Gaussian;
use super::hessian::Hessian;
use crate::dense::{axpy, dot};
use crate::error::require;
use crate::inner::ep::{Propagated, unsettled};
use crate::model::Model;
use crate::random::{Purpose, signs, stream};
use crate::sparse::Run;
use crate::{Control, Error, Monitor, Result};
use std::f64::consts::TAU;

/// Below this decrement the quadratic model is safe, and round-off may outweigh the gain.
const NEAR: f64 = 0.02;
/// `max_iter` counts whole Newton steps. Shortened or floored ones, which follow a curved valley
/// or cross a region that is not concave, may be this many times more.
const DETOURS: usize = 10;
/// The most saddles that one solve steps off.
const MAX_SADDLES: usize = 3;
/// The factor by which the share of the floor on `W` falls after a step, or rises after a failure.
const EASING: f64 = 3.0;
/// The least share of that floor.
const LEAST_FLOOR: f64 = 0.01;
/// A pivot below this share of its diagonal entry has at most three digits that are not rounding.
const LOST: f64 = 1e-13;

/// How an inner solve ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// At a mode.
    Converged,
    /// Short of a mode, from a cold start too.
    Unconverged,
    /// `theta` has zero density.
    Infeasible,
}

/// The result of an inner solve.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    /// How it ended.
    pub status: Status,
    /// `log p(y | theta) + log p(theta)` by the plain Laplace approximation, at the last iterate.
    pub log_marginal: f64,
    /// The number of Newton steps.
    pub steps: usize,
}

impl Outcome {
    pub(crate) const INFEASIBLE: Self =
        Self { status: Status::Infeasible, log_marginal: f64::NEG_INFINITY, steps: 0 };

    /// The log marginal if the solve converged.
    pub fn value(&self) -> Option<f64> {
        (self.status == Status::Converged).then_some(self.log_marginal)
    }
}

/// Every buffer that one task needs. After a solve that converged, `point` is the mode and
/// `gaussian` the approximation there.
pub(crate) struct Solver<'m> {
    pub conditional: Conditional<'m>,
    pub point: Point,
    pub gaussian: Gaussian,
    /// Whether this solver has the pool to itself.
    pub parallel: bool,
    /// The decrement at which a solve stops.
    pub tol: f64,
    /// Set if the last solve was by expectation propagation. `point` then holds its mean and sites.
    pub propagated: Option<Propagated>,
    pub(in crate::inner) trial: Point,
    pub(in crate::inner) inverse: Vec<f64>,
    monitor: &'m Monitor,
    max_iter: usize,
    hessian: Hessian,
    white: Vec<f64>,
    step: Vec<f64>,
}

impl<'m> Solver<'m> {
    pub fn new(model: &'m Model, control: &Control, monitor: &'m Monitor) -> Self {
        let hessian = Hessian::new(model);
        Self {
            conditional: Conditional::new(model),
            point: Point::new(model),
            gaussian: Gaussian::new(model, &hessian),
            parallel: false,
            tol: control.tol,
            propagated: None,
            trial: Point::new(model),
            inverse: Vec::new(),
            monitor,
            max_iter: control.max_iter,
            hessian,
            white: vec![0.0; model.len()],
            step: vec![0.0; model.len()],
        }
    }

    pub fn model(&self) -> &'m Model {
        self.conditional.model
    }

    pub fn run(&self) -> Run<'m> {
        Run { parallel: self.parallel, cancel: self.monitor.flag() }
    }

    /// Fails if the caller has cancelled.
    pub fn check(&self) -> Result<()> {
        self.monitor.check()
    }

    /// Solves at `theta` from the anchor's prediction, and again from a cold start if that fails.
    pub fn solve(&mut self, theta: &[f64], anchor: Option<&Anchor>) -> Result<Outcome> {
        self.monitor.check()?;
        self.monitor.count_solve();
        self.propagated = None;
        if !self.conditional.set(theta, self.run())? {
            return Ok(Outcome::INFEASIBLE);
        }
        match anchor {
            Some(anchor @ Anchor { sites: Some(sites), .. }) => {
                self.solve_from_sites(anchor, sites)
            }
            _ => self.find_mode(anchor),
        }
    }

    /// The mode at the `theta` that is set.
    pub(in crate::inner) fn find_mode(&mut self, anchor: Option<&Anchor>) -> Result<Outcome> {
        let mut spent = 0;
        if let Some(anchor) = anchor {
            anchor.predict(&self.conditional.theta, &mut self.point.x);
            let warm = self.iterate(anchor.guide(&self.conditional.theta))?;
            if warm.status == Status::Converged {
                return Ok(warm);
            }
            spent = warm.steps;
        }
        let model = self.model();
        let (z, b) = self.point.x.split_at_mut(model.n_latent());
        z.copy_from_slice(&self.conditional.mean);
        b.copy_from_slice(&model.coefficients.mean);
        for field in model.fields.iter().filter(|field| !field.null.pins.is_empty()) {
            z[field.latent.clone()].fill(0.0);
        }
        let cold = self.iterate(None)?;
        Ok(Outcome { steps: spent + cold.steps, ..cold })
    }

    /// Like [`solve`](Self::solve), for a `theta` that the fit cannot do without.
    pub fn require(&mut self, theta: &[f64], anchor: Option<&Anchor>) -> Result<f64> {
        let outcome = self.solve(theta, anchor)?;
        if outcome.status == Status::Unconverged && anchor.is_some_and(|a| a.sites.is_some()) {
            return Err(unsettled(self.model(), theta));
        }
        let value = outcome.value().ok_or_else(|| failure(self.model(), theta, outcome))?;
        // Far in a tail a variance can vanish, and the digits lost there weigh nothing.
        if anchor.is_none_or(|anchor| anchor.is_near(theta)) {
            self.check_precision()?;
        }
        Ok(value)
    }

    /// Like [`require`](Self::require), for the margins and draws at a point that has its weight
    /// already. Far in a tail, sweeps may not settle from the stored anchor. The Laplace
    /// approximation then stands in at that `theta`.
    pub fn revisit(&mut self, theta: &[f64], anchor: Option<&Anchor>) -> Result<f64> {
        match (self.require(theta, anchor), anchor) {
            (Err(Error::Fit(_)), Some(far)) if far.sites.is_some() && !far.is_near(theta) => {
                self.require(theta, Some(&Anchor::at(far.theta.clone(), far.x.clone())))
            }
            (found, _) => found,
        }
    }

    /// Fails if rounding has taken the digits of a variance in the last factorisation.
    pub fn check_precision(&self) -> Result<()> {
        require!(
            self.gaussian.smallest_relative_pivot(&self.hessian) > LOST,
            "at {}, some combinations of the effects are known millions of times more closely than \
             others, and rounding would make the sds wrong. Most often the model fits the response \
             with almost no noise: look for repeated rows or a covariate computed from the response, \
             or fix the noise at a larger sd. Otherwise narrow the widest prior, or give a smooth \
             fewer knots",
            self.model().describe(&self.conditional.theta)
        );
        Ok(())
    }

    /// The solved point as an anchor. It takes the factor, and leaves `spare` or a new one.
    pub fn anchor(&mut self, tangents: Vec<Vec<f64>>, spare: Option<Gaussian>) -> Anchor {
        let spare = spare.unwrap_or_else(|| Gaussian::new(self.model(), &self.hessian));
        Anchor {
            tangents,
            sites: self.sites(),
            gaussian: Some(std::mem::replace(&mut self.gaussian, spare)),
            ..Anchor::at(self.conditional.theta.clone(), self.point.x.clone())
        }
    }

    /// Damped Newton from `point.x`. An old factor serves for as long as its steps are cheaper
    /// than a new one; the solve ends on a small decrement under the factor of the point itself.
    fn iterate(&mut self, guide: Option<(&Gaussian, f64)>) -> Result<Outcome> {
        self.conditional.evaluate(&mut self.point)?;
        if !self.point.value.is_finite() {
            return Ok(Outcome::INFEASIBLE);
        }
        let (model, cost) = (self.model(), self.model().cost());
        let (quadratic, patience) = (model.is_quadratic(), 1.5 + cost.factor / cost.step);
        let (mut guide, distance) =
            (guide.map(|guide| guide.0), guide.map_or(1.0, |guide| guide.1));
        let mut renew = quadratic || guide.is_none();
        let (mut steps, mut exact, mut fresh) = (0, false, false);
        let (mut last, mut last_fresh) = (f64::INFINITY, f64::INFINITY);
        let (mut whole, mut saddles, mut floor) = (0, 0, 1.0);
        loop {
            self.monitor.check()?;
            let spent = whole >= self.max_iter || steps / DETOURS >= self.max_iter;
            if renew {
                let Some(unfloored) = self.factorise(&mut floor) else {
                    self.monitor.check()?;
                    return Ok(Outcome { steps, ..Outcome::INFEASIBLE });
                };
                (guide, exact, fresh) = (None, unfloored, true);
            }
            let gaussian = guide.unwrap_or(&self.gaussian);
            gaussian.whiten(&self.point.gradient, &mut self.white);
            let decrement = dot(&self.white, &self.white).sqrt();
            let rate = decrement / last;
            if fresh {
                // A full Newton step that no longer halves the decrement has met round-off.
                let done = decrement < self.tol
                    || (exact && decrement < NEAR && decrement > 0.5 * last_fresh);
                if done && !exact && !spent && saddles < MAX_SADDLES {
                    // A symmetric start can be a saddle, which any small step leaves.
                    signs(&mut stream(0, Purpose::Correction, 1 + saddles), &mut self.white);
                    self.gaussian.colour(&mut self.white, &mut self.step);
                    self.attempt(0.1)?;
                    std::mem::swap(&mut self.point, &mut self.trial);
                    (steps, saddles, renew) = (steps + 1, saddles + 1, true);
                    continue;
                }
                if done || spent || !decrement.is_finite() {
                    return Ok(self.outcome(done && exact, steps));
                }
                last_fresh = decrement;
            } else {
                let slow = rate > 0.5 || (self.tol / decrement).ln() / rate.ln() > patience;
                renew = slow || decrement < self.tol || spent || !decrement.is_finite();
                if renew {
                    continue;
                }
            }
            gaussian.colour(&mut self.white, &mut self.step);
            let length = self.advance(decrement, fresh, fresh && !exact)?;
            if length == 0.0 && fresh {
                return Ok(self.outcome(false, steps));
            }
            steps += usize::from(length > 0.0);
            whole += usize::from(length == 1.0 && (exact || guide.is_some()));
            // A fresh step squares the error, and the first old one shrinks it by the anchor's distance.
            let expected = decrement
                * if fresh {
                    decrement.min(1.0)
                } else if rate > 0.0 {
                    rate
                } else {
                    distance
                };
            renew = !quadratic
                && (length != 1.0
                    || (fresh && !exact)
                    || expected < 0.3 * self.tol
                    || (fresh && decrement > 3.0 && patience < 4.0));
            (fresh, last) = (quadratic, decrement);
        }
    }

    /// Moves along `step`, and returns the multiple of it that was taken.
    fn advance(&mut self, decrement: f64, persist: bool, floored: bool) -> Result<f64> {
        let (start, slope) = (self.point.value, decrement * decrement);
        let noise = 1e-13 * start.abs();
        let mut length = 1.0;
        loop {
            let gain = self.attempt(length)? - start;
            if gain + noise >= 1e-4 * length * slope || (decrement < NEAR && gain > -NEAR) {
                break;
            }
            if !persist || length < 1e-30 || !(length * slope).is_finite() {
                return Ok(0.0);
            }
            length *= (0.5 * slope * length / (slope * length - gain)).clamp(0.1, 0.5);
        }
        std::mem::swap(&mut self.point, &mut self.trial);
        // Down an exponential wall or under a floor, steps are too short and gain more than they promise.
        if length == 1.0 && (decrement > 3.0 || floored) && self.point.value - start > 0.6 * slope {
            while length < 100.0 && self.attempt(length)? > self.point.value {
                std::mem::swap(&mut self.point, &mut self.trial);
                length *= 2.0;
            }
        }
        Ok(length)
    }

    fn attempt(&mut self, length: f64) -> Result<f64> {
        self.monitor.check()?;
        self.trial.x.copy_from_slice(&self.point.x);
        axpy(length, &self.step, &mut self.trial.x);
        self.conditional.evaluate(&mut self.trial)?;
        Ok(self.trial.value)
    }

    /// Factorises at the point, and says whether that took no floor on `W`. If it does take one,
    /// `share` becomes nearly the least that serves, which lets steps run down a convex slope.
    fn factorise(&mut self, share: &mut f64) -> Option<bool> {
        if self.factorise_as_is() {
            return Some(true);
        }
        let (model, run) = (self.model(), self.run());
        *share = (*share / EASING).max(LEAST_FLOOR);
        loop {
            floor::raise(model, &self.point.curvature, *share, &mut self.trial.curvature);
            if self.trial.curvature != self.point.curvature {
                self.hessian.assemble(&self.conditional, &self.trial.curvature);
                if self.gaussian.factorise(model, &self.hessian, run).is_some() {
                    return Some(false);
                }
            }
            if *share == 1.0 {
                return None;
            }
            *share = (*share * EASING).min(1.0);
        }
    }

    /// Factorises `H` with the point's curvature, and says whether it is positive definite.
    pub fn factorise_as_is(&mut self) -> bool {
        let (model, run) = (self.model(), self.run());
        self.monitor.count_factorisation();
        self.hessian.assemble(&self.conditional, &self.point.curvature);
        self.gaussian.factorise(model, &self.hessian, run).is_some()
    }

    pub(in crate::inner) fn outcome(&self, converged: bool, steps: usize) -> Outcome {
        let free = self.model().len() - self.hessian.constraints;
        Outcome {
            status: if converged { Status::Converged } else { Status::Unconverged },
            log_marginal: self.point.value + 0.5 * (free as f64 * TAU.ln() - self.gaussian.log_det),
            steps,
        }
    }
}

/// The error for a solve that did not converge at a `theta` that matters.
pub(crate) fn failure(model: &Model, theta: &[f64], outcome: Outcome) -> Error {
    let at = model.describe(theta);
    Error::Fit(match outcome.status {
        Status::Infeasible => format!(
            "the posterior density is zero or undefined at {at}: the prior or the likelihood is not finite \
             there, or the precision is not positive definite. Check them, or start elsewhere"
        ),
        _ => format!(
            "the inner solve did not converge at {at} in {} steps. Raise max_iter, or use priors or bounds \
             that keep the precision well conditioned",
            outcome.steps
        ),
    })
}
