//! The default way of fitting: nested Laplace if it can be trusted, else expectation propagation,
//! else sampling.
//!
//! The modes are searched for once. Each approximation is judged at the main one, and is integrated
//! only if it passes there, or if nothing better comes of the steps after it.

use super::check::bias::series_bias;
use super::fit::{Fit, Known};
use super::integrate::frame::Frame;
use super::integrate::nested::{self, Audited};
use super::modes::search::Modes;
use super::policy::{ladder, verdict};
use super::sample::{self, Chains, Marginal, Sampled, Stopped, Transition};
use super::shortfall::{self, Check, Shortfall};
use super::{ep, point};
use crate::inner::laplace::{Anchor, Target};
use crate::model::Model;
use crate::posterior::{Cloud, Summary};
use crate::{Control, Error, Monitor, Result, Stage};

/// The fit that [`auto`] settled on.
#[derive(Clone, Debug)]
pub enum Chosen {
    /// Nested Laplace or, if its `latent.ep` says so, expectation propagation.
    Integrated(Fit),
    /// Independence Metropolis over `theta`, for a Gaussian likelihood.
    Imh(Marginal),
    /// NUTS over many hyperparameters, for a Gaussian likelihood.
    Nuts(Marginal, Vec<Vec<Transition>>),
    /// Chains on the exact posterior.
    Exact(Sampled),
}

/// A method that was tried and not accepted.
#[derive(Clone, Debug)]
pub struct Attempt {
    /// Which one: [`Stage::Laplace`], [`Stage::Ep`] or [`Stage::Sampling`].
    pub stage: Stage,
    /// The scores against it.
    pub shortfalls: Vec<Shortfall>,
    /// The error that ended it, if one did.
    pub failure: Option<String>,
}

/// The result of [`auto`].
#[derive(Clone, Debug)]
pub struct Auto {
    /// The fit, with its own scores.
    pub chosen: Chosen,
    /// The methods that were not accepted, in order. If none was, the fit is the best of them.
    pub attempts: Vec<Attempt>,
}

impl Auto {
    /// The coefficients, and then the terms' readouts.
    pub fn summaries(&self) -> &[Summary] {
        match &self.chosen {
            Chosen::Integrated(fit)
            | Chosen::Imh(Marginal { fit, .. })
            | Chosen::Nuts(Marginal { fit, .. }, _) => &fit.summaries,
            Chosen::Exact(sampled) => &sampled.summaries,
        }
    }

    /// The hyperparameters, as [`Model::report`] gives them.
    pub fn hyperparameters(&self) -> &[Summary] {
        match &self.chosen {
            Chosen::Integrated(fit)
            | Chosen::Imh(Marginal { fit, .. })
            | Chosen::Nuts(Marginal { fit, .. }, _) => &fit.hyperparameters,
            Chosen::Exact(sampled) => &sampled.hyperparameters,
        }
    }
}

impl From<Fit> for Auto {
    fn from(fit: Fit) -> Self {
        Self { chosen: Chosen::Integrated(fit), attempts: Vec::new() }
    }
}

impl Chosen {
    fn chains(&self) -> Option<&Chains> {
        match self {
            Self::Integrated(_) => None,
            Self::Imh(marginal) | Self::Nuts(marginal, _) => Some(&marginal.chains),
            Self::Exact(sampled) => Some(&sampled.chains),
        }
    }
}

/// Fits by the fastest method whose scores are good.
///
/// A method that fails hands on to the next. When the time limit passes, or [`Monitor::hurry`] is
/// called, the result is the best fit so far.
///
/// # Errors
///
/// If the posterior is improper, every method fails, a callback fails, or the monitor is cancelled.
pub fn auto(model: &Model, control: &Control, monitor: &Monitor) -> Result<Auto> {
    let strict = model.rows() + model.n_latent() <= ladder::SMALL;
    point::around_modes(model, control, monitor, |target, modes| {
        Ladder { target, modes, strict, attempts: Vec::new(), reserve: None }.climb()
    })
}

