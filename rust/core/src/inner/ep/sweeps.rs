//! Parallel sweeps to the fixed point (Cseke and Heskes 2011). One sweep factorises `H`, takes
//! every unit's margin from the selected inverse, and updates all sites at once.

use super::mixing::Mixer;
use super::rule::Rule;
use super::tilted::{Tilted, leverage};
use super::unit::{MAX_WIDTH, matrices, times, vectors, vectors_mut, with_width};
use crate::dense::{axpy, dot};
use crate::inner::laplace::{Anchor, Covariance, Outcome, Point, Solver, Status};
use crate::model::{Arm, Model};
use crate::{Error, Result};
use std::iter::zip;

const MAX_SWEEPS: usize = 80;
/// The damping of sweeps that start at the mode, and of those that start from a neighbour's sites.
const DAMPING: (f64, f64) = (0.7, 0.9);
/// Sweeps that need more damping than this will not settle.
const LEAST_DAMPING: f64 = 0.02;
/// A sweep that multiplies the mismatch by more than this is taken back.
const SETBACK: f64 = 2.0;
/// The evidence is stationary in the sites, so its error is the square of their mismatch. Sweeps
/// stop at this multiple of the root of a solver's tolerance.
const SLACK: f64 = 10.0;
/// The largest mismatch, in sds, at which they stop.
const LOOSEST: f64 = 0.1;
/// A rule is checked again once the sum of squared variances has grown by this factor.
const GROWTH: f64 = 2.0;
/// The multiple of the tolerable error at which the finest rule has failed.
const UNRESOLVED: f64 = 5.0;

/// An arm's rule, and what its last check found.
#[derive(Clone)]
struct Quadrature {
    rule: Rule,
    /// The sum of the squared covariances of the units at that check.
    spread: f64,
    resolved: bool,
}

/// The sites at a fixed point, from which sweeps at a neighbouring `theta` start.
pub(crate) struct Sites {
    eta: Vec<f64>,
    slope: Vec<f64>,
    precision: Vec<f64>,
    /// `None` for an arm that needs no site, as it is Gaussian or empty.
    quadratures: Vec<Option<Quadrature>>,
}

impl Sites {
    /// Whether the quadrature behind them is accurate.
    pub(super) fn are_resolved(&self) -> bool {
        self.quadratures.iter().flatten().all(|quadrature| quadrature.resolved)
    }
}

/// What a solver keeps of its last sweep.
pub(crate) struct Propagated {
    /// The covariance, until someone takes it.
    pub covariance: Option<Covariance>,
    pub(super) tilted: Vec<Option<Tilted>>,
    quadratures: Vec<Option<Quadrature>>,
}

/// The change that each site asks for: all the slopes, and then all the precisions.
struct Mismatch {
    change: Vec<f64>,
    scaled: Vec<f64>,
    /// How far, in sds, the Gaussian would move.
    norm: f64,
}

fn needs_sites(arm: &Arm) -> bool {
    !arm.rows.is_empty() && !arm.likelihood.is_quadratic()
}

/// The error for sweeps that did not settle at a `theta` that matters.
pub(crate) fn unsettled(model: &Model, theta: &[f64]) -> Error {
    let wide = model.arms.iter().any(|arm| arm.width > MAX_WIDTH);
    Error::Fit(if wide {
        format!(
            "expectation propagation takes likelihoods of up to {MAX_WIDTH} predictors; fit with mode=\"exact\""
        )
    } else {
        format!(
            "expectation propagation did not settle at {}. That happens where the likelihood is far from \
             log-concave, or the data leave an effect almost unbounded; fit with mode=\"exact\"",
            model.describe(theta)
        )
    })
}

