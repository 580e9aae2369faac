//! Parallel sweeps to the fixed point (Cseke and Heskes 2011). One sweep factorises `H`, takes
//! every unit's margin from the selected inverse, and updates all sites at once.

use super::mixing::Mixer;
use super::quadrature::Quadrature;
use super::sites::{Propagated, Sites, copy_sites, evaluate, follow_mean, part};
use super::unit::MAX_WIDTH;
use crate::dense::{axpy, dot};
use crate::inner::laplace::{Anchor, Covariance, Outcome, Solver, Status};
use crate::model::{Arm, Model};
use crate::{Error, Result};
use std::iter::zip;

const MAX_SWEEPS: usize = 80;
/// The damping of sweeps that start at the mode, and of those that start from a neighbour's sites.
const DAMPING: (f64, f64) = (0.7, 0.95);
/// Sweeps that need more damping than this will not settle.
const LEAST_DAMPING: f64 = 0.02;
/// A sweep that multiplies the mismatch by more than this is taken back.
const SETBACK: f64 = 2.0;
/// The evidence is stationary in the sites, so its error is the square of their mismatch. Sweeps
/// stop at this multiple of the root of a solver's tolerance.
const SLACK: f64 = 25.0;
/// The largest mismatch, in sds, at which they stop.
const LOOSEST: f64 = 0.12;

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
        let quadrature =
            |arm: &Arm| Quadrature::new(arm).map(|new| needs_sites(arm).then_some(new));
        let Some(quadratures) = self.model().arms.iter().map(quadrature).collect() else {
            return Ok(false);
        };
        Ok(self.sweep(quadratures, DAMPING.0)?.status == Status::Converged)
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
        if mode.status != Status::Converged {
            return Ok(mode);
        }
        self.sweep(sites.quadratures.clone(), DAMPING.0)
    }

    /// Sweeps from the sites in `point`. `trial` holds those before the last step.
    fn sweep(&mut self, mut quadratures: Vec<Option<Quadrature>>, damping: f64) -> Result<Outcome> {
        let tolerance = (SLACK * self.tol.sqrt()).min(LOOSEST);
        let (mut mixer, mut last) = (Mixer::new(damping), None::<Mismatch>);
        let nodes =
            |all: &[Option<Quadrature>]| all.iter().flatten().map(|q| q.rule.len()).sum::<usize>();
        for sweeps in 1..=MAX_SWEEPS {
            let before = nodes(&quadratures);
            let found = self.match_moments(&mut quadratures)?;
            let mut limit = last.as_ref().map_or(f64::INFINITY, |last| SETBACK * last.norm);
            if nodes(&quadratures) != before {
                // A finer rule moves the fixed point, so earlier sweeps say nothing of this one.
                (mixer, limit) = (Mixer::new(mixer.damping), f64::INFINITY);
            }
            match found.filter(|found| found.1.norm < limit) {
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
}