/// An approximation that fell short, kept in case nothing better comes.
struct Reserve {
    audited: Audited,
    anchor: Option<Anchor>,
    /// Its integration, if that has been done.
    fit: Option<Fit>,
    severe: bool,
}

struct Ladder<'a, 'm> {
    target: &'a mut Target<'m>,
    modes: &'a Modes,
    /// Whether sampling is cheap enough for slight doubts to count.
    strict: bool,
    attempts: Vec<Attempt>,
    reserve: Option<Reserve>,
}

impl Ladder<'_, '_> {
    fn climb(mut self) -> Result<Auto> {
        let frames = nested::frames(self.target, &self.modes.peaks)?;
        let chosen = match self.steps(&frames) {
            Ok(Some(chosen)) => chosen,
            Err(Error::TimeLimit) if self.reserve.is_some() => self.fall_back()?,
            Ok(None) => self.fall_back()?,
            Err(error) => return Err(error),
        };
        Ok(Auto { chosen, attempts: self.attempts })
    }

    /// The first fit that is accepted.
    fn steps(&mut self, frames: &[Frame]) -> Result<Option<Chosen>> {
        if let Some(chosen) = self.attempt(Stage::Laplace, |this| this.by_laplace(frames))? {
            return Ok(Some(chosen));
        }
        if self.ep_may_help()
            && let Some(chosen) = self.attempt(Stage::Ep, Self::by_ep)?
        {
            return Ok(Some(chosen));
        }
        self.attempt(Stage::Sampling, |this| this.by_sampling(frames))
    }

    /// Runs one method, and records why if it fails.
    fn attempt(
        &mut self,
        stage: Stage,
        method: impl FnOnce(&mut Self) -> Result<Option<Chosen>>,
    ) -> Result<Option<Chosen>> {
        let reason = self.attempts.last().and_then(|last| last.shortfalls.first());
        self.target.monitor.enter(stage, reason.copied());
        self.target.monitor.set_can_hurry(self.reserve.is_some());
        self.attempts.push(Attempt { stage, shortfalls: Vec::new(), failure: None });
        let result = method(self);
        match (&result, self.attempts.last_mut()) {
            (Ok(Some(_)), _) => drop(self.attempts.pop()),
            (Err(Error::Fit(cause)), Some(last)) => last.failure = Some(cause.clone()),
            (Err(Error::TimeLimit), Some(last)) => {
                last.failure = Some("it was interrupted, or ran out of time".into())
            }
            _ => {}
        }
        if matches!(result, Err(Error::Fit(_))) { Ok(None) } else { result }
    }

    fn ep_is_affordable(&self) -> bool {
        let model = self.target.model;
        !model.is_quadratic()
            && crate::inner::ep::cost(model) < ladder::EP_COST * model.cost().arithmetic()
    }

    /// It mends no integration over `theta`, and no second mode of an effect.
    fn ep_may_help(&self) -> bool {
        let mut shortfalls = self.attempts.iter().flat_map(|attempt| &attempt.shortfalls);
        self.ep_is_affordable()
            && !shortfalls.any(|found| matches!(found.check, Check::OuterK | Check::Contested))
    }

    fn by_laplace(&mut self, frames: &[Frame]) -> Result<Option<Chosen>> {
        let bias = series_bias(&frames[0]);
        let hopeless = bias.size > ladder::HOPELESS_RATIO && bias.value > verdict::BIAS.1;
        let audited = match hopeless && self.ep_is_affordable() {
            true => Audited { frames: frames.to_vec(), bias, shift: Vec::new() },
            false => nested::audited(self.target, frames.to_vec(), true)?,
        };
        self.judge(audited)
    }