impl Solver<'_> {
    /// Goes from the mode that has just been found to the fixed point, and says whether it got
    /// there. If not, the solver holds nothing of use.
    pub fn propagate(&mut self) -> Result<bool> {
        Ok(self.sweep_from_mode()?.status == Status::Converged)
    }

    /// The sites, if the last solve was by expectation propagation.
    pub fn sites(&self) -> Option<Sites> {
        self.propagated.as_ref().map(|last| Sites {
            eta: self.point.eta.clone(),
            slope: self.point.slope.clone(),
            precision: self.point.curvature.clone(),
            quadratures: last.quadratures.clone(),
        })
    }

    /// Sweeps from the anchor's sites, and again from the mode if that fails.
    pub(in crate::inner) fn solve_from_sites(
        &mut self,
        anchor: &Anchor,
        sites: &Sites,
    ) -> Result<Outcome> {
        self.point.x.copy_from_slice(&anchor.x);
        self.point.eta.copy_from_slice(&sites.eta);
        self.point.slope.copy_from_slice(&sites.slope);
        self.point.curvature.copy_from_slice(&sites.precision);
        follow_mean(self.model(), self.conditional.values(), &mut self.point);
        for arm in self.model().arms.iter().filter(|arm| !needs_sites(arm)) {
            evaluate(arm, &self.conditional.theta, &mut self.point)?;
        }
        let warm = self.sweep(sites.quadratures.clone(), DAMPING.1)?;
        if warm.status == Status::Converged {
            return Ok(warm);
        }
        let mode = self.find_mode(Some(anchor))?;
        if mode.status == Status::Converged { self.sweep_from_mode() } else { Ok(mode) }
    }

    fn sweep_from_mode(&mut self) -> Result<Outcome> {
        let quadrature = |arm: &Arm| {
            let least = Quadrature { rule: Rule::least(arm.width)?, spread: 0.0, resolved: true };
            Some(needs_sites(arm).then_some(least))
        };
        match self.model().arms.iter().map(quadrature).collect() {
            Some(quadratures) => self.sweep(quadratures, DAMPING.0),
            None => Ok(self.outcome(false, 0)),
        }
    }

    /// Sweeps from the sites in `point`. `trial` holds those before the last step.
    fn sweep(&mut self, mut quadratures: Vec<Option<Quadrature>>, damping: f64) -> Result<Outcome> {
        let tolerance = (SLACK * self.tol.sqrt()).min(LOOSEST);
        let (mut mixer, mut last) = (Mixer::new(damping), None::<Mismatch>);
        for sweeps in 1..=MAX_SWEEPS {
            let limit = last.as_ref().map_or(f64::INFINITY, |last| SETBACK * last.norm);
            match self.match_moments(&mut quadratures)?.filter(|found| found.1.norm < limit) {
                Some((propagated, mismatch)) if mismatch.norm < tolerance => {
                    return self.finish(propagated, sweeps);
                }
                Some((_, mismatch)) => {
                    copy_sites(&self.point, &mut self.trial);
                    last = Some(mismatch);
                }
                None if last.is_some() && mixer.damping > LEAST_DAMPING => {
                    copy_sites(&self.trial, &mut self.point);
                    mixer = Mixer::new(0.5 * mixer.damping);
                }
                None => return Ok(self.outcome(false, sweeps)),
            }
            if let Some(Mismatch { change, scaled, .. }) = &last {
                let step = mixer.step(change, scaled);
                let (slopes, precisions) = step.split_at(self.point.slope.len());
                axpy(1.0, slopes, &mut self.point.slope);
                axpy(1.0, precisions, &mut self.point.curvature);
            }
        }
        Ok(self.outcome(false, MAX_SWEEPS))
    }

    /// Forms the Gaussian of the sites, and compares it with the tilted distributions. `None` if it
    /// or one of them is improper.
    fn match_moments(
        &mut self,
        quadratures: &mut [Option<Quadrature>],
    ) -> Result<Option<(Propagated, Mismatch)>> {
        let model = self.model();
        if !self.factorise_as_is() {
            return self.check().map(|()| None);
        }
        self.conditional.prior(&self.point.x, &mut self.point.gradient);
        let (values, point) = (self.conditional.values(), &mut self.point);
        model.design.add_transposed(values, &point.slope, &mut point.gradient);
        axpy(1.0, &self.gaussian.solve(&point.gradient), &mut point.x);
        follow_mean(model, values, point);

        let covariance = Covariance::new(self);
        self.check()?;
        let size = model.rows() + model.cells();
        let (mut change, mut scaled, mut all) = (vec![0.0; size], vec![0.0; size], Vec::new());
        for (arm, quadrature) in zip(&model.arms, &mut *quadratures) {
            let covariances = &covariance.cells[arm.cells.clone()];
            let tilted =
                quadrature.as_mut().map(|q| q.integrate(self, arm, covariances)).transpose()?;
            let sites = (&self.point.curvature[arm.cells.clone()], covariances);
            let (change, scaled) = (part(model, arm, &mut change), part(model, arm, &mut scaled));
            if tilted.as_ref().is_some_and(|tilted| !tilted.mismatch(sites, change, scaled)) {
                return Ok(None);
            }
            all.push(tilted);
        }
        let (norm, quadratures) = (dot(&scaled, &scaled).sqrt(), quadratures.to_vec());
        let propagated = Propagated { covariance: Some(covariance), tilted: all, quadratures };
        Ok(Some((propagated, Mismatch { change, scaled, norm })))
    }

    /// Scales each site so that it integrates as its likelihood does. The Gaussian's normalising
    /// constant is then the evidence.
    fn finish(&mut self, propagated: Propagated, sweeps: usize) -> Result<Outcome> {
        let Solver { conditional, point, trial, .. } = self;
        let ratios: f64 = propagated.tilted.iter().flatten().map(|tilted| tilted.log_ratio).sum();
        point.likelihood =
            conditional.likelihood(&point.eta, &mut trial.slope, &mut trial.curvature)? + ratios;
        point.value = point.likelihood + conditional.prior(&point.x, &mut point.gradient);
        point.gradient.fill(0.0);
        let settled = point.value.is_finite();
        self.propagated = settled.then_some(propagated);
        Ok(self.outcome(settled, sweeps))
    }

    /// Fills `trial` at the Gaussian's mean, after `theta` has moved, as `Conditional::evaluate`
    /// would with the sites for likelihoods. The evidence is stationary in the sites, so they stay
    /// as they are, but for the scale of those whose likelihood has parameters.
    pub(in crate::inner) fn evaluate_sites(&mut self, covariances: &[f64]) -> Result<()> {
        let model = self.model();
        copy_sites(&self.point, &mut self.trial);
        follow_mean(model, self.conditional.values(), &mut self.trial);
        let (mut value, size) = (0.0, model.rows() + model.cells());
        let quadratures = self.propagated.as_ref().map(|last| last.quadratures.clone());
        for (arm, quadrature) in zip(&model.arms, quadratures.unwrap_or_default()) {
            let Some(Quadrature { rule, .. }) = quadrature else {
                value += evaluate(arm, &self.conditional.theta, &mut self.trial)?;
                continue;
            };
            // A quadratic rises by the step times the mean of its slopes at the two ends.
            let (from, to) = (&self.point, &self.trial);
            let rise = |i: usize| (to.eta[i] - from.eta[i]) * (to.slope[i] + from.slope[i]);
            value += 0.5 * arm.rows.clone().map(rise).sum::<f64>();
            if arm.theta.is_empty() {
                continue;
            }
            let covariances = &covariances[arm.cells.clone()];
            let tilted = Tilted::new(self, arm, covariances, &rule)?;
            let (mut change, mut scaled) = (vec![0.0; size], vec![0.0; size]);
            let (theta, eta) = (&self.conditional.theta, &self.point.eta[arm.rows.clone()]);
            let (slope, curvature) = part(model, arm, &mut scaled);
            value += arm.likelihood.evaluate(&theta[arm.theta.clone()], eta, slope, curvature)?;
            value += tilted.log_ratio;
            let sites = (&self.point.curvature[arm.cells.clone()], covariances);
            tilted.mismatch(sites, part(model, arm, &mut change), part(model, arm, &mut scaled));
            axpy(1.0, &change[arm.rows.clone()], &mut self.trial.slope[arm.rows.clone()]);
        }
        let Solver { conditional, trial, .. } = self;
        trial.value = value + conditional.prior(&trial.x, &mut trial.gradient);
        model.design.add_transposed(conditional.values(), &trial.slope, &mut trial.gradient);
        Ok(())
    }
}

impl Quadrature {
    /// The tilted distributions. If the margins have widened since the rule was checked, it is first
    /// refined along each axis until a finer one agrees with it.
    fn integrate(&mut self, solver: &Solver<'_>, arm: &Arm, covariances: &[f64]) -> Result<Tilted> {
        let mut tilted = Tilted::new(solver, arm, covariances, &self.rule)?;
        let spread = dot(covariances, covariances);
        if spread <= GROWTH * self.spread {
            return Ok(tilted);
        }
        (self.spread, self.resolved) = (spread, true);
        let effects = leverage(&solver.point.curvature[arm.cells.clone()], covariances);
        for axis in 0..arm.width {
            let mut error = 0.0;
            while let Some(rule) = self.rule.finer(axis) {
                let finer = Tilted::new(solver, arm, covariances, &rule)?;
                error = tilted.error(&finer, effects);
                if error < 1.0 {
                    break;
                }
                (self.rule, tilted) = (rule, finer);
            }
            self.resolved &= error < UNRESOLVED;
        }
        Ok(tilted)
    }
}

/// An arm's slopes and precisions in a vector that holds those of all arms.
fn part<'a>(model: &Model, arm: &Arm, all: &'a mut [f64]) -> (&'a mut [f64], &'a mut [f64]) {
    let (slopes, precisions) = all.split_at_mut(model.rows());
    (&mut slopes[arm.rows.clone()], &mut precisions[arm.cells.clone()])
}