    fn by_ep(&mut self) -> Result<Option<Chosen>> {
        self.modes.anchor(self.target);
        let frames = ep::relocate(self.target, &self.modes.peaks)?;
        let audited = nested::audited(self.target, frames, true)?;
        self.judge(audited)
    }

    /// Integrates an approximation that passes at the mode, and returns the fit if that passes too.
    fn judge(&mut self, audited: Audited) -> Result<Option<Chosen>> {
        let target = &*self.target;
        let (mut shortfalls, mut inner) = (shortfall::of_bias(&audited.bias, self.strict), None);
        if shortfalls.is_empty() && audited.bias.size > ladder::SYMMETRIC_RATIO {
            let centre = Cloud::even(vec![target.space.theta(&audited.frames[0].whitening.centre)]);
            let at_mode = Fit::new(target, centre.clone(), centre, Known::default())?;
            (shortfalls, inner) = (at_mode.shortfalls(self.strict), Some(at_mode.inner));
        }
        // Under a time limit there must be a fit in hand when it passes.
        let mut fit = None;
        if shortfalls.is_empty() || target.control.time_limit.is_some() {
            let integrated = nested::integrate(target, &audited, inner)?;
            shortfalls = integrated.shortfalls(self.strict);
            if shortfalls.is_empty() {
                return Ok(Some(Chosen::Integrated(integrated)));
            }
            fit = Some(integrated);
        }
        if self.reserve.as_ref().is_none_or(|old| audited.bias.value < old.audited.bias.value) {
            let anchor =
                self.target.anchor.take().map(|anchor| Anchor { gaussian: None, ..anchor });
            let severe = shortfalls.iter().any(|found| found.severe);
            self.reserve = Some(Reserve { audited, anchor, fit, severe });
        }
        self.attempts
            .last_mut()
            .into_iter()
            .for_each(|last| last.shortfalls.clone_from(&shortfalls));
        Ok(None)
    }

    /// With a Gaussian likelihood the Laplace step is exact, and only `theta` needs sampling.
    fn by_sampling(&mut self, frames: &[Frame]) -> Result<Option<Chosen>> {
        let (target, modes) = (&mut *self.target, self.modes);
        let frames = sample::prepared(target, modes, frames.to_vec())?;
        let chosen = if !target.model.is_quadratic() {
            Chosen::Exact(sample::exact_around(target, &frames, Default::default(), false)?)
        } else if target.dim() <= ladder::INDEPENDENT_DIM {
            Chosen::Imh(sample::imh_around(target, &frames, Default::default())?)
        } else {
            let (marginal, transitions) =
                sample::nuts_around(target, &frames, sample::Nuts::suited_to(target.dim()))?;
            Chosen::Nuts(marginal, transitions)
        };
        // Chains that have not mixed are worse than an approximation with a known, modest error.
        if let Some((chains, reserve)) = chosen.chains().zip(self.reserve.as_ref())
            && (chains.stopped == Stopped::TimeLimit
                || (chains.stopped == Stopped::Budget && !reserve.severe))
            && !chains.are_usable()
        {
            return Err(Error::Fit("the chains had not mixed when they were stopped".into()));
        }
        Ok(Some(chosen))
    }

    /// The best approximation, or the error that ended the first.
    fn fall_back(&mut self) -> Result<Chosen> {
        let Some(Reserve { audited, anchor, fit, .. }) = self.reserve.take() else {
            return Err(Error::Fit(self.attempts[0].failure.clone().unwrap_or_default()));
        };
        let monitor = self.target.monitor;
        monitor.relax();
        monitor.set_can_hurry(false);
        monitor.enter(
            if anchor.as_ref().is_some_and(|anchor| anchor.sites.is_some()) {
                Stage::Ep
            } else {
                Stage::Laplace
            },
            None,
        );
        self.target.anchor = anchor;
        fit.map_or_else(|| nested::integrate(self.target, &audited, None), Ok)
            .map(Chosen::Integrated)
    }
}