fn copy_sites(from: &Point, to: &mut Point) {
    to.x.copy_from_slice(&from.x);
    to.eta.copy_from_slice(&from.eta);
    to.slope.copy_from_slice(&from.slope);
    to.curvature.copy_from_slice(&from.curvature);
}

/// Gives a Gaussian arm its own likelihood for sites, and returns the value of that.
fn evaluate(arm: &Arm, theta: &[f64], point: &mut Point) -> Result<f64> {
    if arm.rows.is_empty() {
        return Ok(0.0);
    }
    let (slope, curvature) =
        (&mut point.slope[arm.rows.clone()], &mut point.curvature[arm.cells.clone()]);
    arm.likelihood.evaluate(
        &theta[arm.theta.clone()],
        &point.eta[arm.rows.clone()],
        slope,
        curvature,
    )
}

/// Brings the predictors up to date with `x`, and takes the sites' slopes there.
fn follow_mean(model: &Model, values: &[f64], point: &mut Point) {
    let mut eta = model.offset.clone();
    model.design.add(values, &point.x, &mut eta);
    axpy(-1.0, &eta, &mut point.eta);
    for arm in model.arms.iter().filter(|arm| !arm.rows.is_empty()) {
        let (back, slopes) = (&point.eta[arm.rows.clone()], &mut point.slope[arm.rows.clone()]);
        with_width!(M = arm.width => {
            let moves = zip(matrices::<M>(&point.curvature[arm.cells.clone()]), vectors(back));
            for (slope, (precision, back)) in zip(vectors_mut::<M>(slopes), moves) {
                zip(slope, times(precision, back)).for_each(|(slope, gain)| *slope += gain);
            }
        });
    }
    point.eta = eta;
}
